/* Hosts that fork, exec, exit and unload. */
#include "tests/hazards/hostile.h"

#include <dlfcn.h>
#include <spawn.h>
#include <sys/mman.h>

static const char *own_path;

/* ---- Fork ---- */

static void *come_and_go(void *unused) {
    void *volatile block = malloc(1 << 20);
    free(block);
    return unused;
}

static void *load_and_make_threads(void *unused) {
    while (!told_to_end) {
        void *library = dlopen("libm.so.6", RTLD_NOW);
        pthread_join(launch(come_and_go, NULL), NULL);
        if (library)
            dlclose(library);
    }
    return unused;
}

static void end_at_once(void) {
    _exit(0);
}

static void samples_inside_malloc_dlopen_fork_and_thread_start_do_not_deadlock(void) {
    start();
    pthread_t threads[] = {launch(load_and_make_threads, NULL), launch(work_until_told, NULL)};
    for (int i = 0; i < 20; i++)
        CHECK_EQUAL(status_of_call(end_at_once), 0);
    end_threads(threads, 2);
    expect_sampling_works();
    stop();
}

static void every_way_of_making_a_process_finishes_from_a_large_heap(void) {
    enum { SIZE = 32 << 20 };
    char *heap = mmap(NULL, SIZE, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    CHECK(heap != MAP_FAILED, "%s", strerror(errno));
    start();
    CHECK_EQUAL(status_of_call(end_at_once), 0);
    pid_t child = vfork(); /* NOLINT(clang-analyzer-security.insecureAPI.vfork) */
    if (!child)
        _exit(3);
    CHECK_EQUAL(status_of(child), 3);
#ifndef __GLIBC__ /* the system's programs may not be able to load this build */
    unsetenv("LD_PRELOAD");
#endif
    CHECK_EQUAL(posix_spawnp(&child, "true", NULL, NULL, (char *[]){"true", NULL}, environ), 0);
    CHECK_EQUAL(status_of(child), 0);
    CHECK_EQUAL(system("exit 4"), 4 << 8); /* NOLINT(cert-env33-c) */
    expect_sampling_works();
    stop();
}

static void profile_afresh(void) {
    prof_profile *profile = NULL;
    CHECK_EQUAL(prof_sampling_modes(), 0);
    CHECK_EQUAL(prof_profile_open(NULL, &profile), PROF_ERROR_STATE);
    CHECK_EQUAL(count_triggers(), 0);
    start();
    CHECK_EQUAL(weight_of(PROF_CPU, "work") + weight_of(PROF_ALLOC, "work"), 0);
    expect_sampling_works();
    stop();
}

static void *report_until_told(void *unused) {
    while (!told_to_end) {
        prof_profile_free(snapshot());
        work();
    }
    return unused;
}

static void a_child_has_no_stale_samples_or_held_locks_and_can_be_profiled(void) {
    skip_unless(!SANITIZED, "an allocator that survives a fork among threads");
    need_real_kernel();
    start();
    pthread_t thread = launch(report_until_told, NULL);
    for (int i = 0; i < 3; i++) {
        work();
        CHECK_EQUAL(status_of_call(profile_afresh), 0);
    }
    end_threads(&thread, 1);
    stop();
}

/* The lock stands for that of an allocator, which the collector needs in mid-round. */
static pthread_mutex_t hosts_lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_int resolving;

static void take_hosts_lock(void) {
    pthread_mutex_lock(&hosts_lock);
}

static void release_hosts_lock(void) {
    pthread_mutex_unlock(&hosts_lock);
}

static prof_walk_result give_late_frame(prof_walk *walk, void *context, prof_place place) {
    (void)context, (void)place;
    prof_walk_frame(walk, PROF_LATE | 1, 0, NULL);
    return PROF_WALK_DONE;
}

/* NOLINTNEXTLINE(readability-non-const-parameter) */
static prof_name resolve_under_lock(void *context, uint64_t id, uint32_t position, uint32_t *line) {
    (void)context, (void)id, (void)position, (void)line;
    resolving = 1;
    nap(20000);
    take_hosts_lock();
    release_hosts_lock();
    return prof_intern("guest", NULL, 0);
}

static void make_collector_need_hosts_lock(void) {
    prof_runtime_resolve(prof_runtime_new("vm", give_late_frame), PROF_RESOLVE_AS_SEEN,
                         resolve_under_lock, NULL);
    while (!resolving)
        work();
}

static void a_fork_handler_may_lock_what_the_collector_needs(void) {
    if (is_preloaded()) /* then the order does not matter */
        start();
    pthread_atfork(take_hosts_lock, release_hosts_lock, release_hosts_lock);
    if (!is_preloaded())
        start();
    make_collector_need_hosts_lock();
    CHECK_EQUAL(status_of_call(end_at_once), 0);
    stop();
}

static void *restart_under_hosts_lock(void *unused) {
    while (!told_to_end) {
        take_hosts_lock();
        nap(500);
        CHECK_OK(prof_stop_sampling());
        start();
        release_hosts_lock();
        nap(500);
    }
    return unused;
}

static void a_fork_handler_may_lock_what_is_held_around_start_and_stop(void) {
    pthread_atfork(take_hosts_lock, release_hosts_lock, release_hosts_lock);
    start();
    pthread_t thread = launch(restart_under_hosts_lock, NULL);
    for (int i = 0; i < 10; i++)
        CHECK_EQUAL(status_of_call(end_at_once), 0);
    end_threads(&thread, 1);
    stop();
}

static void a_child_that_ran_no_fork_handlers_can_stop_and_exit(void) {
    skip_unless(!SANITIZED, "a build whose runtime allows a bare clone");
    start();
    fflush(stdout);
    pid_t child = (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
    if (!child)
        exit(prof_stop_sampling() + 5);
    CHECK_EQUAL(status_of(child), 5);
    expect_sampling_works();
    stop();
}

/* ---- Late signals ---- */

static void set_blocked(int how) {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGPROF);
    pthread_sigmask(how, &signals, NULL);
}

static void a_signal_that_arrives_after_the_stop_is_harmless(void) {
    start();
    set_blocked(SIG_BLOCK);
    spin(10000);
    stop();
    set_blocked(SIG_UNBLOCK);
}

/* Blocking makes certain what is otherwise a race: a signal is pending at the exec. */
static void exec_with_signal_pending(void) {
    sigset_t pending;
    start();
    set_blocked(SIG_BLOCK);
    do {
        spin(500);
        sigpending(&pending);
    } while (!sigismember(&pending, SIGPROF));
    execl(own_path, own_path, "unblock", NULL);
    CHECK(false, "cannot run %s", own_path);
}

static void a_pending_signal_does_not_outlive_exec(void) {
    need_real_kernel();
    CHECK_EQUAL(status_of_call(exec_with_signal_pending), 0);
}

static void exec_while_busy(void) {
    start();
    launch(work_until_told, NULL);
    spin(1000);
    execl(own_path, own_path, "unblock", NULL);
    CHECK(false, "cannot run %s", own_path);
}

static void exec_among_busy_threads_harms_nothing(void) {
    need_real_kernel();
    for (int i = 0; i < 5; i++)
        CHECK_EQUAL(status_of_call(exec_while_busy), 0);
}

static void unloading_a_plugin_that_holds_the_library_is_harmless(void) {
    char path[4096];
    snprintf(path, sizeof path, "%.*s/plugin.so", (int)(strrchr(own_path, '/') - own_path),
             own_path);
    skip_unless(dlopen(NULL, RTLD_NOW) && !getenv("STATIC"), "dlopen");
    void *plugin = dlopen(path, RTLD_NOW);
    CHECK(plugin, "%s", dlerror());
    int (*run)(const char *) = (int (*)(const char *))dlsym(plugin, "plugin_command");
    CHECK_EQUAL(run("start,mode=cpu+wall,interval=0.1ms"), 0);
    struct sigaction action;
    syscall(SYS_rt_sigaction, SIGPROF, NULL, &action, 8);
    CHECK_EQUAL(run("stop"), 0);
    dlclose(plugin);
    /* What a thread does next that was preempted as it entered the handler. */
    action.sa_sigaction(SIGPROF, &(siginfo_t){.si_code = POLL_IN}, &(ucontext_t){0});
}

/* ---- Exit ---- */

static char file_option[128] = "file=";

static void start_with_file(void) {
    CHECK_OK(try_start(file_option));
}

static void expect_file_after(void (*ending)(void), int status) {
    const char *folder = getenv("TMPDIR");
    char *path = file_option + strlen(file_option);
    snprintf(path, 100, "%s/runtime-prof-test-%d.pb.gz", folder ? folder : "/tmp", (int)getpid());
    CHECK_EQUAL(status_of_call(ending), status);
    prof_profile *profile = NULL;
    CHECK_OK(prof_profile_open(file_option, &profile));
    CHECK(profile && prof_profile_samples(profile, 0), "the file holds no sample");
    prof_profile_free(profile);
    unlink(path);
}

static void exit_while_busy(void) {
    start_with_file();
    launch(work_until_told, NULL);
    expect_sampling_works();
    exit(6);
}

static void exit_among_busy_threads_gives_a_profile(void) {
    expect_file_after(exit_while_busy, 6);
}

static int output[2];

static void *write_last_words(void *stream) {
    expect_sampling_works();
    fputs("last words", stream);
    return NULL;
}

static void leave_to_another_thread(const char *file) {
    options_in_use = EVERY_MODE;
    CHECK_OK(try_start(file));
    pthread_detach(launch(write_last_words, stdout));
    pthread_exit(NULL);
}

/* Under musl 1.2.3 a child of fork that does this hangs, with or without a profiler. */
static void leave_in_a_new_program(void) {
    dup2(output[1], STDOUT_FILENO);
    execl(own_path, own_path, "leave", file_option, NULL);
    _exit(1);
}

static void pthread_exit_from_main_ends_the_process_and_flushes_its_output(void) {
    char text[32] = "";
    need_real_kernel();
    skip_unless(!SANITIZED, "a build with no threads of its own");
    CHECK_EQUAL(pipe2(output, O_NONBLOCK), 0);
    expect_file_after(leave_in_a_new_program, 0);
    CHECK(read(output[0], text, sizeof text - 1) > 0, "nothing was written");
    CHECK_CONTAINS(text, "last words");
}

static void exit_from_handler(int signal) {
    exit(signal); /* NOLINT(bugprone-signal-handler,cert-sig30-c) */
}

static void exit_holding_hosts_lock(void) {
    CHECK_OK(try_start("file=/dev/null,format=folded"));
    signal(SIGTERM, exit_from_handler);
    take_hosts_lock();
    make_collector_need_hosts_lock();
    raise(SIGTERM);
}

static void exit_from_a_handler_that_interrupted_what_the_collector_needs_ends(void) {
    CHECK_EQUAL(status_of_call(exit_holding_hosts_lock), SIGTERM);
}

/* NOLINTNEXTLINE(readability-non-const-parameter) */
static prof_name resolve_by_signal(void *context, uint64_t id, uint32_t position, uint32_t *line) {
    (void)context, (void)id, (void)position, (void)line;
    raise(SIGTERM);
    return 0;
}

static void exit_inside_stop(void) {
    CHECK_OK(try_start("collector=none,file=/dev/null,format=folded"));
    signal(SIGTERM, exit_from_handler);
    prof_runtime_resolve(prof_runtime_new("vm", give_late_frame), PROF_RESOLVE_AS_SEEN,
                         resolve_by_signal, NULL);
    work();
    prof_stop_sampling();
}

static void exit_from_a_handler_that_interrupted_the_library_ends(void) {
    CHECK_EQUAL(status_of_call(exit_inside_stop), SIGTERM);
}

int main(int count, char **arguments) {
    own_path = arguments[0];
    if (count > 2)
        leave_to_another_thread(arguments[2]);
    if (count > 1) {
        set_blocked(SIG_UNBLOCK);
        spin(500);
        return 0;
    }
    IN_ALL_MODES(samples_inside_malloc_dlopen_fork_and_thread_start_do_not_deadlock);
    IN_ALL_MODES(every_way_of_making_a_process_finishes_from_a_large_heap);
    IN_ALL_MODES(a_child_has_no_stale_samples_or_held_locks_and_can_be_profiled);
    WITH("mode=lock", a_fork_handler_may_lock_what_the_collector_needs);
    WITH(EVERY_MODE, a_fork_handler_may_lock_what_is_held_around_start_and_stop);
    IN_ALL_MODES(a_child_that_ran_no_fork_handlers_can_stop_and_exit);
    IN_ALL_MODES(a_signal_that_arrives_after_the_stop_is_harmless);
    WITH("mode=wall,interval=1ms", a_pending_signal_does_not_outlive_exec);
    WITH("mode=cpu,clock=timer", a_pending_signal_does_not_outlive_exec);
    IN_ALL_MODES(exec_among_busy_threads_harms_nothing);
    WITH("", unloading_a_plugin_that_holds_the_library_is_harmless);
    IN_ALL_MODES(exit_among_busy_threads_gives_a_profile);
    WITH(EVERY_MODE, pthread_exit_from_main_ends_the_process_and_flushes_its_output);
    if (!is_preloaded()) /* it takes two seconds */
        WITH("mode=lock", exit_from_a_handler_that_interrupted_what_the_collector_needs_ends);
    WITH("mode=lock", exit_from_a_handler_that_interrupted_the_library_ends);
    return finish();
}
