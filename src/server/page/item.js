// One item: all that was sent for it, and the buttons that send it again or give it up.

import { get, post } from './api.js';
import { h } from './dom.js';
import { labelled, openForm } from './form.js';
import { count, exact, words } from './format.js';
import { waitOf } from './items.js';
import { badge, button, card, cause, facts, flowAddress, folded, icon, toast, value } from './parts.js';

/** @import { Item, Screen, View } from './api.js' */

/**
 * @typedef {object} Sending
 * @property {string} step
 * @property {string} purpose
 * @property {string} status
 * @property {string} at
 * @property {string | null} run
 * @property {string} to
 * @property {string | null} url
 * @property {string | null} outcome
 * @property {number} items
 * @property {string | null} error
 * @property {unknown} sent
 */

/** @typedef {{value: unknown, effects: Sending[], steps: string[], kept_runs: string[], is_listed: boolean}} Details */
/** @typedef {Item & Details} History */

/**
 * @param {string} id
 * @param {Screen} screen
 * @returns {View}
 */
export function itemView(id, screen) {
  /** @type {History} */
  let item;
  return {
    title: 'Item',
    async load() {
      item = await get(`items/${encodeURIComponent(id)}`);
      return item.state === 'running' ? 500 : 2000;
    },
    draw: () => [
      heading(item, screen),
      waitOf(item) && h('div', item.state, cause(waitOf(item) ?? '')),
      h('section', 'card', facts({
        Flow: item.is_listed ? h('a', { href: flowAddress(item.flow) }, item.flow) : item.flow,
        'Found by': item.step,
        Scope: item.scope,
        Key: h('code', {}, item.key),
        [item.state === 'seen' || item.state === 'skipped' ? 'Ended' : 'Since']: exact(item.at),
      })),
      card('What was sent', null,
        item.effects.length ? item.effects.map((one) => sending(one, item)) : h('p', 'empty', 'Nothing is on record.')),
      item.value !== null && folded('The item', h('div', 'padded', value(item.value))),
    ],
  };
}

/**
 * @param {History} item
 * @param {Screen} screen
 */
function heading(item, screen) {
  const isIdle = ['seen', 'skipped', 'unfinished', 'held_back', 'parked'].includes(item.state);
  const canSkip = ['unfinished', 'held_back', 'parked', 'in_doubt'].includes(item.state);
  const doubts = `#/doubts?${new URLSearchParams({ flow: item.flow })}`;
  const skip = () => confirm('Give this item up? Nothing more is sent for it.')
    && post(`items/${item.id}/skip`).finally(screen.reload);
  return h('div', 'heading',
    h('div', {}, h('h1', {}, item.title ?? item.key, badge(item.state)), item.url && h('p', 'muted', link(item.url))),
    h('div', 'actions',
      canSkip && button('Skip', skip, { decides: true }),
      item.state === 'in_doubt' && h('a', { class: 'button', href: doubts }, 'Answer the doubt'),
      isIdle && item.steps.length > 0
        && button('Send again', () => askToResend(item, screen), { icon: 'play', decides: true })));
}

/**
 * @param {History} item
 * @param {Screen} screen
 */
function askToResend({ id, title, key, steps, effects, sent_by }, screen) {
  const choice = h('select', {},
    h('option', { value: '' }, 'Every step'), steps.map((step) => h('option', { value: step }, step)));
  const submit = async () => {
    // The server refuses if more has been sent since, so a second press sends nothing more.
    const asked = post(`items/${id}/resend`, { step: choice.value || null, last_effect_at: effects.at(-1)?.at });
    const { waits } = await asked.finally(screen.reload);
    if (waits) toast(`It waits for the flow's next run: ${waits}`, true);
  };
  openForm({
    title: `Send again: ${title ?? key}`,
    note: sent_by.length ? 'It goes out once more, now. The earlier posts stay where they are.' : 'It goes out now.',
    fields: steps.length > 1 && labelled('By', '', choice),
    action: [icon('play'), 'Send'],
    submit,
  });
}

/**
 * @param {Sending} sending
 * @param {History} item
 */
function sending({ step, purpose, status, at, run, to, url, outcome, items, error, sent }, { kept_runs }) {
  const done = purpose === 'approval' ? 'approved' : outcome ?? 'sent';
  const runName = run && kept_runs.includes(run)
    ? h('a', { class: 'id', href: `#/runs/${run}` }, run)
    : h('span', 'id', run);
  return h('div', { class: `concern ${status}`, 'data-key': `${step} ${at}` },
    h('span', 'badge', icon(status), words(status === 'succeeded' ? done : status)),
    h('div', 'sending',
      h('strong', {}, step),
      h('small', {}, exact(at), run && [' · run ', runName], items > 1 && ` · with ${count(items - 1, 'other item')}`),
      h('p', 'muted', to),
      url && h('p', {}, link(url)),
      error && cause(error),
      sent !== null && h('details', {}, h('summary', {}, 'As it was sent'), value(sent))));
}

/** An address comes from outside, so only a web page's becomes a link. @param {string} url */
function link(url) {
  const attributes = { class: 'outside', href: url, target: '_blank', rel: 'noreferrer' };
  return /^https?:\/\//i.test(url) ? h('a', attributes, url) : url;
}
