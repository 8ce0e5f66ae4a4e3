/* Usage: soak restarts|rotation SECONDS
 *
 * Every mode at 0.1 ms, among threads that fork, load libraries, switch fibers, set
 * labels, and come and go. It either starts and stops all the time, or has one run
 * that rotates its files. Memory and descriptors must be flat after the first third. */
#include "tests/hazards/hostile.h"

#include <dlfcn.h>
#include <ucontext.h>

enum { REPORTS = 15, SLACK_KIB = 2048 };

static atomic_ulong forks, loads, switches, threads_made;
static uint64_t runs, samples, lost;

static void end_at_once(void) {
    _exit(0);
}

static void *label_and_work(void *unused) {
    char value[32];
    snprintf(value, sizeof value, "%lu", threads_made++);
    prof_thread_label("request", value);
    pthread_setname_np(pthread_self(), value);
    work();
    return unused;
}

static void *fork_load_and_make_threads(void *unused) {
    for (; !told_to_end; loads++) {
        void *library = dlopen("libm.so.6", RTLD_NOW);
        double (*function)(double) = library ? (double (*)(double))dlsym(library, "lgamma") : NULL;
        for (int i = 0; function && i < 3000; i++)
            function(i + 0.5);
        pthread_join(launch(label_and_work, NULL), NULL);
        if (library)
            dlclose(library);
        if (loads % 8 == 0) {
            CHECK_EQUAL(status_of_call(end_at_once), 0);
            forks++;
        }
        nap(5000);
    }
    return unused;
}

#ifdef __GLIBC__ /* musl has no makecontext */
static ucontext_t outside, inside;

/* Every other fiber is declared. */
static void *switch_fibers(void *unused) {
    enum { SIZE = 256 << 10 };
    for (; !told_to_end; switches++) {
        char *stack = malloc(SIZE);
        prof_fiber *fiber = switches % 2 ? prof_fiber_new(stack, SIZE) : NULL;
        getcontext(&inside);
        inside.uc_stack = (stack_t){.ss_sp = stack, .ss_size = SIZE};
        inside.uc_link = &outside;
        makecontext(&inside, work, 0);
        prof_fiber_switch(fiber);
        swapcontext(&outside, &inside);
        prof_fiber_switch(NULL);
        prof_fiber_free(fiber);
        free(stack);
        nap(5000);
    }
    return unused;
}
#else
#define switch_fibers work_until_told
#endif

static void count_samples(prof_profile *profile) {
    expect_balance(profile);
    samples += prof_profile_samples(profile, 0);
    for (prof_mode mode = 0; mode < PROF_MODE_COUNT; mode++)
        lost += profile->audits[mode].tallies[PROF_TALLY_LOST_BUFFER] +
                profile->audits[mode].tallies[PROF_TALLY_LOST_MEMORY];
    prof_profile_free(profile);
}

static void restart(void) {
    start();
    for (uint64_t i = runs++ % 8; i > 0; i--)
        work();
    nap(runs % 100 ? 1000 : 200000);
    CHECK_OK(prof_stop_sampling());
    count_samples(snapshot());
}

static void look_on(void) {
    nap(100000);
    prof_profile *profile = snapshot();
    expect_balance(profile);
    prof_profile_free(profile);
}

static long resident_kib(void) {
    char text[128] = "";
    FILE *file = fopen("/proc/self/statm", "re");
    CHECK(file && fgets(text, sizeof text, file) && fclose(file) == 0, "cannot read statm");
    return strtol(text + strcspn(text, " "), NULL, 10) * (sysconf(_SC_PAGESIZE) / 1024);
}

static void soak(void (*step)(void), uint64_t duration) {
    long settled = 0;
    uint64_t began = prof_now();
    for (uint64_t i = 1; i <= REPORTS; i++) {
        while (prof_now() - began < duration / REPORTS * i)
            step();
        long memory = resident_kib();
        printf("%4.0f s: %ld KiB, %d mappings, %lu runs, %lu samples (%lu lost), %lu threads, "
               "%lu forks, %lu loads, %lu fibers\n",
               (double)(prof_now() - began) / 1e9, memory, count_lines("/proc/self/maps", "\n"),
               runs, samples, lost, threads_made, forks, loads, switches);
        fflush(stdout);
        settled = i <= REPORTS / 3 ? PROF_MAX(settled, memory) : settled;
        if (duration >= 60 * PROF_SECOND)
            CHECK(memory <= settled + SLACK_KIB, "memory has grown from %ld KiB", settled);
    }
}

int main(int count, char **arguments) {
    bool rotation = count == 3 && strcmp(arguments[1], "rotation") == 0;
    if (count != 3 || (!rotation && strcmp(arguments[1], "restarts") != 0)) {
        fputs("Usage: soak restarts|rotation SECONDS\n", stderr);
        return 2;
    }
    int descriptors = count_entries("/proc/self/fd");
    options_in_use = EVERY_MODE;
    if (rotation)
        CHECK_OK(try_start("rotate=1s,keep=2,file=soak-%n.pb.gz"));
    pthread_t threads[] = {launch(fork_load_and_make_threads, NULL), launch(switch_fibers, NULL)};
    soak(rotation ? look_on : restart, strtoul(arguments[2], NULL, 10) * PROF_SECOND);
    end_threads(threads, 2);
    CHECK_OK(prof_command("stop", NULL, NULL));
    CHECK_EQUAL(count_entries("/proc/self/fd"), descriptors);
    CHECK_EQUAL(count_triggers(), 0);
    puts(check_failures ? "FAILED" : "ok");
    return finish();
}
