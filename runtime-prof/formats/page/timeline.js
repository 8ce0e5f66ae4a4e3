// The strip that shows weight over time, where times were kept, and chooses a span of it.
// A sample's time is in microseconds and at least 1; 0 means that it has none.
import { byId, prepareCanvas, quantity } from './text.js';
import { theme } from './colours.js';

const BAR_HEIGHT = 32;
const strip = byId('timeline');
let timed = [];
let lastTime = 1;
let chosenSpan = null;

export const timeText = (time) => quantity(time * 1000, 'nanoseconds');

function drawStrip(span) {
  if (strip.hidden) return;
  const width = strip.clientWidth;
  const context = prepareCanvas(strip, width, strip.clientHeight);
  const bars = new Float64Array(Math.ceil(Math.min(width / 6, timed.length / 8)));
  for (const { time, weight } of timed)
    bars[Math.ceil((time / lastTime) * bars.length) - 1] += weight;
  const tallest = Math.max(...bars);
  const [left, right] = (span ?? [0, lastTime]).map((time) => (time / lastTime) * width);
  const step = width / bars.length;
  context.fillStyle = theme.wash;
  if (span) context.fillRect(left, 0, right - left, BAR_HEIGHT);
  context.globalAlpha = 0.5;
  bars.forEach((weight, index) => {
    const middle = (index + 0.5) * step;
    context.fillStyle = middle >= left && middle <= right ? theme.accent : theme.faint;
    context.fillRect(index * step, BAR_HEIGHT, step - 1, (-BAR_HEIGHT * weight) / tallest);
  });
  context.globalAlpha = 1;
  context.fillStyle = theme.faint;
  ['left', 'center', 'right'].forEach((align, index) => {
    context.textAlign = align;
    context.fillText(timeText((lastTime * index) / 2), (width * index) / 2, BAR_HEIGHT + 10);
  });
}

export function showTimeline(tree, span) {
  timed = tree.passing.filter((sample) => sample.time);
  lastTime = tree.mode.samples.reduce((last, sample) => Math.max(last, sample.time), 1);
  chosenSpan = span;
  strip.hidden = lastTime === 1;
  drawStrip(span);
}

export function startTimeline(update) {
  let anchor = null;
  const timeAt = (x) => Math.round(Math.max(1, Math.min(1, x / strip.clientWidth) * lastTime));
  const spanTo = (event) => [timeAt(anchor), timeAt(event.offsetX)].sort((a, b) => a - b);
  strip.onpointerdown = (event) => {
    anchor = event.offsetX;
    strip.setPointerCapture(event.pointerId);
  };
  strip.onpointermove = (event) => event.buttons && anchor !== null && drawStrip(spanTo(event));
  strip.onpointerup = (event) => {
    if (anchor !== null)
      update({ span: Math.abs(event.offsetX - anchor) > 3 ? spanTo(event).join('-') : '' });
    anchor = null;
  };
  new ResizeObserver(() => drawStrip(chosenSpan)).observe(strip);
}
