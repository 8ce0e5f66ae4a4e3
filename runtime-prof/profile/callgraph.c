/* Building the call graph. Cycles are its strongly connected components, found
 * by Tarjan's method with the path kept in the heap: a graph may be deeper than
 * the host's stack. */
#include "profile/callgraph.h"

#include <stdlib.h>

typedef struct builder {
    prof_callgraph *graph;
    const prof_sums *sums;
    /* By location: the arc that it took last. Most call sites have one callee,
     * so this spares nearly every search of the table. */
    prof_arc **last_arcs;
    uint32_t stack; /* the one being added */
    uint64_t weight;
} builder;

/* NULL without memory. */
static prof_arc *find_arc(prof_callgraph *graph, uint32_t caller, uint32_t callee) {
    const uint32_t ends[] = {caller, callee};
    uint32_t number = prof_table_add(&graph->arcs, ends, sizeof ends);
    if (number == PROF_ABSENT)
        return NULL;
    prof_arc *arc = prof_arc_at(graph, number);
    if (!arc->last_stack) {
        *arc = (prof_arc){.caller = caller,
                          .callee = callee,
                          .next_out = graph->nodes[caller].first_out,
                          .next_in = graph->nodes[callee].first_in};
        graph->nodes[caller].first_out = graph->nodes[callee].first_in = number;
    }
    return arc;
}

static bool add_to_arc(const builder *self, prof_arc *arc) {
    if (arc && arc->last_stack != self->stack + 1) {
        arc->weight += self->weight;
        arc->last_stack = self->stack + 1;
    }
    return arc != NULL;
}

static bool add_calls(const builder *self, const uint32_t *frames, size_t depth) {
    const uint32_t *function_of = self->sums->function_of;
    for (size_t i = 1; i < depth; i++) {
        prof_arc **arc = &self->last_arcs[frames[i]];
        uint32_t callee = function_of[frames[i - 1]];
        if (!*arc || (*arc)->callee != callee)
            *arc = find_arc(self->graph, function_of[frames[i]], callee);
        if (!add_to_arc(self, *arc))
            return false;
    }
    return true;
}

/* Adds the stack to the cycles that it passes through, and its ways in and out of them. */
static bool add_cycles(const builder *self, const uint32_t *frames, size_t depth) {
    prof_callgraph *graph = self->graph;
    const uint32_t *function_of = self->sums->function_of;
    for (size_t i = 0; i < depth; i++) {
        uint32_t cycle = graph->nodes[function_of[frames[i]]].cycle;
        if (!cycle)
            continue;
        prof_node *node = &graph->nodes[cycle];
        node->self += i == 0 ? self->weight : 0;
        node->total += node->last_stack != self->stack + 1 ? self->weight : 0;
        node->last_stack = self->stack + 1;
        uint32_t callee = function_of[frames[i > 0 ? i - 1 : i]];
        uint32_t caller = function_of[frames[i + 1 < depth ? i + 1 : i]];
        if (graph->nodes[callee].cycle != cycle &&
            !add_to_arc(self, find_arc(graph, cycle, callee)))
            return false;
        if (graph->nodes[caller].cycle != cycle &&
            !add_to_arc(self, find_arc(graph, caller, cycle)))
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

static bool add_stacks(builder *self, prof_value value,
                       bool (*add)(const builder *, const uint32_t *, size_t)) {
    const prof_profile *profile = self->sums->profile;
    for (self->stack = 0; self->stack < prof_table_count(&profile->stacks); self->stack++) {
        const prof_amount *amount = &self->sums->stacks[self->stack];
        size_t depth;
        const uint32_t *frames = prof_stack_at(profile, self->stack, &depth);
        self->weight = prof_value_of(amount, value);
        if (!prof_amount_is_zero(amount) && !add(self, frames, depth))
            return false;
    }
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
    uint32_t locations = prof_table_count(&sums->profile->locations);
    builder self = {
        .graph = graph, .sums = sums, .last_arcs = calloc(locations, sizeof(prof_arc *))};
    bool good = self.last_arcs && add_stacks(&self, value, add_calls) &&
                find_cycles(graph, sums->profile) &&
                (graph->node_count == functions || add_stacks(&self, value, add_cycles));
    free(self.last_arcs);
    return good ? PROF_OK : prof_fail_memory();
}

void prof_callgraph_free(prof_callgraph *graph) {
    free(graph->nodes);
    prof_table_free(&graph->arcs);
}
