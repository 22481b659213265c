// The first screen: what needs a person, then every flow with its schedule and recent results.

import { get, post } from './api.js';
import { h } from './dom.js';
import { capital, count, duration, elapsed, exact, slotTime, words } from './format.js';
import { runButton } from './launch.js';
import { ago, badge, button, card, cause, facts, flowAddress, icon, pausedBadge, problemBadge, slot } from './parts.js';
import { recall, remember } from './place.js';

/** @import { Listing, OpenStep, Run, Screen, View } from './api.js' */

/** @typedef {{run: Run, count: number, step?: OpenStep | null, has_recovered?: boolean}} Concern */
/** @typedef {Listing & {recent: Run[]}} Flow */

/**
 * @typedef {object} Overview
 * @property {string | null} folder
 * @property {{title: string, detail: string}[]} problems
 * @property {Concern[]} attention
 * @property {Flow[]} flows
 * @property {number} found
 * @property {number} total
 * @property {number} running
 * @property {number} queued
 * @property {number} needing_a_person
 * @property {{at: string, flow: string, timezone: string} | null} next
 */

const FLOWS_AT_ONCE = 50;
const CONCERNS_AT_FIRST = 6;
const BARS = 20;
const SEARCH_BOX = { type: 'search', placeholder: 'Search', 'aria-label': 'Search flows' };

/**
 * @param {Screen} screen
 * @returns {View}
 */
export function overview(screen) {
  /** @type {Overview} */
  let data;
  const search = { text: recall('text'), most: Number(recall('most')) || FLOWS_AT_ONCE };
  let showsAll = false;

  const oninput = (/** @type {Event} */ event) => {
    search.text = /** @type {HTMLInputElement} */ (event.target).value;
    remember({ text: search.text });
    screen.reload();
  };
  const moreFlows = () => {
    search.most += FLOWS_AT_ONCE;
    remember({ most: String(search.most) });
    return screen.reload();
  };
  const allConcerns = () => {
    showsAll = true;
    screen.redraw();
  };

  const attention = () => {
    const rows = [...data.problems.map(problem), ...data.attention.map((one) => concern(one, screen))];
    const hidden = showsAll ? [] : rows.splice(CONCERNS_AT_FIRST);
    const hasDoubts = data.attention.some(({ run }) => run.status === 'in_doubt');
    const doubts = hasDoubts && h('a', { class: 'button', href: '#/doubts' }, 'All doubts');
    return rows.length > 0 && card('Needs attention', doubts, rows,
      hidden.length > 0 && h('footer', {}, button(`Show ${hidden.length} more`, allConcerns)));
  };

  return {
    title: 'Flows',
    async load() {
      data = await get('overview', search);
      return data.running ? 1000 : 2000;
    },
    draw: () => [
      h('div', 'heading', h('div', {}, h('h1', {}, 'Flows'), h('p', 'muted', data.folder))),
      attention(),
      h('section', 'card figures', facts({
        Running: [data.running, data.queued > 0 && h('small', {}, `${data.queued} queued`)],
        'Need a decision': data.needing_a_person,
        Flows: data.total.toLocaleString(),
        'Next slot': data.next ? nextSlot(data.next) : 'None',
      })),
      card('All flows', h('input', { ...SEARCH_BOX, value: search.text, oninput }),
        data.flows.length ? table(data.flows) : h('p', 'empty', data.total ? 'No flow matches.' : EMPTY),
        data.found > data.flows.length && h('footer', {}, button('Show more flows', moreFlows))),
    ],
  };
}

const UNFINISHED = 'It stopped before its end.';
const EMPTY = 'No flows yet. Save a .yaml file in this folder, and it appears here.';

/** @param {{at: string, flow: string, timezone: string}} next */
function nextSlot({ at, flow, timezone }) {
  return [ago(at), h('small', 'below', `${flow} · ${slotTime(at, timezone)}`)];
}

/** @param {{title: string, detail: string}} problem */
function problem({ title, detail }) {
  return h('div', { class: 'concern failed', 'data-key': title },
    h('span', 'badge', icon('problem'), 'Problem'),
    h('div', {}, h('strong', {}, title), cause(detail)));
}

/**
 * @param {Concern} concern
 * @param {Screen} screen
 */
function concern({ run, count: number, step, has_recovered }, screen) {
  const needsDecision = step !== undefined;
  const dismiss = () => post(`runs/${run.run}/dismiss`).then(screen.reload);
  const notes = [number > 1 && count(number, needsDecision ? 'step' : 'run'), has_recovered && 'has succeeded since'];
  return h('div', { class: `concern ${run.status}`, 'data-key': run.run },
    badge(run.status),
    h('div', {},
      h('a', { class: 'name', href: flowAddress(run.flow) }, run.flow),
      h('small', {}, ago(run.ended_at ?? run.started_at), notes.map((note) => note && ` · ${note}`)),
      h('p', 'muted line', step ? `${step.item ?? step.step}: ${step.what}` : run.cause ?? UNFINISHED)),
    h('div', 'actions',
      !needsDecision && button('Dismiss', dismiss, { style: 'quiet', name: `Dismiss ${run.flow}`, decides: true }),
      h('a', { class: 'button', href: `#/runs/${run.run}` }, needsDecision ? 'Review' : 'Open')));
}

/** @param {Flow[]} flows */
function table(flows) {
  const head = ['Flow', 'Starts', 'Recent runs', 'Last run', 'Next', ''].map((name) => h('th', {}, name));
  return h('table', 'flows', h('thead', {}, h('tr', {}, head)), h('tbody', {}, flows.map(row)));
}

/** @param {Flow} flow */
function row(flow) {
  // A resend says nothing of how the flow is doing.
  const last = flow.recent.find((run) => run.trigger !== 'resend') ?? flow.recent.at(0);
  return h('tr', { 'data-key': flow.flow },
    h('td', {},
      h('a', { class: 'name', href: flowAddress(flow.flow) }, flow.flow),
      h('small', { class: 'line', title: flow.description }, flow.description)),
    h('td', {}, !flow.is_broken && starts(flow), flow.problem && problemOf(flow)),
    h('td', {}, bars(flow.recent)),
    h('td', {}, last
      ? h('a', { class: 'last', href: `#/runs/${last.run}` }, badge(last.status), h('small', {}, ago(last.started_at)))
      : h('small', {}, 'Never')),
    h('td', {}, flow.paused_since ? pausedBadge() : flow.next && slot(flow.next, flow.timezone)),
    h('td', {}, !flow.is_broken && !flow.paused_since && runButton(flow.flow)));
}

/** @param {Listing} flow */
function problemOf(flow) {
  const [message, ...rest] = (flow.problem ?? '').replace(/^error: /, '').split('\n');
  const place = rest.map((line) => /--> (?:.*\/)?(.*)/.exec(line)?.[1]).find(Boolean);
  return h('div', { title: flow.problem }, problemBadge(flow), h('small', 'line', place && `${place}: `, message));
}

/** @param {Listing} flow */
function starts({ schedule, cron, timezone, webhook }) {
  if (!schedule) return h('span', webhook ? '' : 'muted', webhook ? 'By webhook' : 'By hand');
  return [
    h('span', { class: 'line', title: `${capital(schedule)}\n${cron.join('\n')}` }, capital(schedule)),
    h('small', 'line', timezone, webhook && ' · and by webhook'),
  ];
}

/** A bar for each run, oldest first, as tall as it was long. @param {Run[]} runs */
function bars(runs) {
  const longest = Math.max(1, ...runs.map(elapsed));
  const bar = (/** @type {Run} */ run) => h('a', {
    class: run.status,
    href: `#/runs/${run.run}`,
    tabindex: -1,
    title: `${words(run.status)} · ${exact(run.started_at)} · ${duration(elapsed(run))}`,
    style: `height: ${35 + 65 * Math.sqrt(Math.max(0, elapsed(run)) / longest)}%`,
  });
  return h('div', 'bars', Array.from({ length: BARS - runs.length }, () => h('span')), runs.toReversed().map(bar));
}
