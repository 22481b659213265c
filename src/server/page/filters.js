// The filters and pages of a long list. They are kept in the address.

import { get } from './api.js';
import { h } from './dom.js';
import { words } from './format.js';
import { button } from './parts.js';
import { recall, remember } from './place.js';

/** @import { Screen } from './api.js' */

export class Filters {
  /** Where each page after the first began. */
  #trail = recall('before').split('.').map(Number).filter(Boolean);
  /** @type {string[] | undefined} */
  #flows;
  #screen;

  /** @param {Screen} screen */
  constructor(screen) {
    this.#screen = screen;
  }

  /** What every list is asked. A day counts whole, in the reader's zone. */
  query() {
    const [since, until] = [startOf(recall('since'), 0), startOf(recall('until'), 1)];
    return { since, until, before: this.#trail.at(-1) ?? null };
  }

  async loadFlows() {
    this.#flows ??= (await get('flows')).flows;
  }

  /** @param {string} label */
  search(label) {
    const box = { type: 'search', placeholder: label, 'aria-label': label, value: recall('text') };
    return h('input', { ...box, oninput: this.#sets('text') });
  }

  flow() {
    const names = new Set([...this.#flows ?? [], recall('flow')].filter(Boolean));
    return this.choice('flow', [...names], (name) => name);
  }

  /**
   * @param {string} name
   * @param {string[]} values
   * @param {(value: string) => string} show
   */
  choice(name, values, show = words) {
    return h('select', { 'aria-label': words(name), 'data-key': name, onchange: this.#sets(name) },
      h('option', { value: '' }, `Any ${name}`),
      values.map((value) => h('option', { value, 'data-key': value, selected: value === recall(name) }, show(value))));
  }

  days() {
    const day = (/** @type {string} */ name, /** @type {string} */ label) => h('label', { 'data-key': name },
      h('span', {}, label), h('input', { type: 'date', value: recall(name), onchange: this.#sets(name) }));
    return [day('since', 'From'), day('until', 'To')];
  }

  /** @param {number | null} older Where the next page begins. */
  pages(older) {
    const trail = this.#trail;
    return (trail.length > 0 || older !== null) && h('footer', {},
      trail.length > 0 && button('Newer', () => this.#turnTo(trail.slice(0, -1))),
      older !== null && button('Older', () => this.#turnTo([...new Set([...trail, older])])));
  }

  /** @param {string} name */
  #sets(name) {
    return (/** @type {Event} */ event) => {
      remember({ [name]: /** @type {HTMLInputElement} */ (event.target).value });
      this.#turnTo([]);
    };
  }

  /** @param {number[]} trail */
  #turnTo(trail) {
    this.#trail = trail;
    remember({ before: trail.join('.') });
    return this.#screen.reload();
  }
}

/**
 * The value in the address, if it is one of these.
 * @param {string} name
 * @param {string[]} values
 */
export function chosen(name, values) {
  return values.find((value) => value === recall(name)) ?? '';
}

/**
 * @param {string} day
 * @param {number} daysLater
 */
function startOf(day, daysLater) {
  const date = new Date(`${day}T00:00`);
  date.setDate(date.getDate() + daysLater);
  // A year that is still being typed is no filter yet.
  return date.getFullYear() >= 1970 && date.getFullYear() < 9999 ? date.toISOString() : null;
}
