/* Reading memory that may not be there. Async-signal-safe; errno may change. */
#ifndef PROF_OS_MEMORY_H
#define PROF_OS_MEMORY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Copies from this process by a system call, or returns false. Never faults. */
bool prof_memory_read(uintptr_t address, void *out, size_t size);

#endif
