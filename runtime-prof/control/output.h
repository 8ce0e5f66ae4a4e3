/* Writing a profile where a request says: the names, formats and checks of its files. */
#ifndef PROF_CONTROL_OUTPUT_H
#define PROF_CONTROL_OUTPUT_H

#include "control/options.h"

/* Where one batch of files goes. All zeros is this process, now, and no writer. */
typedef struct prof_output {
    int process;       /* for %p */
    uint64_t sequence; /* for %n */
    bool is_child;     /* a name without %p gets one before its extension */
    prof_writer write; /* takes what goes to no file */
    void *context;
    prof_vector *written; /* if set, gains the name of each file, with its NUL */
} prof_output;

/* Fails if a file has no known format or cannot be written. Leaves no file behind. */
int prof_output_check(const prof_request *request);

/* Makes the request's paths absolute, so that they outlast a chdir. */
int prof_output_anchor(prof_request *request);

/* Applies the view and writes each file. One failure does not keep it from the others. */
int prof_output_write(const prof_request *request, const prof_profile *profile,
                      const prof_output *output);

#endif
