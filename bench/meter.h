/* What the meter has seen of a profiler's handler. */
#ifndef BENCH_METER_H
#define BENCH_METER_H

#include "os/clock.h"

#include <signal.h>

enum { METER_KEPT = 4096 };

typedef struct meter_readings {
    volatile uint64_t count, total;
    siginfo_t last_tick;        /* sent again, it makes any profiler take a sample */
    uint32_t times[METER_KEPT]; /* of the last calls, in nanoseconds */
} meter_readings;

#endif
