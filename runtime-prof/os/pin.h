/* Keeping our code in memory. */
#ifndef PROF_OS_PIN_H
#define PROF_OS_PIN_H

/* Makes dlclose() leave the library or plugin that holds this code loaded. A thread
 * may be preempted at the first or last instruction of our signal handler, where no
 * wait can know of it. */
void prof_pin_own_code(void);

#endif
