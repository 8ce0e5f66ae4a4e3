/* An ELF file on disk, or its image in memory, read a piece at a time. It is
 * never mapped, so one that is cut short meanwhile cannot raise SIGBUS. */
#ifndef PROF_OS_ELF_FILE_H
#define PROF_OS_ELF_FILE_H

#include <elf.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { PROF_ELF_MOST_SECTIONS = 4096, PROF_ELF_MOST_NAME_BYTES = 1 << 16 };

typedef struct prof_elf {
    int descriptor;  /* -1 for an image in memory */
    uintptr_t image; /* its address */
    uint64_t size;
    Elf64_Ehdr header;
    Elf64_Shdr *sections; /* none if they are missing or damaged */
    size_t section_count;
    char *names; /* of the sections */
    size_t names_size;
} prof_elf;

/* False, with errno set, unless it is a regular 64-bit ELF file. */
bool prof_elf_open(prof_elf *elf, const char *path);
bool prof_elf_open_image(prof_elf *elf, uintptr_t image, size_t size);
void prof_elf_close(prof_elf *elf);

bool prof_elf_read(const prof_elf *elf, uint64_t offset, void *out, size_t size);

/* A copy, with a NUL after it, for the caller to free; or NULL with errno set. */
void *prof_elf_load(const prof_elf *elf, uint64_t offset, uint64_t size);

/* The first section with the name, or NULL. */
const Elf64_Shdr *prof_elf_section(const prof_elf *elf, const char *name);

#endif
