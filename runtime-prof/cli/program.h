/* The program that rtprof is asked to run: where it is, and whether it can be profiled. */
#ifndef PROF_CLI_PROGRAM_H
#define PROF_CLI_PROGRAM_H

#include <limits.h>

/* The shell's exit statuses for the same causes. */
enum { PROF_EXIT_CANNOT_RUN = 126, PROF_EXIT_NOT_FOUND = 127 };

typedef struct prof_program {
    char path[PATH_MAX];   /* to execute */
    char binary[PATH_MAX]; /* what then runs: the same, or a script's interpreter */
} prof_program;

/* Finds the program as a shell would. Returns 0, or the status to exit with and
 * the cause in prof_error(). */
int prof_program_find(const char *name, prof_program *program);

#endif
