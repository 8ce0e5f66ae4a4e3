/* The hash table: it numbers distinct keys 0, 1, 2... in the order they come,
 * and may keep a value of fixed size beside each. Keys are compared as bytes,
 * so a struct used as one must have no padding. Keys and values never move. */
#ifndef PROF_BASE_TABLE_H
#define PROF_BASE_TABLE_H

#include "base/arena.h"
#include "base/vector.h"

#include <stdint.h>

#define PROF_ABSENT UINT32_MAX

/* All zeros is an empty table with no values; set value_size before the first key. */
typedef struct prof_table {
    size_t value_size;
    prof_vector entries; /* of prof_table_entry */
    struct prof_table_slot *slots;
    size_t slot_count;
    prof_arena arena;
} prof_table;

typedef struct prof_table_entry {
    char *key; /* the value lies just before it */
    size_t size;
} prof_table_entry;

/* The key's number. A new key is copied, with a NUL after it, and its value is
 * zeroed. PROF_ABSENT without memory. */
uint32_t prof_table_add(prof_table *table, const void *key, size_t size);

/* The key's number, or PROF_ABSENT. */
uint32_t prof_table_find(const prof_table *table, const void *key, size_t size);

/* The memory that the table holds. */
size_t prof_table_bytes(const prof_table *table);

/* Leaves the table empty and usable, with the same value_size. */
void prof_table_free(prof_table *table);

static inline uint32_t prof_table_count(const prof_table *table) {
    return (uint32_t)table->entries.count;
}

static inline const void *prof_table_key(const prof_table *table, uint32_t number) {
    return ((const prof_table_entry *)table->entries.items)[number].key;
}

static inline size_t prof_table_key_size(const prof_table *table, uint32_t number) {
    return ((const prof_table_entry *)table->entries.items)[number].size;
}

static inline size_t prof_table_value_room(const prof_table *table) {
    return (table->value_size + 7) & ~(size_t)7;
}

static inline void *prof_table_value(const prof_table *table, uint32_t number) {
    return ((prof_table_entry *)table->entries.items)[number].key - prof_table_value_room(table);
}

#endif
