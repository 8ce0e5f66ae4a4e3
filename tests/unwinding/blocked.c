/* A blocked thread is walked from outside, with only its sp and pc. Each stack
 * is littered with the frames of earlier, deeper calls to the same functions. */
#include "tests/unwinding/naming.h"

#include <alloca.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

static int wake_pipe[2];
static sem_t semaphore;
static volatile bool is_rehearsal;
static volatile size_t variable_size = 3000;
static _Atomic int sleeper;
static _Atomic int held;
static prof_registers registers;
static void (*volatile chosen)(void);

APART static void in_read(void) {
    char litter[2000];
    if (!is_rehearsal && read(wake_pipe[0], litter, 1) != 1)
        abort();
}

APART static void in_poll(void) {
    char litter[9000];
    __asm__ volatile("" ::"r"(litter) : "memory");
    while (!is_rehearsal && poll(&(struct pollfd){wake_pipe[0], POLLIN, 0}, 1, -1) != 1)
        continue;
}

APART static void in_semaphore(void) {
    while (!is_rehearsal && sem_wait(&semaphore) != 0)
        continue;
}

APART static void under_alloca(void) {
    char *litter = alloca(variable_size);
    if (!is_rehearsal && read(wake_pipe[0], litter, 1) != 1)
        abort();
    NO_TAIL_CALL();
}

APART static void calls_alloca(void) {
    under_alloca();
    NO_TAIL_CALL();
}

#ifdef __x86_64__
/* As in a libc built with frame pointers, whose own frame then depends on one. */
APART static void in_own_system_call(void) {
    char litter[500];
    long result = SYS_read;
    if (!is_rehearsal)
        __asm__ volatile("syscall"
                         : "+a"(result)
                         : "D"(wake_pipe[0]), "S"(litter), "d"(1)
                         : "rcx", "r11", "memory");
    variable_size += (size_t)getpid() * 0;
    NO_TAIL_CALL();
}
#endif

APART static void decoy(int depth) {
    depth ? decoy(depth - 1) : chosen();
    NO_TAIL_CALL();
}

APART static void true_caller(void) {
    chosen();
    NO_TAIL_CALL();
}

APART static void *start(void *unused) {
    static char alternate[1 << 16];
    stack_t before; /* a sanitizer frees the one that it finds at the end */
    sigaltstack(&(stack_t){.ss_sp = alternate, .ss_size = sizeof alternate}, &before);
    int id = (int)syscall(SYS_gettid);
    is_rehearsal = true;
    for (int depth = 60; depth > 0; depth -= 5)
        decoy(depth);
    is_rehearsal = false;
    sleeper = id;
    true_caller();
    sigaltstack(&before, NULL);
    return unused;
}

/* A signal, not /proc/TID/syscall, gives the registers, since that is the emulator's under qemu. */
static void hold(int number, siginfo_t *info, void *context) {
    prof_registers all = prof_registers_of_signal(context);
    (void)number, (void)info;
    registers = (prof_registers){.pc = all.pc, .sp = all.sp};
    for (held = 1; held;)
        sched_yield();
}

static bool is_asleep(int thread) {
    char text[512] = "";
    snprintf(text, sizeof text, "/proc/self/task/%d/stat", thread);
    FILE *file = fopen(text, "re");
    bool asleep = file && fgets(text, sizeof text, file) && strstr(text, ") S ");
    if (file)
        fclose(file);
    return asleep;
}

static void check_blocked(void (*function)(void), const char *expected) {
    uint64_t frames[64];
    prof_unwind unwind = {.frames = frames, .capacity = 64};
    pthread_t thread;
    if (pipe(wake_pipe) != 0 || sem_init(&semaphore, 0, 0) != 0)
        abort();
    chosen = function;
    sleeper = 0;
    pthread_create(&thread, NULL, start, NULL);
    while (!sleeper || !is_asleep(sleeper))
        usleep(200);
    for (pthread_kill(thread, SIGUSR1); !held;)
        usleep(200);
    prof_unwind_stack(&unwind, &registers);
    held = 0;
    CHECK_CONTAINS(stack_text(&unwind), expected);
    CHECK_EQUAL(unwind.end, PROF_UNWIND_ROOT);
    CHECK_EQUAL(write(wake_pipe[1], "", 1), 1);
    sem_post(&semaphore);
    pthread_join(thread, NULL);
}

static void a_blocked_thread_shows_its_true_callers(void) {
    check_blocked(in_read, " in_read true_caller start ");
    check_blocked(in_poll, " in_poll true_caller start ");
    check_blocked(in_semaphore, " in_semaphore true_caller start ");
#ifdef __x86_64__
    check_blocked(in_own_system_call, " in_own_system_call true_caller start ");
#endif
}

static void a_frame_of_variable_size_has_its_true_caller(void) {
    check_blocked(calls_alloca, " under_alloca calls_alloca true_caller start ");
}

static void a_stack_that_has_vanished_ends_the_walk(void) {
    uint64_t frames[4];
    prof_unwind unwind = {.frames = frames, .capacity = 4};
    prof_unwind_stack(&unwind, &(prof_registers){.pc = (uintptr_t)in_read, .sp = 1 << 14});
    CHECK_TEXT(stack_text(&unwind), " in_read ");
    CHECK(unwind.end != PROF_UNWIND_ROOT, "the stack is not marked");
}

int main(void) {
    struct sigaction action = {.sa_sigaction = hold,
                               .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART};
    sigaction(SIGUSR1, &action, NULL);
    CHECK_OK(prof_unwind_prepare());
    RUN(a_blocked_thread_shows_its_true_callers);
    RUN(a_frame_of_variable_size_has_its_true_caller);
    RUN(a_stack_that_has_vanished_ends_the_walk);
    return finish();
}
