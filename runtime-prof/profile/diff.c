/* Telling real changes from sampling noise.
 *
 * A function's weight on each side is a count of samples times what each stands for. If nothing
 * changed, the two counts split their sum as a binomial, and Chernoff's bound says that a split
 * with a log likelihood ratio of L has a chance below 2 exp(-L), however few the samples.
 * A change is real if that is below FALSE_ALARMS divided by the number of comparisons. */
#include "profile/diff.h"

#include "base/maths.h"

#include <stdlib.h>

/* A bound on the chance of any false alarm in a diff; in practice it is below 1%. */
#define FALSE_ALARMS 0.05

/* Some of one side's samples. */
typedef struct mass {
    double weight;
    double variance; /* the sum of the squares of their weights */
} mass;

typedef struct function_masses {
    mass self[PROF_SIDES], total[PROF_SIDES];
    uint32_t last_sample; /* plus one, so that a recursive stack counts once */
} function_masses;

typedef struct judge {
    mass whole[PROF_SIDES];
    double mean[PROF_SIDES]; /* the weight of a sample */
    double threshold;        /* the least log likelihood ratio of a real change */
} judge;

static void add_mass(mass *sum, mass more) {
    sum->weight += more.weight;
    sum->variance += more.variance;
}

static void add_sample(const prof_profile *joint, uint32_t number, judge *court,
                       function_masses *masses) {
    const prof_sample *sample = prof_sample_at(joint, number);
    const prof_amount *amount = prof_amount_at(joint, number);
    prof_side side = sample->context - 1;
    double weight = (double)amount->weight;
    /* Time that was measured but not sampled is noise missing from the rest, so it is as noisy. */
    double each = amount->samples ? weight / (double)amount->samples : court->mean[side];
    mass own = {weight, weight * each};
    add_mass(&court->whole[side], own);
    size_t depth;
    const uint32_t *frames = prof_stack_at(joint, sample->stack, &depth);
    for (size_t i = 0; i < depth; i++) {
        function_masses *function = &masses[prof_location_at(joint, frames[i])->function];
        if (i == 0)
            add_mass(&function->self[side], own);
        if (function->last_sample != number + 1)
            add_mass(&function->total[side], own);
        function->last_sample = number + 1;
    }
}

/* How many of its side's mean samples one of these samples weighs. It is pooled, since a side
 * with few of them or none says little. */
static double coarseness(const judge *court, const mass part[PROF_SIDES]) {
    double weight = part[PROF_BEFORE].weight + part[PROF_AFTER].weight;
    double variance = part[PROF_BEFORE].variance / court->mean[PROF_BEFORE] +
                      part[PROF_AFTER].variance / court->mean[PROF_AFTER];
    return weight >= 1 && variance > 0 ? variance / weight : 1;
}

/* The value that both sides would have had if nothing changed. */
static double pooled(const double value[PROF_SIDES], const double step[PROF_SIDES]) {
    return (value[0] * step[1] + value[1] * step[0]) / (step[0] + step[1]);
}

/* The log likelihood ratio of two values, each made of samples of its step. */
static double evidence(const double value[PROF_SIDES], const double step[PROF_SIDES]) {
    double sum = 0;
    for (prof_side side = 0; side < PROF_SIDES; side++)
        if (value[side] > 0)
            sum += value[side] / step[side] * prof_log(value[side] / pooled(value, step));
    return sum;
}

/* The noise is scaled from the evidence where there is some, so that it agrees with the verdict. */
static void decide(const judge *court, prof_change *change, double ratio, double variance) {
    change->noise = ratio > 0.01 ? prof_change_size(change) * prof_sqrt(court->threshold / ratio)
                                 : prof_sqrt(2 * court->threshold * variance);
    if (ratio > court->threshold)
        change->verdict = change->value[PROF_AFTER] > change->value[PROF_BEFORE] ? 1 : -1;
}

static prof_change compare_amounts(const judge *court, const mass part[PROF_SIDES]) {
    prof_change change = {.value = {part[PROF_BEFORE].weight, part[PROF_AFTER].weight}};
    double scale = coarseness(court, part);
    double step[] = {scale * court->mean[PROF_BEFORE], scale * court->mean[PROF_AFTER]};
    double variance = pooled(change.value, step) * (step[0] + step[1]);
    decide(court, &change, evidence(change.value, step), variance);
    return change;
}

/* A share moves with the noise of the rest as well as its own. */
static prof_change compare_shares(const judge *court, const mass part[PROF_SIDES]) {
    prof_change change = {0};
    mass rest[PROF_SIDES];
    double others[PROF_SIDES];
    for (prof_side side = 0; side < PROF_SIDES; side++) {
        const mass *whole = &court->whole[side];
        rest[side] =
            (mass){whole->weight - part[side].weight, whole->variance - part[side].variance};
        change.value[side] = part[side].weight / whole->weight;
        others[side] = 1 - change.value[side];
    }
    double share = (change.value[PROF_BEFORE] + change.value[PROF_AFTER]) / 2;
    double scale = (1 - share) * coarseness(court, part) + share * coarseness(court, rest);
    double step[PROF_SIDES];
    for (prof_side side = 0; side < PROF_SIDES; side++)
        step[side] = scale * court->mean[side] / court->whole[side].weight;
    decide(court, &change, evidence(change.value, step) + evidence(others, step),
           share * (1 - share) * (step[0] + step[1]));
    return change;
}

static bool has_weight(const mass part[PROF_SIDES]) {
    return part[PROF_BEFORE].weight + part[PROF_AFTER].weight > 0;
}

/* A function that calls nothing is one comparison, not two. */
static size_t count_comparisons(const function_masses *masses, uint32_t count) {
    size_t comparisons = 1;
    for (const function_masses *at = masses; at < masses + count; at++)
        comparisons += has_weight(at->self) + (at->total[0].weight + at->total[1].weight >
                                               at->self[0].weight + at->self[1].weight);
    return comparisons;
}

/* A side with no samples borrows the other's mean. */
static void find_means(const prof_diff_mode *result, judge *court) {
    for (prof_side side = 0; side < PROF_SIDES; side++) {
        const prof_amount *sum = &result->sums[result->sums[side].samples ? side : !side];
        court->mean[side] = (double)PROF_MAX(sum->weight, 1) / (double)PROF_MAX(sum->samples, 1);
    }
    if (!result->sums[PROF_BEFORE].samples && !result->sums[PROF_AFTER].samples)
        court->mean[0] = court->mean[1] = PROF_MAX(court->mean[0], court->mean[1]);
}

static int compare_functions(prof_diff *diff, prof_mode mode, function_masses *masses) {
    const prof_profile *joint = diff->joint;
    prof_diff_mode *result = &diff->modes[mode];
    uint32_t count = prof_table_count(&joint->functions);
    judge court = {0};
    find_means(result, &court);
    for (uint32_t i = 0; i < prof_table_count(&joint->samples); i++)
        if (prof_sample_at(joint, i)->mode == mode)
            add_sample(joint, i, &court, masses);
    /* Each mode gets an equal part of the allowance. */
    double comparisons =
        (double)count_comparisons(masses, count) * __builtin_popcount(joint->modes);
    court.threshold = prof_log(2 * comparisons / FALSE_ALARMS);
    result->whole = compare_amounts(&court, court.whole);
    if (diff->shares &&
        !(court.whole[PROF_BEFORE].weight > 0 && court.whole[PROF_AFTER].weight > 0))
        return PROF_OK; /* there are no shares of nothing */
    prof_change (*compare)(const judge *, const mass *) =
        diff->shares ? compare_shares : compare_amounts;
    for (uint32_t i = 0; i < count; i++) {
        if (!has_weight(masses[i].total))
            continue;
        prof_diff_row row = {compare(&court, masses[i].self), compare(&court, masses[i].total), i};
        if (!prof_vector_append(&result->rows, sizeof row, &row, 1))
            return prof_fail_memory();
    }
    return PROF_OK;
}

static int compare_mode(prof_diff *diff, prof_mode mode) {
    function_masses *masses = calloc(prof_table_count(&diff->joint->functions), sizeof *masses);
    int status = masses ? compare_functions(diff, mode, masses) : prof_fail_memory();
    free(masses);
    return status;
}

int prof_diff_compute(prof_diff *diff) {
    int status = prof_diff_join(diff);
    for (uint32_t i = 0; !status && i < prof_table_count(&diff->joint->samples); i++) {
        const prof_sample *sample = prof_sample_at(diff->joint, i);
        prof_amount_add(&diff->modes[sample->mode].sums[sample->context - 1],
                        prof_amount_at(diff->joint, i));
    }
    for (prof_mode mode = 0; !status && mode < PROF_MODE_COUNT; mode++)
        if (diff->joint->modes >> mode & 1)
            status = compare_mode(diff, mode);
    return status;
}

void prof_diff_free(prof_diff *diff) {
    prof_profile_free(diff->joint);
    for (prof_mode mode = 0; mode < PROF_MODE_COUNT; mode++)
        prof_vector_free(&diff->modes[mode].rows);
}
