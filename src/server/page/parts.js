// The small pieces that every screen is made of.

import { h, render, svg } from './dom.js';
import { capital, exact, relative, slotTime, words } from './format.js';

/** @import { Child } from './dom.js' */

const RING = 'M8 1.75a6.25 6.25 0 1 0 0 12.5a6.25 6.25 0 1 0 0-12.5';
const CHECK = `${RING}M5.2 8.2l2 2 3.6-4`;
const CLOCK = `${RING}M8 4.8V8l2.2 1.4`;
const CROSS = `${RING}M5.8 5.8l4.4 4.4M10.2 5.8l-4.4 4.4`;

/** @type {Record<string, string>} */
const ICONS = {
  succeeded: CHECK,
  approved: CHECK,
  failed: CROSS,
  rejected: CROSS,
  running: 'M8 1.75a6.25 6.25 0 1 1-6.25 6.25',
  in_doubt: `${RING}M6.2 6.4a1.8 1.8 0 1 1 2.6 1.6c-.5.3-.8.6-.8 1.1M8 11.3v.1`,
  waiting: `${RING}M6.4 5.8v4.4M9.6 5.8v4.4`,
  interrupted: `${RING}M6 6h4v4h-4z`,
  cancelled: `${RING}M3.7 12.3l8.6-8.6`,
  skipped: `${RING}M5.5 8h5`,
  not_run: RING,
  seen: CHECK,
  unfinished: CLOCK,
  held_back: CLOCK,
  parked: `${RING}M6.5 11V5h2a1.75 1.75 0 0 1 0 3.5h-2`,
  pause: 'M5.5 3v10M10.5 3v10',
  clock: CLOCK,
  problem: 'M8 2l6.5 11.5h-13zM8 6.5v3M8 11.4v.1',
  play: 'M4.5 2.8v10.4L13 8z',
  bolt: 'M9 1.5L3 9h4.5L7 14.5L13 7H8.5z',
  chevron: 'M6 3.5L10.5 8L6 12.5',
  theme: `${RING}M8 2v12M8 5l3-2.5M8 8.5l5.3-4M8 12l6.2-4.5`,
};

/** Past this many characters a value is cut, since the browser would crawl. */
const LONGEST_VALUE = 200_000;
const JSON_TOKEN = /("(?:[^"\\]+|\\.)*":?|\b(?:true|false|null)\b|-?\d[\d.eE+-]*)/;

let toastTimer = 0;

/** @param {string} name */
export function icon(name) {
  const size = { viewBox: '0 0 16 16', width: 16, height: 16 };
  const shape = svg('path', { d: ICONS[name] ?? RING, class: name === 'running' && 'spins' });
  return svg('svg', { class: 'icon', 'aria-hidden': 'true', ...size }, shape);
}

/** @param {string} status */
export function badge(status) {
  return h('span', `badge ${status}`, icon(status), words(status));
}

/** "5m ago", with the exact time on hover. @param {string} time */
export function ago(time) {
  return h('time', { datetime: time, title: exact(time) }, relative(time));
}

/**
 * A slot's day and time in its own zone, and how far off it is.
 * @param {string} time
 * @param {string | null} zone
 */
export function slot(time, zone) {
  return [h('time', { class: 'slot', datetime: time, title: zone }, slotTime(time, zone)), h('small', {}, ago(time))];
}

/** Why a flow cannot start, as a badge. @param {{is_broken?: boolean}} flow */
export function problemBadge({ is_broken }) {
  return h('span', 'badge failed', icon('problem'), is_broken ? 'Broken' : 'Cannot start');
}

export function pausedBadge() {
  return h('span', 'badge paused', icon('waiting'), 'Paused');
}

/** @param {string} flow */
export function flowAddress(flow) {
  return `#/flows/${encodeURIComponent(flow)}`;
}

/**
 * @param {string} title
 * @param {Child} tools
 * @param {...Child} content
 */
export function card(title, tools, ...content) {
  return h('section', { class: 'card', 'data-key': title }, h('header', {}, h('h2', {}, title), tools), ...content);
}

/**
 * @param {string} title
 * @param {Child} content
 */
export function folded(title, content) {
  return h('details', { class: 'card', 'data-key': title }, h('summary', {}, title), content);
}

/** A row of labelled values; those without one are left out. @param {Record<string, Child>} values */
export function facts(values) {
  const present = Object.entries(values).filter(([, value]) => value || value === 0);
  const fact = (/** @type {[string, Child]} */ [name, value]) => h('div', {}, h('dt', {}, name), h('dd', {}, value));
  return h('dl', 'facts', present.map(fact));
}

/**
 * A button that cannot be pressed again until `action` has ended, and that shows its failure.
 * @param {string} label
 * @param {() => unknown} action
 * @param {{style?: string, icon?: string, name?: string, decides?: boolean}} look See clicks.js for `decides`.
 */
export function button(label, action, look = {}) {
  const onclick = async (/** @type {Event} */ event) => {
    const element = /** @type {HTMLElement & {isBusy?: boolean}} */ (event.currentTarget);
    if (element.isBusy) return;
    element.isBusy = true;
    try {
      await action();
    } catch (error) {
      toast(messageOf(error));
    }
    element.isBusy = false;
  };
  const attributes = { type: 'button', class: look.style, 'aria-label': look.name, 'data-key': label, onclick };
  return h('button', { ...attributes, 'data-decides': look.decides }, look.icon && icon(look.icon), label);
}

/** @param {unknown} error */
export function messageOf(error) {
  return capital(error instanceof Error ? error.message : String(error));
}

/**
 * @param {string} message
 * @param {boolean} [isGoodNews]
 */
export function toast(message, isGoodNews) {
  const tone = isGoodNews ? 'succeeded' : 'failed';
  const place = /** @type {HTMLElement} */ (document.getElementById('toast'));
  render(place, h('p', tone, icon(tone), message));
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => render(place), 10_000);
}

/**
 * An error as the terminal shows it. Quoted source does not wrap, so that the caret stays under its word.
 * @param {string} text
 */
export function cause(text) {
  const line = (/** @type {string} */ line) => h('span', /^\s*\d* \|/.test(line) ? 'quoted' : {}, line || ' ');
  return h('pre', 'cause', text.split('\n').map(line));
}

/** Text as it is, and anything else as coloured JSON. @param {unknown} data */
export function value(data) {
  const whole = typeof data === 'string' ? data : JSON.stringify(data, null, 2);
  const text = whole.slice(0, LONGEST_VALUE);
  const colour = (/** @type {string} */ token) => (token.endsWith(':') ? 'key' : token[0] === '"' ? 'text' : 'atom');
  const isPlain = typeof data === 'string' || text.length > LONGEST_VALUE / 10;
  const pieces = (isPlain ? [text] : text.split(JSON_TOKEN)).map((piece, index) =>
    (index % 2 ? h('span', colour(piece), piece) : piece));
  const rest = text.length < whole.length && h('em', {}, '\n… `openclaw runs show` prints the rest');
  return h('pre', { class: 'value', tabindex: 0 }, pieces, rest);
}
