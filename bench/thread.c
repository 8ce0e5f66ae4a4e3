/* A Lua function that starts one empty thread and waits for it. From then on
 * glibc's malloc takes its locks, as it does once a profiler has a thread. */
#include <pthread.h>
#include <stdlib.h>

static void *do_nothing(void *unused) {
    return unused;
}

__attribute__((visibility("default"))) int run_a_thread(void *state) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, do_nothing, state) || pthread_join(thread, NULL))
        abort();
    return 0;
}
