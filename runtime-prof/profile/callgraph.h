/* The call graph of one mode, with its cycles of mutual recursion.
 *
 * A node is a function, by its number, or after those a cycle as a whole. An
 * arc weighs as much as the stacks that hold that call, each counted once. */
#ifndef PROF_PROFILE_CALLGRAPH_H
#define PROF_PROFILE_CALLGRAPH_H

#include "profile/sums.h"

typedef struct prof_arc {
    uint32_t caller, callee;
    uint32_t next_out, next_in; /* the caller's and the callee's next arc, or PROF_ABSENT */
    uint64_t weight;
    uint32_t last_stack; /* plus one: the last that was counted */
} prof_arc;

typedef struct prof_node {
    uint32_t first_out, first_in; /* arcs, or PROF_ABSENT */
    uint32_t cycle;               /* the node of the function's cycle, or 0 */
    uint32_t last_stack;
    uint64_t self, total; /* of a cycle */
} prof_node;

typedef struct prof_callgraph {
    prof_node *nodes;
    uint32_t node_count;
    prof_table arcs; /* a caller and a callee to their prof_arc */
} prof_callgraph;

/* Free the graph after a failure too. */
int prof_callgraph_make(prof_callgraph *graph, const prof_sums *sums, prof_value value);
void prof_callgraph_free(prof_callgraph *graph);

static inline prof_arc *prof_arc_at(const prof_callgraph *graph, uint32_t number) {
    return prof_table_value(&graph->arcs, number);
}

#endif
