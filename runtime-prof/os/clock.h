/* Clocks, in nanoseconds. Async-signal-safe. */
#ifndef PROF_OS_CLOCK_H
#define PROF_OS_CLOCK_H

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

#define PROF_MILLISECOND UINT64_C(1000000)
#define PROF_SECOND UINT64_C(1000000000)

static inline uint64_t prof_nanoseconds(struct timespec time) {
    return (uint64_t)time.tv_sec * PROF_SECOND + (uint64_t)time.tv_nsec;
}

static inline struct timespec prof_timespec(uint64_t nanoseconds) {
    return (struct timespec){(time_t)(nanoseconds / PROF_SECOND),
                             (long)(nanoseconds % PROF_SECOND)};
}

/* False if there is no such clock, as when its thread has ended. */
static inline bool prof_clock_read(clockid_t clock, uint64_t *nanoseconds) {
    struct timespec time;
    if (clock_gettime(clock, &time) != 0)
        return false;
    *nanoseconds = prof_nanoseconds(time);
    return true;
}

static inline uint64_t prof_clock_value(clockid_t clock) {
    uint64_t nanoseconds = 0;
    prof_clock_read(clock, &nanoseconds);
    return nanoseconds;
}

/* The time that samples and code changes are stamped with. */
static inline uint64_t prof_now(void) {
    return prof_clock_value(CLOCK_MONOTONIC);
}

/* A thread's CPU clocks. The first two advance a kernel tick at a time. */
typedef enum prof_cpu_clock {
    PROF_CPU_USER_AND_SYSTEM = 0,
    PROF_CPU_USER = 1,
    PROF_CPU_EXACT = 2
} prof_cpu_clock;

/* The kernel's encoding (linux/posix-timers_types.h), since pthread_getcpuclockid()
 * needs a pthread_t and we often have only the id. */
static inline clockid_t prof_thread_clock(int thread_id, prof_cpu_clock which) {
    enum { PER_THREAD = 4 };
    return (clockid_t)(~(unsigned)thread_id << 3 | PER_THREAD | which);
}

#endif
