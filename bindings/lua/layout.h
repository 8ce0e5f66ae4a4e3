/* Lua's private objects as they lie in memory, in every release from 5.4.3 on.
 *
 * Lua's API can be called neither on a half-built frame nor from another
 * thread, so the walker reads the objects itself. It never writes to them. Each
 * struct ends at the last field that is read; version.c checks them against the
 * API before anything is sampled. */
#ifndef PROF_LUA_LAYOUT_H
#define PROF_LUA_LAYOUT_H

#include "api.h"

#include <runtime-prof/runtime.h>

#include <stdbool.h>
#include <string.h>

enum {
    TAG_SHORT_STRING = LUA_TSTRING,
    TAG_LONG_STRING = LUA_TSTRING | 0x10,
    TAG_LUA_CLOSURE = LUA_TFUNCTION,
    TAG_C_FUNCTION = LUA_TFUNCTION | 0x10,
    TAG_C_CLOSURE = LUA_TFUNCTION | 0x20,
    TAG_PROTOTYPE = LUA_TTHREAD + 2,
    TAG_COLLECTABLE = 0x40, /* added in a value, but not in the object's own header */
    CALL_IS_C = 2,
    CALL_RUNS_FINALIZER = 0x80
};

#define OBJECT_HEADER                                                                              \
    const void *next_object;                                                                       \
    uint8_t tag, colour

typedef struct raw_value { /* TValue, and a slot of a stack */
    const void *pointer;
    uint8_t tag;
} raw_value;

typedef struct raw_string { /* TString; the text follows */
    OBJECT_HEADER;
    uint8_t extra, short_length;
    uint32_t hash;
    size_t long_length;
} raw_string;

typedef struct raw_node { /* Node */
    const void *value;
    uint8_t value_tag, key_tag;
    int next;
    const void *key;
} raw_node;

typedef struct raw_table { /* Table */
    OBJECT_HEADER;
    uint8_t flags, log_node_count;
    unsigned array_limit;
    const raw_value *array;
    const raw_node *nodes;
} raw_table;

typedef struct raw_anchor { /* AbsLineInfo */
    int instruction, line;
} raw_anchor;

typedef struct raw_prototype { /* Proto */
    OBJECT_HEADER;
    uint8_t parameter_count, is_vararg, register_count;
    int upvalue_count, constant_count, code_size, line_step_count, child_count, local_count;
    int anchor_count, first_line, last_line;
    const void *constants;
    const uint32_t *code;
    const struct raw_prototype *const *children; /* in the order of the source */
    const void *upvalues;
    const int8_t *line_steps; /* from the instruction before, unless an anchor gives the line */
    const raw_anchor *anchors;
    const raw_string *const *locals; /* LocVar, which begins with its name */
    const raw_string *source;
} raw_prototype;

typedef struct raw_closure { /* LClosure and CClosure; the latter's upvalues follow */
    OBJECT_HEADER;
    uint8_t upvalue_count;
    const void *gray;
    const void *body; /* the prototype, or the C function */
} raw_closure;

typedef struct raw_call { /* CallInfo */
    const raw_value *function, *top;
    const struct raw_call *caller, *callee;
    const uint32_t *saved_position; /* past the instruction; Lua functions only */
    const void *continuation[2];
    int transfer;
    short result_count;
    unsigned short status;
} raw_call;

typedef struct raw_global { /* global_State */
    const void *allocator[2];
    size_t byte_counts[4];
    const void *strings;
    int string_counts[2];
    raw_value registry;
} raw_global;

typedef struct raw_state { /* lua_State: a coroutine */
    OBJECT_HEADER;
    uint8_t status, allows_hooks;
    unsigned short call_count;
    const raw_value *top;
    const raw_global *global;
    const raw_call *call; /* the innermost; the outermost has no caller and is no function */
    const raw_value *stack_end, *stack;
    const void *lists[4];
    uintptr_t error_jump; /* on the native stack while a protected call or a resume runs */
} raw_state;

/* A read through a walk cannot fault, but costs a system call. Pass NULL for
 * memory that is known to be alive. */
static inline bool raw_read(prof_walk *guard, const void *address, void *out, size_t size) {
    if (!address)
        return false;
    if (guard)
        return prof_walk_read(guard, address, out, size) == 0;
    memcpy(out, address, size);
    return true;
}

#define RAW_READ(guard, address, out) raw_read(guard, address, out, sizeof *(out))

typedef struct raw_text {
    const char *bytes; /* in Lua's memory */
    size_t length;
} raw_text;

/* Empty if there is no string at that address. */
static inline raw_text raw_text_of(prof_walk *guard, const raw_string *address) {
    raw_string string;
    if (!RAW_READ(guard, address, &string) ||
        (string.tag != TAG_SHORT_STRING && string.tag != TAG_LONG_STRING))
        return (raw_text){NULL, 0};
    size_t length = string.tag == TAG_SHORT_STRING ? string.short_length : string.long_length;
    return (raw_text){(const char *)(address + 1), length};
}

/* Copies as much as fits, with a NUL. */
static inline void raw_copy_text(prof_walk *guard, raw_text text, char *out, size_t size) {
    size_t length = text.length < size ? text.length : size - 1;
    out[raw_read(guard, text.bytes, out, length) ? length : 0] = '\0';
}

/* A call in progress. */
typedef struct lua_frame {
    const raw_call *address;
    raw_call call;
    raw_value function;
    const void *body; /* the address of the prototype, or the C function */
    bool is_c;
    raw_prototype prototype; /* unless is_c */
} lua_frame;

#endif
