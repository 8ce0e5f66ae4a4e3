/* Code of every shape that an unwinder must cross, for stepping.c to step through. */
#include <alloca.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define APART __attribute__((noinline))

void resume_stepping(void);
void throw_and_catch(void) __attribute__((weak));

static volatile long sink = 3;
static jmp_buf landing;

APART static long leaf(long value) {
    return value * sink + 1;
}

APART static long tail_call(long value) {
    return leaf(value + 1);
}

APART static long uses_red_zone(long value) {
    volatile long small[6] = {value};
    return small[value % 6];
}

APART static long recurse(long depth) {
    if (depth < 2)
        return tail_call(depth);
    return recurse(depth - 1) * recurse(depth - 2) + uses_red_zone(depth);
}

APART static long large_frame(long value) {
    volatile char large[20000];
    large[value] = 1;
    return leaf(large[value]) + large[value];
}

/* Realigning beside alloca, with arguments on the stack, makes gcc describe it by expressions. */
APART long realigned(long size, long b, long c, long d, long e, long f, long g, long h) {
    _Alignas(64) volatile char aligned[64];
    volatile char *variable = alloca((size_t)size);
    aligned[0] = variable[0] = 1;
    return recurse(2) + aligned[0] + variable[0] + b + c + d + e + f + g + h;
}

static int compare(const void *left, const void *right) {
    return (int)(leaf(*(const int *)left) - leaf(*(const int *)right));
}

APART static void call_libc(void) {
    char text[100];
    int numbers[] = {3, 1, 2, 5, 4};
    struct timespec now;
    snprintf(text, sizeof text, "%s %ld %g", "text", sink, 1.5);
    qsort(numbers, sizeof numbers / sizeof *numbers, sizeof *numbers, compare);
    char *volatile copy = strdup(text);
    sink += (long)strlen(copy) - (long)strlen(text);
    free(copy);
    clock_gettime(CLOCK_MONOTONIC, &now);
}

static void on_signal(int number) {
    resume_stepping();
    sink += recurse(number % 2 + 2) * 0;
}

APART static void jump(void) {
    longjmp(landing, 1);
}

void prepare_workload(void) {
    static char alternate[1 << 17];
    sigaltstack(&(stack_t){.ss_sp = alternate, .ss_size = sizeof alternate}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal}, NULL);
    sigaction(SIGUSR2, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_ONSTACK}, NULL);
}

void workload(void) {
    recurse(sink + 2);
    large_frame(sink);
    realigned(sink, 2, 3, 4, 5, 6, 7, sink);
    call_libc();
    kill(getpid(), SIGUSR1);
    kill(getpid(), SIGUSR2);
    if (setjmp(landing) == 0)
        jump();
    if (throw_and_catch)
        throw_and_catch();
}
