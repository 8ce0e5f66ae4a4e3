/* Keeping our code in memory. */
#include "os/pin.h"

#include <dlfcn.h>
#include <elf.h>
#include <stddef.h>
#include <sys/auxv.h>

void prof_pin_own_code(void) {
#ifdef __GLIBC__ /* musl unloads nothing */
    static const char here;
    Dl_info ours;
    Dl_info program;
    if (!dladdr(&here, &ours) || !dladdr((void *)getauxval(AT_PHDR), &program) ||
        ours.dli_fbase == program.dli_fbase)
        return;
    /* By name, since the linker warns of a static program that mentions dlopen. */
    void *(*reopen)(const char *, int) =
        (void *(*)(const char *, int))dlsym(RTLD_DEFAULT, "dlopen");
    if (reopen)
        reopen(ours.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
#endif
}
