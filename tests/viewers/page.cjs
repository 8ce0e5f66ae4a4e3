// Drives the pages that page.py has written into the folder given, whose figures fixture.c states.
const assert = require('node:assert/strict');
const path = require('node:path');
const { pathToFileURL } = require('node:url');
const { launch } = require('./browser.cjs');

const ROW = 21;
const cases = [];
const test = (name, file, run) => cases.push({ name, file, run });
const addressOf = (file) => `${pathToFileURL(process.argv[2])}/${file}`;
const squeezed = (text) => text.replace(/\s+/g, ' ').trim();

async function expectText(page, selector, expected) {
  const seen = squeezed(await page.locator(selector).innerText());
  if (expected instanceof RegExp) assert.match(seen, expected);
  else assert.equal(seen, expected);
}

async function rowsOf(page, selector) {
  return (await page.locator(`${selector} tbody tr`).allInnerTexts()).map(squeezed);
}

// The place of a frame: a fraction of the graph's width, at a depth.
async function placeOf(page, across, depth) {
  const box = await page.locator('#flame').boundingBox();
  return [box.x + box.width * across, box.y + (depth + 0.5) * ROW];
}

const hover = async (page, ...frame) => page.mouse.move(...(await placeOf(page, ...frame)));
const click = async (page, ...frame) => page.mouse.click(...(await placeOf(page, ...frame)));

// The strongest of red, green and blue near the top of a frame, or grey.
function colourAt(page, across, depth) {
  return page.locator('#flame').evaluate(
    (canvas, [x, y]) => {
      const channels = [
        ...canvas.getContext('2d').getImageData(canvas.width * x, y, 1, 1).data,
      ].slice(0, 3);
      const most = Math.max(...channels);
      return most - Math.min(...channels) < 20
        ? 'grey'
        : ['red', 'green', 'blue'][channels.indexOf(most)];
    },
    [across, depth * ROW + 2],
  );
}

test('the header shows the audit and its warnings', 'known.html', async (page) => {
  await expectText(page, '#audit', /10\.0+ s, 1000 samples/);
  await expectText(page, '#warnings', 'thread 102 blocks SIGPROF');
  await expectText(page, '#legend', 'Guest Generated Native Marker');
  const colours = [];
  for (const frame of [
    [0.2, 4],
    [0.2, 3],
    [0.7, 3],
    [0.79, 3],
  ])
    colours.push(await colourAt(page, ...frame));
  assert.deepEqual(colours, ['blue', 'red', 'green', 'grey']);
});

test('hovering gives the file, the line and real units', 'known.html', async (page) => {
  await hover(page, 0.2, 3);
  await expectText(
    page,
    '#tip',
    'physics Guest · src/game.lua:10 Total 5.00 s · 50.0% of all ' +
      'Self 1.00 s · 10.0% of all Samples 500 Busiest line 12',
  );
});

test('a click zooms, the link keeps the view, and Back undoes it', 'known.html', async (page) => {
  await click(page, 0.2, 2);
  await expectText(page, '#zoomed', 'update 6.50 s · 65.0% of all');
  await page.reload();
  await hover(page, 0.9, 3);
  await expectText(page, '#tip', /^walk .* 1\.50 s · 15\.0% of all · 23\.1% of the zoom/);
  await page.click('#reset');
  await expectText(page, '#zoomed', 'All 10.0 s');
  await page.goBack();
  await page.locator('#zoomed', { hasText: 'update' }).waitFor();
});

test('search counts each stack once, and takes text or a pattern', 'known.html', async (page) => {
  const shares = {
    WALK: '1.50 s · 15.0%',
    'physics|sqrt': '7.00 s · 70.0%',
    '[gc]': '500 ms · 5.0%',
    '((': 'no match',
    sqrt: '6.00 s · 60.0%',
  };
  for (const [query, share] of Object.entries(shares)) {
    await page.fill('#search', query);
    await expectText(page, '#matched', share);
  }
  assert.deepEqual(await rowsOf(page, '#functions'), ['sqrt 6.00 s 60.0% 6.00 s 60.0%']);
  for (const match of ['sqrt 4.00 s · 40.0% of all', 'sqrt 2.00 s · 20.0% of all']) {
    await page.keyboard.press('Enter');
    await expectText(page, '#zoomed', match);
  }
});

test('the table sorts, and counts recursion once', 'known.html', async (page) => {
  assert.deepEqual((await rowsOf(page, '#functions')).slice(0, 2), [
    'sqrt 6.00 s 60.0% 6.00 s 60.0%',
    'walk game.lua:10 1.50 s 15.0% 1.50 s 15.0%',
  ]);
  await page.click('#sort-total');
  assert.equal((await rowsOf(page, '#functions'))[0], 'main – 8.00 s 80.0%');
  await page.click('#sort-total');
  assert.equal((await rowsOf(page, '#functions'))[0], '[gc] 500 ms 5.0% 500 ms 5.0%');
});

test('a chosen function shows its callers, callees and lines', 'known.html', async (page) => {
  await page.click('#functions >> text=sqrt');
  assert.deepEqual(await rowsOf(page, '#callers'), [
    'physics game.lua:10 4.00 s 66.7%',
    'compress 2.00 s 33.3%',
  ]);
  await page.click('#callers >> text=physics');
  assert.deepEqual(await rowsOf(page, '#callees'), ['sqrt 4.00 s 80.0%']);
  assert.deepEqual(await rowsOf(page, '#lines'), ['game.lua:12 5.00 s 100%']);
});

test('modes and values switch', 'known.html', async (page) => {
  await page.click('#modes-alloc');
  assert.equal(
    (await rowsOf(page, '#functions'))[0],
    'load game.lua:10 3.00 MiB 75.0% 3.00 MiB 75.0%',
  );
  await page.click('#values-count');
  await expectText(page, '#zoomed', 'All 1,100 objects');
  assert.equal((await rowsOf(page, '#functions'))[0], 'draw game.lua:10 1,000 90.9% 1,000 90.9%');
  await page.click('#modes-wall');
  await page.selectOption('[aria-label=state]', 'blocked');
  await expectText(page, '#zoomed', 'All 12.0 s');
});

test('threads and labels filter and split', 'known.html', async (page) => {
  await page.selectOption('#split', 'thread');
  await click(page, 0.9, 1);
  await page.reload();
  await expectText(page, '#zoomed', '[thread worker (101)] 2.00 s · 20.0% of all');
  await page.selectOption('#split', '');
  await page.selectOption('[aria-label=tenant]', 'acme');
  await expectText(page, '#zoomed', 'All 2.00 s');
  await page.selectOption('[aria-label=thread]', 'main (100)');
  await page.click('text=Clear the filters');
  await page.locator('#zoomed', { hasText: '10.0 s' }).waitFor();
});

test("reversing merges a function's callers", 'known.html', async (page) => {
  await page.click('#direction-1');
  await hover(page, 0.1, 1);
  await expectText(page, '#tip', /^sqrt .* Total 6\.00 s/);
  await hover(page, 0.5, 2);
  await expectText(page, '#tip', /^compress .* Total 2\.00 s/);
});

test('hidden native frames are charged to their callers', 'known.html', async (page) => {
  await page.check('#hide');
  assert.deepEqual((await rowsOf(page, '#functions')).slice(0, 2), [
    'physics game.lua:10 5.00 s 50.0% 5.00 s 50.0%',
    '[native] 2.00 s 20.0% 2.00 s 20.0%',
  ]);
});

test('the keyboard reaches frames, modes and the theme', 'known.html', async (page) => {
  const press = async (...keys) => {
    for (const key of keys) await page.keyboard.press(key);
  };
  await press('ArrowDown', 'ArrowDown', 'ArrowRight', 'Enter');
  await expectText(page, '#zoomed', 'draw 1.50 s · 15.0% of all');
  await press('Backspace');
  await expectText(page, '#zoomed', 'main 8.00 s · 80.0% of all');
  await press('Escape', 'm', 't');
  await expectText(page, '#zoomed', 'All 20.0 s');
  assert.equal(await page.getAttribute('html', 'data-theme'), 'dark');
});

test('zooming to a deep frame brings its callees into sight', 'deep.html', async (page) => {
  await page.fill('#search', 'level150');
  await page.keyboard.press('Enter');
  await hover(page, 0.5, 3);
  await expectText(page, '#tip', /^level151 /);
  await page.click('#reset');
  await hover(page, 0.5, 1);
  await expectText(page, '#tip', /^level0 /);
});

test('a narrow window needs no sideways scrolling', 'known.html', async (page) => {
  await page.setViewportSize({ width: 360, height: 700 });
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360);
});

test('dragging on the timeline chooses a span', 'timed.html', async (page) => {
  const box = await page.locator('#timeline').boundingBox();
  await page.mouse.move(box.x + box.width * 0.501, box.y + 9);
  await page.mouse.down();
  await page.mouse.move(box.x - 5, box.y + 9);
  await page.mouse.up();
  assert.deepEqual((await rowsOf(page, '#functions')).slice(0, 2).sort(), [
    'early 1.00 s 50.0% 1.00 s 50.0%',
    'late 1.00 s 50.0% 1.00 s 50.0%',
  ]);
});

test(
  'a damaged link shows the whole profile',
  'known.html#mode=x&zoom=99.%&chosen=length&sort=y&span=1-2&split=z&value=w',
  (page) => expectText(page, '#zoomed', 'All 10.0 s'),
);

for (const file of ['empty.html', 'bare.html']) {
  test(`${file} says that it has no samples`, file, (page) =>
    expectText(page, '#empty', /^No samples .*Try/),
  );
}

test('names stay text', 'hostile.html#split=thread', async (page) => {
  await expectText(page, '#zoomed', 'All 10.0 s');
  await expectText(page, '#title', '<!--<script><img src=x onerror=alert(2)>');
  for (const name of [
    '</script><script>alert(1)</script>',
    'say "hi" \'there\' \\',
    'café 🔥',
    'line\\x0abreak',
    '\\x1b[31mred',
    'broken \\xff\\xc3(',
    '__proto__',
  ]) {
    assert.ok((await page.innerText('#functions')).includes(name), name);
  }
  await click(page, 0.05, 3);
  assert.equal(await page.locator('img, script').count(), 2);
});

test('a diff colours real changes alone', 'diff.html', async (page) => {
  await expectText(page, '#zoomed', 'All 61.0 s → 60.1 s −900 ms');
  const colours = [];
  for (const across of [0.3, 0.65, 0.85]) colours.push(await colourAt(page, across, 3));
  assert.deepEqual(colours, ['red', 'grey', 'blue']);
  assert.deepEqual((await rowsOf(page, '#functions')).slice(0, 2), [
    'blit −10.0 s −50% −10.0 s −50%',
    'physics game.lua:10 +9.00 s +30% +9.00 s +30%',
  ]);
  await hover(page, 0.65, 3);
  await expectText(page, '#tip', /^walk .* Before 10\.0 s After 10\.1 s .* within noise$/);
});

test('a diff of shares is in points', 'shares.html', async (page) => {
  assert.match((await rowsOf(page, '#functions'))[1], /^physics game\.lua:10 \+15\.7 pt/);
});

test('speedscope opens our file with our totals', 'known.html', async (page) => {
  const viewer = path.join(
    path.dirname(require.resolve('speedscope/package.json')),
    'dist/release/index.html',
  );
  page.removeAllListeners('console');
  await page.goto(`${pathToFileURL(viewer)}#view=sandwich`);
  await page.setInputFiles('input[type=file]', path.join(process.argv[2], 'known.speedscope.json'));
  const row = page.locator('tr', { hasText: 'physics' });
  assert.match(squeezed(await row.innerText()), /^5\.00s \(63%\) 1\.00s \(13%\)/);
});

async function runCase(page, { name, file, run }) {
  const complaints = [];
  const listeners = {
    console: (message) => message.type() === 'error' && complaints.push(message.text()),
    pageerror: (error) => complaints.push(error.stack || error.message),
    request: (request) =>
      /^(file|data|blob):/.test(request.url()) || complaints.push(request.url()),
  };
  Object.entries(listeners).forEach(([event, listener]) => page.on(event, listener));
  try {
    await page.setViewportSize({ width: 1200, height: 800 });
    // The query makes it a fresh load, not a move within the last page.
    await page.goto(addressOf(file.replace('.html', `.html?${encodeURIComponent(name)}`)));
    assert.deepEqual(complaints, []);
    await run(page);
    assert.deepEqual(complaints, []);
    console.log(`ok ${name}`);
  } catch (error) {
    console.log(`FAILED ${name}\n${error.stack}\n${complaints.join('\n')}`);
    process.exitCode = 1;
  }
  Object.entries(listeners).forEach(([event, listener]) => page.off(event, listener));
}

(async () => {
  const browser = await launch();
  const page = await browser.newPage({
    reducedMotion: 'reduce',
    colorScheme: 'light',
    offline: true,
  });
  page.setDefaultTimeout(60000);
  for (const each of cases) await runCase(page, each);
  await browser.close();
})();
