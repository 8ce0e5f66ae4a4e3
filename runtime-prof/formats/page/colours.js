// The colours of frames: by kind in a profile, by change in a comparison.
import { MARK, comparison, verdictOf } from './model.js';

export const KINDS = ['Native', 'Guest', 'Generated', 'Marker'];
// For each kind but markers: the middle hue, how far a function strays from it, and the saturation.
const KIND_HUES = [
  [207, 15, 60],
  [31, 13, 94],
  [140, 20, 50],
];
const PROPERTIES = 'text faint ink neutral accent wash match lightness saturation'.split(' ');

export const theme = {};
const functionColours = new Map();

export function readTheme() {
  const style = getComputedStyle(document.documentElement);
  for (const name of PROPERTIES) theme[name] = style.getPropertyValue(`--${name}`).trim();
  functionColours.clear();
}

function shade(hue, saturation, depth) {
  return `hsl(${hue} ${saturation * theme.saturation}% ${theme.lightness - depth}%)`;
}

// From -1 to 1, and the same for the same text in every profile.
function scatter(text = '') {
  let hash = 7;
  for (let at = 0; at < text.length; at++) hash = Math.imul(hash ^ text.charCodeAt(at), 0x9e3779b1);
  return hash / 2 ** 31;
}

export function kindColour(kind, place = 0, name = 0) {
  if (kind === MARK) return theme.neutral;
  const [hue, spread, saturation] = KIND_HUES[kind];
  return shade(hue + (spread * (place + name)) / 2, saturation, 3 * name);
}

export function functionColour(fn) {
  if (!functionColours.has(fn)) {
    functionColours.set(fn, kindColour(fn.kind, scatter(fn.file || fn.module), scatter(fn.name)));
  }
  return functionColours.get(fn);
}

// The change runs from -1, gone, to 1, new.
export function changeColour(change) {
  if (!change) return theme.neutral;
  const strength = Math.min(1, Math.sqrt(2 * Math.abs(change)));
  return shade(change > 0 ? 4 : 214, 35 + 60 * strength, 16 * strength - 10);
}

// Whether a frame's change goes the way of a real change in its function.
export function isReal(tree, node) {
  const sign = Math.sign(node.after - node.before);
  return (
    sign !== 0 && ['self', 'total'].some((column) => verdictOf(tree, node.fn, column) === sign)
  );
}

export function nodeColour(tree, node) {
  if (!comparison) return functionColour(node.fn);
  const change = (node.after - node.before) / Math.max(node.after, node.before);
  return changeColour(isReal(tree, node) ? change : 0);
}
