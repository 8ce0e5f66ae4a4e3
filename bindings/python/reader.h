/* Reading the interpreter's memory during a sample. */
#ifndef PROF_PYTHON_READER_H
#define PROF_PYTHON_READER_H

#include <runtime-prof/runtime.h>

#include <stdbool.h>
#include <string.h>

/* A direct reader copies memory that is known to be there. Any other cannot fault, and pays
 * a system call for what is not on the sampled thread's stack. */
typedef struct reader {
    prof_walk *walk;
    bool direct;
} reader;

static inline reader wary(reader from) {
    return (reader){from.walk, false};
}

static inline bool read_bytes(reader from, const void *address, void *out, size_t size) {
    if (!from.direct)
        return prof_walk_read(from.walk, address, out, size) == 0;
    memcpy(out, address, size);
    return true;
}

/* Copies a field, taking only its address. */
#define READ(from, field, out) read_bytes(from, &(field), out, sizeof(__typeof__(field)))

#endif
