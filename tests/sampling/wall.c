/* Wall mode shows blocked threads without waking them. It is built with frame pointers and without.
 */
#include "measure.h"

#include <runtime-prof/runtime.h>

#include "os/thread.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#ifndef ONLY_SLEEPERS
#define ONLY_SLEEPERS 0
#endif

enum { SLEEPERS = 1000 };

static int alarm_pipe[2];
static _Atomic int interruptions, ids[SLEEPERS];
static pthread_t threads[SLEEPERS];

SITE void wait_in_poll(void) {
    while (poll(&(struct pollfd){alarm_pipe[0], POLLIN, 0}, 1, -1) < 0)
        interruptions++;
}

SITE void *sleeper(void *number) {
    ids[(size_t)number] = prof_thread_id();
    wait_in_poll();
    return NULL;
}

static void await_blocked(size_t number) {
    uintptr_t sp;
    uintptr_t pc;
    while (!ids[number] || prof_thread_activity(ids[number], &sp, &pc) != PROF_ACTIVITY_BLOCKED)
        nap(PROF_MILLISECOND);
}

static void put_to_sleep(size_t count) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, (size_t)256 * 1024);
    interruptions = 0;
    CHECK_EQUAL(pipe(alarm_pipe), 0);
    for (size_t i = 0; i < count; i++) {
        ids[i] = 0;
        CHECK_EQUAL(pthread_create(&threads[i], &attributes, sleeper, (void *)i), 0);
    }
    for (size_t i = 0; i < count; i++)
        await_blocked(i);
}

static void wake(size_t count) {
    close(alarm_pipe[1]);
    for (size_t i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    close(alarm_pipe[0]);
}

static void nap_until_seen(const char *part, double samples) {
    for (double seen = 0; seen < samples;) {
        nap(50 * PROF_MILLISECOND);
        prof_profile *profile = snapshot(NULL);
        seen = samples_of(profile, PROF_WALL, part);
        prof_profile_free(profile);
    }
}

static void a_thousand_sleepers_show_their_callers_and_their_time_and_sleep_on(void) {
    put_to_sleep(SLEEPERS);
    uint64_t before_start = prof_now();
    command("start,mode=wall");
    uint64_t started = prof_now();
    nap(400 * PROF_MILLISECOND * effort());
    nap_until_seen("sleeper;", 40.0 * SLEEPERS);
    uint64_t before_stop = prof_now();
    CHECK_OK(prof_stop_sampling());
    uint64_t stopped = prof_now();
    prof_profile *profile = snapshot("state=blocked");
    double each = sum_of(profile, PROF_WALL, PROF_FIELD_WEIGHT, "sleeper;wait_in_poll;") / SLEEPERS;
    printf("  each slept %.4g ns, of between %.4g and %.4g\n", each,
           (double)(before_stop - started), (double)(stopped - before_start));
    CHECK(each >= (double)(before_stop - started) && each <= (double)(stopped - before_start),
          "see above");
    CHECK_EQUAL(samples_of(profile, PROF_WALL, "[truncated]"), 0);
    CHECK_EQUAL(interruptions, 0);
    prof_profile_free(profile);
    wake(SLEEPERS);
}

static void interrupt_always_wakes_a_sleeper_once_a_wait(void) {
    put_to_sleep(1);
    command("start,mode=wall,interval=2ms,interrupt=always");
    nap_until_seen("sleeper;wait_in_poll;", 100);
    prof_profile *profile = stop();
    /* On a loaded machine the signal can cost so much that the next wait seems a new one. */
    CHECK(interruptions >= 1 && interruptions <= 10, "it was woken %d times", interruptions);
    prof_profile_free(profile);
    wake(1);
}

static uint64_t working, resting;

SITE void work(uint64_t size) {
    uint64_t began = prof_now();
    spin(size);
    working += prof_now() - began;
}

SITE void rest(uint64_t nanoseconds, bool bracketed) {
    uint64_t began = prof_now();
    struct timespec left = prof_timespec(nanoseconds);
    if (bracketed)
        prof_thread_section(PROF_SECTION_BLOCKING, 1);
    while (nanosleep(&left, &left) != 0)
        interruptions++;
    if (bracketed)
        prof_thread_section(PROF_SECTION_BLOCKING, 0);
    resting += prof_now() - began;
}

static prof_profile *work_and_rest(const char *start, uint64_t scale, bool bracketed) {
    uint64_t random = 1;
    working = resting = 0;
    interruptions = 0;
    command(start);
    for (uint64_t end = prof_thread_samples() + 80 * effort(); prof_thread_samples() < end;) {
        work(scale + prof_random(&random) % scale);
        rest(scale + prof_random(&random) % scale, bracketed);
    }
    return stop();
}

static void running_and_blocked_time_come_out_apart(void) {
    prof_profile *profile =
        work_and_rest("start,mode=wall,interval=1ms,threads=current", 1000000, false);
    double all = (double)(working + resting);
    /* A distributor that is kept off the processor takes fewer samples, each heavier. */
    double samples = samples_of(profile, PROF_WALL, "");
    samples = PROF_MIN(samples, 80.0 * (double)effort());
    check_estimate("work",
                   total_of(profile, PROF_WALL, "work") / total_of(profile, PROF_WALL, NULL),
                   (double)working / all, share_error(0.5, samples));
    CHECK(total_of(profile, PROF_WALL, NULL) >= all, "time is missing");
    prof_profile_free(profile);
    profile = snapshot("state=blocked");
    CHECK_EQUAL(total_of(profile, PROF_WALL, "work"), 0);
    CHECK(total_of(profile, PROF_WALL, "rest") > 0, "no blocked time");
    prof_profile_free(profile);
}

static void interrupt_never_causes_no_eintr(void) {
    prof_profile *profile = work_and_rest(
        "start,mode=wall,interval=0.2ms,interrupt=never,threads=current", 50000, false);
    CHECK_EQUAL(interruptions, 0);
    CHECK(total_of(profile, PROF_WALL, "work") > 0, "running time was not sampled");
    prof_profile_free(profile);
}

static void no_signal_reaches_a_bracketed_call(void) {
    for (int run = 0; run < 5; run++) {
        prof_profile_free(work_and_rest(
            "start,mode=wall,interval=0.1ms,interrupt=always,threads=current", 50000, true));
        CHECK_EQUAL(interruptions, 0);
    }
}

SITE void *sleep_and_end(void *unused) {
    prof_thread_self();
    rest(300 * PROF_MILLISECOND, false);
    return unused;
}

static void a_thread_keeps_its_time_to_its_end(void) {
    resting = 0;
    command("start,mode=wall");
    uint64_t began = prof_now();
    pthread_create(&threads[0], NULL, sleep_and_end, NULL);
    pthread_join(threads[0], NULL);
    uint64_t lifetime = prof_now() - began;
    prof_profile *profile = stop();
    uint64_t total = 0;
    for (size_t i = 0; i < prof_profile_number(profile, PROF_FIELD_STACKS, 0, 0); i++)
        if (prof_profile_number(profile, PROF_FIELD_THREAD, i, 0) != (uint64_t)getpid())
            total += prof_profile_number(profile, PROF_FIELD_WEIGHT, i, 0);
    CHECK(total >= resting && total <= lifetime, "%g ns, not between %g and %g", (double)total,
          (double)resting, (double)lifetime);
    prof_profile_free(profile);
}

int main(void) {
    RUN_ON_REAL_KERNEL(a_thousand_sleepers_show_their_callers_and_their_time_and_sleep_on);
    if (ONLY_SLEEPERS)
        return finish();
    RUN(interrupt_always_wakes_a_sleeper_once_a_wait);
    RUN_ON_REAL_KERNEL(running_and_blocked_time_come_out_apart);
    RUN(interrupt_never_causes_no_eintr);
    RUN(no_signal_reaches_a_bracketed_call);
    RUN_ON_REAL_KERNEL(a_thread_keeps_its_time_to_its_end);
    return finish();
}
