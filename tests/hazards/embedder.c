/* A runtime with a static copy of the library, which it never starts. */
#include <runtime-prof/runtime.h>

int main(void) {
    prof_frame frame;
    prof_runtime_new("embedder", NULL);
    prof_thread *thread = prof_thread_self();
    prof_frame_push(thread, &frame, prof_intern("guest_function", NULL, 0));
    for (long i = 0; i < 2000000000 && prof_thread_samples() < 200; i++)
        continue;
    prof_frame_pop(thread, &frame);
    return 0;
}
