/* Profiles made for tests, and their reports as strings. */
#ifndef TESTS_REPORTS_MADE_H
#define TESTS_REPORTS_MADE_H

#include "formats/formats.h"
#include "tests/check.h"

#define MS UINT64_C(1000000)

#define CHECK_TEXT(seen, expected)                                                                 \
    do {                                                                                           \
        const char *seen_ = (seen);                                                                \
        CHECK(seen_ &&strcmp(seen_, expected) == 0, "expected:\n%s\nsaw:\n%s", expected,           \
              seen_ ? seen_ : "NULL");                                                             \
    } while (0)

#define CHECK_LACKS(text, part)                                                                    \
    do {                                                                                           \
        const char *text_ = (text);                                                                \
        CHECK(!strstr(text_, part), "\"%s\" in:\n%s", part, text_);                                \
    } while (0)

/* Frames are root first, between semicolons. Each is a native "name", a
 * "module!name", a guest's "name@file:defined:line" or a "[mark]". A native name
 * that holds "+0x" is no name. */
uint32_t make_stack(prof_profile *profile, const char *frames);

/* labels is as "key=value,key=value", sorted by key. */
uint32_t make_context(prof_profile *profile, uint32_t process, uint32_t thread,
                      const char *thread_name, const char *labels);

/* Adds it as the sampler would, counting its samples as taken. */
void make_sample(prof_profile *profile, prof_sample sample, const char *frames, prof_amount amount);

/* CPU samples of 10 ms each. */
void make_cpu(prof_profile *profile, const char *frames, uint64_t samples);

void make_calls(prof_profile *profile, const char *frame, uint64_t calls);

/* A small profile with every mode and every part of the model. */
prof_profile *make_example(void);

/* Any model at all, with names of any bytes. */
prof_profile *make_random(uint64_t seed);

/* What a format writes, or the failure's message. It lasts for three more calls. */
const char *render(const char *format, const prof_profile *profile, prof_view view);

/* The same without the audit. */
const char *render_body(const char *format, const prof_profile *profile, prof_view view);

/* All that a profile says, whatever numbers its parts have. It lasts likewise. */
const char *describe(const prof_profile *profile);

/* The caller frees the vector. */
prof_vector store(prof_format_writer *write, const prof_profile *profile);

#endif
