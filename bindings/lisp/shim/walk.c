/* Follows Lisp frames from where native unwinding stopped, and hands back to it at C.
 *
 * A Lisp frame holds its caller's frame pointer at [RBP] and the return address
 * at [RBP+8]. instructions.c tells the moments at which that is not so. */
#include "shim.h"

#include <pthread.h>
#include <signal.h>
#include <ucontext.h>

enum { FRAME_SEARCH_WORDS = 512 };

prof_name lisp_gc_name;

typedef struct cursor {
    prof_walk *walk;
    bool collecting;
    bool full; /* the sample takes no more frames */
    uintptr_t pc, sp, fp;
    uintptr_t context; /* of the signal that interrupted Lisp at pc, or 0 if Lisp called C */
} cursor;

/* An unreadable word reads as 0, which is neither a frame nor code. */
static uintptr_t word_at(const cursor *at, uintptr_t address) {
    uintptr_t word;
    return prof_walk_read(at->walk, lisp_pointer(address), &word, sizeof word) ? 0 : word;
}

static uintptr_t register_in(const cursor *at, uintptr_t context, int name) {
    return word_at(at, context + offsetof(ucontext_t, uc_mcontext.gregs) + name * sizeof(greg_t));
}

/* The signal is ours, or one of SBCL's, whose context lies between its handler's frame
 * and that of the trampoline to which the handler returns. */
static uintptr_t find_context(const cursor *at) {
    size_t count = prof_walk_value(at->walk, PROF_WALK_NATIVE_COUNT, 0);
    uintptr_t context = count < 2 ? prof_walk_value(at->walk, PROF_WALK_SIGNAL_CONTEXT, 0)
                                  : prof_walk_value(at->walk, PROF_WALK_NATIVE_TOP, count - 2);
    bool matches = context && register_in(at, context, REG_RIP) == at->pc &&
                   register_in(at, context, REG_RSP) == at->sp;
    return matches ? context : 0;
}

static bool is_lisp(uintptr_t pc) {
    for (size_t space = 0; space < LISP_SPACES; space++)
        if (lisp_within(lisp.spaces[space], pc))
            return true;
    return false;
}

static bool is_return_address(const cursor *at, uintptr_t pc) {
    lisp_location location;
    return lisp_locate(pc, at->collecting, &location) && lisp_follows_call(pc);
}

static void give(cursor *at, const lisp_location *location, uint64_t flags) {
    lisp_hold(location);
    uint64_t id = PROF_LATE | flags | location->serial;
    at->full |= !prof_walk_frame(at->walk, id, location->offset, NULL);
}

/* Leaves a frame whose return address lies spill bytes above the usual place. */
static bool leave_frame(cursor *at, size_t spill) {
    uintptr_t frame[2];
    if (at->fp < at->sp || at->fp % LISP_WORD ||
        prof_walk_read(at->walk, lisp_pointer(at->fp), frame, sizeof frame))
        return false;
    at->pc = spill ? word_at(at, at->fp + LISP_WORD + spill) : frame[1];
    at->sp = at->fp + sizeof frame + spill;
    at->fp = frame[0];
    return at->pc != 0;
}

/* Leaves an assembly routine or a stub, which may have no frame of its own. */
static bool leave_routine(cursor *at) {
    uintptr_t top = word_at(at, at->sp);
    if (top == at->fp) /* it has only just pushed RBP */
        top = word_at(at, at->sp + LISP_WORD);
    if (top == word_at(at, at->fp + LISP_WORD) || !is_return_address(at, top))
        return leave_frame(at, 0);
    at->pc = top;
    if (lisp_follows_full_call(top))
        at->fp = word_at(at, at->fp);
    return true;
}

/* Leaves a function that a signal interrupted, at any instruction. */
static bool leave_interrupted(cursor *at) {
    if (lisp_at_entry(at->pc)) {
        at->pc = word_at(at, at->sp);
        at->fp = word_at(at, at->fp);
    } else if (lisp_at_return(at->pc)) {
        at->pc = word_at(at, at->sp);
    } else if (lisp_at_values_return(at->pc)) {
        at->pc = word_at(at, register_in(at, at->context, REG_RBX) - LISP_WORD);
    } else {
        if (lisp_in_callee_frame(at->pc))
            at->fp = word_at(at, at->fp);
        return leave_frame(at, 0);
    }
    return at->pc != 0;
}

static bool give_interrupted(cursor *at) {
    lisp_location location;
    if (lisp_within(lisp.spaces[LISP_STATIC], at->pc))
        return false;
    if (!lisp_locate(at->pc, at->collecting, &location))
        return leave_routine(at);
    give(at, &location, 0);
    return location.serial ? leave_interrupted(at) : leave_routine(at);
}

/* A thread that is blocked in C does not tell RBP unless some callee saved it. The
 * frame is then the first, past the function's own words, that a full call made. */
static uintptr_t find_frame(const cursor *at, const lisp_location *location) {
    uintptr_t frame = at->sp + lisp_frame_size(at->pc - location->offset, at->pc);
    for (size_t i = 0; i < FRAME_SEARCH_WORDS; i++, frame += LISP_WORD) {
        uintptr_t caller = word_at(at, frame + LISP_WORD);
        if (word_at(at, frame) > frame && is_return_address(at, caller) &&
            lisp_follows_full_call(caller))
            return frame;
    }
    return 0;
}

/* Gives the frame that a return address leads to. In an allocation sample the
 * routine that called the allocator is left out, so that the bytes are the function's. */
static bool give_caller(cursor *at, bool hide_routine) {
    lisp_location location;
    if (lisp_within(lisp.spaces[LISP_STATIC], at->pc)) {
        size_t spill = lisp_callback_spill(at->pc);
        return spill && leave_frame(at, spill);
    }
    if (!lisp_locate(at->pc, at->collecting, &location))
        return false;
    if (location.serial || !hide_routine)
        give(at, &location, LISP_RETURN_ADDRESS);
    if (at->fp == 0)
        at->fp = find_frame(at, &location);
    return leave_frame(at, 0);
}

/* Gives the frames from a handover to the C that called them. */
static bool give_lisp_frames(cursor *at, bool hide_routine) {
    bool from_callback = false;
    if (at->context && !give_interrupted(at))
        return false;
    for (; is_lisp(at->pc) && !at->full; hide_routine = false) {
        from_callback = lisp_within(lisp.spaces[LISP_STATIC], at->pc);
        if (!give_caller(at, hide_routine))
            return false;
    }
    /* C enters Lisp through assembly that has a frame pointer but no sound unwind table. */
    return at->full || from_callback || leave_frame(at, 0);
}

static prof_walk_result give_frames(cursor *at, prof_place place) {
    prof_walk *walk = at->walk;
    bool hide_routine = place == PROF_IN_CALL && lisp_reporting_allocation;
    if (at->collecting)
        prof_walk_frame(walk, lisp_gc_name, 0, NULL);
    while (prof_walk_value(walk, PROF_WALK_HANDED_OVER, 0)) {
        uintptr_t sp = prof_walk_value(walk, PROF_WALK_SP, 0);
        if (sp < at->sp)
            return PROF_WALK_TRUNCATED;
        at->pc = prof_walk_value(walk, PROF_WALK_PC, 0);
        at->sp = sp;
        at->fp = prof_walk_value(walk, PROF_WALK_FP, 0);
        at->context = find_context(at);
        if (!give_lisp_frames(at, hide_routine))
            return PROF_WALK_TRUNCATED;
        /* The main thread left its first stack to enter Lisp; nothing of interest lies there. */
        if (at->full || (lisp_within(lisp.main_stack, sp) && !lisp_within(lisp.main_stack, at->sp)))
            break;
        prof_walk_native(walk, at->pc, at->sp, at->fp);
        hide_routine = false;
    }
    return PROF_WALK_DONE;
}

prof_walk_result lisp_walk(prof_walk *walk, void *context, prof_place place) {
    sigset_t all, before;
    (void)context;
    if (!prof_walk_value(walk, PROF_WALK_HANDED_OVER, 0))
        return PROF_WALK_DONE;
    /* A collection waits for this walk, so it must not stop this thread first. */
    bool stoppable = place == PROF_IN_CALL && !lisp_reporting_allocation;
    if (stoppable) {
        sigfillset(&all);
        pthread_sigmask(SIG_BLOCK, &all, &before);
    }
    cursor at = {.walk = walk, .collecting = lisp_begin_reading()};
    prof_walk_result result = give_frames(&at, place);
    lisp_end_reading();
    if (stoppable)
        pthread_sigmask(SIG_SETMASK, &before, NULL);
    return result;
}
