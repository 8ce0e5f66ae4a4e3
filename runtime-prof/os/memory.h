/* Reading memory that may not be there. Async-signal-safe, and errno is kept. */
#ifndef PROF_OS_MEMORY_H
#define PROF_OS_MEMORY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The smallest page: memory is readable or not in whole multiples of it. */
#define PROF_PAGE ((uintptr_t)4096)

/* For a function that reads the host's memory, parts of which a sanitizer forbids. */
#define PROF_UNCHECKED __attribute__((no_sanitize("address", "thread", "undefined")))

/* Copies from this process by a system call, or returns false. Never faults. */
bool prof_memory_read(uintptr_t address, void *out, size_t size);

/* Whether the calling thread could read the page around the address just now. */
bool prof_memory_probe(uintptr_t address);

/* Copies memory that is known to be there, unseen by sanitizers. */
void prof_memory_copy(uintptr_t address, void *out, size_t size);

PROF_UNCHECKED static inline uintptr_t prof_memory_word(uintptr_t address) {
    typedef uintptr_t __attribute__((may_alias, aligned(1))) any_word;
    return *(const volatile any_word *)address;
}

#endif
