// The colours of frames: by kind in a profile, by change in a comparison.
import { comparison, verdictOf } from './model.js';

export const KINDS = ['Native', 'Guest', 'Generated', 'Marker'];
// For each kind: the middle hue, how far a function's own strays from it, and the saturation.
const KIND_HUES = [
  [207, 15, 60],
  [32, 13, 94],
  [140, 20, 50],
  [225, 0, 7],
];

export const theme = {};
const functionColours = new Map();

export function readTheme() {
  const style = getComputedStyle(document.documentElement);
  for (const name of [
    'text',
    'faint',
    'line',
    'accent',
    'wash',
    'match',
    'lightness',
    'saturation',
  ]) {
    theme[name] = style.getPropertyValue(`--${name}`).trim();
  }
  functionColours.clear();
}

// A depth above 0 stands out more from the page, in either theme.
function shade(hue, saturation, depth) {
  const lightness = Number(theme.lightness) + (theme.lightness > 50 ? -depth : depth);
  return `hsl(${hue} ${saturation * theme.saturation}% ${lightness}%)`;
}

// From -1 to 1, and the same for the same text in every profile.
function scatter(text = '') {
  let hash = 7;
  for (let at = 0; at < text.length; at++) hash = Math.imul(hash ^ text.charCodeAt(at), 0x9e3779b1);
  return hash / 2 ** 31;
}

export function kindColour(kind, place = 0, name = 0) {
  const [hue, spread, saturation] = KIND_HUES[kind];
  return shade(hue + (spread * (place + name)) / 2, saturation, spread ? 3 * name : -7);
}

export function functionColour(fn) {
  if (!functionColours.has(fn)) {
    functionColours.set(fn, kindColour(fn.kind, scatter(fn.file || fn.module), scatter(fn.name)));
  }
  return functionColours.get(fn);
}

// The change runs from -1, gone, to 1, new.
export function changeColour(change) {
  if (!change) return shade(225, 7, -10);
  const strength = Math.min(1, Math.sqrt(2 * Math.abs(change)));
  return shade(change > 0 ? 4 : 214, 35 + 60 * strength, 20 * strength - 11);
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
