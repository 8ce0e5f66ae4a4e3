/* The calling thread's last failure, behind prof_error(). */
#ifndef PROF_BASE_ERROR_H
#define PROF_BASE_ERROR_H

#include "prof.h"

#define PROF_PRINTF(text, first) __attribute__((format(printf, text, first)))

enum { PROF_MESSAGE_SIZE = 1024 };

/* Sets the message and returns status. An argument may be prof_error() itself,
 * to put context before a cause. %m gives the text of errno, which is kept. */
int prof_fail(int status, const char *format, ...) PROF_PRINTF(2, 3);

/* Returns PROF_ERROR_MEMORY. */
int prof_fail_memory(void);

#endif
