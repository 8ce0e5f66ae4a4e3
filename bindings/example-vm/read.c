/* From text to a tree of nodes. */
#include "vm.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { DEEPEST_LIST = 200 };

static symbol *symbols;
static const char *at;
static unsigned line = 1;

static void *zeroed(size_t size) {
    void *block = calloc(1, size);
    if (!block)
        fail(line, "out of memory");
    return block;
}

static symbol *new_symbol(const char *name, size_t size) {
    symbol *fresh = zeroed(sizeof *fresh + size + 1);
    memcpy(fresh->name, name, size);
    return fresh;
}

symbol *intern(const char *name, size_t size) {
    for (symbol *known = symbols; known; known = known->next)
        if (strlen(known->name) == size && strncasecmp(known->name, name, size) == 0)
            return known;
    symbol *fresh = new_symbol(name, size);
    fresh->next = symbols;
    return symbols = fresh;
}

static void skip_blanks(void) {
    while (isspace((unsigned char)*at) || *at == ';') {
        line += *at == '\n';
        at += *at == ';' ? strcspn(at, "\n") : 1;
    }
}

static void read_string(node *string) {
    size_t size = strcspn(++at, "\"\n");
    if (at[size] != '"')
        fail(line, "this string does not end on its line");
    *string = (node){.kind = STRING, .line = line, .symbol = new_symbol(at, size)};
    at += size + 1;
}

static void read_atom(node *atom) {
    size_t size = strcspn(at, " \t\r\n\f\v();\"");
    char *end;
    errno = 0;
    intptr_t integer = strtol(at, &end, 10);
    if (end != at + size)
        *atom = (node){.kind = SYMBOL, .line = line, .symbol = intern(at, size)};
    else if (errno || integer > INTPTR_MAX / 2 || integer < INTPTR_MIN / 2)
        fail(line, "%.*s is too large", (int)size, at);
    else
        *atom = (node){.kind = INTEGER, .line = line, .integer = integer};
    at += size;
}

static node *read_sequence(unsigned depth);

static void read_list(node *list, unsigned depth) {
    *list = (node){.kind = LIST, .line = line};
    if (depth == DEEPEST_LIST)
        fail(line, "lists nest deeper than %d", DEEPEST_LIST);
    at++;
    list->first = read_sequence(depth + 1);
    if (*at++ != ')')
        fail(list->line, "this ( is never closed");
}

static node *read_sequence(unsigned depth) {
    node *head = NULL;
    node **link = &head;
    for (skip_blanks(); *at && *at != ')'; skip_blanks()) {
        node *form = *link = zeroed(sizeof *form);
        link = &form->next;
        if (*at == '(')
            read_list(form, depth);
        else if (*at == '"')
            read_string(form);
        else
            read_atom(form);
    }
    return head;
}

node *read_forms(const char *text) {
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    at = text + (strncmp(text, byte_order_mark, 3) == 0 ? 3 : 0);
    static node *forms;
    forms = read_sequence(0);
    if (*at)
        fail(line, "this ) closes nothing");
    return forms;
}
