/* What the files of the preload library share. It reaches the profiler only
 * through a table of functions, which is the host's own copy's if it has one. */
#ifndef PROF_PRELOAD_PRELOAD_H
#define PROF_PRELOAD_PRELOAD_H

#include "prof.h"

/* prof_command() of the profiler that this process uses. */
int prof_preload_command(const char *command, prof_writer write, void *context);

/* Obeys RTPROF. Called once as the library loads, after the wrappers are ready. */
void prof_preload_begin(void);

/* Called once at exit, while the profiler still runs. */
void prof_preload_end(void);

#endif
