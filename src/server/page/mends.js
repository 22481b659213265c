// The edits that a flow's runs have proposed since its site changed, each with what the page looked like.

import { get, post, request } from './api.js';
import { h } from './dom.js';
import { capital, count } from './format.js';
import { button, card, icon, toast } from './parts.js';

/**
 * @typedef {{line: number, reason: string, went_on: boolean, writable: boolean, screenshot: string | null}} Change
 * @typedef {{file: string, changes: Change[], diff: string}} Mend
 */

/** @param {import('./api.js').Screen} screen */
export function proposals(screen) {
  /** @type {Mend[]} */
  let mends = [];
  let path = '';
  /** An <img> cannot send the token, so each screenshot is fetched, once. @type {Map<string | null, string>} */
  const images = new Map();

  const fetchImage = async (/** @type {Change} */ { screenshot }) => {
    if (!screenshot || images.has(screenshot)) return;
    const reply = await request(`${path}/image`, { screenshot }).catch(() => null);
    if (reply) images.set(screenshot, URL.createObjectURL(await reply.blob()));
  };
  const apply = async (/** @type {Mend} */ { diff, file }) => {
    const { written } = await post(path, { diff }).finally(screen.reload);
    toast(`Wrote ${count(written, 'change')} to ${file}`, true);
  };
  const row = (/** @type {Change} */ { line, reason, went_on, writable, screenshot }) => {
    const [look, src] = [went_on ? 'succeeded' : 'problem', images.get(screenshot)];
    return h('div', `concern ${look}`,
      h('span', `badge ${look}`, icon(look), went_on ? 'In use' : writable ? 'Check' : 'By hand'),
      h('div', {}, h('strong', {}, `Line ${line}`), h('p', 'question', capital(reason))),
      src && h('a', { href: src, target: '_blank' }, h('img', { class: 'evidence', src, alt: 'The page' })));
  };
  const diffLine = (/** @type {string} */ line) =>
    h('div', { '+': 'added', '-': 'removed', '@': 'muted' }[line[0]] ?? '', line);
  const whole = (/** @type {Mend} */ mend) => h('div', { 'data-key': mend.diff },
    mend.changes.map(row),
    mend.diff && [
      h('pre', 'source diff', mend.diff.trimEnd().split(/\r?\n/).slice(2).map(diffLine)),
      h('div', 'actions apply',
        h('small', {}, mend.file), button('Apply', () => apply(mend), { style: 'primary', decides: true })),
    ]);

  return {
    /** A flow whose file is broken or gone has none. @param {string} flow */
    async load(flow) {
      path = `flows/${encodeURIComponent(flow)}/mends`;
      mends = await get(path).catch(() => []);
      await Promise.all(mends.flatMap((mend) => mend.changes).map(fetchImage));
    },
    draw: () => mends.length > 0 && card('Proposed edits', null, mends.map(whole)),
  };
}
