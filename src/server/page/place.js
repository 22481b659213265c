// Where the reader is. It is kept in the address, as in `#/runs?status=failed`, so that Back, a reload and a link
// all lead to the same place.

/** How far each entry of the browser's history was scrolled. @type {Map<number, number>} */
const scrolls = new Map();
let entry = 0;

/** The parts of the address before its `?`. */
export function address() {
  return location.hash.split('?')[0].split('/').slice(1).map(decode);
}

/** @param {string} name */
export function recall(name) {
  return settings().get(name) ?? '';
}

/** @param {Record<string, string>} changes What is empty is left out. */
export function remember(changes) {
  const kept = Object.entries({ ...Object.fromEntries(settings()), ...changes }).filter(([, value]) => value);
  const query = kept.length ? `?${new URLSearchParams(kept)}` : '';
  history.replaceState(history.state, '', (location.hash.split('?')[0] || '#/') + query);
}

/** Notes how far the page that is being left was scrolled, and gives the same for the one that is entered. */
export function enter() {
  history.scrollRestoration = 'manual';
  scrolls.set(entry, scrollY);
  entry = history.state?.entry ?? Math.random();
  history.replaceState({ entry }, '');
  return scrolls.get(entry) ?? 0;
}

function settings() {
  return new URLSearchParams(location.hash.split('?')[1]);
}

/** @param {string} part */
function decode(part) {
  try {
    return decodeURIComponent(part);
  } catch {
    return part;
  }
}
