// The control for each type of input, and the value that it stands for.

import { parsed } from './api.js';
import { h, render } from './dom.js';
import { labelled } from './form.js';
import { count } from './format.js';

/**
 * @typedef {object} Input
 * @property {string} name
 * @property {string} type
 * @property {unknown} default
 * @property {boolean} required
 * @property {string | null} description
 * @property {unknown[]} choices
 */

/**
 * `read` gives what the field shows: its default, a list, or text that the server reads by the input's type.
 * @param {Input} input
 */
export function field(input) {
  const control = controlFor(input, written(input));
  const untouched = control.value;
  const read = () => {
    if (!input.required && control.value === untouched) return input.default;
    return input.type === 'list' ? list(control.value, input) : control.value;
  };
  const preview = h('small', 'preview');
  const oninput = () => {
    const items = read();
    render(preview, Array.isArray(items) && `${count(items.length, 'item')}: ${items.map(json).join(', ')}`);
  };
  Object.assign(control, { oninput, required: input.required });
  oninput();
  const kind = input.required ? `${input.type}, required` : input.type;
  const element = labelled(input.name, kind, control, preview, input.description && h('small', {}, input.description));
  return { name: input.name, element, read };
}

/**
 * @param {Input} input
 * @param {string} preset
 */
function controlFor({ type, choices }, preset) {
  const listed = type === 'boolean' ? ['true', 'false'] : choices.map(text);
  if (listed.length && type !== 'list') {
    const options = listed.includes(preset) ? listed : ['', ...listed];
    return h('select', {}, options.map((value) => h('option', { value, selected: value === preset }, value)));
  }
  if (['integer', 'number', 'path'].includes(type)) return h('input', { value: preset, autocomplete: 'off' });
  // An <input> would join the lines of a text that is pasted into it.
  const placeholder = { list: 'One a line', object: 'JSON or YAML' }[type];
  return h('textarea', { rows: type === 'string' ? 1 : 3, placeholder }, preset);
}

/** The default as the field shows it. A list has a line for each item, if it reads back so. @param {Input} input */
function written(input) {
  const lines = Array.isArray(input.default) ? input.default.map(text).join('\n') : null;
  return lines !== null && json(list(lines, input)) === json(input.default) ? lines : text(input.default);
}

/**
 * Several lines are an item each, and one line is split at commas. A list in brackets is left to the server.
 * @param {string} typed
 * @param {Input} input
 */
function list(typed, input) {
  if (typed.trimStart().startsWith('[')) return typed;
  const comma = typed.includes('://') ? /,\s/ : ',';
  const items = typed.split(typed.includes('\n') ? '\n' : comma).map((item) => item.trim()).filter(Boolean);
  const samples = [input.default ?? [], input.choices].flat();
  const holdsNoText = samples.length > 0 && samples.every((sample) => typeof sample !== 'string');
  return holdsNoText ? items.map(parsed) : items;
}

/** @param {unknown} value */
function text(value) {
  return typeof value === 'string' ? value : value === null ? '' : json(value);
}

/** @param {unknown} value */
function json(value) {
  return JSON.stringify(value);
}
