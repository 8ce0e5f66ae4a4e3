/* Finding the sampled thread's PyThreadState. No thread has to announce itself, so those that
 * began before the import, or in C, are found like any other. */
#include "binding.h"

#include <link.h>
#include <stdatomic.h>

enum { HINTS = 4096, MOST_STEPS = 1 << 16 };

static uintptr_t python_start, python_end;
static bool python_is_the_program;

/* Where each thread's state was last seen. Relaxed: a hint is checked before each use. */
static _Atomic(const PyThreadState *) hints[HINTS];

static int find_python(struct dl_phdr_info *module, size_t size, void *modules_seen) {
    (void)size;
    bool is_first = (*(unsigned *)modules_seen)++ == 0;
    for (unsigned i = 0; i < module->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &module->dlpi_phdr[i];
        uintptr_t start = module->dlpi_addr + segment->p_vaddr;
        if (segment->p_type == PT_LOAD &&
            (uintptr_t)_PyEval_EvalFrameDefault - start < segment->p_memsz) {
            python_start = start;
            python_end = start + segment->p_memsz;
            python_is_the_program = is_first;
            return 1;
        }
    }
    return 0;
}

void threads_prepare(void) {
    unsigned modules_seen = 0;
    dl_iterate_phdr(find_python, &modules_seen);
}

bool thread_is_in_python(const prof_walk *walk) {
    size_t count = prof_walk_value(walk, PROF_WALK_NATIVE_COUNT, 0);
    for (size_t i = 0; i < count; i++) {
        uintptr_t pc = prof_walk_value(walk, PROF_WALK_NATIVE_PC, i);
        if (pc >= python_start && pc < python_end)
            return true;
    }
    return false;
}

/* A freed state keeps its thread's id, but has no frames. */
static bool runs_thread(reader from, const PyThreadState *state, unsigned long thread) {
    unsigned long owner;
    cursor at;
    if (!READ(from, state->native_thread_id, &owner))
        return false;
    atomic_store_explicit(&hints[owner % HINTS], state, memory_order_relaxed);
    return owner == thread && cursor_open(from, state, &at) && at.frame;
}

/* The lists change meanwhile, under a lock that a sample cannot take. The newest interpreter
 * comes first, so a subinterpreter is preferred to the one that called it. */
static const PyThreadState *search(reader from, unsigned long thread) {
    unsigned steps = 0;
    const PyInterpreterState *interpreter = PyInterpreterState_Head();
    const PyThreadState *state;
    while (interpreter && steps++ < MOST_STEPS && READ(from, interpreter->threads.head, &state)) {
        while (state && steps++ < MOST_STEPS) {
            if (runs_thread(from, state, thread))
                return state;
            if (!READ(from, state->next, &state))
                break;
        }
        if (!READ(from, interpreter->next, &interpreter))
            break;
    }
    return NULL;
}

const PyThreadState *thread_state(prof_walk *walk, bool own_thread) {
    /* A shared library reaches its thread-local variables through the loader, which allocates. */
    if (own_thread && (!STATE_IS_THREAD_LOCAL || python_is_the_program))
        return PyGILState_GetThisThreadState();
    reader from = {walk, false};
    unsigned long thread = prof_walk_value(walk, PROF_WALK_THREAD, 0);
    const PyThreadState *hint = atomic_load_explicit(&hints[thread % HINTS], memory_order_relaxed);
    if (hint && PyInterpreterState_Head() == PyInterpreterState_Main() &&
        runs_thread(from, hint, thread))
        return hint;
    return search(from, thread);
}
