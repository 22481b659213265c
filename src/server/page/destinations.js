// What each of a flow's destinations has had, and what waits for it.

import { h } from './dom.js';
import { count } from './format.js';
import { ago, card } from './parts.js';

/**
 * @typedef {object} Destination
 * @property {string} step
 * @property {string | null} kind
 * @property {number} sent
 * @property {string | null} last_sent_at
 * @property {number} waiting
 * @property {string | null} reason
 */

/** @typedef {{destinations: Destination[], counted: number, is_whole: boolean, untried: number}} Destinations */

/**
 * @param {string} flow
 * @param {Destinations} all
 */
export function destinations(flow, { destinations: list, counted, is_whole, untried }) {
  const head = ['Step', 'Has had', 'Last sent', 'Waiting', 'Why'].map((name) => h('th', {}, name));
  const notes = [
    untried > 0 && `${count(untried, 'item')} not tried yet.`,
    !is_whole && `Counted over ${count(counted, 'item')}: the newest, and those that wait.`,
  ].filter(Boolean);
  return counted > 0 && card('Destinations',
    h('a', { class: 'button', href: `#/items?${new URLSearchParams({ flow })}` }, 'All items'),
    list.length > 0 && h('table', 'destinations', h('thead', {}, h('tr', {}, head)), h('tbody', {}, list.map(row))),
    notes.length > 0 && h('footer', 'muted', notes.join(' ')));
}

/** @param {Destination} destination */
function row({ step, kind, sent, last_sent_at, waiting, reason }) {
  return h('tr', { 'data-key': step },
    h('td', {}, h('strong', {}, step), h('small', 'line', kind ?? 'before sending')),
    h('td', {}, kind && count(sent, 'item')),
    h('td', 'muted', last_sent_at && ago(last_sent_at)),
    h('td', {}, waiting > 0 && h('span', 'badge unfinished plain', `${waiting.toLocaleString()} waiting`)),
    h('td', 'muted reason', reason));
}
