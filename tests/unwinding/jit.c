/* A JIT in miniature, for programs.py. Code is replaced at one address, moved
 * and freed while it is sampled, and each version calls a function of its own,
 * which tells what its name must be. Writes folded stacks to the given file. */
#include "os/clock.h"
#include "runtime.h"
#include "tests/unwinding/naming.h"

#include <sys/mman.h>

#ifdef __x86_64__
/* push %rbp; mov %rsp, %rbp; call *%rdi; pop %rbp; ret */
static const uint8_t code[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3};
#else
/* stp x29, x30, [sp, -16]!; mov x29, sp; blr x0; ldp x29, x30, [sp], 16; ret */
static const uint32_t code[] = {0xa9bf7bfd, 0x910003fd, 0xd63f0000, 0xa8c17bfd, 0xd65f03c0};
#endif

#define WORK(name)                                                                                 \
    APART static void name(void) {                                                                 \
        for (volatile int i = 0; i < 100000; i++)                                                  \
            continue;                                                                              \
    }

WORK(in_first)
WORK(in_second)
WORK(in_moved)
WORK(in_freed)

APART static void call(char *place, void (*work)(void)) {
    ((void (*)(void (*)(void)))place)(work);
    NO_TAIL_CALL();
}

int main(int count, char **words) {
    char dump[4096];
    char *here =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char *there = memcpy(here + 256, code, sizeof code);
    memcpy(here, code, sizeof code);
    __builtin___clear_cache(here, there + sizeof code);
    CHECK_OK(prof_command("start,interval=1ms", NULL, NULL));
    while (prof_clock_value(CLOCK_THREAD_CPUTIME_ID) < 500 * PROF_MILLISECOND) {
        CHECK_OK(prof_code_add(here, sizeof code, "first"));
        call(here, in_first);
        CHECK_OK(prof_code_add(here, sizeof code, "second"));
        call(here, in_second);
        CHECK_OK(prof_code_move(here, there));
        call(there, in_moved);
        CHECK_OK(prof_code_remove(there));
        call(there, in_freed);
    }
    CHECK_OK(prof_stop_sampling());
    snprintf(dump, sizeof dump, "dump,file=%s", words[count - 1]);
    CHECK_OK(prof_command(dump, NULL, NULL));
    return finish();
}
