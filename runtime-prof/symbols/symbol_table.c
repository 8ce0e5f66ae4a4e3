/* Reads ELF symbols into twelve bytes a function, and picks among aliases. */
#include "symbols/symbol_table.h"

#include "os/memory.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

typedef struct symbol {
    uint32_t start, size;
    uint32_t name : 31, is_local : 1;
} symbol;

/* ---- Reading ---- */

static bool is_function(const Elf64_Sym *entry) {
    unsigned type = ELF64_ST_TYPE(entry->st_info);
    return entry->st_shndx != SHN_UNDEF && entry->st_shndx != SHN_ABS && entry->st_name != 0 &&
           (type == STT_FUNC || type == STT_GNU_IFUNC || (type == STT_NOTYPE && entry->st_size));
}

static bool keep(prof_symbol_table *table, const Elf64_Sym *entry) {
    uint64_t start = entry->st_value - table->base;
    if (!is_function(entry) || start > UINT32_MAX || entry->st_size > UINT32_MAX ||
        entry->st_name >= table->names_size)
        return true;
    symbol kept = {(uint32_t)start, (uint32_t)entry->st_size, entry->st_name,
                   ELF64_ST_BIND(entry->st_info) == STB_LOCAL};
    errno = ENOMEM;
    return prof_vector_append(&table->symbols, sizeof kept, &kept, 1);
}

static int compare_symbols(const void *first, const void *second) {
    uint32_t left = ((const symbol *)first)->start;
    uint32_t right = ((const symbol *)second)->start;
    return (left > right) - (left < right);
}

static bool read_entries(prof_symbol_table *table, const prof_elf *elf, uint64_t offset,
                         size_t count) {
    Elf64_Sym batch[256];
    for (size_t done = 0; done < count; done += PROF_COUNT_OF(batch)) {
        size_t part = PROF_MIN(count - done, PROF_COUNT_OF(batch));
        if (!prof_elf_read(elf, offset + done * sizeof *batch, batch, part * sizeof *batch))
            return false;
        for (size_t i = 0; i < part; i++)
            if (!keep(table, &batch[i]))
                return false;
    }
    if (table->symbols.count)
        qsort(table->symbols.items, table->symbols.count, sizeof(symbol), compare_symbols);
    return true;
}

/* A mapping needs no descriptor, outlives the file's name, and costs only the pages read. */
static bool read_names(prof_symbol_table *table, const prof_elf *elf, const Elf64_Shdr *names,
                       bool cannot_change) {
    enum { WORTH_MAPPING = 64 << 10, LARGEST_PAGE = 64 << 10 };
    size_t lead = names->sh_offset % LARGEST_PAGE;
    table->names_size = names->sh_size;
    if (cannot_change && names->sh_size >= WORTH_MAPPING) {
        char *mapping = mmap(NULL, lead + names->sh_size, PROT_READ, MAP_PRIVATE, elf->descriptor,
                             (off_t)(names->sh_offset - lead));
        if (mapping != MAP_FAILED) {
            table->mapping = mapping;
            table->mapping_size = lead + names->sh_size;
            table->names = mapping + lead;
            return true;
        }
    }
    table->names = prof_elf_load(elf, names->sh_offset, names->sh_size);
    return table->names != NULL;
}

static bool read_table(prof_symbol_table *table, const prof_elf *elf, const Elf64_Shdr *entries,
                       const Elf64_Shdr *names, bool cannot_change) {
    size_t count = entries->sh_size / sizeof(Elf64_Sym);
    errno = EFBIG;
    if (count <= PROF_MOST_SYMBOLS && names->sh_size <= PROF_MOST_SYMBOL_NAME_BYTES &&
        read_names(table, elf, names, cannot_change) &&
        read_entries(table, elf, entries->sh_offset, count))
        return true;
    int cause = errno;
    prof_symbols_free(table);
    errno = cause;
    return false;
}

bool prof_symbols_read(prof_symbol_table *table, const prof_elf *elf, uint32_t type, uint64_t base,
                       bool cannot_change) {
    table->base = base;
    for (size_t i = 0; i < elf->section_count; i++) {
        const Elf64_Shdr *section = &elf->sections[i];
        if (section->sh_type == type && section->sh_link < elf->section_count)
            return read_table(table, elf, section, &elf->sections[section->sh_link], cannot_change);
    }
    errno = ENOENT;
    return false;
}

/* The table has no count. It ends with the chain that starts last, whose last word is odd. */
static size_t count_by_gnu_hash(const prof_elf *image, uint64_t offset) {
    struct {
        uint32_t buckets, first_symbol, filter_words, shift;
    } header;
    if (!prof_elf_read(image, offset, &header, sizeof header))
        return 0;
    offset += sizeof header + header.filter_words * sizeof(uint64_t);
    uint32_t *buckets = prof_elf_load(image, offset, header.buckets * sizeof *buckets);
    size_t count = 0;
    for (size_t i = 0; buckets && i < header.buckets; i++)
        count = PROF_MAX(count, buckets[i]);
    free(buckets);
    offset += header.buckets * sizeof *buckets;
    for (uint32_t word = 0; count >= header.first_symbol && word % 2 == 0; count++)
        if (!prof_elf_read(image, offset + (count - header.first_symbol) * sizeof word, &word,
                           sizeof word))
            return 0;
    return count;
}

bool prof_symbols_read_loaded(prof_symbol_table *table, const prof_elf *image, uintptr_t dynamic,
                              uintptr_t bias) {
    Elf64_Shdr entries = {0};
    Elf64_Shdr names = {0};
    Elf64_Dyn entry;
    uint32_t count;
    for (uint64_t at = dynamic - image->image;
         prof_elf_read(image, at, &entry, sizeof entry) && entry.d_tag != DT_NULL;
         at += sizeof entry) {
        /* glibc adds the bias in place, except in the vDSO; musl never does. */
        uint64_t offset = entry.d_un.d_ptr - image->image;
        offset += offset < image->size ? 0 : bias;
        if (entry.d_tag == DT_SYMTAB)
            entries.sh_offset = offset;
        else if (entry.d_tag == DT_STRTAB)
            names.sh_offset = offset;
        else if (entry.d_tag == DT_STRSZ)
            names.sh_size = entry.d_un.d_val;
        else if (entry.d_tag == DT_GNU_HASH)
            entries.sh_size = count_by_gnu_hash(image, offset) * sizeof(Elf64_Sym);
        else if (entry.d_tag == DT_HASH && prof_elf_read(image, offset + 4, &count, sizeof count))
            entries.sh_size = count * sizeof(Elf64_Sym);
    }
    table->base = image->image - bias;
    return read_table(table, image, &entries, &names, false);
}

void prof_symbols_free(prof_symbol_table *table) {
    if (table->mapping)
        munmap(table->mapping, table->mapping_size);
    else
        free(table->names);
    prof_vector_free(&table->symbols);
    *table = (prof_symbol_table){0};
}

/* ---- Finding ---- */

/* The name without its version, or "" if the mapped file has been cut short. */
static void copy_name(const prof_symbol_table *table, const symbol *function, char *name) {
    size_t size = PROF_MIN(table->names_size - function->name, PROF_SYMBOL_NAME_SIZE - 1U);
    const char *stored = table->names + function->name;
    if (!table->mapping)
        memcpy(name, stored, size = strnlen(stored, size));
    else if (!prof_memory_read((uintptr_t)stored, name, size))
        size = 0;
    name[size] = '\0';
    name[strcspn(name, "@")] = '\0';
}

/* Lower is better: the name that a programmer would have called. */
static uint64_t obscurity(const symbol *function, const char *name) {
    uint64_t underscores = strspn(name, "_");
    return (uint64_t)function->is_local << 32 | underscores << 16 | strlen(name);
}

static size_t count_up_to(const prof_symbol_table *table, uint64_t offset) {
    const symbol *symbols = table->symbols.items;
    size_t low = 0;
    for (size_t high = table->symbols.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (symbols[middle].start <= offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

bool prof_symbols_find(const prof_symbol_table *table, uint64_t address, uint64_t *start,
                       char name[PROF_SYMBOL_NAME_SIZE]) {
    enum { MOST_CANDIDATES = 32 }; /* aliases, and labels inside the function */
    const symbol *symbols = table->symbols.items;
    const symbol *best = NULL;
    uint64_t best_obscurity = UINT64_MAX;
    uint64_t offset = address - table->base;
    size_t end = count_up_to(table, offset);
    for (size_t i = end; i > 0 && end - i < MOST_CANDIDATES; i--) {
        const symbol *candidate = &symbols[i - 1];
        if (best && candidate->start != best->start)
            break;
        if (offset - candidate->start >= PROF_MAX(candidate->size, 1U))
            continue;
        copy_name(table, candidate, name);
        if (*name && obscurity(candidate, name) <= best_obscurity) {
            best = candidate;
            best_obscurity = obscurity(candidate, name);
        }
    }
    if (!best)
        return false;
    copy_name(table, best, name);
    *start = table->base + best->start;
    return *name != '\0';
}

uint64_t prof_symbols_address(const prof_symbol_table *table, const char *wanted) {
    const symbol *symbols = table->symbols.items;
    char name[PROF_SYMBOL_NAME_SIZE];
    for (size_t i = 0; i < table->symbols.count; i++) {
        copy_name(table, &symbols[i], name);
        if (strcmp(name, wanted) == 0)
            return table->base + symbols[i].start;
    }
    return 0;
}
