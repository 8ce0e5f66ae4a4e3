/* Allocations that a runtime reports come back by site, however they are reported. */
#include "measure.h"

#include <runtime-prof/runtime.h>

enum { INTERVAL = 32 * 1024, REGION = 8192 };

static void (*allocate)(size_t size);
static prof_thread *thread;
static prof_name type;
static size_t room, granted;

SITE void report_each(size_t size) {
    prof_allocated(thread, NULL, size, type);
}

SITE void report_regions(size_t size) {
    if (size > room) {
        prof_allocation_region(REGION - room, size, type);
        room = REGION;
    }
    room -= size;
}

SITE void report_at_limit(size_t size) {
    if (size > room)
        room = granted = prof_allocation(NULL, size, granted - room, type);
    else
        room -= size;
}

SITE void tiny(size_t size) {
    allocate(size);
}

SITE void middling(size_t size) {
    allocate(size);
}

SITE void large(size_t size) {
    allocate(size);
}

/* Each site takes a like share of the bytes, in a seeded random order. */
static void check_sites(const char *start, double interval, const size_t sizes[3]) {
    static const char *const names[] = {"tiny;", "middling;", "large;"};
    void (*const sites[])(size_t) = {tiny, middling, large};
    double counts[3] = {0};
    uint64_t random = 7;
    room = granted = 0;
    command(start);
    for (uint64_t i = 0; i < 3000000 * effort(); i++) {
        uint64_t draw = prof_random(&random) % (sizes[2] / sizes[0] * 2);
        size_t site = draw == 0 ? 2 : draw <= sizes[2] / sizes[1] ? 1 : 0;
        sites[site](sizes[site]);
        counts[site]++;
    }
    prof_profile *profile = stop();
    for (size_t i = 0; i < 3; i++) {
        double size = (double)sizes[i];
        double bytes = sum_of(profile, PROF_ALLOC, PROF_FIELD_WEIGHT, names[i]);
        double thinned = profile->audits[PROF_MODE_ALLOC].tallies[PROF_TALLY_BACKED_OFF] ? 16 : 1;
        double error = sum_error(counts[i] * size, interval * thinned);
        check_estimate(names[i], bytes, counts[i] * size, error);
        check_estimate("objects", sum_of(profile, PROF_ALLOC, PROF_FIELD_COUNT, names[i]),
                       counts[i], error / size);
    }
    prof_profile_free(profile);
}

static void objects_of_mixed_sizes_are_estimated_fairly(void) {
    allocate = report_each;
    check_sites("start,mode=alloc,alloc-interval=32k", INTERVAL, (size_t[]){16, 4000, 200000});
}

static void sites_that_repeat_in_step_with_the_interval_get_their_shares(void) {
    enum { TURNS = 1000, SIZE = INTERVAL / 4 };
    allocate = report_each;
    command("start,mode=alloc,alloc-interval=32k,collector=none");
    for (int i = 0; i < TURNS; i++) {
        tiny(SIZE);
        for (int j = 0; j < 4; j++)
            large(SIZE);
        command("collect");
    }
    prof_profile *profile = stop();
    check_estimate("one of five", total_of(profile, PROF_ALLOC, "tiny"), TURNS * SIZE,
                   sum_error(TURNS * SIZE, INTERVAL));
    prof_profile_free(profile);
}

static void a_bump_allocator_with_a_lowered_limit_is_fair(void) {
    allocate = report_at_limit;
    check_sites("start,mode=alloc,alloc-interval=32k", INTERVAL, (size_t[]){16, 4000, 200000});
}

static void regions_are_fair_with_an_interval_in_bytes_or_in_regions(void) {
    allocate = report_regions;
    check_sites("start,mode=alloc,alloc-interval=32k", INTERVAL + REGION, (size_t[]){16, 64, 256});
    check_sites("start,mode=alloc,alloc-interval=4regions", INTERVAL, (size_t[]){16, 64, 256});
}

static void an_allocation_is_labelled_with_its_type(void) {
    type = prof_intern("widget", NULL, 0);
    command("start,mode=alloc,alloc-interval=1k");
    report_each(1 << 20);
    type = 0;
    report_each(1 << 21);
    command("stop");
    prof_profile *profile = snapshot("label=type:widget");
    CHECK_EQUAL(total_of(profile, PROF_ALLOC, NULL), 1 << 20);
    prof_profile_free(profile);
}

static void a_full_buffer_thins_the_samples_and_keeps_the_weight(void) {
    enum { COUNT = 100000, SIZE = 1 << 16 };
    command("start,mode=alloc,alloc-interval=1k,collector=none");
    for (int i = 0; i < COUNT; i++)
        report_each(SIZE);
    prof_profile *profile = stop();
    const uint64_t *tallies = profile->audits[PROF_MODE_ALLOC].tallies;
    CHECK(tallies[PROF_TALLY_BACKED_OFF] > 0, "nothing was thinned");
    CHECK_EQUAL(tallies[PROF_TALLY_TAKEN] + tallies[PROF_TALLY_BACKED_OFF], COUNT);
    check_estimate("bytes", total_of(profile, PROF_ALLOC, NULL), (double)COUNT * SIZE,
                   sum_error((double)COUNT * SIZE, 256.0 * SIZE));
    prof_profile_free(profile);
}

static char heap[64];

SITE void kept(size_t at) {
    prof_allocated(thread, heap + at, 1 << 20, 0);
}

SITE void dropped(size_t at) {
    prof_allocated(thread, heap + at, 1 << 20, 0);
}

/* Every object moves up by one, onto its neighbour's old place; those from 10 on die. */
static const void *after_collection(void *unused, const void *object) {
    (void)unused;
    return (const char *)object < heap + 10 ? (const char *)object + 1 : NULL;
}

static double live_megabytes(const char *site) {
    prof_profile *profile = snapshot(NULL);
    double megabytes = total_of(profile, PROF_LIVE, site) / (1 << 20);
    prof_profile_free(profile);
    return megabytes;
}

static void live_memory_follows_frees_and_moves(void) {
    command("start,mode=live,alloc-interval=1k");
    for (size_t at = 0; at < 20; at++)
        (at < 10 ? kept : dropped)(at);
    CHECK_EQUAL(live_megabytes("dropped"), 10);
    prof_object_moved(heap + 19, NULL);
    CHECK_EQUAL(live_megabytes("dropped"), 9);
    prof_objects_locate(after_collection, NULL);
    CHECK_EQUAL(live_megabytes("dropped"), 0);
    prof_object_moved(heap, NULL);
    CHECK_EQUAL(live_megabytes("kept"), 10);
    prof_object_moved(heap + 10, heap + 40);
    prof_object_moved(heap + 40, NULL);
    command("stop");
    CHECK_EQUAL(live_megabytes("kept"), 9);
}

static void a_mode_with_no_source_says_how_to_get_one(void) {
    CHECK_EQUAL(prof_command("start,mode=alloc", NULL, NULL), PROF_ERROR_UNSUPPORTED);
    CHECK_CONTAINS(prof_error(), "libruntime-prof-preload.so");
    CHECK_EQUAL(prof_command("start,mode=lock", NULL, NULL), PROF_ERROR_UNSUPPORTED);
    CHECK_CONTAINS(prof_error(), "prof_lock_waited");
}

SITE void short_wait(void) {
    prof_lock_waited(500);
}

SITE void long_wait(void) {
    prof_lock_waited(3000000);
}

static void short_and_long_waits_for_locks_are_both_estimated(void) {
    prof_lock_waited(0);
    command("start,mode=lock");
    for (int i = 0; i < 40000; i++)
        (i % 400 ? short_wait : long_wait)();
    prof_profile *profile = stop();
    CHECK_EQUAL(total_of(profile, PROF_LOCK, "long_wait"), 100 * 3000000);
    check_estimate("short waits", total_of(profile, PROF_LOCK, "short_wait"), 39900.0 * 500,
                   sum_error(39900.0 * 500, 10000));
    prof_profile_free(profile);
}

int main(void) {
    RUN(a_mode_with_no_source_says_how_to_get_one);
    thread = prof_thread_self();
    prof_allocation(NULL, 0, 0, 0);
    RUN(objects_of_mixed_sizes_are_estimated_fairly);
    RUN(sites_that_repeat_in_step_with_the_interval_get_their_shares);
    RUN(a_bump_allocator_with_a_lowered_limit_is_fair);
    RUN(regions_are_fair_with_an_interval_in_bytes_or_in_regions);
    RUN(an_allocation_is_labelled_with_its_type);
    RUN(a_full_buffer_thins_the_samples_and_keeps_the_weight);
    RUN(live_memory_follows_frees_and_moves);
    RUN(short_and_long_waits_for_locks_are_both_estimated);
    return finish();
}
