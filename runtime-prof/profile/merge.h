/* Merging the profiles of several files, one at a time and in any order.
 * Everything adds up but live memory, which is a level: of the profiles of one
 * process, only the one that ends last counts. */
#ifndef PROF_PROFILE_MERGE_H
#define PROF_PROFILE_MERGE_H

#include "profile/profile.h"

/* All zeros is an empty merger. */
typedef struct prof_merger {
    prof_profile *first;     /* the only profile so far, untouched */
    prof_profile *sum;       /* from the second on: all but the levels */
    prof_table levels;       /* a process to its newest live memory */
    unsigned unaudited;      /* the modes in which some profile does not say what it took */
    uint64_t durations, end; /* their sum, and the latest end of any */
} prof_merger;

/* Takes the profile and frees it, also on failure. */
int prof_merger_add(prof_merger *merger, prof_profile *profile);

/* Gives the merged profile, which is empty if none was added, and empties the merger. */
int prof_merger_finish(prof_merger *merger, prof_profile **profile);

/* For giving up before the finish. */
void prof_merger_free(prof_merger *merger);

#endif
