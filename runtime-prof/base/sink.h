/* The byte sink: buffered output to a prof_writer. A failure sticks, so code
 * writes without checking and asks once, in prof_sink_finish(). */
#ifndef PROF_BASE_SINK_H
#define PROF_BASE_SINK_H

#include "base/error.h"

typedef struct prof_sink {
    prof_writer write; /* NULL discards */
    void *context;
    int status;
    size_t used;
    char buffer[4096];
} prof_sink;

void prof_sink_init(prof_sink *sink, prof_writer write, void *context);
void prof_sink_bytes(prof_sink *sink, const void *bytes, size_t size);
void prof_sink_text(prof_sink *sink, const char *text);

/* Use no floating-point conversion: the host's locale would change it. */
void prof_sink_print(prof_sink *sink, const char *format, ...) PROF_PRINTF(2, 3);

/* Hands over what is buffered, and returns the first failure. */
int prof_sink_finish(prof_sink *sink);

static inline void prof_sink_byte(prof_sink *sink, unsigned char byte) {
    if (sink->used == sizeof sink->buffer)
        prof_sink_finish(sink);
    sink->buffer[sink->used++] = (char)byte;
}

/* Writers whose context is a FILE, and a prof_vector of char. */
int prof_write_to_stream(void *stream, const char *bytes, size_t size);
int prof_write_to_vector(void *vector, const char *bytes, size_t size);

#endif
