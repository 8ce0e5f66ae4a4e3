/* The table of options. A change here needs one in docs/options.md and a fresh
 * manual page (make manual); tests/commands/test_help.py checks both. */
#include "control/values.h"

#define AT(field) offsetof(prof_request, field)

enum {
    SAMPLING = PROF_GROUP_SAMPLING,
    SCHEDULE = PROF_GROUP_SCHEDULE,
    OUTPUT = PROF_GROUP_OUTPUT,
    FILTER = PROF_GROUP_FILTER,
    LAYOUT = PROF_GROUP_LAYOUT
};

const prof_option prof_option_table[] = {
    {"mode", "MODES", SAMPLING | FILTER, prof_read_modes, 0,
     "cpu, wall, alloc, lock, live or event, joined by + (default: sample cpu; show all)"},
    {"interval", "TIME", SAMPLING, prof_read_period, AT(settings.options.interval_ns),
     "time between CPU and wall samples, at least 0.1ms (default: 10ms)"},
    {"cpu-interval", "TIME", SAMPLING, prof_read_period, AT(settings.cpu_interval),
     "the interval of CPU mode alone"},
    {"wall-interval", "TIME", SAMPLING, prof_read_period, AT(settings.wall_interval),
     "the interval of wall mode alone"},
    {"alloc-interval", "SIZE", SAMPLING, prof_read_alloc_interval,
     AT(settings.options.alloc_interval),
     "mean gap between allocation samples, in bytes or as 4regions (default: 256k)"},
    {"lock-interval", "TIME", SAMPLING, prof_read_period, AT(settings.lock_interval),
     "a shorter wait for a lock is sampled by chance (default: 10us)"},
    {"event", "NAME", SAMPLING, prof_read_name, AT(settings.event),
     "sample a perf event, such as page-faults or cycles"},
    {"event-interval", "N", SAMPLING, prof_read_count, AT(settings.event_interval),
     "sample every Nth event (default: to suit the event)"},
    {"max-samples", "N", SAMPLING, prof_read_count, AT(settings.options.max_samples),
     "take no more samples than this (default: 0, no limit)"},
    {"depth", "N", SAMPLING, prof_read_depth, 0,
     "frames in a stack; a deeper one keeps both ends (default: 256)"},
    {"threads", "WHICH", SAMPLING, prof_read_threads, 0,
     "all, current, or thread ids joined by + (default: all)"},
    {"clock", "auto|timer|perf", SAMPLING, prof_read_choice, AT(settings.options.clock),
     "what drives CPU samples; auto adds perf below the kernel's tick"},
    {"signal", "SIGNAL", SAMPLING, prof_read_signal, AT(settings.options.signal),
     "the signal that takes samples (default: SIGPROF)"},
    {"interrupt", "running|never|always", SAMPLING, prof_read_choice, AT(settings.interrupt),
     "which threads wall mode signals"},
    {"memory-limit", "SIZE", SAMPLING, prof_read_bytes, AT(settings.options.memory_limit),
     "past this, new stacks count as [lost] (default: 256M)"},
    {"times", NULL, SAMPLING, prof_read_switch, AT(settings.times),
     "keep the time of each sample, for timelines"},
    {"perf-map", "PATH", SAMPLING, prof_read_text, AT(settings.perf_map),
     "the file that names generated code (default: /tmp/perf-PID.map)"},
    {"collector", "thread|none", PROF_GROUP_HOST, prof_read_choice, AT(settings.collector),
     "with none, the host runs the collect command now and then"},
    {"spool", "PATH", PROF_GROUP_HOST, prof_read_text, AT(spool),
     "set by rtprof run: pass the samples to it through this file"},
    {"owner", "PID", PROF_GROUP_HOST, prof_read_count, AT(owner),
     "added to RTPROF: any other process is a child, and writes only files with %p"},
    {"runtime", "auto|none|lua|python", PROF_GROUP_RUN, prof_read_choice, AT(runtime),
     "the binding to load; auto goes by the program's name or #! line"},

    {"duration", "TIME", SCHEDULE, prof_read_duration, AT(duration),
     "stop sampling after this long; the program goes on"},
    {"rotate", "TIME", SCHEDULE, prof_read_duration, AT(rotate),
     "write new files this often; their names need %n or %t"},
    {"keep", "N", SCHEDULE, prof_read_count, AT(keep),
     "remove all but the files of the newest N periods or dumps"},
    {"dump-signal", "SIGNAL", SCHEDULE, prof_read_signal, AT(dump_signal),
     "write the files whenever this signal comes"},

    {"file", "PATH", OUTPUT, prof_read_file, 0,
     "write here; repeatable; %p is the process, %t the time, %n a sequence number, %m the mode"},
    {"format", "NAME", OUTPUT, prof_read_name, AT(format),
     "flat, graph, hot, folded, pprof, html, speedscope or jfr (default: by extension, or flat)"},

    {"thread", "ID|NAME", FILTER, prof_read_text, AT(view.thread), "keep this thread's samples"},
    {"process", "ID|NAME", FILTER, prof_read_text, AT(view.process), "keep this process's samples"},
    {"label", "KEY[:VALUE]", FILTER, prof_read_text, AT(view.label),
     "keep the samples with this label"},
    {"state", "any|running|blocked", FILTER, prof_read_choice, AT(view.state),
     "keep the wall time spent in this state"},
    {"focus", "PATTERN", FILTER, prof_read_text, AT(view.focus),
     "keep the stacks in which a function matches"},
    {"ignore", "PATTERN", FILTER, prof_read_text, AT(view.ignore),
     "drop the stacks in which a function matches"},
    {"hide", "PATTERN", FILTER, prof_read_text, AT(view.hide), "drop the frames that match"},
    {"split", "none|thread|process", FILTER, prof_read_choice, AT(view.split),
     "put each stack under its thread or process"},
    {"lines", NULL, FILTER, prof_read_switch, AT(view.lines),
     "count each line of a function apart"},
    {"reverse", NULL, FILTER, prof_read_switch, AT(view.reverse), "turn the stacks over"},

    {"value", "total|count", LAYOUT, prof_read_choice, AT(view.value),
     "show time and bytes, or samples, objects and waits"},
    {"sort", "self|total", LAYOUT, prof_read_choice, AT(view.sort), "the column to sort by"},
    {"order", "descending|ascending", LAYOUT, prof_read_choice, AT(view.order),
     "the order of the rows"},
    {"max-rows", "N|all", LAYOUT, prof_read_limit, AT(view.max_rows), "the most rows to show"},
    {"min-percent", "PERCENT", LAYOUT, prof_read_percent, AT(view.min_percent),
     "leave out the rows below this share"},

    {"fail-above", "PERCENT", PROF_GROUP_DIFF, prof_read_percent, AT(fail_above),
     "exit with status 1 if something grew by more than this, beyond noise"},
    {"shares", NULL, PROF_GROUP_DIFF, prof_read_switch, AT(shares),
     "compare shares of each profile's total, not amounts"},
};

const size_t prof_option_count = PROF_COUNT_OF(prof_option_table);

_Static_assert(PROF_COUNT_OF(prof_option_table) <= PROF_MOST_OPTIONS,
               "a request has room for each");
