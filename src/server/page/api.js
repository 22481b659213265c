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
 * @property {string | null} problem Why it cannot start.
 * @property {string | null} paused_since
 * @property {boolean} [is_broken] Its file does not compile, so only `flow`, `file` and `problem` are there.
 */

/**
 * @typedef {object} OpenStep
 * @property {string} step
 * @property {string} status
 * @property {string} what
 * @property {string} since
 * @property {string} attempt
 * @property {string | null} item
 * @property {string[]} needs The fields of its reply that later steps read.
 */

/**
 * @typedef {object} Item
 * @property {number} id
 * @property {string} flow
 * @property {string} step
 * @property {string} scope
 * @property {string} key
 * @property {string | null} title
 * @property {string | null} url
 * @property {string} state
 * @property {string} at
 * @property {string[]} sent_by
 * @property {string | null} same_as
 * @property {{step: string | null, reason: string} | null} wait
 */

/** @typedef {{unfinished?: number, parked?: number}} ItemsLeft */
/** @typedef {{x: number, y: number, width: number, height: number}} Frame */
/** @typedef {Frame & {label: string, kind: string, is_effect: boolean, marks: string[]}} Box */
/** @typedef {{from: number, to: number, path: string}} Line */
/** @typedef {{width: number, height: number, boxes: Box[], lines: Line[]}} Picture */

/**
 * One screen. `load` fetches what is new, and gives the milliseconds until it should again.
 * @typedef {{title: string, load: () => Promise<number>, draw: () => import('./dom.js').Child}} View
 */

/** What a view may ask for. @typedef {{redraw: () => void, reload: () => Promise<void>}} Screen */

const LONGEST_WAIT = 30_000;
/** What a proxy answers for a server that it cannot reach. */
const UNREACHED = [502, 504];

/** The token in the link that was opened, until the server has said whether it is good. @type {string | null} */
let offered = null;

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

/** Takes the token out of the address, where it could be seen or shared. */
export function takeToken() {
  offered = new URLSearchParams(location.search).get('token');
  history.replaceState(history.state, '', location.pathname + location.hash);
}

/**
 * @param {string} path
 * @param {Record<string, string | number | null>} query What is null or empty is left out.
 * @param {{method?: string, body?: string, headers?: Record<string, string>}} [options]
 * @returns {Promise<Response>}
 */
export async function request(path, query, options = {}) {
  const given = Object.entries(query).filter(([, value]) => value !== null && value !== '');
  const search = new URLSearchParams(given.map(([name, value]) => [name, String(value)]));
  const onTrial = offered;
  const headers = { ...options.headers, Authorization: `Bearer ${onTrial ?? localStorage.getItem('token')}` };
  const signal = AbortSignal.timeout(LONGEST_WAIT);
  const response = await fetch(`api/${path}?${search}`, { ...options, headers, signal }).catch(() => null);
  if (!response || UNREACHED.includes(response.status)) {
    throw new Error(`the server did not answer${options.body ? '; it is safe to press again' : ''}`);
  }
  // An old link must not replace the token that works.
  if (onTrial !== null && (response.ok || response.status === 401)) {
    offered = null;
    if (!response.ok) return request(path, query, options);
    localStorage.setItem('token', onTrial);
  }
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
 * @param {Record<string, string>} headers
 */
export async function post(path, body = {}, headers = {}) {
  const json = { body: JSON.stringify(body), headers: { ...headers, 'Content-Type': 'application/json' } };
  return (await request(path, {}, { method: 'POST', ...json })).json();
}

/**
 * The value that a person's text stands for: JSON, or else the text itself.
 * @param {string} text
 * @returns {unknown}
 */
export function parsed(text) {
  try {
    return JSON.parse(text, keepDigits);
  } catch {
    return text;
  }
}

/**
 * A number that would not be written back as it came, such as a long id or `1.0`, keeps its digits.
 * @param {string} _
 * @param {unknown} value
 * @param {{source?: string}} [token]
 */
function keepDigits(_, value, token) {
  const isChanged = typeof value === 'number' && token?.source && token.source !== String(value);
  return isChanged ? Reflect.get(JSON, 'rawJSON')(token.source) : value;
}
