// The view's state, which lives in the address, and what changes it.
import { byId } from './text.js';
import {
  childrenOf,
  comparison,
  functions,
  matchingNodes,
  modes,
  profile,
  searchTree,
  selectTree,
  sumFunctions,
} from './model.js';
import { readTheme } from './colours.js';
import { moveCursor, showFlame, startFlame } from './flame.js';
import { showChosen, showFunctions } from './tables.js';
import { showTimeline, startTimeline } from './timeline.js';
import { canHide, facetsFor, showControls, showPosition } from './controls.js';

const NO_MODE = {
  name: '',
  unit: 'samples',
  counted: 'samples',
  samples: [],
  total: 0,
  lines: profile.warnings.map((warning) => ({ warning })),
};
const darkPreferred = matchMedia('(prefers-color-scheme: dark)');
const view = {};
const lastInputs = {};
let state = {};

// Whether a part's inputs differ from those that it was last drawn with.
function changed(part, ...inputs) {
  const same = lastInputs[part]?.every((input, index) => input === inputs[index]);
  lastInputs[part] = inputs;
  return !same;
}

function shapeOf(mode) {
  const facets = facetsFor(mode);
  const values = comparison
    ? ['before', 'after']
    : mode.counted !== 'samples' || profile.view.value
      ? ['count']
      : [];
  const span = /^(\d+)-(\d+)$/.exec(state.span);
  return {
    value: values.includes(state.value) ? state.value : '',
    reverse: Boolean(state.reverse),
    hide: canHide && Boolean(state.hide),
    split: facets.includes(state.split) && state.split,
    filters: facets.map((facet) => [facet, state[`only ${facet}`]]).filter(([, value]) => value),
    span: span && mode.samples.some((sample) => sample.time) ? span.slice(1).map(Number) : null,
  };
}

const stepOf = (fn) =>
  fn.added ? encodeURIComponent(fn.name).replaceAll('.', '%2E') : String(fn.id);

// Follows the address's path of functions for as long as this tree has it.
function findZoom() {
  let node = view.tree.root;
  for (const step of state.zoom?.split('.') ?? []) {
    const child = childrenOf(view.tree, node).find((each) => stepOf(each.fn) === step);
    if (!child) break;
    node = child;
  }
  return node;
}

function applyTheme() {
  const dark = state.theme ? state.theme === 'dark' : darkPreferred.matches;
  document.documentElement.dataset.theme = dark ? 'dark' : 'light';
  byId('theme').textContent = dark ? 'Light' : 'Dark';
  if (changed('theme', dark)) readTheme();
  return dark;
}

function render() {
  const focused = document.activeElement.id;
  const dark = applyTheme();
  const mode =
    modes.find((each) => each.name === state.mode) ??
    modes.find((each) => each.total) ??
    modes[0] ??
    NO_MODE;
  const shape = shapeOf(mode);
  const sort = /^-?(name|self|total)$/.test(state.sort) ? state.sort : 'self';
  if (changed('tree', mode, JSON.stringify(shape))) {
    view.tree = selectTree(mode, shape);
    view.sums = sumFunctions(view.tree);
  }
  if (changed('matches', view.tree, state.search))
    view.matches = searchTree(view.tree, state.search);
  view.zoom = findZoom();
  view.chosen = functions[Number(state.chosen || NaN)];
  if (changed('controls', view.tree, dark)) showControls(view, shape, state, update);
  if (changed('functions', view.tree, view.matches, sort, dark)) showFunctions(view, sort, update);
  byId('search').value = state.search ?? '';
  showPosition(view, shape.span);
  showTimeline(view.tree, shape.span);
  // Finding callers reads every stack, which must not hold up a zoom.
  showFlame({ ...view }, () => {
    if (changed('chosen', view.tree, view.matches, view.chosen, sort, dark))
      showChosen(view, update);
  });
  // A control that was made anew keeps the keyboard.
  if (focused) byId(focused)?.focus();
}

function readAddress() {
  state = { ...profile.view, ...Object.fromEntries(new URLSearchParams(location.hash.slice(1))) };
  render();
}

function update(changes, how = 'pushState') {
  // A path of functions means nothing in a tree of another shape.
  const reshaped = ['reverse', 'hide', 'split'].some((key) => key in changes);
  state = { ...state, ...(reshaped && { zoom: '' }), ...changes };
  const kept = Object.entries(state).filter(([key, value]) => value !== (profile.view[key] ?? ''));
  try {
    history[how](null, '', `#${new URLSearchParams(kept)}`);
  } catch {
    // A sandboxed frame has no address to keep; the view changes all the same.
  }
  render();
}

function zoomTo(node) {
  const steps = [];
  for (let each = node; each.parent; each = each.parent) steps.unshift(stepOf(each.fn));
  update({
    zoom: steps.join('.'),
    chosen: node.parent && !node.fn.added ? String(node.fn.id) : '',
  });
}

function zoomToMatch(way) {
  const nodes = view.matches ? matchingNodes(view.tree, view.matches) : [];
  const at = nodes.indexOf(view.zoom);
  if (nodes.length) zoomTo(nodes.at(at < 0 ? Math.min(way, 0) : (at + way) % nodes.length));
}

const toggle = (key) => update({ [key]: state[key] ? '' : '1' });
const KEYS = {
  '/': () => byId('search').select(),
  '?': () => byId('help').showModal(),
  n: () => zoomToMatch(1),
  N: () => zoomToMatch(-1),
  m: () => update({ mode: modes[(modes.indexOf(view.tree.mode) + 1) % modes.length]?.name ?? '' }),
  r: () => toggle('reverse'),
  h: () => canHide && toggle('hide'),
  t: () => update({ theme: applyTheme() ? 'light' : 'dark' }, 'replaceState'),
  Backspace: () => view.zoom.parent && zoomTo(view.zoom.parent),
  Escape: () =>
    update(
      state.search
        ? { search: '' }
        : view.zoom.parent
          ? { zoom: '', chosen: '' }
          : { span: '', chosen: '' },
    ),
};

function onKey(event) {
  const { key, target } = event;
  if (
    event.ctrlKey ||
    event.metaKey ||
    event.altKey ||
    byId('help').open ||
    target.tagName === 'SELECT'
  )
    return;
  if (target.id === 'search') {
    if (key === 'Enter') zoomToMatch(event.shiftKey ? -1 : 1);
    if (key === 'Escape') target.blur();
    if (key !== 'Escape') return;
  }
  const action = key.startsWith('Arrow') && !target.closest('aside') ? moveCursor : KEYS[key];
  if (!action) return;
  event.preventDefault();
  action(key);
}

document.body.classList.toggle('comparison', Boolean(comparison));
byId('title').textContent = profile.title || 'Profile';
document.title = `${profile.title || 'Profile'} · runtime-prof`;
byId('search').oninput = (event) => update({ search: event.target.value }, 'replaceState');
byId('hide').onchange = () => toggle('hide');
byId('reset').onclick = () => update({ zoom: '', span: '', chosen: '' });
byId('theme').onclick = KEYS.t;
byId('show-help').onclick = KEYS['?'];
byId('help').onclick = () => byId('help').close();
darkPreferred.onchange = render;
addEventListener('keydown', onKey);
addEventListener('popstate', readAddress);
startFlame(zoomTo);
startTimeline(update);
readAddress();
