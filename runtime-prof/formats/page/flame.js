// The flame graph, root on top. The canvas is only as tall as its window, and scrolling redraws it.
import {
  byId,
  difference,
  element,
  growth,
  percent,
  prepareCanvas,
  quantity,
  small,
  spelled,
  swatch,
} from './text.js';
import { ALL, MARK, childrenOf, comparison, crowdOf, detailOf } from './model.js';
import { KINDS, functionColour, isReal, nodeColour, theme } from './colours.js';

const ROW = 21;
const ZOOM_MILLISECONDS = 160;
const canvas = byId('flame');
const scroller = byId('scroller');
const tip = byId('tip');

// What is shown: the tree, the zoomed node, the matches and the chosen function.
let scene = null;
// The part of the root's width that fills the canvas, and the frames wide enough to see there.
let range = [0, 1];
let boxes = [];
let cursor = null;
let pointedFunction = null;
let animation = 0;

// Each box is a frame, or a row of a crowd: siblings too narrow to draw, with all that they call.
function layOut() {
  const width = canvas.clientWidth;
  const scale = width / (range[1] - range[0]);
  const pixel = (value) => Math.max(0, Math.min(width, (value - range[0]) * scale));
  const add = (node, depth, size, crowd) => {
    const [left, right] = [pixel(node.start), pixel(node.start + size)];
    return right - left > 0.4 && boxes.push({ node, depth, left, right, crowd });
  };
  boxes = [];
  add(scene.tree.root, 0, scene.tree.root.width);
  for (const { node, depth, crowd } of boxes) {
    if (crowd) continue;
    const children = childrenOf(scene.tree, node);
    // Children come widest first.
    let wide = 0;
    for (; children[wide]?.width * scale >= 1; wide++)
      add(children[wide], depth + 1, children[wide].width);
    const first = children[wide];
    if (!first || first.start > range[1] || node.start + node.width < range[0]) continue;
    if (first.crowd?.matches !== scene.matches) {
      first.crowd = { ...crowdOf(children.slice(wide)), matches: scene.matches };
    }
    first.crowd.outline.every((size, below) => add(first, depth + 1 + below, size, first.crowd));
  }
}

// The name if it fits; else without its package path and arguments; else cut short.
function fitted(context, name, room) {
  const fits = (text) => text.length * 2 < room && context.measureText(text).width <= room;
  if (fits(name)) return name;
  const short = name
    .slice(0, 400)
    .replace(/^[\w./-]+\/(?=\w)/, '')
    .replace(/(?<=\w)\(.+\)( const)?$/, '');
  if (fits(short)) return short;
  let length = Math.floor((short.length * room) / context.measureText(short).width);
  while (length > 1 && !fits(`${short.slice(0, length)}…`)) length--;
  return length > 1 ? `${short.slice(0, length)}…` : '';
}

function drawLabel(context, node, left, middle, room) {
  const name = fitted(context, node.fn.name, room);
  context.fillText(name, left, middle);
  if (room < 110 || room - context.measureText(name).width < 70) return;
  const figure = comparison
    ? growth(node.before, node.after)
    : quantity(node.after, scene.tree.unit);
  context.globalAlpha *= 0.75;
  context.fillText(figure, left + room - context.measureText(figure).width, middle);
}

function drawCrowd(context, { node, depth, left, right, crowd }, top) {
  const width = Math.max(right - left - 1, 0.7);
  context.globalAlpha = 0.35;
  context.fillStyle = comparison ? theme.neutral : functionColour(node.fn);
  context.fillRect(left, top, width, ROW - 1);
  if (depth > node.depth) return;
  context.globalAlpha = 1;
  context.fillStyle = theme.match;
  if (scene.matches)
    context.fillRect(left, top, (width * crowd.matched) / crowd.outline[0], ROW - 1);
  context.fillStyle = theme.text;
  if (width > 150)
    context.fillText(`${quantity(crowd.count)} narrow frames`, left + 5, top + ROW / 2);
}

function drawFrame(context, { node, left, right }, top) {
  const width = Math.max(right - left - 1, 0.7);
  const matched = scene.matches?.[node.fn.id];
  const pointed = node === cursor || node.fn === pointedFunction;
  const faded = !pointed && (node.depth < scene.zoom.depth || (scene.matches && !matched));
  context.globalAlpha = faded ? 0.4 : 1;
  const colour = matched ? theme.match : nodeColour(scene.tree, node);
  context.fillStyle = colour;
  if (width < 6 && !pointed) {
    context.fillRect(left, top, width, ROW - 1);
    return;
  }
  context.beginPath();
  context.roundRect(left, top, width, ROW - 1, 3);
  context.fill();
  if (pointed || node.fn === scene.chosen) {
    context.strokeStyle = pointed ? theme.text : theme.faint;
    context.beginPath();
    context.roundRect(left + 0.5, top + 0.5, Math.max(width - 1, 0), ROW - 2, 2.5);
    context.stroke();
  }
  context.globalAlpha = faded ? 0.8 : 1;
  context.fillStyle = faded || colour === theme.neutral ? theme.text : theme.ink;
  if (width > 28) drawLabel(context, node, left + 5, top + ROW / 2, width - 10);
}

function paint() {
  const height = scroller.clientHeight;
  const scrolled = scroller.scrollTop;
  canvas.style.height = `${height}px`;
  const context = prepareCanvas(canvas, canvas.clientWidth, height);
  for (const box of boxes) {
    const top = box.depth * ROW - scrolled;
    if (top > -ROW && top < height) (box.crowd ? drawCrowd : drawFrame)(context, box, top);
  }
}

function redraw() {
  if (!scene) return;
  layOut();
  const needed = (boxes.reduce((deepest, box) => Math.max(deepest, box.depth), 0) + 2) * ROW;
  scroller.style.setProperty('--needed', `${needed}px`);
  // Keeping the height that is scrolled to stops the graph from jumping when it gets shallower.
  byId('extent').style.height = `${Math.max(needed, scroller.scrollTop + scroller.clientHeight)}px`;
  paint();
}

function scrollTo(top) {
  byId('extent').style.height = `${top + scroller.clientHeight}px`;
  scroller.scrollTop = top;
}

// Where to scroll for a node to be in sight, and no further down than a fraction of the window.
function scrollFor(node, lowest) {
  const below = node.depth * ROW - scroller.scrollTop;
  const inSight = below >= 0 && (below + ROW <= lowest * scroller.clientHeight || node.depth < 8);
  return inSight ? scroller.scrollTop : Math.max(0, (node.depth - 2) * ROW);
}

// Calls settled once the zoom has come to rest, unless another view follows first.
export function showFlame(next, settled) {
  const moved = scene?.zoom !== next.zoom;
  const glide =
    moved && scene?.tree === next.tree && !matchMedia('(prefers-reduced-motion)').matches;
  const target = [next.zoom.start, next.zoom.start + next.zoom.width];
  const from = glide ? range : target;
  const began = performance.now();
  if (scene?.tree !== next.tree) cursor = null;
  scene = next;
  pointedFunction = null;
  tip.hidden = true;
  const [scrolled, scrollTarget] = [scroller.scrollTop, scrollFor(next.zoom, 0.6)];
  cancelAnimationFrame(animation);
  const step = () => {
    const left = glide ? Math.max(0, 1 - (performance.now() - began) / ZOOM_MILLISECONDS) ** 3 : 0;
    range = target.map((end, side) => end + (from[side] - end) * left);
    if (moved && scrolled !== scrollTarget)
      scrollTo(scrollTarget + (scrolled - scrollTarget) * left);
    redraw();
    canvas.ariaBusy = String(left > 0);
    if (left) animation = requestAnimationFrame(step);
    else settled();
  };
  step();
}

export function pointAtFunction(fn) {
  pointedFunction = fn;
  paint();
}

export function placeOf(fn) {
  const source = fn.file && fn.line ? `${fn.file}:${fn.line}` : fn.file;
  return [fn.kind !== MARK && KINDS[fn.kind], source, fn.module].filter(Boolean).join(' · ');
}

function factsOf(node) {
  const { tree, zoom } = scene;
  const detail = detailOf(tree, node);
  const share = (value) =>
    `${spelled(value, tree.unit)} · ${percent(value, tree.root.after)} of all`;
  if (comparison) {
    const change = difference(node.before, node.after, tree.unit);
    const verdict = isReal(tree, node) ? 'the function really changed' : 'within noise';
    return {
      Before: spelled(node.before, tree.unit),
      After: spelled(node.after, tree.unit),
      Change: `${change} (${growth(node.before, node.after)}) · ${verdict}`,
    };
  }
  const inZoom = zoom.parent && node.depth > zoom.depth;
  return {
    Total: share(node.after) + (inZoom ? ` · ${percent(node.after, zoom.after)} of the zoom` : ''),
    Self: detail.self && share(detail.self),
    Samples: detail.taken && quantity(detail.taken),
    'Busiest line': detail.line && String(detail.line),
  };
}

function fillTip(node) {
  const facts = Object.entries(factsOf(node)).filter(([, text]) => text);
  tip.replaceChildren(
    element(
      'div',
      {},
      swatch(nodeColour(scene.tree, node)),
      element('b', {}, node.fn.name.slice(0, 1000)),
    ),
    small(node.fn !== ALL && placeOf(node.fn)),
    element(
      'dl',
      {},
      ...facts.flatMap(([name, text]) => [element('dt', {}, name), element('dd', {}, text)]),
    ),
  );
}

function pointAt(node, x, y) {
  if (node && (node !== cursor || tip.hidden)) fillTip(node);
  tip.hidden = !node;
  if (node !== cursor) {
    cursor = node;
    paint();
  }
  if (!node) return;
  const below = y + 18 + tip.offsetHeight < innerHeight;
  tip.style.left = `${Math.max(4, Math.min(x + 12, innerWidth - tip.offsetWidth - 8))}px`;
  tip.style.top = `${below ? y + 18 : y - 14 - tip.offsetHeight}px`;
}

function nodeUnder({ offsetX, offsetY }) {
  const depth = Math.floor((offsetY + scroller.scrollTop) / ROW);
  return boxes.find(
    (box) =>
      box.depth === depth && box.node.depth === depth && box.left <= offsetX && offsetX < box.right,
  )?.node;
}

function neighbour(node, key) {
  if (key === 'ArrowUp') return node.parent;
  if (key === 'ArrowDown') return boxes.find((box) => box.node.parent === node)?.node;
  const row = boxes
    .filter((box) => box.depth === node.depth && box.node.depth === node.depth)
    .map((box) => box.node);
  return row[row.indexOf(node) + (key === 'ArrowLeft' ? -1 : 1)];
}

export function moveCursor(key) {
  const from = boxes.some((box) => box.node === cursor) ? cursor : scene.zoom;
  const node = neighbour(from, key) ?? from;
  scroller.focus();
  scrollTo(scrollFor(node, 1));
  redraw();
  const frame = canvas.getBoundingClientRect();
  const left = boxes.find((box) => box.node === node)?.left ?? 0;
  pointAt(node, frame.left + left, frame.top + (node.depth + 0.5) * ROW - scroller.scrollTop);
}

export function startFlame(zoomTo) {
  canvas.onmousemove = (event) => {
    pointAt(nodeUnder(event), event.clientX, event.clientY);
    canvas.style.cursor = cursor ? 'pointer' : '';
  };
  canvas.onmouseleave = () => pointAt(null);
  canvas.onclick = (event) => nodeUnder(event) && zoomTo(nodeUnder(event));
  scroller.onkeydown = (event) => event.key === 'Enter' && cursor && zoomTo(cursor);
  scroller.onscroll = paint;
  new ResizeObserver(redraw).observe(scroller);
}
