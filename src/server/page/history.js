// Runs, newest first, a page at a time.

import { get } from './api.js';
import { h } from './dom.js';
import { count, duration, elapsed, exact, words } from './format.js';
import { badge, button, card, flowAddress } from './parts.js';
import { recall, remember } from './place.js';

/** @import { Run, Screen, View } from './api.js' */

const STATUSES = ['running', 'succeeded', 'failed', 'in_doubt', 'waiting', 'interrupted', 'cancelled'];

/**
 * @param {Screen} screen
 * @returns {View}
 */
export function runsView(screen) {
  const runs = history(null, screen);
  return { ...runs, draw: () => [h('div', 'heading', h('h1', {}, 'Runs')), runs.draw()] };
}

/**
 * @param {string | null} flow
 * @param {Screen} screen
 * @returns {View}
 */
export function history(flow, screen) {
  /** @type {{runs: Run[], older: number | null}} */
  let page;
  /** Where each page after the first began. */
  let trail = recall('before').split('.').map(Number).filter(Boolean);
  let status = STATUSES.find((known) => known === recall('status')) ?? '';

  const turnTo = (/** @type {number[]} */ wanted) => {
    trail = wanted;
    remember({ status, before: trail.join('.') });
    return screen.reload();
  };
  const onchange = (/** @type {Event} */ event) => {
    status = /** @type {HTMLSelectElement} */ (event.target).value;
    turnTo([]);
  };
  const filter = () => h('select', { 'aria-label': 'Status', onchange },
    h('option', { value: '' }, 'Any status'),
    STATUSES.map((value) => h('option', { value, selected: value === status }, words(value))));

  return {
    title: 'Runs',
    async load() {
      page = await get('runs', { flow, status, before: trail.at(-1) ?? null });
      return 1500;
    },
    draw: () => card('History', filter(),
      page.runs.length ? table(page.runs, !flow) : h('p', 'empty', 'No runs.'),
      (trail.length > 0 || page.older !== null) && h('footer', {},
        trail.length > 0 && button('Newer', () => turnTo(trail.slice(0, -1))),
        page.older !== null && button('Older', () => turnTo([...new Set([...trail, page.older ?? 0])])))),
  };
}

/**
 * @param {Run[]} runs
 * @param {boolean} namesFlows
 */
function table(runs, namesFlows) {
  const head = ['Status', 'Run', 'Started', 'Took', 'By', ''].map((name) => h('th', {}, name));
  const row = (/** @type {Run} */ run) => h('tr', { 'data-key': run.run },
    h('td', {}, h('a', { href: `#/runs/${run.run}`, tabindex: -1 }, badge(run.status))),
    h('td', 'line',
      namesFlows && [h('a', { class: 'name', href: flowAddress(run.flow) }, run.flow), ' '],
      h('a', { class: 'id', href: `#/runs/${run.run}` }, run.run)),
    h('td', {}, exact(run.started_at)),
    h('td', {}, duration(elapsed(run))),
    h('td', 'muted', run.trigger),
    h('td', { class: 'muted line', title: run.cause },
      run.cause ?? (run.tolerated > 0 && `${count(run.tolerated, 'failure')} let pass`)));
  return h('table', 'runs', h('thead', {}, h('tr', {}, head)), h('tbody', {}, runs.map(row)));
}
