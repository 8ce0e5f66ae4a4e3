/* Threads register as they start, and waits for locks are timed. */
#include "os/clock.h"
#include "preload/wrap.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>

PROF_DECLARE_NEXT(pthread_create);
PROF_DECLARE_NEXT(pthread_mutex_lock);
PROF_DECLARE_NEXT(pthread_mutex_timedlock);
PROF_DECLARE_NEXT(pthread_rwlock_rdlock);
PROF_DECLARE_NEXT(pthread_rwlock_wrlock);
PROF_DECLARE_NEXT(pthread_rwlock_timedrdlock);
PROF_DECLARE_NEXT(pthread_rwlock_timedwrlock);

typedef struct start {
    void *(*routine)(void *);
    void *argument;
} start;

/* The last call is a jump, so this frame is in no stack. */
static void *begin_thread(void *block) {
    start wanted = *(start *)block;
    free(block);
    prof_profiler->thread_started((uintptr_t)wanted.routine);
    return wanted.routine(wanted.argument);
}

PROF_WRAPPER int pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                                void *(*routine)(void *), void *argument) {
    start *block = prof_profiler && !prof_profiler->inside_library() ? malloc(sizeof *block) : NULL;
    if (!block)
        return PROF_NEXT(pthread_create)(thread, attributes, routine, argument);
    *block = (start){routine, argument};
    int cause = PROF_NEXT(pthread_create)(thread, attributes, begin_thread, block);
    if (cause)
        free(block);
    return cause;
}

/* Relaxed: a wait that begins just as sampling does may go either way. */
static inline bool timing_locks(void) {
    return prof_profiler &&
           (atomic_load_explicit(prof_profiler->running_modes, memory_order_relaxed) & PROF_LOCK);
}

/* A lock that is free is taken by the try, and only a real wait reads the clock. */
#define TIMED_BODY(name, try, lock, ...)                                                           \
    if (!timing_locks())                                                                           \
        return PROF_NEXT(name)(__VA_ARGS__);                                                       \
    int cause = try(lock);                                                                         \
    if (cause != EBUSY)                                                                            \
        return cause;                                                                              \
    uint64_t began = prof_now();                                                                   \
    cause = PROF_NEXT(name)(__VA_ARGS__);                                                          \
    prof_profiler->lock_waited(prof_now() - began, __builtin_return_address(0));                   \
    return cause

PROF_WRAPPER int pthread_mutex_lock(pthread_mutex_t *mutex) {
    TIMED_BODY(pthread_mutex_lock, pthread_mutex_trylock, mutex, mutex);
}

PROF_WRAPPER int pthread_mutex_timedlock(pthread_mutex_t *mutex, const struct timespec *until) {
    TIMED_BODY(pthread_mutex_timedlock, pthread_mutex_trylock, mutex, mutex, until);
}

PROF_WRAPPER int pthread_rwlock_rdlock(pthread_rwlock_t *lock) {
    TIMED_BODY(pthread_rwlock_rdlock, pthread_rwlock_tryrdlock, lock, lock);
}

PROF_WRAPPER int pthread_rwlock_wrlock(pthread_rwlock_t *lock) {
    TIMED_BODY(pthread_rwlock_wrlock, pthread_rwlock_trywrlock, lock, lock);
}

PROF_WRAPPER int pthread_rwlock_timedrdlock(pthread_rwlock_t *lock, const struct timespec *until) {
    TIMED_BODY(pthread_rwlock_timedrdlock, pthread_rwlock_tryrdlock, lock, lock, until);
}

PROF_WRAPPER int pthread_rwlock_timedwrlock(pthread_rwlock_t *lock, const struct timespec *until) {
    TIMED_BODY(pthread_rwlock_timedwrlock, pthread_rwlock_trywrlock, lock, lock, until);
}
