// The Run button, and the form for a flow's inputs.

import { get, post } from './api.js';
import { field } from './fields.js';
import { openForm } from './form.js';
import { button, icon, toast } from './parts.js';

/**
 * @param {string} flow
 * @param {string} [style]
 */
export function runButton(flow, style) {
  return button('Run', () => ask(flow), { style, icon: 'play', name: `Run ${flow}`, decides: true });
}

/**
 * A flow may publish, so even one without inputs takes a second click.
 * @param {string} flow
 */
async function ask(flow) {
  const path = `flows/${encodeURIComponent(flow)}`;
  /** @type {{inputs?: import('./fields.js').Input[], description: string | null}} */
  const { inputs, description } = await get(path);
  if (!inputs) throw new Error(`the file of ${flow} is broken`);
  const fields = inputs.map(field);
  // One form starts one run, however often Start is pressed.
  const key = crypto.getRandomValues(new Uint32Array(4)).join('-');
  const submit = async () => {
    // The defaults are sent too, since the file's may have changed since they were shown.
    const given = Object.fromEntries(fields.map(({ name, read }) => [name, read()]));
    const { run, repeated } = await post(`${path}/runs`, { inputs: given }, { 'Idempotency-Key': key });
    if (repeated) toast('Start had arrived the first time. This is that run, with the inputs as they were then.', true);
    location.hash = `#/runs/${run}`;
  };
  openForm({
    title: `Run ${flow}`,
    note: description ?? 'It starts now, whatever its schedule.',
    fields: fields.map(({ element }) => element),
    action: [icon('play'), 'Start'],
    submit,
  });
}
