// The doubts of all runs. Those that are ticked get one answer together.

import { get, post } from './api.js';
import { h } from './dom.js';
import { Filters } from './filters.js';
import { count, exact } from './format.js';
import { button, toast } from './parts.js';
import { recall } from './place.js';

/** @import { OpenStep, Screen, View } from './api.js' */

/** @typedef {OpenStep & {run: string, flow: string}} Doubt */

/** A tick belongs to one sending, so it does not pass to a later one. @param {Doubt} doubt */
const keyOf = ({ run, attempt }) => `${run} ${attempt}`;

/**
 * @param {Screen} screen
 * @returns {View}
 */
export function doubtsView(screen) {
  /** @type {{doubts: Doubt[], count: number}} */
  let open;
  const filters = new Filters(screen);
  /** @type {Set<string>} */
  const ticks = new Set();
  const ticked = () => open.doubts.filter((doubt) => ticks.has(keyOf(doubt)));

  /** @param {Doubt[]} doubts */
  const box = (doubts) => {
    const checked = doubts.every((doubt) => ticks.has(keyOf(doubt)));
    const onchange = () => {
      doubts.forEach((doubt) => (checked ? ticks.delete(keyOf(doubt)) : ticks.add(keyOf(doubt))));
      screen.redraw();
    };
    return h('input', { type: 'checkbox', checked, onchange });
  };
  const answer = (/** @type {string} */ label, /** @type {string} */ decision) => button(label, async () => {
    const doubts = ticked().map(({ run, attempt }) => ({ run, attempt }));
    if (!doubts.length) throw new Error('first tick the doubts that this answers');
    if (!confirm(`Answer "${label}" for ${count(doubts.length, 'doubt')}?`)) return;
    const { stuck } = await post('doubts', { decision, doubts }).finally(screen.reload);
    toast([`${count(doubts.length, 'doubt')} answered.`, ...stuck].join('\n'), !stuck.length);
  }, { decides: true });
  const row = (/** @type {Doubt} */ doubt) => h('label', { class: 'doubt', 'data-key': keyOf(doubt) },
    box([doubt]),
    h('div', {},
      h('strong', {}, doubt.item ?? doubt.step),
      h('small', {}, `${doubt.flow} · `, doubt.item && `${doubt.step} · `, exact(doubt.since), ' · run ',
        h('a', { class: 'id', href: `#/runs/${doubt.run}` }, doubt.run)),
      h('p', 'muted', doubt.what)));

  return {
    title: 'Doubts',
    async load() {
      [open] = await Promise.all([get('doubts', { flow: recall('flow') }), filters.loadFlows()]);
      return 2000;
    },
    draw: () => [
      h('div', 'heading',
        h('div', {},
          h('h1', {}, 'Doubts'),
          h('p', 'muted', 'These were sent, with no known outcome. Check the other side, then tick and answer.')),
        filters.flow()),
      h('section', 'card', open.doubts.length ? [
        h('header', {},
          h('label', 'all', box(open.doubts),
            open.count > open.doubts.length ? `The first ${open.doubts.length} of ${open.count}` : `All ${open.count}`),
          h('div', 'actions', answer('They happened', 'done'), answer('They did not: try again', 'not_done'))),
        open.doubts.map(row),
      ] : h('p', 'empty', 'Nothing is in doubt.')),
    ],
  };
}
