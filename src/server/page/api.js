// Talking to the server, and the shapes of its answers.

/**
 * @typedef {object} Run
 * @property {string} run
 * @property {string} flow
 * @property {string} status
 * @property {string} trigger
 * @property {string | null} scheduled_at
 * @property {string} started_at
 * @property {string | null} ended_at
 * @property {number} tolerated
 * @property {string | null} cause
 */

/**
 * @typedef {object} Listing
 * @property {string} flow
 * @property {string} file
 * @property {string | null} description
 * @property {string[]} cron
 * @property {string | null} schedule
 * @property {string | null} timezone
 * @property {string | null} next
 * @property {string} catch_up
 * @property {string} overlap
 * @property {boolean} webhook
 */

/** @typedef {{step: string, status: string, what: string, since: string}} OpenStep */
/** @typedef {{x: number, y: number, width: number, height: number}} Frame */
/** @typedef {Frame & {label: string, kind: string, is_effect: boolean, marks: string[]}} Box */
/** @typedef {{from: number, to: number, path: string}} Line */
/** @typedef {{width: number, height: number, boxes: Box[], lines: Line[]}} Picture */

/**
 * One screen. `load` fetches what is new, and gives the milliseconds until it should again.
 * @typedef {{title: string, load: () => Promise<number>, draw: () => import('./dom.js').Child}} View
 */

/** What a view may ask for. @typedef {{redraw: () => void, reload: () => Promise<void>}} Screen */

export class Refusal extends Error {
  /**
   * @param {number} status
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** Moves the token from the address, where it could be seen or shared, to this origin's storage. */
export function keepToken() {
  const token = new URLSearchParams(location.search).get('token');
  if (token === null) return;
  localStorage.setItem('token', token);
  history.replaceState(null, '', location.pathname + location.hash);
}

/**
 * @param {string} path
 * @param {Record<string, string | number | null>} query What is null or empty is left out.
 * @param {object} [body] With one, the request is a POST.
 */
export async function request(path, query, body) {
  const given = Object.entries(query).filter(([, value]) => value !== null && value !== '');
  const search = new URLSearchParams(given.map(([name, value]) => [name, String(value)]));
  const response = await fetch(`api/${path}?${search}`, {
    method: body ? 'POST' : 'GET',
    headers: { Authorization: `Bearer ${localStorage.getItem('token')}`, 'Content-Type': 'application/json' },
    body: body && JSON.stringify(body),
  });
  if (response.ok) return response;
  const answer = await response.json().catch(() => ({}));
  throw new Refusal(response.status, answer.error ?? `the server answered ${response.status}`);
}

/**
 * @param {string} path
 * @param {Record<string, string | number | null>} query
 */
export async function get(path, query = {}) {
  return JSON.parse(await (await request(path, query)).text(), keepDigits);
}

/**
 * @param {string} path
 * @param {object} body
 */
export async function post(path, body = {}) {
  return (await request(path, {}, body)).json();
}

/**
 * An id with more digits than a double holds is shown as it was stored.
 * @param {string} _
 * @param {unknown} value
 * @param {{source?: string}} [parsed]
 */
function keepDigits(_, value, parsed) {
  const isRounded = Number.isInteger(value) && !Number.isSafeInteger(value) && parsed?.source;
  return isRounded ? Reflect.get(JSON, 'rawJSON')(parsed.source) : value;
}
