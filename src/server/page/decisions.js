// The steps of a run that need a person. Each answer names the attempt that was on the screen.

import { parsed } from './api.js';
import { h } from './dom.js';
import { labelled, openForm } from './form.js';
import { ago, badge, button, card } from './parts.js';

/** @import { OpenStep } from './api.js' */

/** @typedef {{label: string, decision: string, style?: string}} Answer */
/** @typedef {(decision: string, steps: OpenStep[], output?: unknown) => Promise<void>} Decide */

const IN_DOUBT = 'This was sent, and its outcome is not known. Check the other side';

/**
 * @param {{open: OpenStep[], open_count: number, status: string}} run
 * @param {Decide} decide
 */
export function decisions({ open, open_count, status }, decide) {
  if (!open.length) return null;
  const isCancelled = status === 'cancelled';
  /** @type {Record<string, Answer[]>} */
  const answers = {
    waiting: [{ label: 'Reject', decision: 'reject' }, { label: 'Approve', decision: 'approve', style: 'primary' }],
    in_doubt: [
      { label: 'It happened', decision: 'done' },
      { label: isCancelled ? 'It did not' : 'It did not: try again', decision: 'not_done' },
    ],
    succeeded: [{ label: 'Give the reply', decision: 'done' }],
  };
  /** @type {Record<string, string>} */
  const advice = {
    in_doubt: isCancelled
      ? `${IN_DOUBT}. The run is cancelled, so your answer is recorded and nothing is sent.`
      : `${IN_DOUBT}. The run goes on once every doubt has its answer.`,
    succeeded: 'This happened, but its reply was lost, and a later step needs that.',
  };
  const asksForReply = (/** @type {OpenStep} */ step, /** @type {string} */ decision) =>
    decision === 'done' && step.needs.length > 0;

  const forOne = (/** @type {OpenStep} */ step, /** @type {Answer} */ { label, decision, style }) => {
    const answer = () => (asksForReply(step, decision) ? askForReply(step, decide) : decide(decision, [step]));
    return button(label, answer, { style, decides: true });
  };
  const row = (/** @type {OpenStep} */ step) => h('div', { class: `concern ${step.status}`, 'data-key': step.attempt },
    badge(step.status),
    h('div', {},
      h('strong', {}, step.item ?? step.step),
      h('small', {}, step.item && `${step.step} · `, ago(step.since)),
      h('p', 'question', step.what),
      advice[step.status] && h('p', 'muted', advice[step.status])),
    h('div', 'actions', answers[step.status].map((answer) => forOne(step, answer))));

  const alike = open.filter((step) => step.status === open[0].status);
  const forAll = (/** @type {Answer} */ { label, decision }) => {
    const answer = () => confirm(`Answer "${label}" for these ${alike.length} steps?`) && decide(decision, alike);
    const isPossible = !alike.some((step) => asksForReply(step, decision));
    return isPossible && button(`${label} (all ${alike.length})`, answer, { decides: true });
  };
  return card('Needs your decision',
    alike.length > 1 && h('div', { class: 'actions', 'data-key': alike.map((step) => step.attempt).join() },
      open_count > open.length && h('small', {}, `The first ${open.length} of ${open_count.toLocaleString()}`),
      answers[open[0].status].map(forAll)),
    h('div', 'scrolls', open.map(row)));
}

/**
 * @param {OpenStep} step
 * @param {Decide} decide
 */
function askForReply(step, decide) {
  const isDone = step.status === 'succeeded';
  const controls = step.needs.map(() => h('textarea', { rows: 1, required: isDone }));
  const submit = async () => {
    const typed = controls.map((control) => control.value.trim());
    if (!typed.some(Boolean)) return decide('done', [step]);
    if (!typed.every(Boolean)) throw new Error('fill in every field, or none');
    const paths = step.needs.map((field) => field.split('.').filter(Boolean));
    const output = paths.reduce((/** @type {unknown} */ whole, path, at) => put(whole, path, parsed(typed[at])), null);
    return decide('done', [step], output);
  };
  openForm({
    title: `The reply to ${step.item ?? step.step}`,
    note: `A later step reads this of ${step.step}. Look it up on the other side`
      + (isDone ? '.' : ', or leave it empty and give it afterwards.'),
    fields: step.needs.map((field, index) => labelled(field || 'output', 'text or JSON', controls[index])),
    action: 'Go on',
    submit,
  });
}

/**
 * `whole`, with `value` at `path`.
 * @param {unknown} whole
 * @param {string[]} path
 * @param {unknown} value
 * @returns {unknown}
 */
function put(whole, [name, ...rest], value) {
  if (name === undefined) return value;
  const holder = whole ?? (/^\d+$/.test(name) ? [] : Object.create(null));
  return Object.assign(holder, { [name]: put(holder[name], rest, value) });
}
