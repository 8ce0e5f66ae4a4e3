/* Recognises the x86-64 instructions with which SBCL calls and returns.
 *
 * In a full call the caller builds the callee's frame, points RBP at it, and
 * then calls; the callee begins by popping the return address into [RBP+8].
 * Assembly routines and C are called without a new frame. So at the few
 * instructions around a call or a return, RBP is not the running function's. */
#include "shim.h"

#include <string.h>

#define MATCHES(address, text) (memcmp(lisp_pointer(address), text, sizeof(text) - 1) == 0)

enum { LONGEST_CALL = 8, PROLOGUE_LIMIT = 512, CALLBACK_EPILOGUE_LIMIT = 48 };

static uint8_t byte_at(uintptr_t address) {
    return *(const uint8_t *)lisp_pointer(address);
}

static int32_t int32_at(uintptr_t address) {
    int32_t value;
    memcpy(&value, lisp_pointer(address), sizeof value);
    return value;
}

/* The length of the CALL at pc, or 0 if it is something else. */
static size_t call_length(uintptr_t pc) {
    if (byte_at(pc) == 0xE8)
        return 5;
    size_t prefix = byte_at(pc) == 0x41;
    uint8_t operand = byte_at(pc + prefix + 1);
    if (byte_at(pc + prefix) != 0xFF || (operand >> 3 & 7) != 2)
        return 0;
    unsigned mode = operand >> 6;
    bool indexed = mode != 3 && (operand & 7) == 4;
    unsigned base = (indexed ? byte_at(pc + prefix + 2) : operand) & 7;
    size_t displacement = mode == 1 ? 1 : mode == 2 || (mode == 0 && base == 5) ? 4 : 0;
    return prefix + 2 + indexed + displacement;
}

/* MOV RBP, register; but not after PUSH RBP, which is a routine making its own frame. */
static bool follows_frame_switch(uintptr_t pc) {
    return (byte_at(pc - 3) & 0xFE) == 0x48 && byte_at(pc - 2) == 0x8B &&
           (byte_at(pc - 1) & 0xF8) == 0xE8 && byte_at(pc - 4) != 0x55;
}

/* Whether RBP already points to the frame of a function that is yet to be called. */
bool lisp_in_callee_frame(uintptr_t pc) {
    /* What may stand between the switch and the call. */
    static const struct {
        const char *start;
        size_t length;
    } steps[] = {
        {"", 0},
        {"\xB8", 5},             /* MOV EAX, fdefn */
        {"\x49\x8B\x44\x24", 5}, /* MOV RAX, linkage table */
        {"\x48\x8B\x05", 7},     /* MOV RAX, constant */
        {"\x8D\x58\xF5", 3},     /* is it a function or a symbol? LEA, */
        {"\x8D\x58\xF5", 6},     /* TEST, */
        {"\x8D\x58\xF5", 8},     /* JE */
    };
    for (size_t i = 0; i < sizeof steps / sizeof *steps; i++) {
        uintptr_t start = pc - steps[i].length;
        if (follows_frame_switch(start) &&
            memcmp(lisp_pointer(start), steps[i].start, strlen(steps[i].start)) == 0)
            return true;
    }
    return MATCHES(pc, "\xFF\x50\xFD"); /* CALL [RAX-3], of a function object */
}

bool lisp_follows_call(uintptr_t pc) {
    for (size_t length = 2; length <= LONGEST_CALL; length++)
        if (call_length(pc - length) == length)
            return true;
    return false;
}

bool lisp_follows_full_call(uintptr_t pc) {
    for (size_t length = 2; length <= LONGEST_CALL; length++)
        if (call_length(pc - length) == length && lisp_in_callee_frame(pc - length))
            return true;
    return false;
}

bool lisp_at_entry(uintptr_t pc) {
    return MATCHES(pc, "\x8F\x45\x08"); /* POP [RBP+8] */
}

/* RBP is the caller's again, and the return address is on top of the stack. */
bool lisp_at_return(uintptr_t pc) {
    bool sets_carry = byte_at(pc) == 0xF8 || byte_at(pc) == 0xF9;
    return byte_at(pc + sets_carry) == 0xC3;
}

/* RBP is the caller's again, and the return address is at [RBX-8]. */
bool lisp_at_values_return(uintptr_t pc) {
    return MATCHES(pc, "\xFF\x73\xF8") || MATCHES(pc, "\xFF\x63\xF8");
}

/* The size of the frames of the code that begins at first and holds pc, or 0.
 * All functions of a code object share it, and the first sets it with LEA RSP. */
size_t lisp_frame_size(uintptr_t first, uintptr_t pc) {
    for (uintptr_t at = first; at < pc && at < first + PROLOGUE_LIMIT; at++) {
        if (MATCHES(at, "\x48\x8D\x65") && (int8_t)byte_at(at + 3) < 0)
            return (size_t)(-(int8_t)byte_at(at + 3));
        if (MATCHES(at, "\x48\x8D\xA5") && int32_at(at + 3) < 0)
            return (size_t)(-(int64_t)int32_at(at + 3));
    }
    return 0;
}

/* The stub of an alien callback, in static space, spills its arguments before it
 * makes a frame. Its closing ADD RSP and RET tell how many bytes; 0 if unknown. */
size_t lisp_callback_spill(uintptr_t pc) {
    for (uintptr_t at = pc; at < pc + CALLBACK_EPILOGUE_LIMIT; at++) {
        if (MATCHES(at, "\x48\x83\xC4") && byte_at(at + 4) == 0xC3)
            return byte_at(at + 3);
        if (MATCHES(at, "\x48\x81\xC4") && byte_at(at + 7) == 0xC3)
            return (uint32_t)int32_at(at + 3);
    }
    return 0;
}
