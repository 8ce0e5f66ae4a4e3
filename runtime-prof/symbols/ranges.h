/* Named ranges of code: a tree of those that exist now, and a log of those
 * that have gone. The code map and the perf map each have one of both. */
#ifndef PROF_SYMBOLS_RANGES_H
#define PROF_SYMBOLS_RANGES_H

#include "base/vector.h"

#include <stdatomic.h>
#include <stdint.h>

enum { PROF_CODE_NAME_SIZE = 1024 }; /* a longer name is cut */

/* Shared, since code that moves leaves its name in the log too. */
typedef struct prof_code_name {
    _Atomic size_t users;
    char text[];
} prof_code_name;

/* It may have been there from born until just before died. */
typedef struct prof_range {
    uintptr_t start, end;
    uint64_t born, died;
    prof_code_name *name;
    struct prof_range *left, *right; /* in a list, right is the next */
} prof_range;

/* All zeros is an empty list. */
typedef struct prof_range_list {
    prof_range *first, *last;
    size_t count;
} prof_range_list;

/* A range that is in no tree, with no name if name is NULL; NULL without memory. */
prof_range *prof_range_new(uintptr_t start, size_t size, const char *name, size_t length);
void prof_range_free(prof_range *range);
void prof_range_share_name(prof_range *range, const prof_range *named);

/* The range around the address, or NULL. */
prof_range *prof_ranges_find(prof_range *tree, uintptr_t address);

/* Moves all that overlap [start, end) to the list, noting when they died. */
void prof_ranges_evict(prof_range **tree, uintptr_t start, uintptr_t end, uint64_t died,
                       prof_range_list *evicted);

/* The range must overlap none in the tree. */
void prof_ranges_insert(prof_range **tree, prof_range *range);

void prof_ranges_free(prof_range **tree);
void prof_range_list_free(prof_range_list *list);

/* In order of death. All zeros is an empty log. */
typedef struct prof_past {
    prof_vector ranges;  /* of prof_range */
    uintptr_t low, high; /* all lie between */
} prof_past;

/* Empties the list into the log. Without memory some are dropped, and it returns false. */
bool prof_past_add(prof_past *past, prof_range_list *list);

/* The first range after the given one, or after none, that may have held the address then. */
const prof_range *prof_past_find(const prof_past *past, uintptr_t address, uint64_t time,
                                 const prof_range *after);

/* Drops those that had died by then. */
void prof_past_forget(prof_past *past, uint64_t time);

#endif
