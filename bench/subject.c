/* Work for any preloaded profiler to sample. It knows none of them, and prints name=value pairs.
 * Usage: subject WORK [NUMBER]... */
#include "meter.h"

#include <dlfcn.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define SITE __attribute__((noinline, visibility("default")))

static long numbers[2];
static meter_readings *meter;

static inline __attribute__((always_inline)) void spin(uint64_t rounds) {
    for (uint64_t state = 1; rounds > 0; rounds--) {
        state = state * 3 + 1;
        __asm__ volatile("" : "+r"(state));
    }
}

static inline __attribute__((always_inline)) void spin_until(clockid_t clock, uint64_t end) {
    while (prof_clock_value(clock) < end)
        spin(clock == CLOCK_MONOTONIC ? 2000 : 50000);
}

static uint64_t thread_cpu(void) {
    return prof_clock_value(CLOCK_THREAD_CPUTIME_ID);
}

static uint64_t others_cpu(void) {
    uint64_t own = thread_cpu();
    return prof_clock_value(CLOCK_PROCESS_CPUTIME_ID) - own;
}

/* ---- A stack of distinct functions, with frames of several sizes ---- */

typedef void level(int left, void (*leaf)(void));
static level *const levels[32];

#define LEVEL(n)                                                                                   \
    static __attribute__((noinline)) void level_##n(int left, void (*leaf)(void)) {                \
        volatile char room[16 + (n) % 5 * 24];                                                     \
        room[0] = (n);                                                                             \
        if (left > 1)                                                                              \
            levels[left % 32](left - 1, leaf);                                                     \
        else                                                                                       \
            leaf();                                                                                \
        (void)room[0];                                                                             \
    }
#define EIGHT(apply, n)                                                                            \
    apply(n##0) apply(n##1) apply(n##2) apply(n##3) apply(n##4) apply(n##5) apply(n##6) apply(n##7)
#define ALL(apply) EIGHT(apply, 1) EIGHT(apply, 2) EIGHT(apply, 3) EIGHT(apply, 4)
#define LISTED(n) level_##n,
ALL(LEVEL)
static level *const levels[32] = {ALL(LISTED)};

/* Five frames lie outside the levels and inside them. */
static void at_depth(long depth, void (*leaf)(void)) {
    levels[0]((int)depth - 5, leaf);
}

static int by_value(const void *left, const void *right) {
    return (*(const uint32_t *)left > *(const uint32_t *)right) -
           (*(const uint32_t *)left < *(const uint32_t *)right);
}

static uint32_t median(uint32_t *times, size_t count) {
    qsort(times, count, sizeof *times, by_value);
    return times[count / 2];
}

static void print_median_handler_time(uint64_t count) {
    static uint32_t times[METER_KEPT];
    uint64_t end = meter->count;
    for (uint64_t i = 0; i < count; i++)
        times[i] = meter->times[(end - 1 - i) % METER_KEPT];
    printf("handler=%u\n", median(times, count));
}

/* How much longer a tick of the kernel holds up a loop when it also brings a signal. */
static void delivery(void) {
    static uint32_t gaps[2][METER_KEPT];
    size_t counts[2] = {0};
    uint64_t signals = meter->count;
    uint64_t tick = prof_clock_value(CLOCK_MONOTONIC_COARSE);
    for (uint64_t last = prof_now(), before = last; counts[true] < 150;) {
        uint64_t next_tick = prof_clock_value(CLOCK_MONOTONIC_COARSE);
        bool signalled = meter->count != signals;
        uint64_t now = prof_now();
        if (next_tick != tick && counts[signalled] < METER_KEPT)
            gaps[signalled][counts[signalled]++] = (uint32_t)(now - before);
        signals += signalled;
        tick = next_tick;
        before = last;
        last = now;
    }
    printf("delivery=%d\n", (int)(median(gaps[true], counts[true]) - median(gaps[0], counts[0])));
}

/* Between ticks it sweeps numbers[1] megabytes, as a real program would. */
static void await_ticks(void) {
    size_t size = (size_t)numbers[1] << 20;
    volatile char *memory = malloc(size + 1);
    for (uint64_t end = meter->count + 150; meter->count < end; spin(1000))
        for (size_t at = 0; at < size; at += 64)
            memory[at] = 1;
    free((void *)memory);
    print_median_handler_time(100);
}

static void send_ticks(void) {
    while (meter->count < 3)
        spin(1000);
    siginfo_t tick = meter->last_tick;
    tick.si_signo = SIGPROF;
    tick.si_code = SI_TIMER;
    tick.si_overrun = 0;
    pid_t process = getpid();
    uint64_t total = 0;
    enum { BURST = 100, BURSTS = 100 };
    uint64_t handler_total = meter->total;
    for (int burst = 0; burst < BURSTS; burst++) {
        uint64_t began = prof_now();
        for (int i = 0; i < BURST; i++)
            syscall(SYS_rt_tgsigqueueinfo, process, process, SIGPROF, &tick);
        total += prof_now() - began;
        poll(NULL, 0, 2); /* lets a collector keep up, so that no sample is dropped cheaply */
    }
    printf("signal=%.1f mean=%.1f ", (double)total / (BURST * BURSTS),
           (double)(meter->total - handler_total) / (BURST * BURSTS));
    print_median_handler_time(METER_KEPT);
}

static void ticks(void) {
    at_depth(numbers[0], await_ticks);
}

static void signals(void) {
    at_depth(numbers[0], send_ticks);
}

/* ---- Threads ---- */

static _Atomic long interruptions;
static _Atomic uint64_t true_time;

SITE void *sleeper(void *unused) {
    uint64_t began = prof_now();
    uint64_t end = began + (uint64_t)numbers[1] * PROF_SECOND;
    for (uint64_t now = began; now < end; now = prof_now())
        interruptions += poll(NULL, 0, (int)((end - now) / PROF_MILLISECOND) + 1) < 0;
    true_time += prof_now() - began;
    return unused;
}

/* numbers[0] threads sleep for numbers[1] seconds beside a busy one. */
static void sleepers(void) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, (size_t)128 * 1024);
    pthread_t *threads = calloc((size_t)numbers[0], sizeof *threads);
    uint64_t began = prof_now();
    for (long i = 0; i < numbers[0]; i++)
        pthread_create(&threads[i], &attributes, sleeper, NULL);
    uint64_t span = (uint64_t)numbers[1] * PROF_SECOND;
    spin_until(CLOCK_MONOTONIC, began + span / 2);
    uint64_t first_half = others_cpu();
    spin_until(CLOCK_MONOTONIC, began + span);
    printf("settled=%f ", ((double)others_cpu() - (double)first_half) * 2 / (double)span);
    for (long i = 0; i < numbers[0]; i++)
        pthread_join(threads[i], NULL);
    printf("others=%lu elapsed=%lu interruptions=%ld truth=%lu\n", (unsigned long)others_cpu(),
           (unsigned long)(prof_now() - began), interruptions, (unsigned long)true_time);
    free(threads);
}

SITE void *short_thread(void *unused) {
    spin_until(CLOCK_THREAD_CPUTIME_ID, 2 * PROF_MILLISECOND);
    true_time += thread_cpu();
    return unused;
}

SITE void *long_thread(void *unused) {
    spin_until(CLOCK_THREAD_CPUTIME_ID, 3 * PROF_SECOND);
    return unused;
}

static void short_threads(void) {
    pthread_t other;
    pthread_create(&other, NULL, long_thread, NULL);
    for (int i = 0; i < 1500; i++) {
        pthread_t thread;
        pthread_create(&thread, NULL, short_thread, NULL);
        pthread_join(thread, NULL);
    }
    pthread_join(other, NULL);
    printf("truth=%lu\n", (unsigned long)true_time);
}

/* ---- A 60/30/10 loop of numbers[0] microseconds, locked to the clock ---- */

#define PART(name)                                                                                 \
    SITE void name(uint64_t end) {                                                                 \
        spin_until(CLOCK_MONOTONIC, end);                                                          \
        __asm__ volatile("" : : "r"(#name));                                                       \
    }
PART(sixty)
PART(thirty)
PART(ten)

static void locked_loop(void) {
    uint64_t period = (uint64_t)numbers[0] * 1000;
    for (uint64_t at = prof_now(), end = at + 2 * PROF_SECOND; at < end; at += period) {
        sixty(at + period * 6 / 10);
        thirty(at + period * 9 / 10);
        ten(at + period);
    }
}

/* ---- malloc, locks and loading ---- */

static void time_best(void (*step)(void)) {
    enum { STEPS = 250000 };
    uint64_t best = UINT64_MAX;
    for (int round = 0; round < 8; round++) {
        uint64_t began = thread_cpu();
        for (int i = 0; i < STEPS; i++)
            step();
        uint64_t took = thread_cpu() - began;
        best = took < best ? took : best;
    }
    printf("step=%.3f\n", (double)best / STEPS);
}

static void allocate_and_free(void) {
    void *volatile block = malloc(64);
    free(block);
}

static void lock_and_unlock(void) {
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&mutex);
    pthread_mutex_unlock(&mutex);
}

static void *idle(void *unused) {
    return unused;
}

/* With a second thread, libc takes the same paths with and without a profiler's. */
static void become_threaded(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, idle, NULL);
    pthread_join(thread, NULL);
}

static void mallocs(void) {
    become_threaded();
    time_best(allocate_and_free);
}

static void locks(void) {
    become_threaded();
    time_best(lock_and_unlock);
}

static long resident_bytes(const char *field) {
    char text[4096] = {0};
    FILE *file = fopen("/proc/self/status", "re");
    size_t size = fread(text, 1, sizeof text - 1, file);
    fclose(file);
    return size ? strtol(strstr(text, field) + strlen(field), NULL, 10) * 1024 : 0;
}

static int start_by_any_api(void *library, const char *command) {
    int (*ours)(const char *, void *, void *) =
        (int (*)(const char *, void *, void *))dlsym(library, "prof_command");
    int (*gperftools)(const char *) = (int (*)(const char *))dlsym(library, "ProfilerStart");
    void *(*async)(const char *, void *) =
        (void *(*)(const char *, void *))dlsym(library, "asprof_execute");
    if (ours || gperftools)
        return ours ? ours(command, NULL, NULL) : !gperftools(command);
    ((void (*)(void))dlsym(library, "asprof_init"))();
    return async(command, NULL) != NULL;
}

/* Loads $LIBRARY and starts it with $COMMAND. */
static void load(void) {
    long resident = resident_bytes("VmRSS:");
    long private = resident_bytes("RssAnon:");
    uint64_t began = prof_now();
    void *library = dlopen(getenv("LIBRARY"), RTLD_NOW);
    if (!library || start_by_any_api(library, getenv("COMMAND")) != 0)
        exit(1);
    uint64_t took = prof_now() - began;
    spin_until(CLOCK_THREAD_CPUTIME_ID, 300 * PROF_MILLISECOND);
    printf("start=%lu memory=%ld private=%ld\n", (unsigned long)took,
           resident_bytes("VmRSS:") - resident, resident_bytes("RssAnon:") - private);
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*run)(void);
    } works[] = {{"ticks", ticks},
                 {"delivery", delivery},
                 {"signals", signals},
                 {"sleepers", sleepers},
                 {"short-threads", short_threads},
                 {"locked-loop", locked_loop},
                 {"mallocs", mallocs},
                 {"locks", locks},
                 {"load", load}};
    meter = dlsym(RTLD_DEFAULT, "meter");
    for (int i = 2; i < argc && i < 4; i++)
        numbers[i - 2] = strtol(argv[i], NULL, 10);
    for (size_t i = 0; argc > 1 && i < sizeof works / sizeof *works; i++) {
        if (strcmp(argv[1], works[i].name) == 0) {
            works[i].run();
            return 0;
        }
    }
    fputs("subject: no such work\n", stderr);
    return 2;
}
