/* A thread gets its slot by registering, or by being found in /proc. A
 * registered one says goodbye from a key's destructor; any other is found missing. */
#include "trigger/roster.h"

#include "os/clock.h"
#include "os/lock.h"
#include "trigger/cpu.h"

#include <errno.h>
#include <sched.h>
#include <string.h>
#include <unistd.h>

enum { OWN_LIMIT = 3, LEAST_OWN_STACK = 1024 * 1024 };

PROF_SIGNAL_SAFE_TLS bool prof_inside_library;

static prof_lock lock;
static pthread_key_t exit_key;
static bool has_exit_key;

static struct roster {
    bool sampling;   /* from start to finish: the collector frees the slots that are gone */
    bool arming;     /* from start to halt, if all threads are wanted */
    bool all_listed; /* so a thread that turns up later was born during the run */
    bool found;
    size_t known; /* live and ended slots */
    _Atomic size_t gone;
    prof_slot *oldest_ended, *newest_ended;
    uint64_t last_listing, listing_cost;

    struct {
        int id;
        uint64_t cpu; /* once it has retired */
    } own[OWN_LIMIT];
    size_t own_count;

    /* The process's clock, and how much of it has been explained. */
    uint64_t process_cpu_at_halt, explained_cpu;
} roster;

/* A host thread holds the lock with its signals blocked. Otherwise a collector
 * could stop it there, or a handler could allocate and so register, while
 * another thread that cannot be stopped is waiting to register. */
static sigset_t holders_mask;
static PROF_SIGNAL_SAFE_TLS bool is_own_thread;

static void take_lock(void) {
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    if (!is_own_thread)
        pthread_sigmask(SIG_SETMASK, &all, &before);
    prof_lock_take(&lock);
    if (!is_own_thread)
        holders_mask = before;
}

static void release_lock(void) {
    sigset_t before = holders_mask;
    prof_lock_release(&lock);
    if (!is_own_thread)
        pthread_sigmask(SIG_SETMASK, &before, NULL);
}

/* ---- One thread ---- */

static void arm(prof_slot *slot) {
    if (!prof_plan_map_ring(&slot->ring, 0)) {
        prof_plan_note_trouble(PROF_TROUBLE_MEMORY, errno);
        return;
    }
    unsigned modes = prof_plan.settings.options.mode;
    slot->quiet_until = slot->slow_streak = 0;
    slot->wall.last_look = prof_now();
    slot->wall.next_look = slot->wall.ended_at = slot->wall.cpu = slot->wall.sp = 0;
    slot->wall.idle = false;
    PROF_POKE(slot->wall.signalled, 0);
    __atomic_store_n(&slot->armed_modes, modes, __ATOMIC_RELEASE);
    if (modes & (PROF_ALLOC | PROF_LIVE)) {
        /* Its next allocation then draws a gap for this run. */
        PROF_POKE(slot->thread.bytes_left, 0);
        int64_t *malloc_left = PROF_PEEK(slot->malloc_left);
        if (malloc_left && slot->state == PROF_SLOT_LIVE && prof_thread_exists(slot->id))
            PROF_POKE(*malloc_left, 0);
    }
    prof_cpu_arm(slot, roster.all_listed);
}

static void finish_disarming(prof_slot *slot) {
    /* A thread that a handler of the host's has stopped in mid-sample keeps what it is using. */
    if (slot != prof_own_slot && !prof_await_zero(&slot->busy, 2 * PROF_SECOND))
        slot->event.pages = NULL;
    prof_cpu_disarm(slot);
    __atomic_store_n(&slot->wall.ended_at, prof_now(), __ATOMIC_RELEASE); /* after cpu.last */
}

static void disarm(prof_slot *slot) {
    if (atomic_exchange(&slot->modes, 0))
        finish_disarming(slot);
}

static void bury(prof_slot *slot) {
    atomic_store(&slot->busy, 0);
    disarm(slot);
    prof_slot_mark_gone(slot);
    roster.known--;
    if (roster.sampling)
        roster.gone++;
    else
        prof_slot_free(slot);
}

/* Oldest first, so that each call does little. */
static void bury_ended(void) {
    prof_slot **link = &roster.oldest_ended;
    prof_slot *kept = NULL;
    for (int lingering = 0; *link && lingering < 4;) {
        prof_slot *slot = *link;
        if (slot->id && prof_slot_find(slot->id) == slot && prof_thread_exists(slot->id)) {
            lingering++;
            kept = slot;
            link = &slot->next_in_queue;
            continue;
        }
        *link = slot->next_in_queue;
        if (!*link)
            roster.newest_ended = kept;
        bury(slot);
    }
}

static prof_slot *add(int id) {
    prof_slot *slot = prof_slot_new(id);
    if (!slot) {
        if (roster.arming)
            prof_plan_note_trouble(PROF_TROUBLE_MEMORY, ENOMEM);
        return NULL;
    }
    roster.known++;
    if (roster.arming)
        arm(slot);
    return slot;
}

/* ---- Registering ---- */

static void say_goodbye(void *own_slot) {
    prof_slot *slot = own_slot;
    take_lock();
    disarm(slot);
    if (roster.sampling)
        prof_thread_name(slot->id, slot->last_name);
    atomic_store(&slot->state, PROF_SLOT_ENDED);
    *(roster.newest_ended ? &roster.newest_ended->next_in_queue : &roster.oldest_ended) = slot;
    roster.newest_ended = slot;
    release_lock();
}

static prof_slot *find_or_add_self(void) {
    int id = prof_thread_id();
    prof_slot *slot = prof_slot_find(id);
    /* The handler may bind the slot at any moment, so our own is read last. */
    bool taken = slot && PROF_PEEK(slot->bound);
    atomic_signal_fence(memory_order_seq_cst);
    if (prof_own_slot)
        return prof_own_slot;
    /* One that is taken was an earlier thread's with this id. If that one ended,
     * the new slot hides it, and bury_ended() will see so. */
    if (taken && slot->state == PROF_SLOT_LIVE)
        bury(slot);
    if (taken || !slot)
        slot = add(id);
    if (slot && !prof_own_slot)
        prof_slot_bind(slot);
    return slot;
}

prof_slot *prof_roster_register(void) {
    if (prof_inside_library)
        return NULL;
    int saved_errno = errno;
    prof_inside_library = true;
    take_lock();
    if (!has_exit_key)
        has_exit_key = pthread_key_create(&exit_key, say_goodbye) == 0;
    bury_ended();
    prof_slot *slot = find_or_add_self();
    if (slot)
        slot->registered = true;
    bool has_key = has_exit_key;
    release_lock();
    if (slot && has_key) /* it may allocate; if it fails, the thread's end is found later */
        pthread_setspecific(exit_key, slot);
    prof_inside_library = false;
    errno = saved_errno;
    return slot;
}

void prof_roster_thread_started(uintptr_t routine) {
    prof_slot *slot = prof_roster_self();
    if (slot)
        PROF_POKE(slot->routine, prof_frame_of(routine));
}

bool prof_roster_attach(int id, unsigned layer, void *context) {
    take_lock();
    prof_slot *slot = prof_slot_find(id);
    if (!slot && prof_thread_exists(id))
        slot = add(id);
    if (slot)
        __atomic_store_n(&slot->contexts[layer], context, __ATOMIC_SEQ_CST);
    release_lock();
    return slot != NULL;
}

/* ---- Finding threads ---- */

static void note_listed(int id) {
    for (size_t i = 0; i < roster.own_count; i++)
        if (roster.own[i].id == id)
            return;
    prof_slot *slot = prof_slot_find(id);
    roster.found |= !slot;
    slot = slot ? slot : add(id);
    if (slot)
        slot->listed = true;
}

static void bury_unlisted(void) {
    for (prof_slot *slot = prof_slots(); slot; slot = slot->older) {
        if (slot->state == PROF_SLOT_LIVE && !slot->listed && !prof_thread_exists(slot->id))
            bury(slot);
        slot->listed = false;
    }
}

static bool list_threads(void) {
    uint64_t cpu_before = prof_clock_value(CLOCK_THREAD_CPUTIME_ID);
    bool listed = roster.arming && prof_thread_list(note_listed);
    if (roster.arming && !listed)
        prof_plan_note_trouble(PROF_TROUBLE_LISTING, errno);
    bury_unlisted();
    roster.last_listing = prof_now();
    roster.listing_cost = prof_clock_value(CLOCK_THREAD_CPUTIME_ID) - cpu_before;
    return listed;
}

/* The count is cheap, and a wrong one calls for a listing. A right one may hide
 * a birth and a death, so list now and then anyway, for 0.05% of a core. */
static bool listing_is_due(void) {
    uint64_t since = prof_now() - roster.last_listing;
    if (since > PROF_MAX(2000 * roster.listing_cost, 100 * PROF_MILLISECOND))
        return true;
    if (!roster.arming || since < 2 * roster.listing_cost)
        return false;
    size_t count = prof_thread_count();
    size_t expected = roster.known + roster.own_count;
    if (count > expected)
        return since > PROF_MIN(20 * roster.listing_cost, 10 * PROF_MILLISECOND);
    return count && count < expected && since > 50 * roster.listing_cost;
}

bool prof_roster_scan(bool thorough) {
    take_lock();
    bury_ended();
    roster.found = false;
    if (thorough ? prof_thread_count() != roster.known + roster.own_count : listing_is_due())
        list_threads();
    bool found = roster.found;
    release_lock();
    return found;
}

/* ---- A run ---- */

static int add_chosen(const prof_options *options) {
    for (size_t i = 0; i < options->thread_count; i++) {
        int id = options->thread_ids[i];
        if (id <= 0 || !prof_thread_exists(id))
            return prof_fail(PROF_ERROR_ARGUMENT, "threads: this process has no thread %d", id);
        if (!prof_slot_find(id) && !add(id))
            return prof_fail_memory();
    }
    return PROF_OK;
}

static void arm_once(prof_slot *slot) {
    if (slot && slot->state == PROF_SLOT_LIVE && !slot->armed_modes)
        arm(slot);
}

static void arm_all(void) {
    roster.arming = true;
    bool listed = list_threads();
    for (prof_slot *slot = prof_slots(); slot; slot = slot->older)
        if (slot != prof_own_slot)
            arm_once(slot);
    arm_once(prof_own_slot); /* last, so that this work is not in the profile */
    roster.all_listed = listed;
    roster.explained_cpu = prof_clock_value(CLOCK_PROCESS_CPUTIME_ID);
}

int prof_roster_prepare(void) {
    const prof_options *options = &prof_plan.settings.options;
    if (!prof_roster_self())
        return prof_fail_memory();
    take_lock();
    bury_ended();
    int status = options->threads == PROF_THREADS_LISTED ? add_chosen(options) : PROF_OK;
    release_lock();
    return status;
}

void prof_roster_start(void) {
    const prof_options *options = &prof_plan.settings.options;
    take_lock();
    roster.sampling = true;
    roster.process_cpu_at_halt = 0;
    if (options->threads == PROF_THREADS_ALL)
        arm_all();
    else if (options->threads == PROF_THREADS_CURRENT)
        arm_once(prof_own_slot);
    else
        for (size_t i = 0; i < options->thread_count; i++)
            arm_once(prof_slot_find(options->thread_ids[i]));
    release_lock();
}

/* What our threads have used that no call of this has returned yet. */
static uint64_t claim_own_cpu(void) {
    uint64_t sum = 0;
    for (size_t i = 0; i < roster.own_count; i++) {
        uint64_t cpu = prof_clock_value(prof_thread_clock(roster.own[i].id, PROF_CPU_EXACT));
        if (cpu > roster.own[i].cpu) {
            sum += cpu - roster.own[i].cpu;
            roster.own[i].cpu = cpu;
        }
    }
    return sum;
}

void prof_roster_halt(void) {
    take_lock();
    if (roster.arming) {
        roster.process_cpu_at_halt = prof_clock_value(CLOCK_PROCESS_CPUTIME_ID);
        roster.explained_cpu += claim_own_cpu();
    }
    roster.arming = roster.all_listed = false;
    if (prof_own_slot)
        disarm(prof_own_slot);
    for (prof_slot *slot = prof_slots(); slot; slot = slot->older)
        disarm(slot);
    release_lock();
}

uint64_t prof_roster_settle(uint64_t *unseen) {
    take_lock();
    /* The process's clock is read before the threads', so the gap is never too large. */
    uint64_t process_cpu = roster.process_cpu_at_halt;
    if (roster.arming) {
        process_cpu = prof_clock_value(CLOCK_PROCESS_CPUTIME_ID);
        roster.explained_cpu += claim_own_cpu();
    }
    uint64_t used = 0;
    for (prof_slot *slot = prof_slots(); slot; slot = slot->older)
        if (slot->armed_modes & PROF_CPU)
            used += prof_cpu_settle(slot);
    roster.explained_cpu += used;
    *unseen = process_cpu > roster.explained_cpu ? process_cpu - roster.explained_cpu : 0;
    roster.explained_cpu += *unseen;
    release_lock();
    return used;
}

uint64_t prof_roster_settle_thread(prof_slot *slot) {
    take_lock();
    uint64_t used = slot->armed_modes & PROF_CPU ? prof_cpu_settle(slot) : 0;
    roster.explained_cpu += used;
    release_lock();
    return used;
}

bool prof_roster_has_gone(void) {
    return roster.gone != 0;
}

void prof_roster_release(prof_slot *slot) {
    take_lock();
    roster.gone--;
    prof_slot_free(slot);
    release_lock();
}

/* All that a slot holds for one run. */
static void clear_run(prof_slot *slot) {
    if (atomic_load(&slot->busy) && slot != prof_own_slot &&
        !prof_await_zero(&slot->busy, PROF_SECOND))
        slot->ring.mapped = 0; /* it is stuck in mid-sample: leave it the memory */
    prof_plan_unmap_ring(&slot->ring);
    slot->armed_modes = slot->delayed_count = 0;
    slot->notes = NULL;
    atomic_store(&slot->waiting, 0);
    for (prof_mode mode = 0; mode < PROF_MODE_COUNT; mode++)
        PROF_POKE(slot->owed[mode], 0);
}

void prof_roster_finish(void) {
    take_lock();
    for (prof_slot *slot = prof_slots(); slot; slot = slot->older) {
        clear_run(slot);
        if (slot->state == PROF_SLOT_GONE)
            prof_slot_free(slot);
    }
    roster.gone = 0;
    roster.sampling = false;
    release_lock();
}

/* ---- Our own threads ---- */

/* musl's usual stack is too small for a C++ demangler. */
static int create_with_room(pthread_t *thread, void *(*routine)(void *)) {
    pthread_attr_t attributes;
    size_t size = 0;
    int cause = pthread_attr_init(&attributes);
    if (cause)
        return cause;
    pthread_attr_getstacksize(&attributes, &size);
    pthread_attr_setstacksize(&attributes, PROF_MAX(size, (size_t)LEAST_OWN_STACK));
    cause = pthread_create(thread, &attributes, routine, NULL);
    pthread_attr_destroy(&attributes);
    return cause;
}

int prof_roster_spawn(pthread_t *thread, void *(*routine)(void *)) {
    prof_inside_library = true;
    take_lock(); /* so that no listing finds it first; and it inherits the full mask */
    int cause = create_with_room(thread, routine);
    clockid_t clock;
    if (!cause && pthread_getcpuclockid(*thread, &clock) == 0) {
        roster.own[roster.own_count].id =
            (int)(~(unsigned)clock >> 3); /* see prof_thread_clock() */
        roster.own[roster.own_count++].cpu = 0;
    }
    release_lock();
    prof_inside_library = false;
    return cause;
}

void prof_roster_begin_own(void) {
    is_own_thread = prof_inside_library = true;
}

void prof_roster_retire(void) {
    take_lock();
    if (roster.arming)
        roster.explained_cpu += claim_own_cpu();
    release_lock();
}

void prof_roster_forget_own(void) {
    uint64_t deadline = prof_now() + PROF_SECOND;
    for (size_t i = 0; i < roster.own_count; i++)
        while (roster.own[i].id != prof_thread_id() && prof_thread_exists(roster.own[i].id) &&
               prof_now() < deadline)
            sched_yield();
    take_lock();
    roster.own_count = 0;
    release_lock();
}

bool prof_roster_only_ours_remain(void) {
    size_t count = prof_thread_count();
    take_lock();
    const prof_slot *main_slot = prof_slot_find(getpid());
    bool main_known = main_slot && main_slot->registered;
    bool main_ended = main_known && main_slot->state == PROF_SLOT_ENDED;
    /* The main thread stays in the count. Without /proc, go by the threads that we know. */
    bool alone = count ? count == roster.own_count + 1 : main_ended && roster.known == 1;
    release_lock();
    return alone && (main_known ? main_ended : prof_main_thread_ended());
}

void prof_roster_abandon(void) {
    if (has_exit_key)
        pthread_key_delete(exit_key);
}

/* The child inherits no timer and no perf mapping, and its rings hold the parent's samples. */
void prof_roster_after_fork(void) {
    lock = (prof_lock){0};
    roster = (struct roster){.known = prof_own_slot != NULL};
    for (prof_slot *slot = prof_slots(); slot; slot = slot->older) {
        atomic_store(&slot->modes, 0);
        atomic_store(&slot->visited, 0);
        atomic_store(&slot->busy, 0);
        clear_run(slot);
        slot->cpu = (prof_cpu_state){0};
        slot->wall = (prof_wall_state){0};
        slot->event = (prof_perf){0};
        memset(&slot->has_extras, 0, offsetof(prof_slot, id) - offsetof(prof_slot, has_extras));
    }
    prof_slots_after_fork();
}
