/* Loading: choose the copy of the profiler to drive, and obey RTPROF. */
#include "preload/preload.h"
#include "preload/wrap.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <string.h>

const prof_hooks *prof_profiler;

static const char *refusal; /* why no command can be obeyed */

void *prof_next_definition(void **known, const char *name) {
    int saved_errno = errno;
    void *definition = dlsym(RTLD_NEXT, name);
    __atomic_store_n(known, definition, __ATOMIC_RELAXED); /* every thread finds the same */
    errno = saved_errno;
    return definition;
}

static const prof_hooks *hooks_in_notes(const char *at, size_t size, size_t alignment) {
    for (const char *end = at + size; at + sizeof(ElfW(Nhdr)) <= end;) {
        const ElfW(Nhdr) *note = (const void *)at;
        const char *name = at + sizeof *note;
        const char *content =
            at + (sizeof *note + note->n_namesz + alignment - 1) / alignment * alignment;
        if (note->n_namesz == sizeof PROF_NOTE_NAME && strcmp(name, PROF_NOTE_NAME) == 0) {
            if (note->n_type == PROF_HOOKS_VERSION)
                return (const void *)(content + *(const int32_t *)content);
            refusal = "this program holds another version of runtime-prof, which this preload "
                      "library cannot drive; use that version's\n";
        }
        at = content + (note->n_descsz + alignment - 1) / alignment * alignment;
    }
    return NULL;
}

/* The shared library is loaded for our sake too, so any other copy is the host's choice. */
static int consider_module(struct dl_phdr_info *module, size_t size, void *chosen) {
    (void)size;
    for (size_t i = 0; i < module->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &module->dlpi_phdr[i];
        const prof_hooks *hooks =
            segment->p_type != PT_NOTE
                ? NULL
                : hooks_in_notes((const char *)(module->dlpi_addr + segment->p_vaddr),
                                 segment->p_memsz, segment->p_align == 8 ? 8 : 4);
        if (hooks) {
            *(const prof_hooks **)chosen = hooks;
            return !strstr(module->dlpi_name, "libruntime-prof.so");
        }
    }
    return 0;
}

int prof_preload_command(const char *command, prof_writer write, void *context) {
    if (!refusal)
        return (prof_profiler ? prof_profiler->command : prof_command)(command, write, context);
    if (write)
        write(context, refusal, strlen(refusal));
    return PROF_ERROR_UNSUPPORTED;
}

static __attribute__((constructor)) void load(void) {
    int saved_errno = errno;
    const prof_hooks *chosen = NULL;
    dl_iterate_phdr(consider_module, (void *)&chosen);
    prof_prepare_process();
    prof_sigaction *real_sigaction = prof_prepare_signals();
    if (chosen) {
        chosen->preloaded(real_sigaction);
        prof_profiler = chosen;
        prof_prepare_malloc();
    }
    prof_preload_begin();
    errno = saved_errno;
}

static __attribute__((destructor)) void unload(void) {
    if (prof_profiler && !prof_profiler->prepare_exit())
        refusal = "no profile: the program exited while it held a lock that the profiler needs, "
                  "perhaps from a signal handler\n";
    prof_preload_end();
}
