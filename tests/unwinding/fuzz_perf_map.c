/* libFuzzer target: any bytes as a perf map, which must read the same whole or in pieces. */
#include "symbols/perf_map.h"

#include <stdlib.h>
#include <string.h>

static void compare(const prof_range *range, const prof_perf_map *other) {
    if (!range)
        return;
    bool ambiguous;
    const prof_range *same = prof_perf_map_find(other, range->end - 1, UINT64_MAX - 1, &ambiguous);
    if (!same || ambiguous || same->start != range->start ||
        strcmp(same->name->text, range->name->text) != 0)
        abort();
    prof_perf_map_find(other, range->start, range->start % 64, &ambiguous);
    compare(range->left, other);
    compare(range->right, other);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    prof_perf_map whole = {0};
    prof_perf_map pieces = {0};
    prof_perf_map_feed(&whole, (const char *)data, size, 0);
    for (size_t at = 0, part; at < size; at += part) {
        part = PROF_MIN(size - at, 1U + data[at] % 37);
        prof_perf_map_feed(&pieces, (const char *)data + at, part, ++pieces.last_look + 1);
    }
    if (whole.entries != pieces.entries || whole.reading.bad_line != pieces.reading.bad_line)
        abort();
    compare(whole.tree, &pieces);
    prof_perf_map_close(&whole);
    prof_perf_map_close(&pieces);
    return 0;
}
