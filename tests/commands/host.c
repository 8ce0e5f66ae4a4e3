/* A program to profile, which knows nothing of the profiler. It does what each
 * of its arguments says, in turn. */
#include "tests/commands/burn.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

BURNER(first_work)
BURNER(second_work)

static void *volatile leaked;

__attribute__((noinline)) static void leak(unsigned mebibytes) {
    for (unsigned i = 0; i < mebibytes * 16; i++)
        leaked = malloc(1 << 16);
}

static void close_all(void) {
    for (int descriptor = 0; descriptor < 1024; descriptor++)
        close(descriptor);
}

static void close_stderr(void) {
    fclose(stderr);
}

/* The child goes on with the arguments; the parent waits for it and ends. */
static void split(void) {
    if (fork() == 0)
        return;
    wait(NULL);
    exit(0);
}

/* Prints how many SIGINTs come, up to the first SIGTERM. */
static void count_interrupts(void) {
    sigset_t both;
    sigemptyset(&both);
    sigaddset(&both, SIGINT);
    sigaddset(&both, SIGTERM);
    sigprocmask(SIG_BLOCK, &both, NULL);
    puts("ready");
    for (int number = 0; number != SIGTERM; number = sigwaitinfo(&both, NULL))
        if (number == SIGINT)
            puts("interrupted");
}

static void *work_in_thread(void *milliseconds) {
    second_work(*(unsigned *)milliseconds);
    return NULL;
}

static bool work_with_signals_blocked(unsigned milliseconds) {
    sigset_t all;
    pthread_t thread;
    sigfillset(&all);
    return pthread_sigmask(SIG_BLOCK, &all, NULL) == 0 &&
           pthread_create(&thread, NULL, work_in_thread, &milliseconds) == 0 &&
           pthread_join(thread, NULL) == 0;
}

static bool act(const char *word, unsigned number) {
    if (strcmp(word, "first") == 0)
        first_work(number);
    else if (strcmp(word, "second") == 0)
        second_work(number);
    else if (strcmp(word, "leak") == 0)
        leak(number);
    else if (strcmp(word, "sleep") == 0)
        usleep(number * 1000);
    else if (strcmp(word, "raise") == 0)
        raise((int)number);
    else if (strcmp(word, "exit") == 0)
        exit((int)number);
    else if (strcmp(word, "_exit") == 0)
        _exit((int)number);
    else if (strcmp(word, "fork") == 0)
        split();
    else if (strcmp(word, "close-all") == 0)
        close_all();
    else if (strcmp(word, "close-at-exit") == 0)
        atexit(close_stderr);
    else if (strcmp(word, "count-interrupts") == 0)
        count_interrupts();
    else if (strcmp(word, "deaf-thread") == 0)
        return work_with_signals_blocked(number);
    else if (strcmp(word, "create") == 0)
        return open("own-file", O_WRONLY | O_CREAT, 0600) >= 0;
    else if (strcmp(word, "confine") == 0)
        return chroot(".") == 0 && setuid(65534) == 0;
    else if (strcmp(word, "setuid") == 0)
        return setuid(65534) == 0;
    else if (strcmp(word, "pause") == 0)
        return puts("ready") >= 0 && getchar() != 0;
    else if (strcmp(word, "pid") == 0)
        return printf("%d\n", (int)getpid()) > 0;
    else
        return false;
    return true;
}

int main(int argc, char **argv) {
    setvbuf(stdout, NULL, _IOLBF, 0);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    for (int i = 1; i < argc; i++) {
        if (strcmp(argv[i], "exec") == 0)
            return execv(argv[i] = argv[0], argv + i);
        char *number = strchr(argv[i], '=');
        if (number)
            *number++ = '\0';
        if (!act(argv[i], number ? (unsigned)strtoul(number, NULL, 10) : 0))
            return 99;
    }
    return 0;
}
