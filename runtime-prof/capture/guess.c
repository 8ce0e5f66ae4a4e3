/* Steps that no table decides: through code that has none, such as a JIT's, and
 * from outside, where the frame pointer is unknown. A stack is full of stale
 * return addresses, so each guess is checked against the code, and a doubtful
 * one ends the walk. */
#include "capture/unwinder.h"
#include "os/memory.h"

enum { WORD = sizeof(uintptr_t), RECORD = 2 * WORD };

static bool word_at(prof_unwinder *unwinder, uintptr_t address, uintptr_t *word) {
    return prof_stack_view_word(&unwinder->view, address, word);
}

static bool has_table(prof_unwinder *unwinder, uintptr_t address) {
    return prof_module_find(address, unwinder->careful) &&
           prof_rule_for(unwinder, address).kind != PROF_RULE_NONE;
}

/* Whether a function could return there. */
static bool is_return_address(prof_unwinder *unwinder, uintptr_t address) {
    uintptr_t target;
    if (prof_call_before(unwinder, address, &target) != PROF_CALL_NONE)
        return true;
    unsigned kind = prof_rule_for(unwinder, address - 1).kind;
    return kind == PROF_RULE_SIGNAL || kind == PROF_RULE_FIBER_ROOT;
}

/* Whether a frame in code with a table leads on to a plausible caller. */
static bool leads_on(prof_unwinder *unwinder, prof_native_frame frame) {
    prof_rule rule = prof_rule_for(unwinder, prof_native_address(&frame));
    if (rule.kind == PROF_RULE_ROOT || rule.kind == PROF_RULE_FIBER_ROOT ||
        rule.kind == PROF_RULE_SIGNAL)
        return true;
    return rule.kind != PROF_RULE_NONE && prof_step_by_rule(unwinder, rule, &frame) &&
           is_return_address(unwinder, frame.pc);
}

/* ---- Code without a table ---- */

static bool is_at_frame_edge(uintptr_t pc) {
    uint8_t code[PROF_CPU_CODE_SIZE];
    return prof_memory_read(pc, code, sizeof code) && prof_cpu_is_frame_edge(code);
}

/* Whether the interrupted function has no frame record just now, so that caller is true. */
static bool is_frameless(prof_unwinder *unwinder, const prof_native_frame *frame,
                         const prof_native_frame *caller) {
    uintptr_t target;
    uintptr_t recorded;
    /* A filter, to spare system calls: generated code calls its own kind from nearby. */
    if ((caller->pc - frame->pc + INT32_MAX) >> 32 && !prof_module_find(caller->pc, true))
        return false;
    prof_call call = prof_call_before(unwinder, caller->pc, &target);
    if (call == PROF_CALL_NONE)
        return false;
    if (caller->sp == frame->sp + RECORD || is_at_frame_edge(frame->pc))
        return true;
    if (PROF_CPU_HAS_LINK && word_at(unwinder, frame->fp + WORD, &recorded) &&
        prof_cpu_strip(recorded) == caller->pc)
        return false;
    /* Compiled code calls with an aligned stack. */
    return caller->sp % RECORD == 0 && (call != PROF_CALL_DIRECT || !has_table(unwinder, target)) &&
           leads_on(unwinder, *caller);
}

static bool step_without_record(prof_unwinder *unwinder, prof_native_frame *frame) {
    prof_native_frame caller = {.sp = frame->sp, .fp = frame->fp, .after_call = true};
    if (PROF_CPU_HAS_LINK) {
        if (!prof_frame_register(unwinder, frame, PROF_CPU_RETURN, &caller.pc))
            return false;
        caller.pc = prof_cpu_strip(caller.pc);
    } else {
        /* fp on top of the stack has been pushed, and is about to be set. */
        if (!word_at(unwinder, caller.sp, &caller.pc) ||
            (caller.pc == frame->fp && !word_at(unwinder, caller.sp += WORD, &caller.pc)))
            return false;
        caller.sp += WORD;
    }
    if (!is_frameless(unwinder, frame, &caller))
        return false;
    *frame = caller;
    return true;
}

/* Whether a function with a table may have a frame between sp and the record at fp. */
static bool hides_frame(prof_unwinder *unwinder, const prof_native_frame *frame) {
    uintptr_t word;
    for (uintptr_t at = frame->sp; at < frame->fp; at += WORD) {
        if (at - frame->sp > PROF_PAGE || !word_at(unwinder, at, &word))
            return true;
        word = prof_cpu_strip(word);
        if (has_table(unwinder, word - 1) && is_return_address(unwinder, word))
            return true;
    }
    return false;
}

static bool step_by_record(prof_unwinder *unwinder, prof_native_frame *frame) {
    enum { LARGEST_FRAME = 1 << 20 };
    prof_native_frame caller = {.sp = frame->fp + RECORD, .after_call = true};
    uintptr_t target;
    if (frame->fp - frame->sp > LARGEST_FRAME || frame->fp % WORD != 0 ||
        !word_at(unwinder, frame->fp, &caller.fp) ||
        !word_at(unwinder, frame->fp + WORD, &caller.pc))
        return false;
    caller.pc = prof_cpu_strip(caller.pc);
    if (prof_rule_for(unwinder, caller.pc - 1).kind == PROF_RULE_NONE) {
        /* Interpreters push return addresses that follow no call, so a chain will do too. */
        bool is_chained = caller.fp - caller.sp <= LARGEST_FRAME && caller.fp % WORD == 0 &&
                          caller.pc - frame->sp > LARGEST_FRAME && caller.pc >= PROF_PAGE &&
                          !(caller.pc >> PROF_ADDRESS_BITS);
        if (!is_chained && !is_return_address(unwinder, caller.pc))
            return false;
    } else if (!is_return_address(unwinder, caller.pc) || !leads_on(unwinder, caller) ||
               (prof_call_before(unwinder, caller.pc, &target) == PROF_CALL_DIRECT &&
                has_table(unwinder, target) && hides_frame(unwinder, frame))) {
        /* In the last case this code left fp alone, and the record is an outer function's. */
        return false;
    }
    *frame = caller;
    return true;
}

static bool step_by_following(prof_unwinder *unwinder, uint32_t module, prof_native_frame *frame) {
    prof_rule rule = prof_rule_by_following(module, frame);
    prof_native_frame caller = *frame;
    uintptr_t target;
    if (rule.kind == PROF_RULE_ROOT &&
        prof_call_before(unwinder, frame->pc, &target) == PROF_CALL_INDIRECT)
        caller.pc = 0;
    else if (rule.kind < PROF_RULE_FROM_SP || !prof_step_by_rule(unwinder, rule, &caller) ||
             !is_return_address(unwinder, caller.pc))
        return false;
    *frame = caller;
    return true;
}

bool prof_step_by_guess(prof_unwinder *unwinder, prof_rule rule, prof_native_frame *frame) {
    unwinder->careful = true;
    if (!PROF_CPU_HAS_LINK && rule.module && step_by_following(unwinder, rule.module, frame))
        return true;
    if (!frame->context || !step_without_record(unwinder, frame))
        return step_by_record(unwinder, frame);
    /* Code that could not be followed, such as longjmp, may have changed fp. */
    if (!PROF_CPU_HAS_LINK && rule.module && has_table(unwinder, frame->pc - 1))
        frame->fp = 0;
    return true;
}

/* ---- A frame pointer that no callee saved ---- */

__attribute__((noinline)) static uintptr_t function_start(uint32_t module, uintptr_t address) {
    const prof_module *holder = prof_module_at(module);
    prof_cursor cursor;
    prof_eh_function function;
    bool found = prof_eh_find(&holder->table, address, !holder->permanent, &cursor, &function);
    return found ? function.start : 0;
}

/* Whether the frame leads to a root with every direct call aimed at the function that it led
 * to. The first call must be direct. Stale frames fail where they join the live ones. */
static bool is_proven(prof_unwinder *unwinder, prof_rule rule, prof_native_frame frame) {
    enum { MOST_CHECKED = 256 };
    for (unsigned depth = 0; depth < MOST_CHECKED; depth++) {
        uintptr_t callee = prof_native_address(&frame);
        uintptr_t target;
        if (rule.kind == PROF_RULE_ROOT || rule.kind == PROF_RULE_FIBER_ROOT)
            return true;
        if (rule.kind == PROF_RULE_NONE || !prof_step_by_rule(unwinder, rule, &frame) ||
            !prof_module_find(frame.pc, true))
            return false;
        prof_call call = prof_call_before(unwinder, frame.pc, &target);
        if (call == PROF_CALL_DIRECT ? target != function_start(rule.module, callee) : depth == 0)
            return false;
        rule = prof_rule_for(unwinder, prof_native_address(&frame));
    }
    return false;
}

/* How far fp lies above sp, by the prologue, unless the function has lowered sp since. */
__attribute__((noinline)) static bool read_prologue(prof_unwinder *unwinder, prof_rule rule,
                                                    uintptr_t address, size_t *distance) {
    prof_cursor cursor;
    prof_eh_function function;
    prof_eh_row row;
    uint8_t code[PROF_CPU_PROLOGUE_SIZE] = {0};
    if (!prof_row_for(unwinder, rule.module, address, &cursor, &function, &row))
        return false;
    uintptr_t start = function.start + row.framed_at;
    size_t size = address - start < sizeof code ? address - start : sizeof code;
    int64_t saved = -(int64_t)row.lowest - (int64_t)rule.cfa_words * WORD;
    if (!prof_memory_read(start, code, size))
        return false;
    *distance = prof_cpu_reserved(code) + (size_t)(saved > 0 ? saved : 0);
    /* gcc pads a frame by pushing a register that it does not save. */
    *distance = (*distance + RECORD - 1) & -(size_t)RECORD;
    return true;
}

/* Whether a frame whose fp is where its prologue put it has a true caller there. */
static bool fits_prologue(prof_unwinder *unwinder, prof_rule rule, prof_native_frame frame) {
    return prof_step_by_rule(unwinder, rule, &frame) && is_return_address(unwinder, frame.pc) &&
           (prof_rule_for(unwinder, frame.pc - 1).kind == PROF_RULE_NONE ||
            leads_on(unwinder, frame));
}

bool prof_recover_fp(prof_unwinder *unwinder, prof_rule rule, prof_native_frame *frame) {
    enum { FARTHEST = 64 << 10 };
    size_t distance;
    if (rule.kind != PROF_RULE_FROM_FP ||
        !read_prologue(unwinder, rule, prof_native_address(frame), &distance))
        return false;
    frame->fp = (frame->sp + distance + RECORD - 1) & -(uintptr_t)RECORD;
    if (fits_prologue(unwinder, rule, *frame))
        return true;
    for (uintptr_t word; frame->fp - frame->sp < distance + FARTHEST; frame->fp += RECORD) {
        if (!word_at(unwinder, frame->fp, &word))
            break;
        if (is_proven(unwinder, rule, *frame))
            return true;
    }
    frame->fp = 0;
    return false;
}
