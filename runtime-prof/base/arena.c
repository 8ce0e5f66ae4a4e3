/* Chunks grow with the arena, so a small one wastes little and a large one calls malloc seldom. */
#include "base/arena.h"

#include "base/vector.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { SMALLEST_CHUNK = 512, LARGEST_CHUNK = 64 * 1024 };

struct prof_arena_chunk {
    struct prof_arena_chunk *older;
};

static bool add_chunk(prof_arena *arena, size_t needed) {
    size_t usual = PROF_MIN(arena->bytes / 2 + SMALLEST_CHUNK, (size_t)LARGEST_CHUNK);
    size_t size = PROF_MAX(needed, usual);
    struct prof_arena_chunk *chunk = malloc(sizeof *chunk + size);
    if (!chunk)
        return false;
    chunk->older = arena->newest;
    *arena = (prof_arena){chunk, (char *)(chunk + 1), size, arena->bytes + size};
    return true;
}

void *prof_arena_allocate(prof_arena *arena, size_t size) {
    if (size > SIZE_MAX / 2)
        return NULL;
    size = (size + 7) & ~(size_t)7;
    if ((size > arena->left || !arena->newest) && !add_chunk(arena, size))
        return NULL;
    void *block = arena->next;
    arena->next += size;
    arena->left -= size;
    return block;
}

char *prof_arena_copy(prof_arena *arena, const char *text, size_t size) {
    char *copy = prof_arena_allocate(arena, size + 1);
    if (copy) {
        memcpy(copy, text, size);
        copy[size] = '\0';
    }
    return copy;
}

void prof_arena_free(prof_arena *arena) {
    while (arena->newest) {
        struct prof_arena_chunk *older = arena->newest->older;
        free(arena->newest);
        arena->newest = older;
    }
    *arena = (prof_arena){0};
}
