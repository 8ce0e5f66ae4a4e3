// The browser's half of page.py. Usage: node page.cjs PAGE.html FILE.speedscope.json
const path = require('node:path');
const { pathToFileURL } = require('node:url');
const { launch } = require('../tests/viewers/browser.cjs');

const [ours, theirs] = process.argv.slice(2);
const LOADS = 3;
const median = (values) => values.sort((a, b) => a - b)[values.length >> 1];
const column = (runs, name) => runs.map((run) => run[name]);

function print(name, runs) {
  const figures = (key) => {
    const values = column(runs, key);
    return `median ${Math.round(median(values))} ms, worst ${Math.round(Math.max(...values))} ms`;
  };
  console.log(`${name}: ${figures('wall')}; main thread's CPU ${figures('cpu')}`);
}

// Returns a function that runs an action, which gives its own wall time, and adds the CPU time of
// the page's thread. That holds on a busy machine.
async function meterFor(page) {
  const session = await page.context().newCDPSession(page);
  await session.send('Performance.enable', { timeDomain: 'threadTicks' });
  const read = async () => {
    const { metrics } = await session.send('Performance.getMetrics');
    return 1000 * metrics.find(({ name }) => name === 'ThreadTime').value;
  };
  return async (action) => {
    const start = await read();
    const wall = await action();
    return { wall, cpu: (await read()) - start };
  };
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

async function timeEvents(page, measure, name, events) {
  const runs = [];
  for (const event of events) {
    runs.push(await measure(() => page.evaluate(respond, event)));
    await page.waitForSelector('#flame[aria-busy=false]');
  }
  print(name, runs);
}

// A fresh tab, already at a file, so that the next one loads in the thread that is measured.
async function openTab(browser, file) {
  const page = await browser.newPage({ viewport: { width: 1440, height: 900 }, offline: true });
  page.setDefaultTimeout(120000);
  await page.goto(file);
  return [page, await meterFor(page)];
}

async function timeOurs(browser) {
  const loads = [];
  let page, measure;
  for (let load = 0; load < LOADS; load++) {
    await page?.close();
    [page, measure] = await openTab(browser, `${pathToFileURL(path.dirname(ours))}/`);
    loads.push(
      await measure(() => page.goto(`${pathToFileURL(ours)}`).then(() => afterPaint(page))),
    );
  }
  print('open and draw', loads);
  const zooms = [2, 3, 5, 8, 12].flatMap((depth) => [
    ['click', 0.1, depth],
    ['key', 'Escape'],
  ]);
  await timeEvents(page, measure, 'zoom', zooms);
  await timeEvents(
    page,
    measure,
    'search',
    ['e', 'n', '12', ''].map((text) => ['search', text]),
  );
  await timeEvents(page, measure, 'reverse', [
    ['key', 'r'],
    ['key', 'r'],
  ]);
  await page.close();
  return median(column(loads, 'cpu'));
}

async function timeSpeedscope(browser) {
  const folder = path.dirname(require.resolve('speedscope/package.json'));
  const viewer = pathToFileURL(path.join(folder, 'dist/release/index.html'));
  const [page, measure] = await openTab(browser, `${viewer}#view=left-heavy`);
  const run = await measure(async () => {
    const start = await afterPaint(page);
    await page.setInputFiles('input[type=file]', theirs);
    await page.waitForFunction(() => document.querySelectorAll('canvas').length > 1);
    return (await afterPaint(page)) - start;
  });
  print('speedscope, open and draw', [run]);
  return run.cpu;
}

(async () => {
  const browser = await launch();
  const own = await timeOurs(browser);
  console.log(
    `speedscope takes ${((await timeSpeedscope(browser)) / own).toFixed(1)} times our CPU`,
  );
  await browser.close();
})();
