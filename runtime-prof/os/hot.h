/* A real tick finds the caches and the TLB cold, and nearly all of a sample's time goes
 * to misses. So the code of a plain sample lies together, and it and its data are asked
 * for at once: the misses then overlap instead of following one another. */
#ifndef PROF_OS_HOT_H
#define PROF_OS_HOT_H

#include <stddef.h>
#include <stdint.h>

/* For each function that every sample runs. */
#define PROF_HOT __attribute__((section("prof_hot")))

/* For one that such a function calls now and then, which would otherwise be inlined there. */
#define PROF_ASIDE __attribute__((noinline))

/* The linker defines these. */
extern __attribute__((visibility("hidden"))) const char __start_prof_hot[], __stop_prof_hot[];

/* Any address will do: a prefetch never faults. */
static inline void prof_prefetch(uintptr_t start, size_t size) {
    for (size_t at = 0; at < size; at += 64)
        __builtin_prefetch((const void *)(start + at));
}

static inline void prof_prefetch_hot_code(void) {
    uintptr_t start = (uintptr_t)__start_prof_hot;
    prof_prefetch(start, (uintptr_t)__stop_prof_hot - start);
}

#endif
