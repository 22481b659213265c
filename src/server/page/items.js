// Items, newest first: what each is, where it has gone and what it waits for.

import { get } from './api.js';
import { h } from './dom.js';
import { Filters, chosen } from './filters.js';
import { capital, exact } from './format.js';
import { badge, flowAddress } from './parts.js';
import { recall } from './place.js';

/** @import { Item, Screen, View } from './api.js' */

const STATES = ['seen', 'unfinished', 'held_back', 'in_doubt', 'waiting', 'running', 'parked', 'skipped'];

/**
 * @param {Screen} screen
 * @returns {View}
 */
export function itemsView(screen) {
  /** @type {{items: Item[], older: number | null}} */
  let page;
  const filters = new Filters(screen);
  const isFiltered = () => ['text', 'flow', 'state', 'since', 'until'].some(recall);
  return {
    title: 'Items',
    async load() {
      const sought = { text: recall('text'), flow: recall('flow'), state: chosen('state', STATES), ...filters.query() };
      [page] = await Promise.all([get('items', sought), filters.loadFlows()]);
      return 3000;
    },
    draw: () => [
      h('div', 'heading', h('h1', {}, 'Items')),
      h('section', 'card',
        h('header', 'filters',
          filters.search('Search keys, titles and addresses'),
          filters.flow(), filters.choice('state', STATES), filters.days()),
        page.items.length ? table(page.items) : h('p', 'empty', isFiltered() ? 'No item matches.' : EMPTY),
        filters.pages(page.older)),
    ],
  };
}

const EMPTY = 'No items yet. They appear here once a flow with a dedupe step has run.';

/** @param {Item[]} items */
function table(items) {
  const head = ['State', 'Item', 'Flow', 'Time', 'Sent by'].map((name) => h('th', {}, name));
  return h('table', 'items', h('thead', {}, h('tr', {}, head)), h('tbody', {}, items.map(row)));
}

/** @param {Item} item */
function row(item) {
  const href = `#/items/${item.id}`;
  const senders = item.sent_by.join(', ');
  return h('tr', { 'data-key': item.id },
    h('td', {}, h('a', { href, tabindex: -1 }, badge(item.state))),
    h('td', {},
      h('a', { class: 'name line', href, title: item.title }, item.title ?? item.key),
      h('small', 'line', item.title ? item.url ?? item.key : item.url !== item.key && item.url)),
    h('td', {},
      h('a', { class: 'line', href: flowAddress(item.flow) }, item.flow),
      item.scope && h('small', 'line', item.scope)),
    h('td', 'muted', exact(item.at)),
    h('td', {},
      item.sent_by.length > 0 && h('span', { class: 'line senders', title: senders }, senders),
      waitOf(item) && h('small', { class: 'line', title: waitOf(item) }, waitOf(item))));
}

/** @param {Item} item */
export function waitOf({ wait, same_as }) {
  if (!wait) return same_as && `The same story as ${same_as}`;
  return wait.step ? `Waits at ${wait.step}: ${wait.reason}` : capital(wait.reason);
}
