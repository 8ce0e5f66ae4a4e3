/* Building the call graph. Cycles are its strongly connected components, found
 * by Tarjan's method with the path kept in the heap: a graph may be deeper than
 * the host's stack. */
#include "profile/callgraph.h"

#include <stdlib.h>

static bool add_arc(prof_callgraph *graph, uint32_t caller, uint32_t callee, uint32_t stack,
                    uint64_t weight) {
    const uint32_t ends[] = {caller, callee};
    uint32_t number = prof_table_add(&graph->arcs, ends, sizeof ends);
    if (number == PROF_ABSENT)
        return false;
    prof_arc *arc = prof_arc_at(graph, number);
    if (!arc->last_stack) {
        *arc = (prof_arc){.caller = caller,
                          .callee = callee,
                          .next_out = graph->nodes[caller].first_out,
                          .next_in = graph->nodes[callee].first_in};
        graph->nodes[caller].first_out = graph->nodes[callee].first_in = number;
    }
    if (arc->last_stack != stack + 1)
        arc->weight += weight;
    arc->last_stack = stack + 1;
    return true;
}

static bool add_calls(prof_callgraph *graph, const prof_sums *sums, uint32_t stack,
                      uint64_t weight) {
    size_t depth;
    const uint32_t *frames = prof_stack_at(sums->profile, stack, &depth);
    for (size_t i = 1; i < depth; i++)
        if (!add_arc(graph, sums->function_of[frames[i]], sums->function_of[frames[i - 1]], stack,
                     weight))
            return false;
    return true;
}

/* Adds the stack to the cycles that it passes through, and its ways in and out of them. */
static bool add_cycles(prof_callgraph *graph, const prof_sums *sums, uint32_t stack,
                       uint64_t weight) {
    size_t depth;
    const uint32_t *frames = prof_stack_at(sums->profile, stack, &depth);
    for (size_t i = 0; i < depth; i++) {
        uint32_t cycle = graph->nodes[sums->function_of[frames[i]]].cycle;
        if (!cycle)
            continue;
        prof_node *node = &graph->nodes[cycle];
        node->self += i == 0 ? weight : 0;
        node->total += node->last_stack != stack + 1 ? weight : 0;
        node->last_stack = stack + 1;
        uint32_t callee = sums->function_of[frames[i > 0 ? i - 1 : i]];
        uint32_t caller = sums->function_of[frames[i + 1 < depth ? i + 1 : i]];
        if ((graph->nodes[callee].cycle != cycle &&
             !add_arc(graph, cycle, callee, stack, weight)) ||
            (graph->nodes[caller].cycle != cycle && !add_arc(graph, caller, cycle, stack, weight)))
            return false;
    }
    return true;
}

typedef struct visit {
    uint32_t order;    /* from 1 as nodes are reached; PROF_ABSENT once in a component */
    uint32_t lowest;   /* the earliest order that it leads back to */
    uint32_t parent;   /* on the path from the root */
    uint32_t below;    /* on the stack of those not yet in a component */
    uint32_t next_arc; /* to follow */
} visit;

typedef struct search {
    prof_callgraph *graph;
    const prof_profile *profile;
    visit *visits;
    uint32_t reached, top;
} search;

/* A mark such as [truncated] stands for different code each time, so no cycle passes through one.
 */
static void enter(search *self, uint32_t node, uint32_t parent) {
    bool mark = prof_function_at(self->profile, node)->kind == PROF_KIND_MARK;
    self->reached++;
    self->visits[node] = (visit){self->reached, self->reached, parent, self->top,
                                 mark ? PROF_ABSENT : self->graph->nodes[node].first_out};
    self->top = node;
}

static void close_component(search *self, uint32_t root) {
    uint32_t cycle = self->top == root ? 0 : self->graph->node_count++;
    for (uint32_t member = PROF_ABSENT; member != root;) {
        member = self->top;
        self->top = self->visits[member].below;
        self->visits[member].order = PROF_ABSENT;
        self->graph->nodes[member].cycle = cycle;
    }
}

static void search_from(search *self, uint32_t node) {
    enter(self, node, PROF_ABSENT);
    while (node != PROF_ABSENT) {
        visit *here = &self->visits[node];
        if (here->next_arc == PROF_ABSENT) {
            if (here->lowest == here->order)
                close_component(self, node);
            node = here->parent;
            if (node != PROF_ABSENT && here->lowest < self->visits[node].lowest)
                self->visits[node].lowest = here->lowest;
            continue;
        }
        const prof_arc *arc = prof_arc_at(self->graph, here->next_arc);
        here->next_arc = arc->next_out;
        if (self->visits[arc->callee].order) {
            here->lowest = PROF_MIN(here->lowest, self->visits[arc->callee].order);
        } else {
            enter(self, arc->callee, node);
            node = arc->callee;
        }
    }
}

static bool find_cycles(prof_callgraph *graph, const prof_profile *profile) {
    uint32_t functions = prof_table_count(&profile->functions);
    search self = {graph, profile, calloc(functions, sizeof(visit)), 0, PROF_ABSENT};
    if (!self.visits)
        return false;
    for (uint32_t i = 0; i < functions; i++)
        if (!self.visits[i].order)
            search_from(&self, i);
    free(self.visits);
    return true;
}

static bool add_stacks(prof_callgraph *graph, const prof_sums *sums, prof_value value,
                       bool (*add)(prof_callgraph *, const prof_sums *, uint32_t, uint64_t)) {
    for (uint32_t i = 0; i < prof_table_count(&sums->profile->stacks); i++)
        if (!prof_amount_is_zero(&sums->stacks[i]) &&
            !add(graph, sums, i, prof_value_of(&sums->stacks[i], value)))
            return false;
    return true;
}

int prof_callgraph_make(prof_callgraph *graph, const prof_sums *sums, prof_value value) {
    uint32_t functions = prof_table_count(&sums->profile->functions);
    /* A cycle takes two functions at least. */
    size_t most_nodes = (size_t)functions + functions / 2;
    *graph = (prof_callgraph){.nodes = calloc(most_nodes, sizeof(prof_node)),
                              .node_count = functions,
                              .arcs = {.value_size = sizeof(prof_arc)}};
    if (!graph->nodes)
        return prof_fail_memory();
    for (size_t i = 0; i < most_nodes; i++)
        graph->nodes[i].first_out = graph->nodes[i].first_in = PROF_ABSENT;
    if (!add_stacks(graph, sums, value, add_calls) || !find_cycles(graph, sums->profile) ||
        (graph->node_count > functions && !add_stacks(graph, sums, value, add_cycles)))
        return prof_fail_memory();
    return PROF_OK;
}

void prof_callgraph_free(prof_callgraph *graph) {
    free(graph->nodes);
    prof_table_free(&graph->arcs);
}
