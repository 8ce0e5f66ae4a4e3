/* Usage: unaware DEED [PATH]
 * A program that knows nothing of the profiler, for test_preloaded.py. */
#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static void insist(int condition, const char *what) {
    if (!condition) {
        perror(what);
        exit(1);
    }
}

static __attribute__((noinline)) void *churn(void *unused) {
    for (int i = 0; i < 2000; i++) {
        void *volatile block = malloc(64 << 10);
        free(block);
    }
    for (clock_t end = clock() + CLOCKS_PER_SEC / 25; clock() < end;)
        for (volatile int i = 0; i < 10000; i++)
            continue;
    return unused;
}

static void run_plugin(const char *path, int leaves) {
    void *plugin = dlopen(path, RTLD_NOW);
    insist(plugin != NULL, path);
    int (*command)(const char *) = (int (*)(const char *))dlsym(plugin, "plugin_command");
    insist(command(leaves ? "start,interval=1ms" : "start,interval=1ms,signal=SIGUSR2") == 0,
           "start");
    if (leaves)
        pthread_exit(NULL);
    churn(NULL);
    insist(command("stop,format=folded") == 0, "stop");
}

static void fork_among_threads(void) {
    pthread_t thread;
    int status = 1;
    Dl_info allocator;
    insist(pthread_create(&thread, NULL, churn, NULL) == 0, "pthread_create");
    pid_t child = fork();
    churn(NULL);
    if (!child)
        exit(0);
    pthread_join(thread, NULL);
    insist(waitpid(child, &status, 0) == child && !status, "the child");
    insist(dladdr(dlsym(RTLD_DEFAULT, "malloc_usable_size"), &allocator), "dladdr");
    puts(allocator.dli_fname);
}

/* Blocks this large pass the thread's cache, so the arena is locked most of the time. */
static void exit_in_malloc(void) {
    signal(SIGALRM, exit); /* NOLINT(bugprone-signal-handler): hosts do it */
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 20000}, NULL);
    for (;;) {
        void *volatile block = malloc(4000);
        free(block);
    }
}

int main(int count, char **arguments) {
    const char *deed = count > 1 ? arguments[1] : "";
    if (strncmp(deed, "plugin", strlen("plugin")) == 0) {
        run_plugin(arguments[2], strcmp(deed, "plugin-and-leave") == 0);
    } else if (strcmp(deed, "hide") == 0) {
        insist(unshare(CLONE_NEWUSER | CLONE_NEWNS) == 0, "unshare");
        insist(mount("none", arguments[2], "tmpfs", 0, NULL) == 0, "mount");
        churn(NULL);
    } else if (strcmp(deed, "drop") == 0) {
        insist(setgid(65534) == 0 && setuid(65534) == 0, "setuid");
        churn(NULL);
    } else if (strcmp(deed, "fork") == 0) {
        fork_among_threads();
    } else {
        insist(strcmp(deed, "exit-in-malloc") == 0, deed);
        exit_in_malloc();
    }
    return 0;
}
