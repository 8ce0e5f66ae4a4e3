/* Hosts whose threads come, go and are cancelled, and that take more samples than fit. */
#include "tests/hazards/hostile.h"

static void a_thousand_starts_and_stops_among_busy_threads_leave_nothing(void) {
    /* On a loaded machine each takes several time slices, so make check does fewer. */
    int count = getenv("EACH_MODE") ? 1000 : 40;
    pthread_t thread = launch(work_until_told, NULL);
    start();
    stop();
    int threads = count_entries("/proc/self/task");
    int descriptors = count_entries("/proc/self/fd");
    for (int i = 0; i < count; i++) {
        start();
        spin(i % 4 * 50);
        stop();
    }
    CHECK_EQUAL(count_entries("/proc/self/task"), threads);
    CHECK_EQUAL(count_entries("/proc/self/fd"), descriptors);
    CHECK_EQUAL(count_triggers(), 0);
    end_threads(&thread, 1);
}

static void *control_at_random(void *seed) {
    static const char *const verbs[] = {"stop", "reset", "status", "dump", "collect", "resume"};
    for (int i = 0; i < 40; i++) {
        int choice = rand_r(seed) % 7;
        int status = choice == 6 ? try_start("") : prof_command(verbs[choice], NULL, NULL);
        CHECK(status == PROF_OK || status == PROF_ERROR_STATE, "%s", prof_error());
        work();
    }
    return NULL;
}

static void several_threads_may_control_the_profiler_at_once(void) {
    start();
    pthread_t threads[] = {launch(control_at_random, &(unsigned){1}),
                           launch(control_at_random, &(unsigned){2})};
    end_threads(threads, 2);
    CHECK_OK(prof_stop_sampling());
    start();
    expect_sampling_works();
    stop();
}

static void our_threads_take_none_of_the_hosts_signals(void) {
    sigset_t signals;
    int signal = 0;
    start();
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    kill(getpid(), SIGTERM);
    sigwait(&signals, &signal);
    CHECK_EQUAL(signal, SIGTERM);
    stop();
}

/* ---- Thread exit ---- */

static KEEP_FRAME void *end_once_sampled(void *unused) {
    /* ThreadSanitizer holds a signal back until the next call of libc. */
    for (uint64_t before = prof_thread_samples(); prof_thread_samples() - before < 2; prof_now())
        for (volatile int i = 0; i < 10000; i++)
            continue;
    return unused;
}

static void an_unregistered_thread_leaves_its_samples_and_nothing_else(void) {
    start();
    int triggers = count_triggers();
    for (int i = 0; i < 3; i++)
        pthread_join(launch(end_once_sampled, NULL), NULL);
    while (count_triggers() > triggers)
        nap(2000);
    stop();
    CHECK(weight_of(PROF_CPU, "end_once_sampled") + weight_of(PROF_WALL, "end_once_sampled"),
          "its samples are gone");
}

static void *work_once(void *unused) {
    work();
    return unused;
}

static void short_threads_keep_every_sample(void) {
    enum { COUNT = 50 };
    start();
    for (int i = 0; i < COUNT; i++)
        pthread_join(launch(work_once, NULL), NULL);
    stop();
    CHECK_EQUAL(weight_of(PROF_LOCK, "work"), COUNT * PROF_MILLISECOND);
    CHECK_EQUAL(count_triggers(), 0);
}

static void *call_in_with_cancel_pending(void *reached) {
    pthread_cancel(pthread_self());
    work(); /* registers the thread, which opens and closes descriptors */
    prof_command("status", NULL, NULL);
    prof_profile_free(snapshot());
    prof_stop_sampling();
    *(bool *)reached = true;
    pthread_testcancel();
    return NULL;
}

static void a_cancelled_thread_leaves_no_lock_held(void) {
    bool reached = false;
    start();
    pthread_join(launch(call_in_with_cancel_pending, &reached), NULL);
    CHECK(reached, "it was cancelled inside the library");
    start();
    expect_sampling_works();
    stop();
}

/* ---- Silent loss ---- */

static void samples_that_find_the_buffer_full_are_counted(void) {
    prof_thread_self();
    start();
    while (prof_thread_samples() < 200)
        for (int i = 0; i < 100000; i++)
            prof_lock_waited(PROF_MILLISECOND);
    uint64_t taken = prof_thread_samples();
    stop();
    prof_profile *profile = snapshot();
    const uint64_t *tallies = profile->audits[PROF_MODE_LOCK].tallies;
    CHECK(tallies[PROF_TALLY_LOST_BUFFER], "the buffer never filled");
    CHECK_EQUAL(tallies[PROF_TALLY_TAKEN], taken);
    prof_profile_free(profile);
}

static void samples_past_the_memory_limit_are_counted(void) {
    enum { COUNT = 3000 };
    start();
    for (int i = 0; i < COUNT; i++) {
        char value[16];
        snprintf(value, sizeof value, "%d", i);
        prof_thread_label("request", value);
        prof_lock_waited(PROF_MILLISECOND);
        if (i % 50 == 0)
            prof_command("collect", NULL, NULL);
    }
    stop();
    CHECK(weight_of(PROF_LOCK, "[lost]"), "the limit was never reached");
    CHECK_EQUAL(weight_of(PROF_LOCK, NULL), COUNT * PROF_MILLISECOND);
}

static KEEP_FRAME void descend(int depth) {
    if (depth)
        descend(depth - 1);
    else
        work();
    __asm__ volatile(""); /* no tail call */
}

static KEEP_FRAME void work_deep_down(void) {
    descend(1000);
    __asm__ volatile("");
}

static void a_deep_stack_keeps_both_ends_with_a_mark_between(void) {
#ifdef __SANITIZE_THREAD__
    skip_unless(false, "signals that come with the registers of that moment");
#endif
    start();
    repeat_until_sampled(work_deep_down, "work");
    unsigned modes = prof_sampling_modes();
    stop();
    for (unsigned mode = 1; mode <= modes; mode *= 2) {
        uint64_t inner = modes & mode ? weight_of(mode, "work") : 0;
        CHECK(!inner || weight_of(mode, "work_deep_down") >= inner, "mode %u lost the root", mode);
        CHECK(!inner || weight_of(mode, "[truncated]") >= inner, "mode %u has no mark", mode);
    }
}

int main(void) {
    IN_ALL_MODES(a_thousand_starts_and_stops_among_busy_threads_leave_nothing);
    IN_ALL_MODES(several_threads_may_control_the_profiler_at_once);
    IN_ALL_MODES(our_threads_take_none_of_the_hosts_signals);
    WITH(EVERY_MODE, an_unregistered_thread_leaves_its_samples_and_nothing_else);
    WITH(EVERY_MODE, short_threads_keep_every_sample);
    IN_ALL_MODES(a_cancelled_thread_leaves_no_lock_held);
    WITH("mode=lock,collector=none,memory-limit=1m", samples_that_find_the_buffer_full_are_counted);
    WITH("mode=lock,memory-limit=64k", samples_past_the_memory_limit_are_counted);
    IN_ALL_MODES(a_deep_stack_keeps_both_ends_with_a_mark_between);
    return finish();
}
