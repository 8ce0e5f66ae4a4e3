/* What both fuzz targets ask of a profile that was read: every report of it can
 * be written, and it can be stored and read again. */
#ifndef TESTS_REPORTS_FUZZ_H
#define TESTS_REPORTS_FUZZ_H

#include "formats/formats.h"

#include <stdlib.h>
#include <string.h>

static inline void require(bool condition, const char *what) {
    if (condition)
        return;
    fprintf(stderr, "expected that %s; the last error was: %s\n", what, prof_error());
    abort();
}

static inline void exercise(const prof_profile *profile) {
    prof_format_writer *const writers[] = {prof_write_flat, prof_write_graph, prof_write_hot_spots,
                                           prof_write_folded};
    prof_sink sink;
    prof_sink_init(&sink, NULL, NULL);
    for (size_t i = 0; i < PROF_COUNT_OF(writers); i++)
        writers[i](&sink, profile, &(prof_view){.width = 70, .max_rows = 3});
    prof_vector bytes = {0};
    prof_sink_init(&sink, prof_write_to_vector, &bytes);
    require(!prof_write_plain_pprof(&sink, profile, NULL) && !prof_sink_finish(&sink),
            "it is stored");
    prof_profile *copy;
    require(prof_profile_parse(bytes.items, bytes.count, &copy) == PROF_OK, "our file is read");
    require(prof_profile_samples(copy, 0) == prof_profile_samples(profile, 0), "samples are kept");
    prof_profile_free(copy);
    prof_vector_free(&bytes);
}

#endif
