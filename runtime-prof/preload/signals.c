/* A program that knows nothing of us may reset every signal to its default, which
 * kills, or catch SIGPROF to clean up and die, as sort does. So its action for our
 * signal is only remembered, and given the signals that we did not send. */
#include "preload/wrap.h"

typedef void (*handler)(int);

/* What signal() is called in strict ISO C. */
handler __sysv_signal(int number, handler wanted); /* NOLINT: glibc declares it too, musl not */

PROF_DECLARE_NEXT(sigaction);
PROF_DECLARE_NEXT(signal);
PROF_DECLARE_NEXT(__sysv_signal);

prof_sigaction *prof_prepare_signals(void) {
    (void)PROF_NEXT(signal);
    (void)PROF_NEXT(__sysv_signal);
    return PROF_NEXT(sigaction);
}

PROF_WRAPPER int sigaction(int number, const struct sigaction *action, struct sigaction *old) {
    if (prof_profiler && prof_profiler->host_action(number, action, old))
        return 0;
    return PROF_NEXT(sigaction)(number, action, old);
}

static handler set_handler(int number, handler wanted, int flags, handler (*real)(int, handler)) {
    struct sigaction action = {.sa_handler = wanted, .sa_flags = flags};
    struct sigaction old;
    if (prof_profiler && wanted != SIG_ERR && prof_profiler->host_action(number, &action, &old))
        return old.sa_handler;
    return real(number, wanted);
}

PROF_WRAPPER handler signal(int number, handler wanted) {
    return set_handler(number, wanted, SA_RESTART, PROF_NEXT(signal));
}

PROF_WRAPPER handler __sysv_signal(int number, handler wanted) {
    return set_handler(number, wanted, (int)(SA_RESETHAND | SA_NODEFER), PROF_NEXT(__sysv_signal));
}
