// A run's steps as a tree, and what came of each item of a loop.

import { duration } from './format.js';

/**
 * @typedef {[path: string, kind: string, status: string, start: number, end: number | null, what: string,
 *   item: string | null, elements: number | null, sends: boolean, tolerated: boolean]} Change
 */

export const ROWS_AT_ONCE = 50;
const TROUBLED = ['in_doubt', 'failed', 'waiting', 'interrupted', 'rejected'];
/** The steps at the top of these hold a further pass through the flow. @type {Record<string, string>} */
const PASSES = { earlier: 'Items of earlier runs', more: 'Other items' };
/** What the steps under these do is not what became of the item. */
const ASIDES = ['verify', 'on_failure'];
/** In the order in which a loop lists them. */
const OUTCOMES = [
  'sent', 'done', 'by fallback', 'with a failure', 'interrupted after sending', 'failed', 'in doubt', 'waiting',
  'settled in another run', 'rejected', 'running', 'skipped',
];

export class Step {
  kind = '';
  /** Empty for one that is known only from the steps inside it. */
  recorded = '';
  summary = '';
  start = Infinity;
  /** @type {number | null} */
  end = null;
  /** The name of the loop's element that it is for. @type {string | null} */
  item = null;
  /** For a loop, how many elements it has, whether or not they got their turn. @type {number | null} */
  elements = null;
  /** It is an effect that cannot be taken back. */
  sends = false;
  /** The flow went on past its failure or its doubt. */
  tolerated = false;
  /** It, or a step inside it, went wrong or needs a person. */
  holdsTrouble = false;
  /** The status of the nameless child that sends for it, as for a message of one part. */
  sending = '';
  /** @type {Step[]} */
  children = [];
  /** @type {boolean | undefined} */
  isOpen;
  shown = ROWS_AT_ONCE;
  onlyTroubled = false;

  /**
   * @param {string} path
   * @param {Step | null} parent
   */
  constructor(path, parent) {
    /** @type {string} */
    this.path = path;
    this.parent = parent;
    this.name = path.slice(parent?.path.length).replace(/^\//, '');
    this.index = this.name.startsWith('[') ? parseInt(this.name.slice(1)) : null;
  }

  /** @returns {string} */
  get status() {
    const inside = (/** @type {string} */ status) => this.children.some((child) => child.status === status);
    return this.recorded || (['running', ...TROUBLED].find(inside) ?? 'succeeded');
  }

  /** The icon and the tone to draw it in. */
  get look() {
    return this.status === 'succeeded' && this.holdsTrouble ? 'problem' : this.status;
  }

  /** When it ended, unless it is running. @returns {number} */
  get until() {
    if (this.status === 'running') return Date.now();
    return this.end ?? this.children.reduce((latest, child) => Math.max(latest, child.until), this.start);
  }

  /** What it is called if it holds further passes, each of which is one of its children. */
  get passes() {
    return this.recorded || !Object.hasOwn(PASSES, this.name) ? null : PASSES[this.name];
  }

  /** Such as "9/10" for a loop, else how long it took. */
  get note() {
    const items = this.children.filter((child) => child.index !== null);
    if (!items.length) return this.status === 'skipped' ? 'skipped' : duration(this.until - this.start);
    const done = items.filter((item) => ['succeeded', 'skipped'].includes(item.status)).length;
    return `${done}/${Math.max(this.elements ?? 0, items.length)}`;
  }

  /** For a loop that has begun, such as "5 sent, 1 in doubt, 14 not sent". */
  get tally() {
    if (!this.elements || !this.children.length) return null;
    const items = Map.groupBy(this.children.filter((child) => child.index !== null), (item) => item.#outcome);
    const counts = new Map(OUTCOMES.map((outcome) => [outcome, items.get(outcome)?.length ?? 0]));
    const rest = this.elements - [...counts.values()].reduce((sum, count) => sum + count);
    const unbegun = { running: 'to go', succeeded: 'skipped' }[this.status]
      ?? (this.#holds((step) => step.sends) ? 'not sent' : 'not run');
    counts.set(unbegun, (counts.get(unbegun) ?? 0) + Math.max(0, rest));
    return [...counts].flatMap(([outcome, count]) => (count ? `${count.toLocaleString()} ${outcome}` : [])).join(', ');
  }

  /** The innermost steps in it that went wrong, in order. @returns {Step[]} */
  get causes() {
    const inner = this.children.filter((child) => child.holdsTrouble).flatMap((child) => child.causes);
    // Only an effect is in doubt itself. A step around one still reads so once that is settled.
    const isOwn = this.tolerated || this.recorded === 'failed' || (this.recorded === 'in_doubt' && this.sends);
    const isExplained = this.children.some((child) => child.holdsTrouble && child.recorded);
    return isOwn && !isExplained ? [this, ...inner] : inner;
  }

  /** What came of it as an item. Empty if it stopped before it had done anything. */
  get #outcome() {
    const { status } = this;
    const hasSent = this.#holds((step) => step.sends && step.status === 'succeeded');
    if (this.#holds((step) => step.sends && step.status === 'in_doubt')) return 'in doubt';
    if (this.#holds((step) => step.status === 'settled_elsewhere')) return 'settled in another run';
    if (['interrupted', 'in_doubt'].includes(status)) return hasSent ? 'interrupted after sending' : '';
    if (status !== 'succeeded') return status;
    if (this.#holds((step) => step.name === 'fallback' && step.status === 'succeeded')) return 'by fallback';
    if (this.holdsTrouble) return 'with a failure';
    return hasSent ? 'sent' : 'done';
  }

  /**
   * @param {(step: Step) => boolean} isSought
   * @returns {boolean}
   */
  #holds(isSought) {
    if (!this.recorded && ASIDES.includes(this.name)) return false;
    return isSought(this) || this.children.some((child) => child.#holds(isSought));
  }
}

export class Steps {
  root = new Step('', null);
  byPath = new Map([['', this.root]]);

  /** @param {Change[]} changes */
  update(changes) {
    /** @type {Set<Step>} */
    const touched = new Set();
    for (const [path, kind, recorded, start, end, summary, item, elements, sends, tolerated] of changes) {
      const isNameless = path.endsWith('/');
      const step = this.#find(isNameless ? path.slice(0, -1) : path);
      if (isNameless) step.sending = recorded;
      if (!isNameless || !step.recorded) {
        Object.assign(step, { kind, recorded, start, end, summary, item, elements, sends, tolerated });
      }
      step.sends ||= step.sending !== '';
      if (step.sending && [step.sending, step.recorded].includes('in_doubt')) step.recorded = step.sending;
      touched.add(step);
      for (let outer = step.parent; outer; outer = outer.parent) {
        if (!outer.recorded) outer.start = Math.min(outer.start, start);
        touched.add(outer);
      }
    }
    for (const step of [...touched].sort((one, other) => other.path.length - one.path.length)) {
      step.children.sort((one, other) => (one.index ?? one.start) - (other.index ?? other.start));
      if (!step.recorded && step.index !== null) step.item = step.children[0].item;
      // A check in `verify` that is false only means "it is not there".
      step.holdsTrouble = (step.recorded || step.name !== 'verify')
        ? step.tolerated || TROUBLED.includes(step.recorded) || step.children.some((child) => child.holdsTrouble)
        : false;
    }
  }

  /**
   * The step that stands for a box of the graph: of all the passes through the flow, the one with most to tell.
   * @param {string} label
   */
  ofBox(label) {
    const passes = this.root.children.filter((step) => step.passes).flatMap((step) => step.children);
    const all = [this.root, ...passes].flatMap((pass) => pass.children.find((step) => step.name === label) ?? []);
    const isAtWork = (/** @type {Step} */ step) => step.status === 'running';
    const hasWorked = (/** @type {Step} */ step) => step.status !== 'skipped' && step.elements !== 0;
    return all.find(isAtWork) ?? all.find((step) => step.holdsTrouble) ?? all.find(hasWorked) ?? all.at(0);
  }

  /** Opens the branches that lead to a step. @param {string} path */
  reveal(path) {
    for (let step = this.byPath.get(path); step?.parent; step = step.parent) {
      const { parent } = step;
      parent.isOpen = true;
      parent.onlyTroubled ||= parent.children.indexOf(step) >= parent.shown && step.holdsTrouble;
    }
  }

  /**
   * @param {string} path
   * @returns {Step}
   */
  #find(path) {
    let step = this.byPath.get(path);
    if (!step) {
      const parent = this.#find(path.slice(0, Math.max(0, path.lastIndexOf(/\[\d+\]$/.test(path) ? '[' : '/'))));
      parent.children.push(step = new Step(path, parent));
      this.byPath.set(path, step);
    }
    return step;
  }
}
