/* A tiny Lisp, to show how a runtime uses runtime-prof. It has integers, pairs,
 * vectors and first-order functions. profiler.h is all that concerns profiling. */
#ifndef VM_H
#define VM_H

#include <runtime-prof/runtime.h>

#include <stdbool.h>
#include <stdint.h>

/* ---- Data: 0 is nil, an odd word is an integer, and the rest point to objects ---- */

typedef intptr_t value;

typedef struct object {
    struct object *moved_to; /* during a collection */
    size_t length;           /* a pair has two slots */
    value slots[];
} object;

static inline value from_integer(intptr_t integer) {
    return (value)((uintptr_t)integer << 1 | 1);
}

static inline bool is_object(value datum) {
    return datum && !(datum & 1);
}

/* Arguments and locals live here, where the collector can find and move them. */
enum { STACK_SIZE = 1 << 16 };
extern value stack[STACK_SIZE];
extern size_t stack_height;

/* Its slots are nil. It may collect, so hold every value on the stack meanwhile. */
object *allocate(size_t length, prof_name type);

/* ---- Code: a tree that the reader builds and nothing frees ---- */

typedef struct symbol {
    struct symbol *next;
    const struct builtin *builtin;
    const struct node *definition; /* (name parameter...) and then the body */
    prof_name profiled_as;
    bool counted;
    char name[];
} symbol;

typedef enum kind { INTEGER, STRING, SYMBOL, LIST } kind;

typedef struct node {
    kind kind;
    unsigned line;
    intptr_t integer;
    symbol *symbol;            /* also holds the text of a string */
    struct node *first, *next; /* of a list; of its parent */
} node;

symbol *intern(const char *name, size_t size);

/* The forms in the text, linked by next. */
node *read_forms(const char *text);

void run_forms(const node *forms);

extern const char *source_path;

/* Unwinds to the innermost (try ...), or ends the program. */
_Noreturn void fail(unsigned line, const char *format, ...) __attribute__((format(printf, 2, 3)));

#endif
