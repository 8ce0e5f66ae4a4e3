/* A program that profiles itself, and in which one function can be made slower.
 * Usage: slower PERCENT ROUNDS FILE
 * With 0 rounds it runs until it has enough samples, and prints how many rounds that took. */
#include <runtime-prof/prof.h>

#include <stdlib.h>
#include <time.h>

enum { ENOUGH_SAMPLES = 1200, MILLISECOND = 1000000 };

static long long thread_time(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000 * MILLISECOND + now.tv_nsec;
}

/* By the thread's own clock, so that a busy machine changes nothing. */
static inline __attribute__((always_inline)) void work_for(long long nanoseconds) {
    for (long long end = thread_time() + nanoseconds; thread_time() < end;)
        for (volatile int step = 0; step < 100000; step++) {
        }
}

static __attribute__((noinline)) void steady(void) {
    work_for(30LL * MILLISECOND);
}

static __attribute__((noinline)) void changing(long percent) {
    work_for((100 + percent) * MILLISECOND);
}

int main(int argc, char **argv) {
    char dump[4200];
    if (argc != 4)
        return EXIT_FAILURE;
    long percent = strtol(argv[1], NULL, 10);
    long rounds = strtol(argv[2], NULL, 10);
    long round = 0;
    int status = prof_command("start,interval=250us", NULL, NULL);
    for (; !status && (rounds ? round < rounds : prof_thread_samples() < ENOUGH_SAMPLES); round++) {
        steady();
        changing(percent);
    }
    snprintf(dump, sizeof dump, "dump,file=%s", argv[3]);
    if (status || prof_stop_sampling() || prof_command(dump, NULL, NULL)) {
        fprintf(stderr, "slower: %s\n", prof_error());
        return EXIT_FAILURE;
    }
    printf("%ld\n", round);
    return EXIT_SUCCESS;
}
