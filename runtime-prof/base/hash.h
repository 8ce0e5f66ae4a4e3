/* Hashing and random numbers. Inline and async-signal-safe. */
#ifndef PROF_BASE_HASH_H
#define PROF_BASE_HASH_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* 2^64 divided by the golden ratio: odd, with well-spread bits. */
#define PROF_GOLDEN UINT64_C(0x9e3779b97f4a7c15)

static inline uint64_t prof_hash_word(uint64_t hash, uint64_t word) {
    __extension__ unsigned __int128 product = (unsigned __int128)(hash ^ word) * PROF_GOLDEN;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static inline uint64_t prof_hash_bytes(uint64_t hash, const void *bytes, size_t size) {
    const unsigned char *at = bytes;
    uint64_t word;
    hash += PROF_GOLDEN * (size + 1);
    for (; size >= sizeof word; at += sizeof word, size -= sizeof word) {
        memcpy(&word, at, sizeof word);
        hash = prof_hash_word(hash, word);
    }
    for (word = 0; size > 0; size--)
        word = word << 8 | at[size - 1];
    return prof_hash_word(hash, word);
}

/* The next number of the sequence that *state, any value, stands in. */
static inline uint64_t prof_random(uint64_t *state) {
    *state += PROF_GOLDEN;
    return prof_hash_word(prof_hash_word(*state, *state >> 29), *state);
}

/* Uniform in (0, 1]. */
static inline double prof_random_unit(uint64_t *state) {
    return (double)((prof_random(state) >> 11) + 1) * 0x1p-53;
}

#endif
