// The header, the toolbar and the legend, drawn from the view.
import { byId, difference, element, growth, percent, small, spelled, swatch } from './text.js';
import {
  ALL,
  MARK,
  NATIVE,
  comparison,
  facetName,
  facetsOf,
  functions,
  modes,
  profile,
  verdictOf,
} from './model.js';
import { KINDS, changeColour, kindColour } from './colours.js';
import { VERDICT_CLASSES } from './tables.js';
import { timeText } from './timeline.js';

const MOST_OPTIONS = 500;
const EMPTY_HINTS = {
  alloc: 'Nothing was allocated, or too little for the interval. Try a smaller alloc-interval.',
  live: 'No sampled allocation was still held.',
  lock: 'No thread had to wait for a lock.',
  cpu: 'Try a longer run or a shorter interval, or wall mode if the program mostly waits.',
};

const capital = (word) => word[0].toUpperCase() + word.slice(1);
const kindsPresent = new Set(functions.map((fn) => fn.kind));
export const canHide =
  !comparison && kindsPresent.has(NATIVE) && [1, 2].some((kind) => kindsPresent.has(kind));

function showChoice(id, key, options, current, update) {
  byId(id).hidden = !options.length;
  byId(id).replaceChildren(
    ...options.map(([value, ...label]) =>
      element(
        'button',
        {
          id: `${id}-${value}`,
          ariaPressed: String(value === current),
          onclick: () => update({ [key]: value }),
        },
        ...label,
      ),
    ),
  );
}

function showHeader(mode, update) {
  const figure = (each) =>
    comparison ? growth(each.before, each.total) : spelled(each.total, each.unit);
  const tabs = modes.map((each) => [each.name, each.title, small(figure(each))]);
  showChoice('modes', 'mode', tabs, mode.name, update);
  const lines = (kind) => mode.lines.map((line) => line?.[kind]).filter(Boolean);
  byId('audit').replaceChildren(...lines('fact').map((line) => small(line)));
  byId('warnings').replaceChildren(...lines('warning').map((line) => element('li', {}, line)));
}

function valueOptions(mode) {
  if (comparison)
    return [
      ['', 'Both'],
      ['before', 'Before'],
      ['after', 'After'],
    ];
  if (mode.counted === 'samples' && !profile.view.value) return [];
  return [
    ['', mode.unit === 'nanoseconds' ? 'Time' : capital(mode.unit)],
    ['count', capital(mode.counted)],
  ];
}

function selector(key, name, options, current, update) {
  const select = element(
    'select',
    {
      id: key,
      ariaLabel: name,
      className: current ? 'set' : '',
      onchange: () => update({ [key]: select.value }),
    },
    ...options.map(([value, text]) => new Option(text, value)),
  );
  select.value = current ?? '';
  return select;
}

function showFilters(mode, state, update) {
  const splits = mode.facets.map(([facet]) => [facet, `Split by ${facetName(facet)}`]);
  const filters = mode.facets.map(([facet, values]) =>
    selector(
      `only ${facet}`,
      facetName(facet),
      [
        ['', `Any ${facetName(facet)}`],
        ...values
          .slice(0, MOST_OPTIONS)
          .map(([value, weight]) => [value, `${value} · ${percent(weight, mode.total)}`]),
      ],
      state[`only ${facet}`],
      update,
    ),
  );
  if (splits.length)
    filters.push(selector('split', 'Split', [['', 'No split'], ...splits], state.split, update));
  byId('filters').replaceChildren(...filters);
}

function showLegend(sums) {
  const kinds = new Set([...sums.total.keys()].map((id) => functions[id].kind));
  const entries = comparison
    ? [
        ['Grew', changeColour(0.4)],
        ['Shrank', changeColour(-0.4)],
        ['Within noise', changeColour(0)],
      ]
    : [1, 2, NATIVE, MARK]
        .filter((kind) => kinds.has(kind))
        .map((kind) => [KINDS[kind], kindColour(kind)]);
  byId('legend').replaceChildren(...entries.map(([name, colour]) => small(swatch(colour), name)));
}

function showEmpty(mode, empty) {
  const filtered = mode.total > 0;
  for (const part of document.querySelectorAll('#graph, aside')) part.hidden = empty;
  byId('tools').hidden = empty && !filtered;
  byId('empty').hidden = !empty;
  const hint = filtered
    ? 'None passes these filters.'
    : (EMPTY_HINTS[mode.name] ?? 'Try a longer run or a shorter interval.');
  byId('empty').replaceChildren(
    element('h2', {}, 'No samples'),
    element('p', {}, hint),
    filtered
      ? element(
          'button',
          {
            onclick: () => {
              location.hash = `mode=${mode.name}`;
            },
          },
          'Clear the filters',
        )
      : '',
  );
}

// The facets of a mode, found once. The threads of two runs have nothing in common.
export function facetsFor(mode) {
  mode.facets ??= comparison ? [] : facetsOf(mode);
  return mode.facets.map(([facet]) => facet);
}

export function showControls({ tree, sums }, shape, state, update) {
  showHeader(tree.mode, update);
  showChoice(
    'direction',
    'reverse',
    [
      ['', 'Top down'],
      ['1', 'Reversed'],
    ],
    shape.reverse ? '1' : '',
    update,
  );
  showChoice('values', 'value', valueOptions(tree.mode), shape.value, update);
  showFilters(tree.mode, state, update);
  byId('hiding').hidden = !canHide;
  byId('hide').checked = shape.hide;
  showLegend(sums);
  showEmpty(tree.mode, !tree.root.width);
}

export function showPosition({ tree, zoom, matches }, span) {
  const { root, unit } = tree;
  const facts = comparison
    ? [`${spelled(zoom.before, unit)} → ${spelled(zoom.after, unit)}`]
    : [spelled(zoom.after, unit), zoom.parent && `${percent(zoom.after, root.after)} of all`];
  if (span) facts.push(`from ${timeText(span[0])} to ${timeText(span[1])}`);
  const className =
    comparison && !zoom.parent ? VERDICT_CLASSES[verdictOf(tree, ALL, 'total')] : '';
  byId('reset').hidden = !zoom.parent && !span;
  byId('zoomed').replaceChildren(
    element('b', {}, zoom.parent ? zoom.fn.name : 'All'),
    ' ',
    small(facts.filter(Boolean).join(' · ')),
    ' ',
    comparison ? element('span', { className }, difference(zoom.before, zoom.after, unit)) : '',
  );
  const matched = matches
    ? root.rows.reduce((sum, row) => sum + (row.matched ? row.width : 0), 0)
    : 0;
  const size = comparison ? '' : `${spelled(matched, unit)} · `;
  byId('matched').value = !matches
    ? ''
    : matched
      ? size + percent(matched, root.width)
      : 'no match';
}
