// One flow: its schedule, its steps, its runs, and the slots that got none.

import { get, post } from './api.js';
import { destinations } from './destinations.js';
import { h } from './dom.js';
import { capital, count, slotTime, words } from './format.js';
import { history } from './history.js';
import { runButton } from './launch.js';
import { proposals } from './mends.js';
import { ago, button, card, cause, facts, folded, pausedBadge, problemBadge, slot } from './parts.js';
import { graph } from './picture.js';

/** @import { ItemsLeft, Listing, Picture, Screen, View } from './api.js' */

/** @typedef {{first: string, last: string, count: number, outcome: string, reason: string}} Passed */
/** @typedef {{coming: string[], passed: Passed[], items: ItemsLeft, picture: Picture, source: string}} Details */
/** @typedef {Listing & Details} Flow */

/** Counting takes the server a while if there are many items, so it is asked less often. */
const COUNT_EVERY = 15_000;

/**
 * @param {string} name
 * @param {Screen} screen
 * @returns {View}
 */
export function flowView(name, screen) {
  /** @type {Flow} */
  let flow;
  /** @type {import('./destinations.js').Destinations} */
  let counts;
  let counted = { at: 0, items: '' };
  const path = `flows/${encodeURIComponent(name)}`;
  const runs = history(name, screen);
  const edits = proposals(screen);
  const act = (/** @type {string} */ action) => () => post(`${path}/${action}`).finally(screen.reload);
  const pauseButton = () => (flow.paused_since
    ? button('Resume', act('resume'), { style: 'primary', icon: 'play', decides: true })
    : button('Pause', act('pause'), { icon: 'pause', decides: true }));
  return {
    title: name,
    async load() {
      [flow] = await Promise.all([get(path), runs.load(), edits.load(name)]);
      const items = JSON.stringify(flow.items);
      if (items !== counted.items || Date.now() - counted.at > COUNT_EVERY) {
        counts = await get(`${path}/destinations`);
        counted = { at: Date.now(), items };
      }
      return 2000;
    },
    draw: () => [
      h('div', 'heading',
        h('div', {},
          h('h1', {}, name, flow.problem && problemBadge(flow), flow.paused_since && pausedBadge()),
          h('p', 'muted', flow.description)),
        h('div', 'actions', pauseButton(), !flow.is_broken && !flow.paused_since && runButton(name, 'primary'))),
      flow.paused_since && h('p', 'note paused', 'Paused ', ago(flow.paused_since),
        '. No new run starts: its slots are skipped, and requests to its webhook are kept until you resume it.'),
      flow.problem && h('div', 'failed', cause(flow.problem)),
      edits.draw(),
      !flow.is_broken && triggers(flow),
      destinations(name, counts),
      !flow.is_broken && graph(flow.picture),
      flow.passed.length > 0 && folded('Slots without a run', passed(flow)),
      folded('Source', [h('p', 'muted inset', flow.file), h('pre', 'source', flow.source)]),
      runs.draw(),
    ],
  };
}

/** @param {Flow} flow */
function triggers({ flow, schedule, cron, timezone, next, coming, catch_up, overlap, webhook, items, paused_since }) {
  const slots = coming.map((time) => slotTime(time, timezone));
  return card('Starts', null, facts({
    Schedule: schedule ? [capital(schedule), h('small', {}, h('code', {}, cron.join(' · ')))] : !webhook && 'By hand',
    Zone: timezone,
    Next: next && !paused_since && h('div', { title: slots.join('\n') }, slot(next, timezone)),
    'Catch up': schedule && words(catch_up),
    Overlap: schedule && words(overlap),
    Webhook: webhook && h('code', {}, `POST /hooks/${encodeURIComponent(flow)}`),
    'For the next run': items.unfinished && count(items.unfinished, 'item'),
    Parked: items.parked && count(items.parked, 'item'),
  }));
}

/** @param {Flow} flow */
function passed({ passed: stretches, timezone }) {
  const row = (/** @type {Passed} */ { first, last, count: number, outcome, reason }) => h('tr', {},
    h('td', {}, `${count(number, 'slot')} ${outcome}`),
    h('td', {}, slotTime(first, timezone), number > 1 && ` to ${slotTime(last, timezone)}`),
    h('td', 'muted', reason));
  return h('table', {}, h('tbody', {}, stretches.map(row)));
}
