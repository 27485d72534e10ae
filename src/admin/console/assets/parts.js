// Pieces that several panels use.
import { h } from './dom.js';
import { setting } from './format.js';

/** @typedef {import('./dom.js').Child} Child */

/** @type {(key: string, heading: Child[], tools: Child[], ...content: (Child | Child[])[]) => import('./dom.js').Shape} */
export const panel = (key, heading, tools, ...content) =>
  h('section.panel', { key, 'data-panel': key },
    h('div.heading', {}, h('h2', {}, heading), h('div.tools', {}, tools)),
    ...content,
  );

/** @type {(tone: 'good' | 'warn' | 'bad' | 'plain', text: string) => Child} */
export const badge = (tone, text) => h(`span.badge.${tone}`, {}, text);

/**
 * A button that changes something, which a viewer sees but cannot press.
 * @param {Model} model
 * @param {string} label
 * @param {() => unknown} onclick
 * @param {{ of?: string, style?: string }} [options] `of` tells a screen reader which row the button is for.
 */
export function action(model, label, onclick, { of, style } = {}) {
  const disabled = model.overview.caller.role === 'viewer';
  const title = disabled && 'Needs the operator role';
  const props = { type: 'button', onclick, disabled, title, 'aria-label': of && `${label} ${of}` };
  return h(style ? `button.${style}` : 'button', props, label);
}

/**
 * A column whose title starts with `#` holds numbers. One with no title holds buttons.
 * @param {string[]} columns
 * @param {[key: string, ...cells: (Child | Child[])[]][]} rows
 * @param {string} empty What to say when there are no rows.
 */
export function table(columns, rows, empty) {
  if (!rows.length) return h('p.empty', {}, empty);
  const kinds = columns.map((title) => (title.startsWith('#') ? '.number' : title ? '' : '.buttons'));
  const titles = columns.map((title, index) =>
    h(`th${kinds[index]}`, {}, title.replace('#', '') || h('span.unseen', {}, 'Actions')),
  );
  const body = rows.map(([key, ...cells]) =>
    h('tr', { key }, cells.map((cell, index) => h(`td${kinds[index]}`, {}, cell))),
  );
  return h('div.scroll', { tabindex: 0 }, h('table', {}, h('thead', {}, h('tr', {}, titles)), h('tbody', {}, body)));
}

/** @param {Difference[]} changes */
export const differences = (changes) =>
  h('ul.differences', {}, changes.map(({ key, from, to }) =>
    h('li', {}, h('code', {}, key), ' ', h('span', {}, h('del', {}, setting(from)), ' → ', h('ins', {}, setting(to)))),
  ));
