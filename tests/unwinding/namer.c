/* Does as its arguments say, in order, and prints what names.py checks:
 *   load PATH, unload, call (takes a stack inside the library), print (all taken so far),
 *   run COMMAND, debug DIRECTORY, at SYMBOL OFFSET (names that address). */
#include "symbols/module_file.h"
#include "tests/unwinding/naming.h"

#include <dlfcn.h>

static uint64_t frames[8][32];
static prof_unwind stacks[8];
static size_t stack_count;
static void *library;

APART static void take(void) {
    static prof_stack_memory memory;
    prof_unwind *unwind = &stacks[stack_count];
    *unwind = (prof_unwind){.memory = &memory, .frames = frames[stack_count++], .capacity = 32};
    prof_unwind_here(unwind, __builtin_return_address(0));
    NO_TAIL_CALL();
}

static void print_stacks(prof_profile *profile) {
    for (size_t i = 0; i < stack_count; i++) {
        prof_native_locate(profile, frames[i][0]);
        printf("stack %#lx%s%s\n", (unsigned long)PROF_FRAME_ADDRESS(frames[i][1]),
               stack_text(&stacks[i]), stacks[i].end == PROF_UNWIND_ROOT ? "root" : "broken");
    }
    stack_count = 0;
}

static void print_address(prof_profile *profile, uintptr_t address) {
    uint32_t number = prof_native_locate(profile, prof_frame_of(address));
    const prof_location *location = prof_location_at(profile, number);
    const prof_mapping *mapping = prof_mapping_at(profile, location->mapping);
    printf("at\t%s\t%u\t%u\t%s\t%s\t%lu\n", location_name(profile, number), location->offset,
           prof_function_at(profile, location->function)->unnamed,
           prof_string_at(profile, mapping->path), prof_string_at(profile, mapping->build_id),
           (unsigned long)(location->address - mapping->start + mapping->file_offset));
}

/* Returns the word after those that it used. */
APART static char **obey(prof_profile *profile, char **word) {
    const char *command = *word++;
    if (strcmp(command, "load") == 0) {
        library = dlopen(*word++, RTLD_NOW);
        prof_unwind_refresh();
    } else if (strcmp(command, "unload") == 0) {
        dlclose(library);
    } else if (strcmp(command, "call") == 0) {
        ((int (*)(void (*)(void)))dlsym(library, "entry"))(take);
    } else if (strcmp(command, "print") == 0) {
        print_stacks(profile);
    } else if (strcmp(command, "run") == 0) {
        CHECK_EQUAL(system(*word++), 0);
    } else if (strcmp(command, "debug") == 0) {
        prof_debug_directory = *word++;
    } else {
        print_address(profile, (uintptr_t)dlsym(library, word[0]) + strtol(word[1], NULL, 0));
        word += 2;
    }
    return word;
}

int main(int count, char **words) {
    prof_profile *profile = prof_profile_new();
    CHECK_OK(prof_unwind_prepare());
    for (char **word = words + 1; word < words + count;)
        word = obey(profile, word);
    printf("%s", warnings_of(profile));
    prof_profile_free(profile);
    prof_native_forget();
    return finish();
}
