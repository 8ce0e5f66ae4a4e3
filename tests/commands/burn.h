/* Work of a known CPU time, under a name that a test can look for. */
#ifndef TESTS_COMMANDS_BURN_H
#define TESTS_COMMANDS_BURN_H

#include "os/clock.h"

/* gcc would give the function another name if all calls had one argument. */
#ifdef __clang__
#define KEEP_NAME __attribute__((noinline))
#else
#define KEEP_NAME __attribute__((noipa))
#endif

#define BURNER(name)                                                                               \
    KEEP_NAME static void name(unsigned milliseconds) {                                            \
        static volatile unsigned own; /* keeps the compiler from merging two of these */           \
        uint64_t end =                                                                             \
            prof_clock_value(CLOCK_THREAD_CPUTIME_ID) + milliseconds * PROF_MILLISECOND;           \
        while (prof_clock_value(CLOCK_THREAD_CPUTIME_ID) < end)                                    \
            for (int i = 0; i < 100000; i++)                                                       \
                own++;                                                                             \
    }

#endif
