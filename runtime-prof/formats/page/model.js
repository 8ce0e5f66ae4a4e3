// The profile as html.c wrote it, and the sums over it. Nothing here draws.
//
// A site is a line of a function under a chain of callers, so one site stands for a stack.
// A row is a sample that the view keeps. In a comparison, context 1 is before and 2 is after.
import { byId } from './text.js';

export const profile = JSON.parse(byId('profile').textContent);
export const comparison = profile.comparison;
export const NATIVE = 0;
export const MARK = 3;

function records(flat, width, make) {
  return Array.from({ length: flat.length / width }, (_, index) =>
    make(flat.slice(index * width, (index + 1) * width), index),
  );
}

export const functions = records(profile.functions, 5, ([name, file, module, line, kind], id) => ({
  id,
  name: profile.strings[name],
  file: profile.strings[file],
  module: profile.strings[module],
  line,
  kind,
}));
export const ALL = { id: -1, name: 'all', kind: MARK };

const siteParents = [-1];
const siteFunctions = [0];
const siteLines = [0];
for (let at = 0; at < profile.sites.length; at += 3) {
  siteParents.push(siteParents.length - profile.sites[at]);
  siteFunctions.push(profile.sites[at + 1]);
  siteLines.push(profile.sites[at + 2]);
}

// The site of a frame that the page adds. Its function is known in links by name, not by number.
const markSites = new Map();
function markSite(name) {
  if (!markSites.has(name)) {
    markSites.set(name, siteParents.push(0) - 1);
    siteFunctions.push(functions.push({ id: functions.length, name, kind: MARK, added: true }) - 1);
    siteLines.push(0);
  }
  return markSites.get(name);
}

const named = (name, id) => (id ? `${name} ${name ? `(${id})` : id}`.trim() : name);
const contexts = profile.contexts.map(
  ([process, processName, thread, threadName, ...labels]) =>
    new Map([
      ['process', named(processName, process)],
      ['thread', named(threadName, thread)],
      ...records(labels, 2, ([key, value]) => [`label ${key}`, value]),
    ]),
);

export const modes = profile.modes.map((mode) => {
  const samples = records(
    mode.samples,
    7,
    ([site, context, blocked, weight, count, taken, time]) => ({
      site,
      context,
      blocked,
      weight,
      count,
      taken,
      time,
    }),
  );
  const sum = (context) =>
    samples.reduce(
      (total, sample) => total + (!comparison || sample.context === context ? sample.weight : 0),
      0,
    );
  return { ...mode, samples, total: sum(2), before: sum(1) };
});

// A facet is something to filter or split by: the state, process, thread or a label.
export function facetOf(sample, facet) {
  if (facet === 'state') return sample.blocked ? 'blocked' : 'running';
  return contexts[sample.context].get(facet) || 'none';
}

export const facetName = (facet) => facet.replace(/^label /, '');

const addTo = (map, key, value) => map.set(key, (map.get(key) ?? 0) + value);
const largestFirst = (map) => [...map].sort((a, b) => b[1] - a[1]);

// The facets that tell the mode's samples apart, each with its values and their weights.
export function facetsOf(mode) {
  const facets = new Set(['state']);
  for (const context of new Set(mode.samples.map((sample) => sample.context))) {
    for (const facet of contexts[context].keys()) facets.add(facet);
  }
  return [...facets]
    .map((facet) => {
      const weights = new Map();
      for (const sample of mode.samples) addTo(weights, facetOf(sample, facet), sample.weight);
      return [facet, largestFirst(weights)];
    })
    .filter(([facet, values]) => values.length > 1 || facet.startsWith('label '));
}

// The sites of a sample, outermost first.
function pathOf(sample, shape) {
  const path = [];
  for (let site = sample.site; site > 0; site = siteParents[site]) {
    if (!shape.hide || functions[siteFunctions[site]].kind !== NATIVE) path.push(site);
  }
  if (!path.length) path.push(markSite('[native]'));
  return path.reverse();
}

function rowOf(sample, mode, shape) {
  const row = { sample, path: pathOf(sample, shape), before: 0, after: 0, matched: false };
  const side = comparison && sample.context === 1 ? 'before' : 'after';
  row[side] = shape.value === 'count' ? sample.count : sample.weight;
  if (comparison?.shares) row[side] /= (side === 'before' ? mode.before : mode.total) || 1;
  row.width =
    shape.value === 'before' || shape.value === 'after' ? row[shape.value] : row.before + row.after;
  if (shape.split) {
    row.group = markSite(`[${facetName(shape.split)} ${facetOf(sample, shape.split)}]`);
  }
  return row;
}

function newNode(fn, parent) {
  const depth = parent ? parent.depth + 1 : 0;
  return { fn, parent, depth, rows: [], start: 0, width: 0, before: 0, after: 0, children: null };
}

function addRow(node, row) {
  node.rows.push(row);
  node.width += row.width;
  node.before += row.before;
  node.after += row.after;
}

// The samples of a mode that pass the filters, as the root of a tree.
export function selectTree(mode, shape) {
  const root = newNode(ALL, null);
  const [from, to] = shape.span ?? [0, Infinity];
  const passing = mode.samples.filter((sample) =>
    shape.filters.every(([facet, value]) => facetOf(sample, facet) === value),
  );
  for (const sample of passing) {
    if (sample.time >= from && sample.time <= to) addRow(root, rowOf(sample, mode, shape));
  }
  const counted = shape.value === 'count' ? mode.counted : mode.unit;
  const unit = comparison?.shares ? 'share' : counted;
  return { mode, root, passing, unit, reverse: shape.reverse };
}

// The site at a depth of the tree, or undefined past the end of the row's stack.
function siteAt(tree, row, depth) {
  if (row.group && depth === 1) return row.group;
  const index = depth - (row.group ? 2 : 1);
  return row.path[tree.reverse ? row.path.length - 1 - index : index];
}

// A node's children, widest first. They are found only when asked for, so a
// large profile costs no more than the frames that are wide enough to see.
export function childrenOf(tree, node) {
  if (node.children) return node.children;
  const found = new Map();
  for (const row of node.rows) {
    const site = siteAt(tree, row, node.depth + 1);
    if (!site) continue;
    const id = siteFunctions[site];
    if (!found.has(id)) found.set(id, newNode(functions[id], node));
    addRow(found.get(id), row);
  }
  node.children = [...found.values()]
    .filter((child) => child.width > 0)
    .sort((a, b) => b.width - a.width || a.fn.id - b.fn.id);
  node.children.reduce((start, child) => (child.start = start) + child.width, node.start);
  return node.children;
}

// For siblings taken together: the width that reaches each depth from theirs, and that matches.
export function crowdOf(nodes) {
  const crowd = { count: nodes.length, matched: 0, outline: [] };
  const ending = new Map();
  let width = 0;
  for (const { rows, depth } of nodes) {
    for (const row of rows) {
      addTo(ending, row.path.length + (row.group ? 1 : 0) - depth, row.width);
      width += row.width;
      if (row.matched) crowd.matched += row.width;
    }
  }
  for (let below = 0; ending.size; ending.delete(below++)) {
    crowd.outline.push(width);
    width -= ending.get(below) ?? 0;
  }
  return crowd;
}

// What a node's own frame holds: its samples, its self weight and its busiest line.
export function detailOf(tree, node) {
  const lines = new Map();
  const detail = { taken: 0, self: 0 };
  for (const row of node.rows) {
    const site = node.depth && siteAt(tree, row, node.depth);
    detail.taken += row.sample.taken;
    if (site === row.path.at(-1)) detail.self += row.after;
    if (siteLines[site]) addTo(lines, siteLines[site], row.width);
  }
  return { ...detail, line: largestFirst(lines)[0]?.[0] };
}

function tally(sums, key, row) {
  let sum = sums.get(key);
  if (!sum) sums.set(key, (sum = { before: 0, after: 0, last: null }));
  // A recursive stack counts once.
  if (sum.last === row) return;
  sum.last = row;
  sum.before += row.before;
  sum.after += row.after;
}

// The self and total sums of each function, by its number.
export function sumFunctions(tree) {
  const sums = { self: new Map(), total: new Map() };
  for (const row of tree.root.rows) {
    tally(sums.self, siteFunctions[row.path.at(-1)], row);
    for (const site of row.path) tally(sums.total, siteFunctions[site], row);
  }
  return sums;
}

// The sums of a function's callers and callees, by their numbers, and of its lines.
export function sumNeighbours(tree, fn) {
  const sums = { callers: new Map(), callees: new Map(), lines: new Map() };
  for (const row of tree.root.rows) {
    const path = row.path;
    for (let at = 0; at < path.length; at++) {
      if (siteFunctions[path[at]] !== fn.id) continue;
      if (at > 0) tally(sums.callers, siteFunctions[path[at - 1]], row);
      if (at + 1 < path.length) tally(sums.callees, siteFunctions[path[at + 1]], row);
      if (siteLines[path[at]]) tally(sums.lines, siteLines[path[at]], row);
    }
  }
  return sums;
}

// Text that some name holds is taken literally, so [gc] and operator+ need no escapes.
function matcher(query) {
  const literal = (fn) => fn.name.toLowerCase().includes(query.toLowerCase());
  if (functions.some(literal)) return literal;
  try {
    const pattern = new RegExp(query, 'i');
    return (fn) => pattern.test(fn.name);
  } catch {
    return literal;
  }
}

// Marks the rows that hold a match, and returns whether each function matches; null for no query.
export function searchTree(tree, query) {
  if (!query) return null;
  const matches = functions.map(matcher(query));
  const holds = (site) => matches[siteFunctions[site]];
  for (const row of tree.root.rows)
    row.matched = row.path.some(holds) || (row.group && holds(row.group));
  return matches;
}

// The outermost nodes that match, widest first.
export function matchingNodes(tree, matches) {
  const found = [];
  for (const pending = [tree.root]; pending.length; ) {
    const node = pending.pop();
    if (matches[node.fn.id]) found.push(node);
    else if (node.rows.some((row) => row.matched))
      childrenOf(tree, node).forEach((child) => pending.push(child));
  }
  return found.sort((a, b) => b.width - a.width);
}

// In a comparison: 1 or -1 if the function's self or total really grew or shrank, otherwise 0.
export function verdictOf(tree, fn, column) {
  return comparison.verdicts[tree.mode.name][fn.id]?.[column === 'self' ? 0 : 1] ?? 0;
}
