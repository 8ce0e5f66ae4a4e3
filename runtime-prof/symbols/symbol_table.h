/* The functions that an ELF file names. Addresses are the file's own. */
#ifndef PROF_SYMBOLS_SYMBOL_TABLE_H
#define PROF_SYMBOLS_SYMBOL_TABLE_H

#include "base/vector.h"
#include "os/elf_file.h"

enum {
    PROF_SYMBOL_NAME_SIZE = 4096, /* a longer name is cut */
    PROF_MOST_SYMBOLS = 1 << 24,
    PROF_MOST_SYMBOL_NAME_BYTES = 1 << 30
};

/* All zeros is an empty one. */
typedef struct prof_symbol_table {
    prof_vector symbols; /* sorted by address */
    uint64_t base;
    char *names; /* a copy, or within the mapping */
    size_t names_size;
    void *mapping;
    size_t mapping_size;
} prof_symbol_table;

/* Reads the first section of the type, SHT_SYMTAB or SHT_DYNSYM. Only functions
 * in the 4 GiB from base are kept. If the file cannot change, many names stay
 * in it until asked for. False, with errno set, leaves the table empty. */
bool prof_symbols_read(prof_symbol_table *table, const prof_elf *elf, uint32_t type, uint64_t base,
                       bool cannot_change);

/* The same for the exported functions of a loaded image, by its dynamic section. */
bool prof_symbols_read_loaded(prof_symbol_table *table, const prof_elf *image, uintptr_t dynamic,
                              uintptr_t bias);

void prof_symbols_free(prof_symbol_table *table);

/* Names the function around the address. One of unknown size holds only its first byte. */
bool prof_symbols_find(const prof_symbol_table *table, uint64_t address, uint64_t *start,
                       char name[PROF_SYMBOL_NAME_SIZE]);

/* The address of the function with the name, or 0. It searches them all. */
uint64_t prof_symbols_address(const prof_symbol_table *table, const char *wanted);

/* The range that holds all of the file's PLT sections; empty if there are none. */
void prof_stubs_range(const prof_elf *elf, uint64_t *low, uint64_t *high);

/* Names the PLT entry around the address, as in malloc@plt. */
bool prof_stubs_find(const prof_elf *elf, const prof_symbol_table *table, uint64_t address,
                     uint64_t *start, char name[PROF_SYMBOL_NAME_SIZE]);

#endif
