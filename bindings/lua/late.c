/* Names that come from source files. A sampled thread must not open one, so it
 * leaves a note, and the thread that collects the samples reads the file. */
#include "binding.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct note {
    _Atomic prof_name name; /* 0 until it is resolved; relaxed, since any resolver finds the same */
    signature function;
    char text[]; /* the chunk's name, then the name to use if the file gives none */
} note;

/* Enough for some 100,000 functions; only the pages in use take memory. A note's
 * number is its offset, and it reaches the resolver inside a sample, which orders
 * the accesses. So the count of bytes can be relaxed. */
static _Alignas(note) char notes[12 << 20];
static _Atomic size_t notes_used = _Alignof(note);

uint32_t prof_lua_name_later(const signature *function, const naming_space *space) {
    size_t size = sizeof(note) + strlen(space->chunk) + strlen(space->name) + 2;
    size += -size % _Alignof(note);
    size_t offset = atomic_fetch_add_explicit(&notes_used, size, memory_order_relaxed);
    if (offset + size > sizeof notes)
        return 0;
    note *made = (note *)(notes + offset);
    made->function = *function;
    stpcpy(stpcpy(made->text, space->chunk) + 1, space->name);
    return (uint32_t)offset;
}

/* Opening a pipe or a device could disturb it. */
static int open_regular(const char *path) {
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return -1;
    return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

static prof_name read_name(const note *noted) {
    naming_space *space = calloc(1, sizeof *space);
    if (!space)
        return 0;
    stpcpy(space->chunk, noted->text);
    source from = {.file = open_regular(space->chunk + 1)};
    if (from.file < 0 || !prof_lua_defined_name(&from, &noted->function, space))
        stpcpy(space->name, noted->text + strlen(noted->text) + 1);
    if (from.file >= 0)
        close(from.file);
    prof_name name = prof_lua_intern(space, noted->function.first_line);
    free(space);
    return name;
}

prof_name prof_lua_resolve(void *context, uint64_t id, uint32_t position, uint32_t *line) {
    (void)context;
    note *noted = (note *)(notes + (id & ~PROF_LATE));
    prof_name name = atomic_load_explicit(&noted->name, memory_order_relaxed);
    if (!name) {
        name = read_name(noted);
        atomic_store_explicit(&noted->name, name, memory_order_relaxed);
    }
    *line = position;
    return name;
}
