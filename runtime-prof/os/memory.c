/* The kernel reads for us, and answers EFAULT where we would have faulted.
 * The calls are raw, so that no wrapper of the host's or a sanitizer's runs. */
#include "os/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

/* Both are hints that any thread may work out again, so relaxed order will do. */
static _Atomic bool direct_read_is_denied;
static _Atomic enum { UNTRIED, WORKS, USELESS } mask_probe;

/* For seccomp filters and emulators that have no process_vm_readv. */
static bool read_through_pipe(uintptr_t address, char *out, size_t size) {
    int ends[2];
    if (syscall(SYS_pipe2, ends, O_CLOEXEC | O_NONBLOCK) != 0)
        return false;
    while (size > 0) {
        long part = (long)(size < PROF_PAGE ? size : PROF_PAGE);
        if (syscall(SYS_write, ends[1], address, part) != part ||
            syscall(SYS_read, ends[0], out, part) != part)
            break;
        address += (size_t)part;
        out += part;
        size -= (size_t)part;
    }
    syscall(SYS_close, ends[0]);
    syscall(SYS_close, ends[1]);
    return size == 0;
}

static bool read_somehow(uintptr_t address, void *out, size_t size) {
    if (!atomic_load_explicit(&direct_read_is_denied, memory_order_relaxed)) {
        struct iovec local = {out, size};
        struct iovec remote = {(void *)address, size};
        /* The thread's id, since the process's is no use once the main thread has ended. */
        long got = syscall(SYS_process_vm_readv, syscall(SYS_gettid), &local, 1L, &remote, 1L, 0L);
        if (got >= 0 || errno == EFAULT || errno == ENOMEM)
            return got == (long)size;
        atomic_store_explicit(&direct_read_is_denied, true, memory_order_relaxed);
    }
    return read_through_pipe(address, out, size);
}

bool prof_memory_read(uintptr_t address, void *out, size_t size) {
    int saved_errno = errno;
    bool done = address + size >= address && read_somehow(address, out, size);
    errno = saved_errno;
    return done;
}

/* The kernel fetches the new mask before it rejects the senseless request, so nothing changes. */
static bool mask_is_readable(uintptr_t address) {
    return syscall(SYS_rt_sigprocmask, -1L, address, NULL, sizeof(uint64_t)) != 0 &&
           errno == EINVAL;
}

bool prof_memory_probe(uintptr_t address) {
    int saved_errno = errno;
    uint64_t word = 0;
    if (atomic_load_explicit(&mask_probe, memory_order_relaxed) == UNTRIED) {
        bool works = mask_is_readable((uintptr_t)&word) && !mask_is_readable(-PROF_PAGE);
        atomic_store_explicit(&mask_probe, works ? WORKS : USELESS, memory_order_relaxed);
    }
    address &= -PROF_PAGE;
    bool readable = atomic_load_explicit(&mask_probe, memory_order_relaxed) == WORKS
                        ? address && mask_is_readable(address)
                        : read_somehow(address, &word, 1);
    errno = saved_errno;
    return readable;
}

/* Volatile keeps the compiler from calling memcpy, which sanitizers replace. */
PROF_UNCHECKED void prof_memory_copy(uintptr_t address, void *out, size_t size) {
    for (size_t i = 0; i < size; i++)
        ((char *)out)[i] = ((const volatile char *)address)[i];
}
