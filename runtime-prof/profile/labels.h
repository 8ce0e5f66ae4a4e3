/* Walking the labels of a context. */
#ifndef PROF_PROFILE_LABELS_H
#define PROF_PROFILE_LABELS_H

#include "profile/profile.h"

#include <string.h>

typedef struct prof_labels {
    const char *key, *value; /* of the current label */
    const char *next, *end;
} prof_labels;

/* Stands before the first label. */
static inline prof_labels prof_labels_of(const prof_profile *profile, const prof_context *context) {
    const char *pairs = prof_string_at(profile, context->labels);
    size_t size = prof_table_key_size(&profile->strings, context->labels);
    return (prof_labels){.next = pairs, .end = pairs + size};
}

/* False after the last. */
static inline bool prof_labels_next(prof_labels *labels) {
    if (labels->next >= labels->end)
        return false;
    labels->key = labels->next;
    labels->value = labels->key + strlen(labels->key) + 1;
    if (labels->value > labels->end)
        return false;
    labels->next = labels->value + strlen(labels->value) + 1;
    return true;
}

#endif
