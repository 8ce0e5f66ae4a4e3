/* perf_event_open(2). Its few structures are written out here, since musl's
 * compiler wrapper does not see the kernel's headers. */
#include "os/perf.h"

#include "base/error.h"
#include "base/vector.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <strings.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { HARDWARE = 0, SOFTWARE = 1 };
enum { EXCLUDE_KERNEL = 1 << 5, EXCLUDE_HYPERVISOR = 1 << 6, CLOSE_ON_EXEC = 1 << 3 };
enum { HEAD_OFFSET = 1024, RECORD_SAMPLE = 9 };

/* The first published size of perf_event_attr, which every kernel accepts. */
typedef struct attributes {
    uint32_t type, size;
    uint64_t config, period, sample_type, read_format, flags;
    uint32_t wakeup_events, breakpoint_type;
    uint64_t breakpoint_address;
} attributes;

typedef struct record_header {
    uint32_t type;
    uint16_t flags, size;
} record_header;

const prof_perf_kind prof_perf_task_clock = {"task-clock", SOFTWARE, 1, 0};

/* The periods are prime, so that they fall in step with no loop. */
static const prof_perf_kind kinds[] = {
    {"page-faults", SOFTWARE, 2, 31},        {"minor-faults", SOFTWARE, 5, 31},
    {"major-faults", SOFTWARE, 6, 1},        {"cycles", HARDWARE, 0, 10000019},
    {"instructions", HARDWARE, 1, 10000019}, {"cache-references", HARDWARE, 2, 100003},
    {"cache-misses", HARDWARE, 3, 10007},    {"branches", HARDWARE, 4, 1000003},
    {"branch-misses", HARDWARE, 5, 10007},
};

const prof_perf_kind *prof_perf_find(const char *name) {
    for (size_t i = 0; i < PROF_COUNT_OF(kinds); i++)
        if (strcasecmp(name, kinds[i].name) == 0)
            return &kinds[i];
    prof_fail(PROF_ERROR_ARGUMENT, "event: there is no '%.64s'; choose from %s", name,
              kinds[0].name);
    for (size_t i = 1; i < PROF_COUNT_OF(kinds); i++)
        prof_fail(PROF_ERROR_ARGUMENT, "%s, %s", prof_error(), kinds[i].name);
    return NULL;
}

static bool direct_signals(int descriptor, int thread, int signal) {
    struct f_owner_ex owner = {F_OWNER_TID, thread};
    return fcntl(descriptor, F_SETOWN_EX, &owner) == 0 &&
           fcntl(descriptor, F_SETSIG, signal) == 0 && fcntl(descriptor, F_SETFL, O_ASYNC) == 0;
}

/* A child forked while the descriptor is open keeps the event alive, and it would
 * go on signalling the thread after an exec. Linux 5.13 can prevent that. */
static int open_event(attributes *wanted, int thread) {
    const uint64_t remove_on_exec = UINT64_C(1) << 36;
    wanted->flags |= remove_on_exec;
    long descriptor = syscall(SYS_perf_event_open, wanted, thread, -1, -1, CLOSE_ON_EXEC);
    wanted->flags &= ~remove_on_exec;
    if (descriptor < 0 && errno == EINVAL)
        descriptor = syscall(SYS_perf_event_open, wanted, thread, -1, -1, CLOSE_ON_EXEC);
    return (int)descriptor;
}

bool prof_perf_open(prof_perf *perf, const prof_perf_kind *kind, uint64_t period, int thread,
                    int signal, bool counted) {
    attributes wanted = {.type = kind->type,
                         .size = sizeof wanted,
                         .config = kind->config,
                         .period = period,
                         .flags = EXCLUDE_KERNEL | EXCLUDE_HYPERVISOR};
    int descriptor = open_event(&wanted, thread);
    if (descriptor < 0)
        return false;
    /* Mapped read-only, the page of records is overwritten and never fills. */
    size_t size = (size_t)sysconf(_SC_PAGESIZE) * (counted ? 2 : 1);
    void *pages = mmap(NULL, size, PROT_READ, MAP_SHARED, descriptor, 0);
    __atomic_store_n(&perf->tag, descriptor + 1, __ATOMIC_RELAXED);
    if (pages != MAP_FAILED && direct_signals(descriptor, thread, signal)) {
        perf->pages = pages;
        perf->size = size;
        perf->descriptor = descriptor;
        perf->read = 0;
        return true;
    }
    int cause = errno;
    if (pages != MAP_FAILED)
        munmap(pages, size);
    close(descriptor);
    errno = cause;
    return false;
}

void prof_perf_close(prof_perf *perf) {
    if (perf->pages)
        munmap(perf->pages, perf->size);
    perf->pages = NULL;
}

uint64_t prof_perf_overflows(prof_perf *perf) {
    const char *pages = perf->pages;
    size_t page_size = perf->size / 2;
    /* Acquire: the kernel writes a record before it moves the head. */
    uint64_t head = __atomic_load_n((const uint64_t *)(pages + HEAD_OFFSET), __ATOMIC_ACQUIRE);
    uint64_t at = perf->read;
    perf->read = head;
    if (head - at > page_size) /* overwritten; nearly all were samples, which are bare headers */
        return (head - at) / sizeof(record_header);
    uint64_t overflows = 0;
    while (at < head) {
        const record_header *header = (const void *)(pages + page_size + at % page_size);
        overflows += header->type == RECORD_SAMPLE;
        at += PROF_MAX(header->size, sizeof *header);
    }
    return overflows;
}
