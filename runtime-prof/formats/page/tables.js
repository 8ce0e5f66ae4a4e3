// The flat table, and the callers, callees and lines of the chosen function.
import {
  byId,
  difference,
  element,
  growth,
  percent,
  quantity,
  small,
  spelled,
  swatch,
} from './text.js';
import { comparison, functions, sumNeighbours, verdictOf } from './model.js';
import { functionColour } from './colours.js';
import { placeOf, pointAtFunction } from './flame.js';

const PAGE_ROWS = 100;
const NOTHING = { before: 0, after: 0 };
export const VERDICT_CLASSES = { 1: 'grew', 0: 'noise', '-1': 'shrank' };

// What a table is sorted by: the weight, or in a comparison the size of the change.
const sizeOf = (sum = NOTHING) => Math.abs(sum.after - sum.before);

function figureCell(tree, sum = NOTHING, whole = tree.root.after, verdict = undefined) {
  const style = `--share:${Math.min(1, sizeOf(sum) / whole)}`;
  if (!sum.before && !sum.after) return element('td', { className: 'noise' }, '–');
  if (!comparison) {
    return element(
      'td',
      { style },
      quantity(sum.after, tree.unit),
      ' ',
      small(percent(sum.after, whole)),
    );
  }
  const title = `${spelled(sum.before, tree.unit)} → ${spelled(sum.after, tree.unit)}`;
  return element(
    'td',
    { style, title, className: VERDICT_CLASSES[verdict] ?? '' },
    difference(sum.before, sum.after, tree.unit),
    ' ',
    small(growth(sum.before, sum.after)),
  );
}

const shortPlace = (fn, line) => (line ? `${fn.file.split('/').pop()}:${line}` : '');

function functionRow(fn, update, ...cells) {
  const row = element(
    'tr',
    {
      onclick: () => update({ chosen: fn.id }),
      onmouseenter: () => pointAtFunction(fn),
      onmouseleave: () => pointAtFunction(null),
    },
    element(
      'td',
      { title: `${fn.name}\n${placeOf(fn)}` },
      element(
        'button',
        {},
        !comparison && swatch(functionColour(fn)),
        fn.name,
        ' ',
        small(shortPlace(fn, fn.line)),
      ),
    ),
    ...cells,
  );
  row.dataset.id = fn.id;
  return row;
}

// A table that makes its rows a page at a time.
function pagedTable(headings, items, makeRow, pageRows) {
  const body = element('tbody', {});
  const addPage = () => {
    const shown = body.rows.length + pageRows;
    body.append(...items.slice(body.rows.length, shown).map(makeRow));
    if (shown >= items.length) return;
    const more = element(
      'tr',
      {
        onclick: () => {
          more.remove();
          addPage();
        },
      },
      element(
        'td',
        { className: 'noise' },
        element('button', {}, `${quantity(items.length - shown)} more…`),
      ),
    );
    body.append(more);
  };
  addPage();
  return element('table', {}, element('thead', {}, element('tr', {}, ...headings)), body);
}

// sort is a column's name, with a minus before it for the other way round.
export function showFunctions({ tree, sums, matches }, sort, update) {
  const column = sort.replace('-', '');
  const way = sort === column ? 1 : -1;
  const heading = (name, text) =>
    element(
      'th',
      {
        ariaSort:
          name !== column ? null : (name === 'name') === (way === 1) ? 'ascending' : 'descending',
      },
      element(
        'button',
        { id: `sort-${name}`, onclick: () => update({ sort: sort === name ? `-${name}` : name }) },
        text,
      ),
    );
  const keyOf = (id) => ({
    id,
    self: sizeOf(sums.self.get(id)),
    total: sizeOf(sums.total.get(id)),
  });
  const order =
    column === 'name'
      ? (a, b) => (functions[a.id].name < functions[b.id].name ? -1 : 1)
      : (a, b) => b[column] - a[column] || b.total - a.total;
  const ids = [...sums.total.keys()]
    .filter((id) => !matches || matches[id])
    .map(keyOf)
    .sort((a, b) => way * order(a, b))
    .map((key) => key.id);
  const cell = (id, name) =>
    figureCell(
      tree,
      sums[name].get(id),
      undefined,
      comparison && verdictOf(tree, functions[id], name),
    );
  const suffix = comparison ? ' change' : '';
  byId('functions').replaceChildren(
    pagedTable(
      [
        heading('name', 'Function'),
        heading('self', `Self${suffix}`),
        heading('total', `Total${suffix}`),
      ],
      ids,
      (id) => functionRow(functions[id], update, cell(id, 'self'), cell(id, 'total')),
      PAGE_ROWS,
    ),
  );
}

function neighbourTable(title, sums, makeRow) {
  const items = [...sums].sort((a, b) => sizeOf(b[1]) - sizeOf(a[1]));
  const headings = [element('th', {}, title), element('th', {})];
  return items.length
    ? Object.assign(pagedTable(headings, items, makeRow, 12), { id: title.toLowerCase() })
    : '';
}

export function showChosen({ tree, sums, chosen }, update) {
  for (const row of byId('functions').querySelectorAll('[data-id]')) {
    row.className = row.dataset.id === String(chosen?.id) ? 'current' : '';
  }
  const total = sums.total.get(chosen?.id);
  byId('chosen').hidden = !total;
  byId('hint').hidden = Boolean(total);
  if (!total) return;
  const { callers, callees, lines } = sumNeighbours(tree, chosen);
  const cell = (sum) => figureCell(tree, sum, Math.max(total.before, total.after));
  const neighbourRow = ([id, sum]) => functionRow(functions[id], update, cell(sum));
  const lineRow = ([line, sum]) =>
    element('tr', {}, element('td', {}, shortPlace(chosen, line)), cell(sum));
  const figure = (sum = NOTHING) =>
    (comparison ? `${spelled(sum.before, tree.unit)} → ` : '') + spelled(sum.after, tree.unit);
  byId('chosen').replaceChildren(
    element(
      'div',
      {},
      element('h2', {}, chosen.name),
      small(placeOf(chosen)),
      element('div', {}, `Total ${figure(total)} · self ${figure(sums.self.get(chosen.id))}`),
    ),
    neighbourTable('Callers', callers, neighbourRow),
    neighbourTable('Callees', callees, neighbourRow),
    neighbourTable('Lines', lines, lineRow),
  );
}
