/* A file may have been replaced, moved or deleted since it was loaded. */
#include "symbols/module_file.h"

#include "base/vector.h"
#include "os/memory.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>

const char *prof_debug_directory = "/usr/lib/debug";

bool prof_module_is_vdso(const prof_module *module) {
    return module->start == getauxval(AT_SYSINFO_EHDR);
}

void prof_module_build_id(const prof_module *module, char text[2 * PROF_BUILD_ID_SIZE + 1]) {
    for (size_t i = 0; module->has_build_id && i < module->identity_size; i++) {
        *text++ = "0123456789abcdef"[module->build_id[i] >> 4];
        *text++ = "0123456789abcdef"[module->build_id[i] & 15];
    }
    *text = '\0';
}

/* ---- Paths ---- */

/* The path that the kernel gives for the mapping at the address, or NULL. */
static char *mapped_path(uintptr_t address) {
    static const char deleted[] = " (deleted)";
    FILE *maps = fopen("/proc/self/maps", "re");
    char line[PATH_MAX + 128];
    char *path = NULL;
    while (maps && !path && fgets(line, sizeof line, maps))
        if (strtoull(line, NULL, 16) == address)
            path = strchr(line, '/');
    if (maps)
        fclose(maps);
    if (!path)
        return NULL;
    size_t length = strcspn(path, "\n");
    size_t cut = sizeof deleted - 1;
    if (length > cut && memcmp(path + length - cut, deleted, cut) == 0)
        length -= cut;
    return strndup(path, length);
}

char *prof_module_path(const prof_module *module) {
    if (prof_module_is_vdso(module))
        return strdup("linux-vdso.so.1");
    if (module->path[0] == '/')
        return strdup(module->path);
    /* The working directory may have changed since a relative path was loaded. */
    char *path = mapped_path(module->start);
    if (path && prof_module_is_loaded(module, true))
        return path;
    free(path);
    const char *given = *module->path ? module->path : (const char *)getauxval(AT_EXECFN);
    path = given ? realpath(given, NULL) : NULL;
    return path ? path : strdup(given ? given : "program");
}

/* ---- Identity ---- */

size_t prof_elf_build_id(const prof_elf *elf, uint8_t id[PROF_BUILD_ID_SIZE]) {
    uint8_t notes[1024];
    for (size_t i = 0; i < elf->section_count; i++) {
        const Elf64_Shdr *section = &elf->sections[i];
        size_t size = PROF_MIN(section->sh_size, sizeof notes);
        if (section->sh_type != SHT_NOTE || !prof_elf_read(elf, section->sh_offset, notes, size))
            continue;
        prof_cursor cursor;
        prof_cursor_open(&cursor, (uintptr_t)notes, (uintptr_t)notes + size, false);
        size = prof_module_find_build_id(&cursor);
        if (size) {
            memcpy(id, (const void *)cursor.at, size);
            return size;
        }
    }
    return 0;
}

static bool has_same_id(const prof_module *module, const prof_elf *elf) {
    uint8_t id[PROF_BUILD_ID_SIZE];
    size_t size = prof_elf_build_id(elf, id);
    return size == module->identity_size && memcmp(id, module->build_id, size) == 0;
}

/* For want of a build id: the start of the file, and its code too while that is loaded. */
static bool has_same_bytes(const prof_module *module, const prof_elf *elf) {
    uint8_t on_disk[PROF_PAGE];
    uint8_t loaded[PROF_PAGE];
    prof_cursor cursor;
    prof_cursor_open(&cursor, (uintptr_t)on_disk, (uintptr_t)on_disk + module->identity_size,
                     false);
    if (!prof_elf_read(elf, 0, on_disk, module->identity_size) ||
        prof_module_hash(&cursor) != module->identity_hash)
        return false;
    /* Pages spread over the code are enough, and keep a large program from being read in. */
    enum { PAGES_COMPARED = 16 };
    size_t size = module->code_end - module->code_start;
    for (size_t at = 0; at < size; at += (size / PAGES_COMPARED & -PROF_PAGE) + PROF_PAGE)
        if (prof_elf_read(elf, module->code_offset + at, on_disk, PROF_PAGE) &&
            prof_memory_read(module->code_start + at, loaded, PROF_PAGE) &&
            memcmp(on_disk, loaded, PROF_PAGE) != 0)
            return !prof_module_is_loaded(module, true);
    return true;
}

static bool open_matching(const prof_module *module, const char *path, prof_elf *elf) {
    if (!prof_elf_open(elf, path))
        return false;
    bool has_no_sections = elf->section_count == 0;
    if (module->has_build_id ? has_same_id(module, elf) : has_same_bytes(module, elf))
        return true;
    prof_elf_close(elf);
    errno = has_no_sections ? ENOEXEC : ESTALE;
    return false;
}

bool prof_module_open(const prof_module *module, const char *path, prof_elf *elf) {
    if (open_matching(module, path, elf))
        return true;
    int cause = errno;
    /* This link opens the program even after it is deleted, and the kernel follows a rename. */
    char *moved = *module->path ? mapped_path(module->start) : NULL;
    bool found = open_matching(module, moved ? moved : "/proc/self/exe", elf);
    free(moved);
    errno = cause;
    return found;
}

bool prof_module_open_debug(const prof_module *module, const char *path, const prof_elf *elf,
                            prof_elf *debug) {
    char id[2 * PROF_BUILD_ID_SIZE + 1];
    char link[NAME_MAX + 1] = "";
    char candidate[PATH_MAX];
    if (!module->has_build_id)
        return false;
    prof_module_build_id(module, id);
    snprintf(candidate, sizeof candidate, "%s/.build-id/%.2s/%s.debug", prof_debug_directory, id,
             id + 2);
    if (open_matching(module, candidate, debug))
        return true;
    const Elf64_Shdr *section = prof_elf_section(elf, ".gnu_debuglink");
    const char *slash = strrchr(path, '/');
    if (!section || !slash ||
        !prof_elf_read(elf, section->sh_offset, link, PROF_MIN(section->sh_size, NAME_MAX)))
        return false;
    for (int hidden = 0; hidden < 2; hidden++) {
        snprintf(candidate, sizeof candidate, "%.*s/%s%s", (int)(slash - path), path,
                 hidden ? ".debug/" : "", link);
        if (open_matching(module, candidate, debug))
            return true;
    }
    return false;
}
