// The browser's half of page.py. Usage: node page.cjs PAGE.html FILE.speedscope.json
const path = require('node:path');
const { pathToFileURL } = require('node:url');
const { launch } = require('../tests/viewers/browser.cjs');

const [ours, theirs] = process.argv.slice(2);
const LOADS = 3;
const median = (values) => values.sort((a, b) => a - b)[values.length >> 1];

function print(name, values) {
  const [middle, most] = [median(values), Math.max(...values)].map(Math.round);
  console.log(`${name}: median ${middle} ms, worst ${most} ms`);
}

// The page's clock, once what is pending has been drawn.
const afterPaint = (page) =>
  page.evaluate(
    () =>
      new Promise((done) => {
        requestAnimationFrame(() => setTimeout(() => done(performance.now())));
      }),
  );

// In the page: the time from an event to the frame that shows its result.
function respond([kind, ...values]) {
  const start = performance.now();
  if (kind === 'click') {
    const canvas = document.getElementById('flame');
    const { left, top, width } = canvas.getBoundingClientRect();
    const [clientX, clientY] = [left + values[0] * width, top + (values[1] + 0.5) * 21];
    canvas.dispatchEvent(new MouseEvent('click', { clientX, clientY }));
  } else if (kind === 'key') {
    document.body.dispatchEvent(new KeyboardEvent('keydown', { key: values[0], bubbles: true }));
  } else {
    document.getElementById('search').value = values[0];
    document.getElementById('search').dispatchEvent(new Event('input'));
  }
  return new Promise((done) => {
    requestAnimationFrame(() => setTimeout(() => done(performance.now() - start)));
  });
}

async function timeEvents(page, name, events) {
  const times = [];
  for (const event of events) {
    times.push(await page.evaluate(respond, event));
    await page.waitForSelector('#flame[aria-busy=false]');
  }
  print(name, times);
}

async function timeSpeedscope(page) {
  const folder = path.dirname(require.resolve('speedscope/package.json'));
  await page.goto(`${pathToFileURL(path.join(folder, 'dist/release/index.html'))}#view=left-heavy`);
  const start = await afterPaint(page);
  await page.setInputFiles('input[type=file]', theirs);
  await page.waitForFunction(() => document.querySelectorAll('canvas').length > 1);
  return (await afterPaint(page)) - start;
}

(async () => {
  const browser = await launch();
  const page = await browser.newPage({ viewport: { width: 1440, height: 900 }, offline: true });
  page.setDefaultTimeout(120000);
  const loads = [];
  for (let load = 0; load < LOADS; load++) {
    await page.goto(`${pathToFileURL(ours)}?${load}`);
    loads.push(await afterPaint(page));
  }
  print('open and draw', loads);
  await timeEvents(
    page,
    'zoom',
    [2, 3, 5, 8, 12].flatMap((depth) => [
      ['click', 0.01, depth],
      ['key', 'Escape'],
    ]),
  );
  await timeEvents(
    page,
    'search',
    ['e', 'er', 'ion_1', ''].map((text) => ['search', text]),
  );
  await timeEvents(page, 'reverse', [
    ['key', 'r'],
    ['key', 'r'],
  ]);
  const peer = await timeSpeedscope(page);
  const ratio = (peer / median(loads)).toFixed(1);
  console.log(`speedscope, open and draw: ${Math.round(peer)} ms, ${ratio} times ours`);
  await browser.close();
})();
