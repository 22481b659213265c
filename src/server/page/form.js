// A form in a dialog.

import { steadily } from './clicks.js';
import { h, render } from './dom.js';
import { button, messageOf } from './parts.js';

/** @import { Child } from './dom.js' */

/**
 * The dialog stays open, with the error in view, until `submit` has succeeded.
 * @param {{title: string, note: string, fields: Child, action: Child, submit: () => Promise<void>}} content
 */
export function openForm({ title, note, fields, action, submit }) {
  const refusal = h('div', { role: 'alert' });
  const send = h('button', { type: 'submit', class: 'primary', 'data-decides': true }, action);
  const footer = h('footer', {}, button('Close', () => dialog.close()), send);
  const onsubmit = async (/** @type {Event} */ event) => {
    event.preventDefault();
    send.disabled = true;
    render(refusal);
    try {
      await submit();
      dialog.close();
    } catch (error) {
      render(refusal, h('pre', 'cause failed', messageOf(error)));
      footer.scrollIntoView({ block: 'nearest' });
      refusal.scrollIntoView({ block: 'nearest' });
    }
    send.disabled = false;
  };
  const form = h('form', { onsubmit }, h('h2', {}, title), h('p', 'muted', note), fields, refusal, footer);
  /** @type {HTMLDialogElement} */
  const dialog = h('dialog', { 'aria-label': title, onclose: () => dialog.remove() }, form);
  steadily(() => document.body.appendChild(dialog).showModal());
}

/**
 * A control has no `name`, which would hide the form's own property of that name.
 * @param {string} label
 * @param {string} kind
 * @param {HTMLElement} control
 * @param {...Child} notes
 */
export function labelled(label, kind, control, ...notes) {
  control.id = `input-${label}`;
  return h('div', 'field', h('div', {}, h('label', { for: control.id }, label), h('small', {}, kind)), control, notes);
}
