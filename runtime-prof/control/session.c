/* The life of a run: start, halt (no more samples are taken), end (all are collected).
 * A run can end by itself, on the collector thread, which therefore never takes
 * the control lock: whoever holds that may be waiting for it. */
#include "control/session.h"

#include "collect/collect.h"
#include "control/service.h"
#include "trigger/roster.h"
#include "trigger/signal.h"
#include "trigger/wall.h"

#include <errno.h>
#include <string.h>

static prof_lock control_lock;
static prof_lock
    state_lock; /* guards the halt and the settings; never held while waiting for a thread */

_Atomic unsigned prof_session_modes;

static struct session {
    _Atomic bool running; /* from start to end */
    bool parked;
    prof_settings settings;
    void *copies; /* what the settings point to */
    prof_duty duty;
    int end_status;
    char end_message[PROF_MESSAGE_SIZE];
} session;

/* A cancelled thread would leave the lock held. */
static int take_control(void) {
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    prof_lock_take(&control_lock);
    return cancel_state;
}

static void release_control(int cancel_state) {
    prof_lock_release(&control_lock);
    pthread_setcancelstate(cancel_state, NULL);
}

/* ---- Ending ---- */

static void halt(void) {
    prof_lock_take(&state_lock);
    if (atomic_exchange(&prof_session_modes, 0)) {
        PROF_POKE(prof_capture.counting, 0);
        prof_roster_halt();
        prof_collect_halted();
    }
    prof_lock_release(&state_lock);
}

static void warn_if_signal_lost(void) {
    int signal = prof_plan.settings.options.signal;
    char text[256];
    if (!prof_plan_needs_signal() || prof_signal_is_ours(signal))
        return;
    snprintf(text, sizeof text,
             "Something else took over signal %d during the run, which ended sampling. Choose "
             "another with the option signal.",
             signal);
    prof_collect_warn(text);
}

static void end_run(void) {
    halt();
    warn_if_signal_lost();
    prof_collect_finish();
    uint64_t next = 0;
    if (session.duty.run)
        session.end_status = session.duty.run(session.duty.context, PROF_DUTY_END, &next);
    if (session.end_status)
        snprintf(session.end_message, sizeof session.end_message, "%s", prof_error());
    session.duty = (prof_duty){0};
    atomic_store(&session.running, false);
}

static int stop(void) {
    halt();
    prof_service_stop(false, false);
    if (atomic_load(&session.running)) /* it had no collector */
        end_run();
    session.parked = false;
    int status = session.end_status;
    session.end_status = PROF_OK;
    return status ? prof_fail(status, "%s", session.end_message) : PROF_OK;
}

int prof_session_stop(void) {
    int cancel_state = take_control();
    int status = stop();
    release_control(cancel_state);
    return status;
}

/* At exit, or as a plugin that holds this code is unloaded. */
static __attribute__((destructor)) void unload(void) {
    if (prof_service_is_caller())
        return;
    halt();
    if (prof_service_stop(false, true))
        prof_session_stop();
    prof_roster_abandon();
    prof_signal_abandon();
}

/* ---- Fork ---- */

static void before_fork(void) {
    prof_lock_take(&control_lock);
    prof_service_before_fork();
    prof_collect_before_fork();
}

static void after_fork_in_parent(void) {
    prof_collect_after_fork(false);
    prof_service_after_fork(false);
    prof_lock_release(&control_lock);
}

static void after_fork_in_child(void) {
    int saved_errno = errno;
    prof_duty duty = session.duty;
    session.duty = (prof_duty){0};
    session.end_status = PROF_OK;
    prof_session_modes = session.running = session.parked = false;
    state_lock = (prof_lock){0};
    PROF_POKE(prof_capture.counting, 0);
    prof_signal_after_fork();
    prof_collect_after_fork(true);
    prof_service_after_fork(true);
    prof_lock_release(&control_lock);
    uint64_t next = 0;
    if (duty.run)
        duty.run(duty.context, PROF_DUTY_FORKED, &next);
    errno = saved_errno;
}

/* An allocator that registers its own fork handlers does so on first use. Coming
 * after it, ours run first, while our threads can still allocate. */
static __attribute__((constructor(101))) void load(void) {
    void *volatile block = malloc(1);
    free(block);
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

/* ---- Starting ---- */

static int keep_settings(prof_settings *settings) {
    size_t list_size = settings->options.thread_count * sizeof(int);
    size_t path_size = settings->perf_map ? strlen(settings->perf_map) + 1 : 0;
    char *copies = malloc(list_size + path_size + 1);
    if (!copies)
        return prof_fail_memory();
    if (list_size)
        settings->options.thread_ids = memcpy(copies, settings->options.thread_ids, list_size);
    if (path_size)
        settings->perf_map = memcpy(copies + list_size, settings->perf_map, path_size);
    prof_lock_take(&state_lock);
    prof_collect_adopt(settings);
    free(session.copies);
    session.copies = copies;
    session.settings = *settings;
    prof_lock_release(&state_lock);
    return PROF_OK;
}

static bool wants_threads(void) {
    return session.settings.collector == PROF_COLLECTOR_THREAD;
}

/* All that can fail comes before the last profile is dropped. */
static int prepare(prof_settings *settings) {
    uint64_t samples = 0;
    uint64_t duration;
    if (settings->options.resume)
        prof_collect_progress(&samples, &duration);
    int status = keep_settings(settings);
    if (!status)
        status = prof_plan_make(samples);
    if (!status)
        status = prof_roster_prepare();
    if (!status)
        status = prof_unwind_prepare();
    if (!status && prof_plan_needs_signal())
        status = prof_signal_take(settings->options.signal);
    return status;
}

static int start(prof_settings *settings, const prof_duty *duty) {
    if (atomic_load(&prof_session_modes))
        return prof_fail(PROF_ERROR_STATE, "sampling is already running; stop it first");
    stop(); /* a run that ended by itself has threads to join */
    int status = prepare(settings);
    if (!status && wants_threads())
        status = prof_service_start(duty, end_run);
    if (!status)
        status = prof_collect_start(settings->options.resume);
    if (status) {
        prof_service_stop(true, false);
        return status;
    }
    session.duty = *duty;
    atomic_store(&session.running, true);
    atomic_store(&prof_session_modes, settings->options.mode);
    PROF_POKE(prof_capture.counting, 1);
    prof_roster_start();
    if (wants_threads())
        prof_service_go();
    return PROF_OK;
}

int prof_session_start(const prof_settings *settings, const prof_duty *duty) {
    prof_settings complete = *settings;
    int status = prof_settings_complete(&complete);
    if (status)
        return status;
    int cancel_state = take_control();
    status = start(&complete, duty ? duty : &(prof_duty){0});
    release_control(cancel_state);
    return status;
}

void prof_session_park(bool parked) {
    int cancel_state = take_control();
    if (parked && atomic_load(&prof_session_modes) && wants_threads()) {
        session.parked = true;
        prof_service_stop(true, false);
    } else if (!parked && session.parked && atomic_load(&session.running)) {
        session.parked = false;
        if (prof_service_start(&session.duty, end_run) == PROF_OK)
            prof_service_go();
        else
            prof_collect_warn("The profiler's threads could not start again after unshare or "
                              "setns, so later samples may be lost.");
    }
    release_control(cancel_state);
}

/* ---- Profiles ---- */

unsigned prof_sampling_modes(void) {
    return atomic_load(&prof_session_modes);
}

static int without_cancelling(int (*take)(prof_profile **, bool), prof_profile **profile) {
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    int status = take(profile, prof_service_is_caller());
    pthread_setcancelstate(cancel_state, NULL);
    return status;
}

int prof_session_snapshot(prof_profile **profile) {
    return without_cancelling(prof_collect_snapshot, profile);
}

int prof_session_cut(prof_profile **profile) {
    return without_cancelling(prof_collect_cut, profile);
}

int prof_session_reset(void) {
    int cancel_state = take_control();
    int status = prof_collect_reset();
    release_control(cancel_state);
    return status;
}

int prof_session_collect(void) {
    int cancel_state = take_control();
    if (atomic_load(&prof_session_modes)) {
        if (!wants_threads())
            prof_unwind_refresh();
        prof_roster_scan(true);
        prof_collect_round();
    }
    release_control(cancel_state);
    return PROF_OK;
}

void prof_session_warn(const char *text) {
    prof_collect_warn(text);
}

void prof_session_status(prof_session_state *state) {
    prof_lock_take(&state_lock);
    *state = (prof_session_state){.running = atomic_load(&session.running),
                                  .settings = session.settings,
                                  .collector_thread = prof_service_collector_id()};
    prof_lock_release(&state_lock);
    state->has_profile = prof_collect_progress(&state->samples, &state->duration);
}
