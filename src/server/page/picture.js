// A flow's steps as boxes and lines. The server has laid them out.

import { h, svg } from './dom.js';
import { cut, words } from './format.js';
import { card, icon } from './parts.js';

/** @import { Box, Line, Picture } from './api.js' */

/** @typedef {{status: string, note: string, isSelected: boolean}} State */

/**
 * What a run adds to the picture.
 * @typedef {object} Live
 * @property {(label: string) => State} stateOf
 * @property {(label: string) => void} select
 */

const MOST_BOXES = 1500;
/** A wide picture shrinks this far, and then scrolls. */
const SMALLEST_SCALE = 0.8;

/**
 * @param {Picture} picture
 * @param {Live} [live]
 */
export function graph({ width, height, boxes, lines }, live) {
  if (boxes.length > MOST_BOXES) {
    return card('Graph', null, h('p', 'empty', `More than ${MOST_BOXES.toLocaleString()} steps are not drawn.`));
  }
  const states = boxes.map((box) => live?.stateOf(box.label));
  const line = (/** @type {Line} */ { to, path }) =>
    svg('path', { class: `edge ${states[to]?.status ?? ''}`, d: path });
  const head = { id: 'arrow', markerWidth: 5, markerHeight: 6, refX: 4.5, refY: 3 };
  const style = `max-width: ${width}px; min-width: ${width * SMALLEST_SCALE}px`;
  return card('Graph', h('small', 'legend', icon('bolt'), 'changes or waits on the world'),
    h('div', 'canvas', svg('svg', { viewBox: `0 0 ${width} ${height}`, style },
      svg('marker', head, svg('path', { d: 'M0 .5L5 3L0 5.5z' })),
      lines.map(line),
      boxes.map((box, index) => step(box, states[index], live)))));
}

/**
 * @param {Box} box
 * @param {State | undefined} state
 * @param {Live | undefined} live
 */
function step({ label, kind, marks, is_effect, x, y, width, height }, state, live) {
  const detail = [kind, ...(state?.note ? [state.note] : marks)].join(' · ');
  const control = live && state && {
    role: 'button',
    tabindex: 0,
    'aria-label': `${label}: ${words(state.status)}`,
    'aria-pressed': String(state.isSelected),
    onclick: () => live.select(label),
    onkeydown: (/** @type {Event} */ event) => {
      if (event instanceof KeyboardEvent && event.key === 'Enter') live.select(label);
    },
  };
  const left = state ? 38 : 14;
  return svg('g', { class: `step ${state?.status ?? ''}`, transform: `translate(${x} ${y})`, ...control },
    svg('title', {}, `${label} (${[kind, ...marks].join(', ')})`),
    svg('rect', { width, height, rx: 10 }),
    state && svg('g', { class: 'state', transform: `translate(13 ${height / 2 - 8})` }, icon(state.status)),
    svg('text', { class: 'label', x: left, y: 24 }, cut(label, is_effect ? 13 : 16)),
    svg('text', { class: 'detail', x: left, y: 41 }, cut(detail, state ? 22 : 25)),
    is_effect && svg('g', { class: 'effect', transform: `translate(${width - 22} 9) scale(.8)` }, icon('bolt')));
}
