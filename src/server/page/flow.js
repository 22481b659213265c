// One flow: its schedule, its steps, its runs, and the slots that got none.

import { get } from './api.js';
import { h } from './dom.js';
import { capital, count, slotTime, words } from './format.js';
import { history } from './history.js';
import { runButton } from './launch.js';
import { card, cause, facts, problemBadge, slot } from './parts.js';
import { graph } from './picture.js';

/** @import { ItemsLeft, Listing, Picture, Screen, View } from './api.js' */

/** @typedef {{first: string, last: string, count: number, outcome: string, reason: string}} Passed */
/** @typedef {{coming: string[], passed: Passed[], items: ItemsLeft, picture: Picture, source: string}} Details */
/** @typedef {Listing & Details} Flow */

/**
 * @param {string} name
 * @param {Screen} screen
 * @returns {View}
 */
export function flowView(name, screen) {
  /** @type {Flow} */
  let flow;
  const runs = history(name, screen);
  return {
    title: name,
    async load() {
      [flow] = await Promise.all([get(`flows/${encodeURIComponent(name)}`), runs.load()]);
      return 2000;
    },
    draw: () => [
      h('div', 'heading',
        h('div', {}, h('h1', {}, name, flow.problem && problemBadge(flow)), h('p', 'muted', flow.description)),
        h('div', 'actions', !flow.is_broken && runButton(name, 'primary'))),
      flow.problem && h('div', 'failed', cause(flow.problem)),
      !flow.is_broken && [triggers(flow), graph(flow.picture)],
      flow.passed.length > 0 && folded('Slots without a run', passed(flow)),
      folded('Source', [h('p', 'muted inset', flow.file), h('pre', 'source', flow.source)]),
      runs.draw(),
    ],
  };
}

/** @param {Flow} flow */
function triggers({ flow, schedule, cron, timezone, next, coming, catch_up, overlap, webhook, items }) {
  const slots = coming.map((time) => slotTime(time, timezone));
  return card('Starts', null, facts({
    Schedule: schedule ? [capital(schedule), h('small', {}, h('code', {}, cron.join(' · ')))] : !webhook && 'By hand',
    Zone: timezone,
    Next: next && h('div', { title: slots.join('\n') }, slot(next, timezone)),
    'Catch up': schedule && words(catch_up),
    Overlap: schedule && words(overlap),
    Webhook: webhook && h('code', {}, `POST /hooks/${encodeURIComponent(flow)}`),
    'For the next run': items.unfinished && count(items.unfinished, 'item'),
    Parked: items.parked && count(items.parked, 'item'),
  }));
}

/**
 * @param {string} title
 * @param {import('./dom.js').Child} content
 */
function folded(title, content) {
  return h('details', { class: 'card', 'data-key': title }, h('summary', {}, title), content);
}

/** @param {Flow} flow */
function passed({ passed: stretches, timezone }) {
  const row = (/** @type {Passed} */ { first, last, count: number, outcome, reason }) => h('tr', {},
    h('td', {}, `${count(number, 'slot')} ${outcome}`),
    h('td', {}, slotTime(first, timezone), number > 1 && ` to ${slotTime(last, timezone)}`),
    h('td', 'muted', reason));
  return h('table', {}, h('tbody', {}, stretches.map(row)));
}
