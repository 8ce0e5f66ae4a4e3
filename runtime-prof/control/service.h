/* Our threads: the collector, the wall distributor, and a keeper. The control
 * lock is held for these, unless a function says otherwise. */
#ifndef PROF_CONTROL_SERVICE_H
#define PROF_CONTROL_SERVICE_H

#include "control/session.h"

/* end runs on the collector thread as the run ends, for whatever reason. */
int prof_service_start(const prof_duty *duty, void (*end)(void));

/* Lets the threads begin their work. Until then, ending them calls nothing. */
void prof_service_go(void);

/* Ends the threads and waits for them. With parking, the run itself goes on.
 * False if the wait, which is unlimited unless at_exit, ran out. */
bool prof_service_stop(bool parking, bool at_exit);

/* These need no lock. */
bool prof_service_is_caller(void);
int prof_service_collector_id(void);

/* Brings the collector to rest. */
void prof_service_before_fork(void);
void prof_service_after_fork(bool in_child);

#endif
