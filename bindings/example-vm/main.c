/* example-vm FILE: runs a Lisp program. */
#include "profiler.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

const char *source_path;

int main(int argc, char **argv) {
    if (argc != 2) {
        fputs("usage: example-vm FILE\n", stderr);
        return 2;
    }
    source_path = argv[1];
    char *text = NULL;
    size_t capacity = 0;
    FILE *file = fopen(source_path, "r");
    ssize_t size = file ? getdelim(&text, &capacity, '\0', file) : -1;
    if (!file || ferror(file) || (size > 0 && !text[size - 1])) {
        fprintf(stderr, "example-vm: cannot read %s: %s\n", source_path,
                size > 0 ? "it is not UTF-8 text" : strerror(errno));
        return EXIT_FAILURE;
    }
    fclose(file);
    profiler_init();
    run_forms(read_forms(size > 0 ? text : ""));
    free(text);
    return EXIT_SUCCESS;
}
