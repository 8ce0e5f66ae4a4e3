/* A plugin with a copy of the static library inside. */
#include <runtime-prof/prof.h>

static int print(void *stream, const char *bytes, size_t size) {
    return fwrite(bytes, 1, size, stream) != size;
}

PROF_API int plugin_command(const char *command) {
    return prof_command(command, print, stdout);
}
