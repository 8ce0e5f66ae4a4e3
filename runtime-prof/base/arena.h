/* Many small blocks that never move and are freed together. All zeros is an empty arena. */
#ifndef PROF_BASE_ARENA_H
#define PROF_BASE_ARENA_H

#include <stddef.h>

typedef struct prof_arena {
    struct prof_arena_chunk *newest;
    char *next;
    size_t left;
    size_t bytes; /* taken from malloc */
} prof_arena;

/* An uninitialised block aligned to 8 bytes, or NULL without memory. */
void *prof_arena_allocate(prof_arena *arena, size_t size);

/* A NUL-terminated copy of size bytes, or NULL without memory. */
char *prof_arena_copy(prof_arena *arena, const char *text, size_t size);

void prof_arena_free(prof_arena *arena);

#endif
