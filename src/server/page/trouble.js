// What went wrong in a run's loops, item by item, so that nobody has to unfold the timeline to find it.

import { h } from './dom.js';
import { words } from './format.js';
import { button, card, icon } from './parts.js';

/** @import { Step } from './steps.js' */

const ROWS_AT_FIRST = 8;

/** Gives what draws the card. */
export function troubleCard() {
  let shown = ROWS_AT_FIRST;
  /**
   * @param {import('./steps.js').Steps} steps
   * @param {import('./timeline.js').Hands} hands
   */
  return ({ root }, { select, redraw }) => {
    const causes = root.causes.filter((step) => step.item !== null || step.tolerated);
    const row = (/** @type {Step} */ step, /** @type {string} */ text) =>
      h('div', { class: `finding ${step.look}`, 'data-key': step.path, onclick: () => select(step.path) },
        h('span', { class: 'state', title: words(step.status) }, icon(step.look)),
        h('button', 'pick line', step.item ?? step.path),
        h('small', {}, step.item && `${step.path} · `, text));
    const more = () => {
      shown *= 4;
      redraw();
    };
    const rows = [
      ...loops(root).map((loop) => row(loop, loop.tally ?? '')),
      ...causes.slice(0, shown).map((step) => row(step, step.summary)),
    ];
    return rows.length > 0 && card('What went wrong', null, rows, causes.length > shown
      && h('footer', {}, button(`Show more of ${causes.length.toLocaleString()}`, more)));
  };
}

/**
 * The outermost loops in which an item failed, or did not get its turn.
 * @param {Step} parent
 * @returns {Step[]}
 */
function loops(parent) {
  const troubled = parent.children.filter((step) => step.holdsTrouble);
  const isFaulty = (/** @type {Step} */ loop) => loop.status === 'interrupted' || loop.causes.length > 0;
  return troubled.flatMap((step) => (step.elements && step.children.length ? [step].filter(isFaulty) : loops(step)));
}
