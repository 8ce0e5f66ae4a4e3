/* The least of the library that a static link can take. */
#include <runtime-prof/prof.h>

static void work(void) {
}

int main(void) {
    return prof_with_sampling(work, PROF_CPU, 0) || prof_report(stdout, PROF_FLAT);
}
