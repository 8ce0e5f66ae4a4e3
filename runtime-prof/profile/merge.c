/* Merging profiles, with live memory kept aside until the newest is known. */
#include "profile/merge.h"

#include "profile/copy.h"

typedef struct level {
    uint64_t time;
    prof_profile *profile; /* live samples and their audit, and nothing else */
} level;

static void copy_samples(prof_copier *copier, unsigned modes) {
    for (uint32_t i = 0; i < prof_table_count(&copier->from->samples); i++) {
        const prof_sample *sample = prof_sample_at(copier->from, i);
        if (modes >> sample->mode & 1) {
            prof_sample copy = prof_copy_sample(copier, sample);
            prof_add_sample(copier->to, &copy, prof_amount_at(copier->from, i));
        }
    }
}

/* The program is part of the key, because ids come round again and containers share them. */
static int keep_level(prof_merger *merger, const prof_profile *profile) {
    const uint32_t key[] = {
        profile->process, prof_add_string(merger->sum, prof_string_at(profile, profile->program))};
    merger->levels.value_size = sizeof(level);
    uint32_t number = prof_table_add(&merger->levels, key, sizeof key);
    if (number == PROF_ABSENT)
        return prof_fail_memory();
    level *newest = prof_table_value(&merger->levels, number);
    uint64_t time = profile->start_time + profile->duration;
    if (time < newest->time)
        return PROF_OK;
    prof_profile_free(newest->profile);
    *newest = (level){time, prof_profile_new()};
    if (!newest->profile)
        return PROF_ERROR_MEMORY;
    prof_copier copier = {.to = newest->profile, .from = profile};
    copy_samples(&copier, PROF_LIVE);
    prof_copier_free(&copier);
    for (size_t i = 0; i < PROF_TALLY_COUNT; i++)
        copier.to->audits[PROF_MODE_LIVE].tallies[i] = profile->audits[PROF_MODE_LIVE].tallies[i];
    return copier.to->failed ? prof_fail_memory() : PROF_OK;
}

static void note_header(prof_merger *merger, const prof_profile *profile) {
    for (prof_mode mode = 0; mode < PROF_MODE_COUNT; mode++)
        if (!profile->audits[mode].tallies[PROF_TALLY_TAKEN] && profile->modes >> mode & 1 &&
            prof_profile_samples(profile, 1U << mode))
            merger->unaudited |= 1U << mode;
    merger->durations += profile->duration;
    merger->end = PROF_MAX(merger->end, profile->start_time + profile->duration);
}

/* Pairwise merging forgets the gaps between profiles, so its duration depends on their order. */
static void settle_header(prof_merger *merger) {
    prof_profile *sum = merger->sum;
    sum->duration = merger->durations;
    if (sum->start_time)
        sum->duration = PROF_MIN(sum->duration, merger->end - sum->start_time);
    for (prof_mode mode = 0; mode < PROF_MODE_COUNT; mode++)
        if (merger->unaudited >> mode & 1)
            sum->audits[mode].tallies[PROF_TALLY_TAKEN] = 0;
}

static int add_to_sum(prof_merger *merger, prof_profile *profile) {
    if (!merger->sum)
        merger->sum = prof_profile_new();
    if (!merger->sum)
        return PROF_ERROR_MEMORY;
    note_header(merger, profile);
    unsigned levels = profile->process ? profile->modes & PROF_LIVE : 0;
    int status = levels ? keep_level(merger, profile) : PROF_OK;
    if (status)
        return status;
    for (size_t i = 0; levels && i < PROF_TALLY_COUNT; i++)
        profile->audits[PROF_MODE_LIVE].tallies[i] = 0;
    prof_copier copier = {.to = merger->sum, .from = profile};
    prof_copy_header(&copier);
    copy_samples(&copier, ~levels);
    prof_copier_free(&copier);
    return merger->sum->failed ? prof_fail_memory() : PROF_OK;
}

int prof_merger_add(prof_merger *merger, prof_profile *profile) {
    if (!merger->first && !merger->sum) {
        merger->first = profile;
        return PROF_OK;
    }
    int status = merger->first ? add_to_sum(merger, merger->first) : PROF_OK;
    prof_profile_free(merger->first);
    merger->first = NULL;
    if (!status)
        status = add_to_sum(merger, profile);
    prof_profile_free(profile);
    return status;
}

static prof_profile *level_at(const prof_merger *merger, uint32_t number) {
    return ((const level *)prof_table_value(&merger->levels, number))->profile;
}

static int add_levels(prof_merger *merger) {
    uint32_t process = merger->sum->process;
    int status = PROF_OK;
    for (uint32_t i = 0; !status && i < prof_table_count(&merger->levels); i++)
        status = prof_profile_merge(merger->sum, level_at(merger, i));
    merger->sum->process = process;
    return status;
}

int prof_merger_finish(prof_merger *merger, prof_profile **profile) {
    if (!merger->sum) {
        *profile = merger->first ? merger->first : prof_profile_new();
        merger->first = NULL;
        return *profile ? PROF_OK : PROF_ERROR_MEMORY;
    }
    int status = add_levels(merger);
    settle_header(merger);
    *profile = status ? NULL : merger->sum;
    if (!status)
        merger->sum = NULL;
    prof_merger_free(merger);
    return status;
}

void prof_merger_free(prof_merger *merger) {
    for (uint32_t i = 0; i < prof_table_count(&merger->levels); i++)
        prof_profile_free(level_at(merger, i));
    prof_table_free(&merger->levels);
    prof_profile_free(merger->first);
    prof_profile_free(merger->sum);
    *merger = (prof_merger){0};
}
