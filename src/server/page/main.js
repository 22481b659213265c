// Choosing the screen by the address, and keeping it up to date.

import { Refusal, takeToken } from './api.js';
import { guardClicks, steadily } from './clicks.js';
import { h, render } from './dom.js';
import { doubtsView } from './doubts.js';
import { flowView } from './flow.js';
import { runsView } from './history.js';
import { itemView } from './item.js';
import { itemsView } from './items.js';
import { overview } from './overview.js';
import { button, icon, messageOf } from './parts.js';
import { address, enter } from './place.js';
import { runView } from './run.js';

/** @import { Screen, View } from './api.js' */

const RETRY_AFTER = 3000;
/** A server that is frozen still accepts connections, so only its silence tells. */
const OFFLINE_AFTER = 4000;

const top = /** @type {HTMLElement} */ (document.getElementById('top'));
const main = /** @type {HTMLElement} */ (document.getElementById('view'));

/** @type {AbortController | undefined} */
let visit;

/**
 * @param {string[]} address
 * @param {Screen} screen
 * @returns {View}
 */
function choose([section, name], screen) {
  if (section === 'flows' && name) return flowView(name, screen);
  if (section === 'runs') return name ? runView(name, screen) : runsView(screen);
  if (section === 'items') return name ? itemView(name, screen) : itemsView(screen);
  if (section === 'doubts') return doubtsView(screen);
  return overview(screen);
}

function navigate() {
  visit?.abort();
  const { signal } = (visit = new AbortController());
  const [section, name] = address();
  const scrolled = enter();
  /** @type {unknown} */
  let trouble;
  let hasLoaded = false;
  let hasShown = false;
  let timer = 0;
  let loading = Promise.resolve();

  const redraw = () => {
    if (signal.aborted) return;
    const isOffline = Boolean(trouble) && !(trouble instanceof Refusal);
    const shows = hasLoaded && (!trouble || isOffline);
    document.title = `${view.title} · openclaw`;
    render(top, bar(section, isOffline));
    steadily(() => {
      render(main, shows ? view.draw() : Boolean(trouble) && explain(trouble));
      if (shows && !hasShown) scrollTo(0, scrolled);
    });
    hasShown ||= shows;
  };
  const load = async () => {
    if (signal.aborted) return;
    let pause = RETRY_AFTER;
    const watch = setTimeout(() => {
      trouble = new Error('the page keeps trying');
      redraw();
    }, OFFLINE_AFTER);
    try {
      pause = await view.load();
      [trouble, hasLoaded] = [undefined, true];
    } catch (error) {
      trouble = error;
    }
    clearTimeout(watch);
    clearTimeout(timer);
    timer = setTimeout(() => document.hidden || reload(), pause);
    redraw();
  };
  // One load at a time, so that an old answer never lands on a newer one.
  const reload = () => (loading = loading.then(load, load));
  const view = choose([section, name], { redraw, reload });

  document.addEventListener('visibilitychange', () => document.hidden || reload(), { signal });
  redraw();
  reload();
}

/**
 * @param {string | undefined} section
 * @param {boolean} isOffline
 */
function bar(section, isOffline) {
  const current = { runs: 'Runs', doubts: 'Runs', items: 'Items' }[section ?? ''] ?? 'Flows';
  const links = Object.entries({ Flows: '#/', Runs: '#/runs', Items: '#/items' });
  return h('div', 'bar',
    h('a', { class: 'brand', href: '#/' },
      h('img', { src: 'assets/icon.svg', alt: 'openclaw' }), h('span', { 'aria-hidden': 'true' }, 'openclaw')),
    h('nav', {}, links.map(([name, href]) => h('a', { href, 'aria-current': name === current && 'page' }, name))),
    isOffline && h('span', { class: 'badge failed', role: 'status' }, icon('problem'), 'Offline'),
    button('', switchTheme, { style: 'quiet', icon: 'theme', name: 'Switch between light and dark' }));
}

/** @param {unknown} trouble */
function explain(trouble) {
  const status = trouble instanceof Refusal ? trouble.status : 0;
  if (status === 401) {
    return h('div', 'notice', h('h1', {}, 'This page needs its token'),
      h('p', {}, 'Open the link that ', h('code', {}, 'openclaw serve'), ' printed when it started.'));
  }
  const title = { 0: 'The server does not answer', 404: 'Not found' }[status] ?? 'That did not work';
  return h('div', 'notice', h('h1', {}, title), h('p', {}, messageOf(trouble)));
}

function switchTheme() {
  const system = matchMedia('(prefers-color-scheme: dark)').matches ? 'dark' : 'light';
  const other = (localStorage.getItem('theme') || system) === 'dark' ? 'light' : 'dark';
  localStorage.setItem('theme', other === system ? '' : other);
  applyTheme();
}

function applyTheme() {
  document.documentElement.style.colorScheme = localStorage.getItem('theme') ?? '';
}

takeToken();
guardClicks();
applyTheme();
addEventListener('hashchange', navigate);
navigate();
