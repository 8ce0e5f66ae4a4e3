/* The signal handler: it adds up what the thread owes, and has it captured. */
#include "trigger/signal.h"

#include "trigger/cpu.h"

#include <errno.h>
#include <unistd.h>

enum { SIGNAL_LIMIT = 65 };

static char wall_tag;
static prof_sigaction *real_sigaction = sigaction;
static _Atomic uint64_t taken; /* a bit for each signal that we have handled, from bit 0 for 1 */
static bool shared;
static pid_t process;

/* The host's action, when the signal is shared. A change is made in the copy
 * that no handler reads, and then published. */
static struct host_action {
    _Atomic unsigned changes;
    struct sigaction copies[2];
} host_actions[SIGNAL_LIMIT];

static struct sigaction host_action(int signal) {
    return host_actions[signal].copies[atomic_load(&host_actions[signal].changes) % 2];
}

static void set_host_action(int signal, const struct sigaction *action) {
    unsigned next = atomic_load(&host_actions[signal].changes) + 1;
    host_actions[signal].copies[next % 2] = *action;
    atomic_store(&host_actions[signal].changes, next);
}

static bool has_handler(const struct sigaction *action) {
    return action->sa_handler != SIG_DFL && action->sa_handler != SIG_IGN;
}

/* Not inlined: its locals would add to the stack that every sample needs. */
static __attribute__((noinline)) void forward(int signal, siginfo_t *info, ucontext_t *context) {
    struct sigaction action = host_action(signal);
    if (!has_handler(&action))
        return;
    if (action.sa_flags & SA_RESETHAND)
        set_host_action(signal, &(struct sigaction){.sa_handler = SIG_DFL});
    for (int other = 1; other < SIGNAL_LIMIT; other++)
        if (sigismember(&context->uc_sigmask, other) == 1 ||
            (other == signal && !(action.sa_flags & SA_NODEFER)))
            sigaddset(&action.sa_mask, other);
    pthread_sigmask(SIG_SETMASK, &action.sa_mask, NULL);
    if (action.sa_flags & SA_SIGINFO)
        action.sa_sigaction(signal, info, context);
    else
        action.sa_handler(signal);
}

static prof_slot *own_slot(void) {
    if (!prof_own_slot) {
        prof_slot *found = prof_slot_find(prof_thread_id());
        if (found && atomic_load(&found->modes))
            prof_slot_bind(found);
    }
    return prof_own_slot;
}

/* Signals of one number merge while pending, so any of ours also answers for wall time. */
static void sample(prof_slot *slot, const siginfo_t *info, const void *context) {
    bool inside = atomic_load(&slot->busy);
    unsigned modes = inside ? atomic_load(&slot->modes) : prof_capture_enter(slot);
    if (!modes)
        return;
    if (modes & PROF_WALL)
        PROF_POKE(slot->wall.signalled, 0);
    prof_cpu_signalled(slot, modes, info);
    if (inside) /* the next sample carries this weight too */
        return;
    prof_origin origin = {.place = PROF_IN_HANDLER, .registers = prof_registers_of_signal(context)};
    prof_capture_owed(slot, &origin);
    prof_capture_leave(slot);
}

static void handle(int signal, siginfo_t *info, void *context) {
    int saved_errno = errno;
    prof_slot *slot = own_slot();
    bool ours = prof_cpu_sent(slot, info) ||
                (info->si_code == SI_TIMER && info->si_value.sival_ptr == &wall_tag);
    if (slot && ours)
        sample(slot, info, context);
    else if (slot) /* one of ours may have merged into it */
        PROF_POKE(slot->wall.signalled, 0);
    errno = saved_errno;
    if (!ours && shared)
        forward(signal, info, context);
}

static bool is_our_action(const struct sigaction *action) {
    return (action->sa_flags & SA_SIGINFO) && action->sa_sigaction == handle;
}

int prof_signal_take(int signal) {
    struct sigaction old;
    if (real_sigaction(signal, NULL, &old) != 0)
        return prof_fail(PROF_ERROR_SYSTEM, "cannot handle signal %d: %m", signal);
    if (is_our_action(&old))
        return PROF_OK;
    if (has_handler(&old) && !shared)
        return prof_fail(PROF_ERROR_STATE,
                         "signal %d%s already has a handler, perhaps another profiler's; choose a "
                         "free one with the option signal",
                         signal, signal == SIGPROF ? " (SIGPROF)" : "");
    if (shared)
        set_host_action(signal, &old);
    /* With a full mask, no handler of the host's, such as a collector's request
     * to stop, finds the thread in the middle of a sample. */
    struct sigaction action = {.sa_sigaction = handle,
                               .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART};
    sigfillset(&action.sa_mask);
    if (real_sigaction(signal, &action, NULL) != 0)
        return prof_fail(PROF_ERROR_SYSTEM, "cannot handle signal %d: %m", signal);
    process = getpid();
    atomic_fetch_or(&taken, UINT64_C(1) << (signal - 1));
    return PROF_OK;
}

bool prof_signal_is_ours(int signal) {
    struct sigaction action;
    return real_sigaction(signal, NULL, &action) != 0 || is_our_action(&action);
}

static bool was_taken(int signal) {
    return signal > 0 && signal < SIGNAL_LIMIT && (atomic_load(&taken) >> (signal - 1) & 1);
}

void prof_signal_abandon(void) {
    for (int signal = 1; signal < SIGNAL_LIMIT; signal++)
        if (!shared && was_taken(signal) && prof_signal_is_ours(signal))
            real_sigaction(signal, &(struct sigaction){.sa_handler = SIG_IGN}, NULL);
}

bool prof_signal_send(int thread) {
    return prof_thread_signal(thread, prof_plan.settings.options.signal, &wall_tag);
}

void prof_signal_share(prof_sigaction *real) {
    real_sigaction = real;
    shared = true;
}

bool prof_signal_host_action(int signal, const struct sigaction *action, struct sigaction *old) {
    /* A child of vfork shares this memory, but has its own actions and none of our timers. */
    if (!was_taken(signal) || getpid() != process)
        return false;
    struct sigaction before = host_action(signal);
    if (action)
        set_host_action(signal, action);
    if (old)
        *old = before;
    return true;
}

/* The child has no timer and no pending signal, so the host's actions can go back. */
void prof_signal_after_fork(void) {
    for (int signal = 1; shared && signal < SIGNAL_LIMIT; signal++) {
        if (was_taken(signal) && prof_signal_is_ours(signal)) {
            struct sigaction action = host_action(signal);
            real_sigaction(signal, &action, NULL);
        }
    }
    if (shared)
        atomic_store(&taken, 0);
}
