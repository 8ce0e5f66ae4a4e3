/* How the library's cost grows. Usage: growth threads|stacks|code COUNT, or growth hooks 0 */
#include <runtime-prof/runtime.h>

#include "os/clock.h"

#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void command(const char *text) {
    if (prof_command(text, NULL, NULL) != 0) {
        fprintf(stderr, "%s: %s\n", text, prof_error());
        exit(1);
    }
}

static uint64_t process_cpu(void) {
    return prof_clock_value(CLOCK_PROCESS_CPUTIME_ID);
}

static void print_each(const char *name, uint64_t began, long count) {
    printf("%s=%.2f ", name, (double)(process_cpu() - began) / (double)count);
}

static void *sleep_on(void *unused) {
    pause();
    return unused;
}

static void threads(long count) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, (size_t)128 * 1024);
    for (long i = 0; i < count; i++) {
        pthread_t thread;
        if (pthread_create(&thread, &attributes, sleep_on, NULL) != 0)
            exit(1);
    }
    poll(NULL, 0, 200);
    for (int wall = 0; wall < 2; wall++) {
        uint64_t began = process_cpu();
        command(wall ? "start,mode=wall" : "start,mode=cpu");
        poll(NULL, 0, 1000);
        command("stop,format=flat");
        print_each(wall ? "wall" : "cpu", began, count);
    }
}

/* Each number's decimal digits make a stack of its own. */
static void stacks(long count) {
    prof_thread *thread = prof_thread_self();
    prof_name digits[10];
    prof_frame frames[7];
    for (int i = 0; i < 10; i++)
        digits[i] = prof_intern((char[]){(char)('a' + i), 0}, "digits", 0);
    prof_lock_waited(0);
    uint64_t began = process_cpu();
    command("start,mode=lock,collector=none,memory-limit=2G");
    for (long number = 0; number < count; number++) {
        for (long place = 0, rest = number; place < 7; place++, rest /= 10)
            prof_frame_push(thread, &frames[place], digits[rest % 10]);
        prof_lock_waited(PROF_MILLISECOND);
        prof_frame_pop(thread, &frames[0]);
        if (number % 256 == 0)
            command("collect");
    }
    command("stop,format=flat");
    print_each("each", began, count);
}

/* A third each of adds, moves and removes, with a tenth as many pieces alive. */
static void code(long count) {
    const char *space = (const char *)(UINT64_C(1) << 40);
    long alive = count / 10;
    uint64_t began = process_cpu();
    command("start");
    for (long i = 0; i < count / 3; i++) {
        const char *first = space + i * 7919 % alive * 256;
        prof_code_remove(first + 128);
        prof_code_add(first, 64, "compiled");
        prof_code_move(first, first + 128);
    }
    command("stop");
    print_each("each", began, count);
}

#define TIME_HOOK(name, ...)                                                                       \
    do {                                                                                           \
        uint64_t began = process_cpu();                                                            \
        for (int i = 0; i < 10000000; i++) {                                                       \
            __VA_ARGS__;                                                                           \
        }                                                                                          \
        print_each(name, began, 10000000);                                                         \
    } while (0)

static void hooks(void) {
    prof_thread *thread = prof_thread_self();
    prof_runtime *runtime = prof_runtime_new("bench", NULL);
    prof_fiber *fiber = prof_fiber_new(NULL, 0);
    prof_frame frame;
    TIME_HOOK("push-and-pop", prof_frame_push(thread, &frame, 1), prof_frame_pop(thread, &frame));
    TIME_HOOK("allocated", prof_allocated(thread, NULL, 32, 0));
    TIME_HOOK("section", prof_section_enter(thread, PROF_SECTION_UNREADABLE),
              prof_section_leave(thread, PROF_SECTION_UNREADABLE));
    TIME_HOOK("safe-point", prof_safe_point(runtime));
    TIME_HOOK("fiber-switch", prof_fiber_switch(i % 2 ? NULL : fiber));
    TIME_HOOK("label", prof_thread_label("request", i % 2 ? "8d1f02c7" : "5be09a13"));
}

int main(int argc, char **argv) {
    if (argc != 3)
        return 2;
    long count = strtol(argv[2], NULL, 10);
    if (strcmp(argv[1], "hooks") == 0)
        hooks();
    else
        (strcmp(argv[1], "threads") == 0  ? threads
         : strcmp(argv[1], "stacks") == 0 ? stacks
                                          : code)(count);
    return 0;
}
