/* perf events that signal a thread each time a count is reached. They count in
 * user mode alone, which needs no privilege and interrupts no system call. */
#ifndef PROF_OS_PERF_H
#define PROF_OS_PERF_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct prof_perf_kind {
    const char *name;
    uint32_t type, config;
    uint64_t usual_period;
} prof_perf_kind;

extern const prof_perf_kind prof_perf_task_clock;

/* The generic event of that name, in any letter case; NULL and a message if there is none. */
const prof_perf_kind *prof_perf_find(const char *name);

/* All zeros is closed. */
typedef struct prof_perf {
    void *pages;
    size_t size;
    int descriptor;
    int tag;       /* one more than the number that its signals carry, even once it is closed */
    uint64_t read; /* how far prof_perf_overflows() has come */
} prof_perf;

/* False with errno set. The event then lives by its mapping, so the caller
 * closes perf->descriptor, once it has opened all of the thread's events: their
 * numbers must differ. Only a counted event can tell its overflows. */
bool prof_perf_open(prof_perf *perf, const prof_perf_kind *kind, uint64_t period, int thread,
                    int signal, bool counted);
void prof_perf_close(prof_perf *perf);

/* Whether its signals carry that number. Relaxed: the kernel sends none before the tag is set. */
static inline bool prof_perf_signals_with(const prof_perf *perf, int descriptor) {
    return __atomic_load_n(&perf->tag, __ATOMIC_RELAXED) == descriptor + 1;
}

/* How often the count was reached since the last call, however many signals
 * merged. Async-signal-safe. */
uint64_t prof_perf_overflows(prof_perf *perf);

#endif
