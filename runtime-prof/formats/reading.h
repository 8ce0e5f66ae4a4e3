/* What the readers of stored profiles share: above all, their limits. */
#ifndef PROF_FORMATS_READING_H
#define PROF_FORMATS_READING_H

#include "profile/profile.h"

enum {
    PROF_LIMIT_FILE = 256 << 20,    /* bytes, packed and unpacked */
    PROF_LIMIT_MEMORY = 1024 << 20, /* bytes that the profile and its reader hold */
    PROF_LIMIT_DEPTH = 1 << 17,     /* frames in a stack */
    PROF_LIMIT_NAME = 64 << 10,     /* bytes in a name, and in all the labels of a sample */
    PROF_LIMIT_COLUMNS = 64
};

/* Of the weights, counts or samples of a mode, so that no sum of them overflows. */
#define PROF_LIMIT_TOTAL ((uint64_t)INT64_MAX)

/* Each fills a new profile. */
int prof_read_pprof(prof_profile *profile, const unsigned char *bytes, size_t size);
int prof_read_folded(prof_profile *profile, const char *text, size_t size);

/* Fails if the profile ran out of memory, or with others it holds too much. */
static inline int prof_check_memory(const prof_profile *profile, size_t others) {
    if (profile->failed)
        return prof_fail_memory();
    if (prof_profile_bytes(profile) + others > PROF_LIMIT_MEMORY)
        return prof_fail(PROF_ERROR_FORMAT, "too large: it needs more than %d MiB of memory",
                         PROF_LIMIT_MEMORY >> 20);
    return PROF_OK;
}

/* How many steps of that size make the amount, to the nearest, and one at least. */
static inline uint64_t prof_estimate_samples(uint64_t amount, uint64_t step) {
    return amount ? PROF_MAX(amount / step + (amount % step >= step - step / 2), 1) : 0;
}

#endif
