/* Running the program and relaying signals to it.
 *
 * A signal to rtprof alone must be passed on, but one to the whole process
 * group, such as Ctrl-C, has reached the program already, and a second could
 * break off its tidying up. The two look alike. So an idle process, the
 * witness, stands in the group and says whether it got the signal too. */
#include "cli/child.h"

#include "cli/cli.h"
#include "cli/program.h"
#include "os/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

/* Long enough for a sender that signals rtprof and then its group, as timeout(1) does. */
static const uint64_t witness_patience = 30 * PROF_MILLISECOND;

void prof_child_hold_signals(prof_child *child, int own_signal) {
    /* Job control stops and continues rtprof together with the program. */
    static const int left_alone[] = {SIGTSTP, SIGTTIN, SIGTTOU, SIGCONT};
    sigfillset(&child->taken);
    for (size_t i = 0; i < PROF_COUNT_OF(left_alone); i++)
        sigdelset(&child->taken, left_alone[i]);
    child->own_signal = own_signal;
    sigprocmask(SIG_BLOCK, &child->taken, &child->first_mask);
    /* Were it ignored, the exit status would be thrown away. */
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &child->first_on_child);
}

static _Noreturn void bear_witness(int socket) {
    prctl(PR_SET_NAME, "signal-witness"); /* so that "killall rtprof" does not mislead it */
    for (int descriptor = 0; descriptor <= STDERR_FILENO; descriptor++)
        if (descriptor != socket)
            close(descriptor);
    struct timespec patience = prof_timespec(witness_patience);
    for (unsigned char number; read(socket, &number, 1) == 1;) {
        sigset_t asked;
        sigemptyset(&asked);
        sigaddset(&asked, number);
        bool seen = sigtimedwait(&asked, NULL, &patience) == number;
        if (write(socket, &seen, 1) != 1)
            break;
    }
    _exit(0);
}

/* Without a witness, every signal that the terminal did not send is passed on. */
static void start_witness(prof_child *child) {
    int ends[2];
    child->to_witness = -1;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return;
    child->witness = fork();
    close(ends[child->witness == 0 ? 0 : 1]);
    if (child->witness == 0)
        bear_witness(ends[1]);
    child->to_witness = ends[0];
}

static bool went_to_group(const prof_child *child, const siginfo_t *signal) {
    unsigned char number = (unsigned char)signal->si_signo;
    bool seen;
    if (write(child->to_witness, &number, 1) == 1 && read(child->to_witness, &seen, 1) == 1)
        return seen;
    return signal->si_code == SI_KERNEL;
}

static void relay(const prof_child *child, const siginfo_t *signal) {
    pid_t sender = signal->si_code <= 0 ? signal->si_pid : 0;
    if (sender == getpid())
        return; /* SIGPIPE or SIGXFSZ, from a write of our own */
    bool to_group = went_to_group(child, signal);
    if (sender != child->process && (!to_group || getpgid(child->process) != getpgrp()))
        kill(child->process, signal->si_signo);
}

static _Noreturn void become_program(const prof_child *child, const char *path, char **arguments,
                                     int report) {
    sigaction(SIGCHLD, &child->first_on_child, NULL);
    sigprocmask(SIG_SETMASK, &child->first_mask, NULL);
    execvp(path, arguments);
    int cause = errno;
    _exit(write(report, &cause, sizeof cause) > 0 ? PROF_EXIT_CANNOT_RUN : PROF_EXIT_TROUBLE);
}

int prof_child_start(prof_child *child, const char *path, char **arguments) {
    int report[2], cause = 0;
    if (pipe2(report, O_CLOEXEC) != 0)
        return prof_fail(PROF_EXIT_TROUBLE, "cannot run %s: %m", path);
    child->process = fork();
    if (child->process == 0)
        become_program(child, path, arguments, report[1]);
    if (child->process < 0)
        cause = errno;
    close(report[1]);
    if (!cause)
        start_witness(child);
    bool failed = cause || read(report[0], &cause, sizeof cause) == sizeof cause;
    close(report[0]);
    errno = cause;
    if (!failed)
        return 0;
    return prof_fail(cause == ENOENT ? PROF_EXIT_NOT_FOUND : PROF_EXIT_CANNOT_RUN,
                     "cannot run %s: %m", path);
}

static void dismiss_witness(prof_child *child) {
    if (child->witness > 0 && kill(child->witness, SIGKILL) == 0)
        waitpid(child->witness, NULL, 0);
    child->witness = 0;
}

prof_child_news prof_child_await(prof_child *child, uint64_t deadline) {
    uint64_t now = prof_now();
    struct timespec timeout = prof_timespec(deadline > now ? deadline - now : 0);
    siginfo_t signal;
    int number = sigtimedwait(&child->taken, &signal, &timeout);
    if (waitpid(child->process, &child->status, WNOHANG) == child->process) {
        dismiss_witness(child);
        return PROF_CHILD_ENDED;
    }
    if (number == child->own_signal)
        return PROF_CHILD_OWN_SIGNAL;
    if (number > 0 && number != SIGCHLD)
        relay(child, &signal);
    return PROF_CHILD_RUNS;
}

int prof_child_imitate(const prof_child *child) {
    if (WIFEXITED(child->status))
        return WEXITSTATUS(child->status);
    int number = WTERMSIG(child->status);
    sigset_t fatal;
    sigemptyset(&fatal);
    sigaddset(&fatal, number);
    prctl(PR_SET_DUMPABLE, 0); /* our core would replace the program's */
    sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    sigprocmask(SIG_UNBLOCK, &fatal, NULL);
    raise(number);
    return 128 + number;
}
