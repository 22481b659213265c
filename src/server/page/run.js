// One run, live: what it needs from a person, its graph, its timeline, and the step that is selected.

import { get, post } from './api.js';
import { h } from './dom.js';
import { count, duration, elapsed, exact, words } from './format.js';
import { inspector, loadStep, panel, part } from './inspector.js';
import { runButton } from './launch.js';
import { ago, badge, button, card, cause, facts, flowAddress } from './parts.js';
import { graph } from './picture.js';
import { Steps, timeline } from './timeline.js';

/** @import { OpenStep, Picture, Run, Screen, View } from './api.js' */

/**
 * @typedef {object} Details
 * @property {unknown} inputs
 * @property {unknown} outputs
 * @property {Record<string, unknown>} request
 * @property {string | null} error
 * @property {string | null} failed_step
 * @property {OpenStep[]} open
 * @property {number} open_count
 * @property {boolean} is_served
 * @property {Picture | null} picture
 */

/** @typedef {Run & Details} WholeRun */
/** @typedef {(action: string, body?: object) => () => Promise<void>} Act */

/** @type {Record<string, string>} */
const ORIGINS = { manual: 'in a terminal', page: 'on this page', cron: 'on schedule', telegram: 'from Telegram' };
const IN_DOUBT = 'This was sent, and its outcome is not known. Check the other side, and the run goes on from there.';
/** The label, the decision and the style of each answer. @type {Record<string, string[][]>} */
const ANSWERS = {
  waiting: [['Reject', 'reject'], ['Approve', 'approve', 'primary']],
  in_doubt: [['It happened', 'done'], ['It did not: try again', 'not_done']],
};

/**
 * @param {string} id
 * @param {Screen} screen
 * @returns {View}
 */
export function runView(id, screen) {
  const path = `runs/${encodeURIComponent(id)}`;
  const steps = new Steps();
  /** @type {WholeRun} */
  let run;
  /** @type {import('./inspector.js').Detail | null} */
  let detail = null;
  /** @type {string | null} */
  let selected = null;
  /** Until the reader chooses, the step that stopped the run is selected. */
  let hasChosen = false;
  let since = 0;

  const loadChanges = async () => {
    let changes = await get(`${path}/changes`, { since });
    const hasTurned = !run || changes.status !== run.status || changes.ended_at !== run.ended_at;
    // A step that was running reads as interrupted or in doubt once its run has died, with no change of its own.
    if (hasTurned && since) changes = await get(`${path}/changes`);
    if (hasTurned || (changes.steps.length && run.open_count)) run = await get(path);
    steps.update(changes.steps);
    since = changes.since;
    return hasTurned || changes.steps.some((/** @type {string[]} */ [changed]) => changed === selected);
  };
  const loadDetail = async () => {
    const old = detail;
    detail = selected && steps.byPath.get(selected)?.recorded ? await loadStep(run.run, selected) : null;
    old?.imageUrls.forEach(URL.revokeObjectURL);
  };
  const select = async (/** @type {string | null} */ step) => {
    [selected, hasChosen] = [step, true];
    steps.reveal(step ?? '');
    await screen.reload();
    if (step && matchMedia('(max-width: 960px)').matches) document.querySelector('.inspector')?.scrollIntoView();
  };
  /** @type {Act} */
  const act = (action, body) => () => post(`${path}/${action}`, body).then(() => {}).finally(screen.reload);
  const stateOf = (/** @type {string} */ label) => steps.byPath.get(label) ?? { status: 'not_run', note: '' };

  return {
    title: `Run ${id}`,
    async load() {
      const isStale = await loadChanges();
      if (!hasChosen && selected !== run.failed_step) steps.reveal((selected = run.failed_step) ?? '');
      if (isStale || detail?.id !== selected || detail?.status === 'running') await loadDetail();
      return run.status === 'running' ? 500 : 2000;
    },
    draw() {
      const hands = { selected, select, redraw: screen.redraw };
      return [
        heading(run, act),
        decisions(run, act),
        run.error && !run.open_count && h('div', run.status, cause(run.error)),
        run.picture && graph(run.picture, { ...hands, stateOf }),
        h('div', 'split', timeline(steps, hands), detail ? inspector(detail, () => select(null)) : summary(run)),
      ];
    },
  };
}

/**
 * @param {WholeRun} run
 * @param {Act} act
 */
function heading(run, act) {
  const isOver = ['cancelled', 'succeeded'].includes(run.status);
  const canResume = !isOver && !['running', 'waiting'].includes(run.status);
  const cancel = () => confirm('Stop this run for good? It cannot be resumed afterwards.') && act('cancel')();
  return h('div', 'heading',
    h('div', {},
      h('h1', {},
        run.is_served ? h('a', { href: flowAddress(run.flow) }, run.flow) : run.flow,
        h('span', 'id', run.run),
        badge(run.status)),
      h('p', 'muted', 'Started ', ago(run.started_at), ` ${ORIGINS[run.trigger] ?? `by ${run.trigger}`}`,
        ` · ${duration(elapsed(run))}`,
        run.tolerated > 0 && ` · ${count(run.tolerated, 'failure')} let pass`)),
    h('div', 'actions',
      !isOver && button('Cancel', cancel),
      canResume && button('Resume', act('resume'), { style: run.open_count ? '' : 'primary', icon: 'play' }),
      isOver && run.is_served && runButton(run.flow)));
}

/**
 * @param {WholeRun} run
 * @param {Act} act
 */
function decisions({ open, open_count, status }, act) {
  const answerable = open.filter((step) => status !== 'cancelled' || step.status === 'in_doubt');
  const row = (/** @type {OpenStep} */ step) => h('div', { class: `concern ${step.status}`, 'data-key': step.step },
    badge(step.status),
    h('div', {},
      h('strong', {}, step.step),
      h('small', {}, ago(step.since)),
      h('p', 'question', step.what),
      step.status === 'in_doubt' && h('p', 'muted', IN_DOUBT)),
    h('div', 'actions', ANSWERS[step.status].map(([label, decision, style]) =>
      button(label, act('decide', { decision, step: step.step }), { style }))));
  const forAll = (/** @type {string[]} */ [label, decision]) => button(`${label} (all)`, () =>
    confirm(`Answer "${label}" for every such step of this run?`) && act('decide', { decision, all: true })());
  return answerable.length > 0 && card('Needs your decision',
    open_count > 1 && h('div', 'actions',
      h('small', {}, count(open_count, 'step')),
      ANSWERS[answerable[0].status].map(forAll)),
    h('div', 'scrolls', answerable.map(row)));
}

/** @param {WholeRun} run */
function summary(run) {
  const request = Object.entries(run.request).filter(([name]) => name !== 'kind');
  return panel('Run', h('small', {}, 'Select a step to see its details'),
    facts({
      Trigger: words(run.trigger),
      Slot: run.scheduled_at && exact(run.scheduled_at),
      Started: exact(run.started_at),
      Ended: run.ended_at && exact(run.ended_at),
    }),
    part('Inputs', run.inputs),
    part('Request', Object.fromEntries(request)),
    part('Outputs', run.outputs));
}
