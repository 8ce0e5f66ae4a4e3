/* The least that a preloaded malloc can cost: it only forwards. */
#include <dlfcn.h>
#include <stdlib.h>

static void *(*next_malloc)(size_t);
static void (*next_free)(void *);

static __attribute__((noinline)) void find_next(void) {
    next_malloc = (void *(*)(size_t))dlsym(RTLD_NEXT, "malloc");
    next_free = (void (*)(void *))dlsym(RTLD_NEXT, "free");
}

__attribute__((visibility("default"))) void *malloc(size_t size) {
    if (!next_malloc)
        find_next();
    return next_malloc(size);
}

__attribute__((visibility("default"))) void free(void *block) {
    if (!next_free)
        find_next();
    next_free(block);
}
