/* Prints nanoseconds of CPU time, as "row<TAB>ours<TAB>peer": for a walk beside
 * libgcc's, with warm and with cold caches, and for a change to the code map. */
#include "capture/unwind.h"
#include "os/clock.h"
#include "runtime.h"
#include "symbols/generated.h"

#include <stdio.h>
#include <stdlib.h>
#include <unwind.h>

enum { ROUNDS = 31, EVICTED = 64 << 20 };

static void walk_ours(void) {
    static prof_stack_memory memory;
    static uint64_t frames[256];
    static uintptr_t tops[256];
    prof_unwind unwind = {.memory = &memory, .frames = frames, .tops = tops, .capacity = 256};
    prof_unwind_here(&unwind, __builtin_return_address(0));
    if (unwind.end != PROF_UNWIND_ROOT)
        abort();
}

static _Unwind_Reason_Code note(struct _Unwind_Context *context, void *last) {
    *(uintptr_t *)last = _Unwind_GetIP(context);
    return _URC_NO_REASON;
}

static void walk_libgcc(void) {
    uintptr_t last;
    _Unwind_Backtrace(note, &last);
}

static void nothing(void) {
}

static double time_of(void (*volatile walk)(void), bool cold) {
    static volatile char other_work[EVICTED];
    int repeats = cold ? 1 : 200;
    for (size_t i = 0; cold && i < EVICTED; i += 64)
        other_work[i]++;
    /* One cold walk is too short for the CPU clock, which costs a system call. */
    clockid_t clock = cold ? CLOCK_MONOTONIC : CLOCK_THREAD_CPUTIME_ID;
    prof_clock_value(clock);
    uint64_t start = prof_clock_value(clock);
    for (int i = 0; i < repeats; i++)
        walk();
    return (double)(prof_clock_value(clock) - start) / repeats;
}

static int compare(const void *left, const void *right) {
    return (*(const double *)left > *(const double *)right) -
           (*(const double *)left < *(const double *)right);
}

static void measure(int depth, bool cold) {
    void (*walks[])(void) = {nothing, walk_ours, walk_libgcc};
    double times[3][ROUNDS];
    for (int round = 0; round < ROUNDS; round++)
        for (int i = 0; i < 3; i++)
            times[i][round] = time_of(walks[i], cold);
    for (int i = 0; i < 3; i++)
        qsort(times[i], ROUNDS, sizeof(double), compare);
    printf("%s walk, depth %d\t%.0f\t%.0f\n", cold ? "cold" : "warm", depth,
           times[1][ROUNDS / 2] - times[0][ROUNDS / 2],
           times[2][ROUNDS / 2] - times[0][ROUNDS / 2]);
}

/* Each frame has a return address of its own, as in a real program. */
#define CASE(n)                                                                                    \
    case n:                                                                                        \
        descend(left - 1, depth);                                                                  \
        __asm__ volatile("" ::"i"(n));                                                             \
        break;
#define CASES4(n) CASE(n) CASE(n + 1) CASE(n + 2) CASE(n + 3)
#define CASES16(n) CASES4(n) CASES4(n + 4) CASES4(n + 8) CASES4(n + 12)
#define CASES64(n) CASES16(n) CASES16(n + 16) CASES16(n + 32) CASES16(n + 48)

__attribute__((noinline)) static void descend(int left, int depth) {
    switch (left) {
        CASES64(1)
        CASES64(65)
    default:
        measure(depth, false);
        if (depth == 32)
            measure(depth, true);
    }
}

static bool wants_round;

static void wake(void) {
    wants_round = true;
}

static void change_code(uintptr_t live) {
    enum { CHANGES = 1000000, SIZE = 64 };
    prof_generated_start("/dev/null", wake);
    uint64_t start = prof_clock_value(CLOCK_THREAD_CPUTIME_ID);
    for (uintptr_t i = 0; i < CHANGES; i++) {
        prof_code_add((void *)(SIZE + i * 7919 % live * SIZE), SIZE, "a function's name");
        if (wants_round)
            prof_generated_forget(prof_now());
        wants_round = false;
    }
    printf("code change, %lu live\t%.0f\t0\n", (unsigned long)live,
           (double)(prof_clock_value(CLOCK_THREAD_CPUTIME_ID) - start) / CHANGES);
    prof_generated_stop();
}

int main(void) {
    enum { OTHER_FRAMES = 6 };
    if (prof_unwind_prepare() != 0)
        return 1;
    for (int depth = 8; depth <= 128; depth *= 4)
        descend(depth - OTHER_FRAMES, depth);
    change_code(1000);
    change_code(1000000);
    return 0;
}
