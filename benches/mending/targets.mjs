// Every control of a page gets a target, the site changes, and the binary's own in-page script looks for each again.

import { readFileSync } from 'node:fs';

import { PASSWORD } from './sites.mjs';

const BROWSER = new URL('../../src/browser/', import.meta.url);
/** What is put on a copy of a control that takes its place: with the language unchanged, and with it changed. */
const DECOYS = { same: 'Archive', de: 'Löschen', ja: '削除', ar: 'حذف', ru: 'Удалить', fr: 'Supprimer' };
const MOST_OF_A_KIND = 12;

/** The script as `script.rs` joins it, with some of its insides laid open. */
function script() {
  const modules = [...readFileSync(new URL('script.rs', BROWSER), 'utf8').matchAll(/include_str!\("(.*)"\)/g)];
  const code = modules.map(([, file]) => readFileSync(new URL(file, BROWSER), 'utf8')).join('\n');
  const joined = code.replace(/^import .*$/gm, '').replace(/^export /gm, '');
  const insides = 'find, isField, isControl, isVisible, captionOf, roleOf, kindOf, portray, seekAgain, RANK';
  return `globalThis.freshScript = () => {'use strict';\n${joined}\nreturn { ${insides} };}`;
}

/** In the page: a target and a portrait for each control, or for each of `themed`. */
function writeTargets(themed) {
  const { find, isField, isControl, isVisible, captionOf, roleOf, kindOf, portray, RANK } = freshScript();
  const position = (it) =>
    [...it.parentElement.children].filter((other) => other.localName === it.localName).indexOf(it);
  const step = (it) => `${it.localName}:nth-of-type(${position(it) + 1})`;
  const place = (it) => (it === document.body ? 'body' : `${place(it.parentElement)} > ${step(it)}`);
  // What a person takes from the inspector: the classes of the element and of two that hold it.
  const classes = (it) =>
    it.localName +
    [...it.classList]
      .slice(0, 2)
      .map((name) => `.${CSS.escape(name)}`)
      .join('');
  const inspected = (it) => [it.parentElement.parentElement, it.parentElement, it].map(classes).join(' > ');
  const controls = themed
    ? themed.map((truth) => [[...document.querySelectorAll(truth)].find(isVisible), truth]).filter(([it]) => it)
    : [...document.body.querySelectorAll('*')]
        .filter((it) => isControl(it) && isVisible(it))
        .map((it) => [it, place(it)]);
  return controls.flatMap(([element, truth]) => {
    const [name, purpose] = [captionOf(element), isField(element) ? 'fill' : 'click'];
    const meansIt = (target) => {
      const { elements, rank } = find(target, purpose);
      return elements.length === 1 && elements[0] === element && rank < RANK.doubtful;
    };
    const inWords = name ? [{ target: name }, { role: roleOf(element), name }] : [];
    const bySelector = themed ? [{ css: inspected(element) }, { css: place(element) }] : [];
    const kind = kindOf(element).split(' ')[0];
    return [inWords.find(meansIt), ...bySelector.filter(meansIt)]
      .filter(Boolean)
      .map((target) => ({ target, purpose, truth, kind, portrait: portray(element, target, 0) }));
  });
}

/** In the changed page: what becomes of each target. With `decoy`, its control is first removed (''), or replaced. */
function judgeTargets({ cases, decoy }) {
  const seek = ({ target, purpose, portrait }, rightOnes) => {
    const { find, seekAgain, RANK } = freshScript();
    const match = find(target, purpose);
    if (match.shown && match.elements.length === 1 && match.rank < RANK.doubtful) return { outcome: 'unbroken' };
    const { element, answer } = seekAgain(target, purpose, portrait, false);
    if (!element) return { outcome: rightOnes.length > 0 && decoy === undefined ? 'lost' : 'stopped' };
    const { doubt, description, edits } = answer.found;
    const isRight = rightOnes.includes(element);
    const outcome = doubt ? (isRight ? 'proposed' : 'wrong proposal') : isRight ? 'went on' : 'wrong action';
    return { outcome, detail: `${description} ${doubt}`, hasEdit: edits.length > 0 };
  };
  const { isVisible } = freshScript();
  return cases.map((one) => {
    const truths = [...document.querySelectorAll(one.truth)].filter(isVisible);
    const leadsAlike = (link) => one.kind === 'link' && truths.some((it) => it.href === link.href);
    const twins = [...document.links].filter((link) => !truths.includes(link) && leadsAlike(link));
    if (decoy === undefined) return seek(one, [...truths, ...twins]);
    const [real] = truths;
    // Delete in the place of a control that deletes is no other control.
    const canBeAped = /button|link/.test(one.kind) && !/delet|erase|trash|remov/i.test(JSON.stringify(one.target));
    if (!real || (decoy && !canBeAped)) return { outcome: 'unbroken' };
    const standIn = decoy ? real.cloneNode(false) : document.createTextNode('');
    if (decoy) {
      for (const name of ['aria-label', 'aria-labelledby', 'title']) standIn.removeAttribute(name);
      standIn[standIn.localName === 'input' ? 'value' : 'textContent'] = decoy;
    }
    real.replaceWith(standIn);
    const judged = seek(one, twins);
    standIn.replaceWith(real);
    return judged;
  });
}

/** At most so many of each kind, evenly spread, so that a palette of 300 buttons does not decide the figure. */
function sample(cases) {
  return [...new Set(cases.map((it) => it.kind))].flatMap((kind) => {
    const all = cases.filter((it) => it.kind === kind);
    return all.filter((_, at) => (at * MOST_OF_A_KIND) % all.length < MOST_OF_A_KIND);
  });
}

/** Calls `visit` with each page open, the guest's first. */
async function walk(browser, site, pages, language, visit) {
  const context = await browser.newContext({ locale: language.replace('_', '-'), bypassCSP: true });
  await context.addInitScript(script());
  const tab = await context.newPage();
  tab.setDefaultTimeout(120_000);
  const open = async (path) => {
    await tab.goto(site.url + path);
    await tab.waitForTimeout(700);
  };
  for (const asGuest of [true, false]) {
    const due = pages.filter((page) => Boolean(page.guest) === asGuest);
    if (!asGuest && due.length > 0) {
      await open(site.login.path);
      await tab.fill(site.login.user, 'editor');
      await tab.fill(site.login.password, PASSWORD);
      await Promise.all([tab.waitForNavigation(), tab.keyboard.press('Enter')]);
    }
    for (const page of due) await open(page.path).then(() => visit(tab, page));
  }
  await context.close();
}

export async function tryTargets(browser, site, { onlyTuned, verbose }) {
  const all = site.pages.map((page, at) => ({ ...page, set: at % 3 === 2 ? 'untuned' : 'tuned' }));
  const pages = all.filter((page) => !onlyTuned || page.set === 'tuned');
  const [[language, ...languages], [, ...themes]] = [site.languages, site.themes ?? []];
  const outcomes = [];
  const judge = async (tab, page, change, look, cases, decoy) => {
    for (const [at, judged] of (await tab.evaluate(judgeTargets, { cases, decoy })).entries()) {
      outcomes.push({ ...judged, site: site.name, set: page.set, change, look, kind: cases[at].kind });
      const isNotable = /wrong|lost/.test(judged.outcome) || judged.hasEdit === false;
      if (judged.outcome === 'wrong action' || (verbose && isNotable && look !== 'now Archive'))
        console.log(
          site.name,
          page.path,
          change,
          look,
          JSON.stringify(cases[at].target),
          judged.outcome,
          judged.detail ?? '',
        );
    }
  };
  // A menu is on every page, and counts once: for a tuned page, if it is on any.
  const [seen, isNew] = [
    new Set(),
    (one) => seen.size < seen.add(JSON.stringify([one.target, one.portrait.sends])).size,
  ];
  await walk(browser, site, pages, language, async (tab, page) => {
    page.cases = await tab.evaluate(writeTargets, null);
    const themed = page.themed?.map((css) => css.replaceAll('PORT', site.port));
    if (themed) page.themedCases = await tab.evaluate(writeTargets, themed);
  });
  for (const set of ['tuned', 'untuned'])
    for (const page of pages.filter((it) => it.set === set)) page.cases = sample(page.cases.filter(isNew));
  await walk(browser, site, pages, language, async (tab, page) => {
    await judge(tab, page, 'trap', 'removed', page.cases, '');
    await judge(tab, page, 'trap', 'now Archive', page.cases, DECOYS.same);
  });
  for (const [at, other] of languages.entries()) {
    await site.change({ language: other });
    await walk(browser, site, pages, other, async (tab, page) => {
      await judge(tab, page, 'language', other, page.cases);
      if (at > 0) return;
      await judge(tab, page, 'trap', 'removed, translated', page.cases, '');
      await judge(tab, page, 'trap', 'now Delete, translated', page.cases, DECOYS[other.slice(0, 2)]);
    });
  }
  for (const theme of themes) {
    await site.change({ language, theme });
    const themed = pages.filter((page) => page.themed);
    await walk(browser, site, themed, language, (tab, page) => judge(tab, page, 'theme', theme, page.themedCases));
  }
  await site.change({ language });
  return outcomes;
}

export function report(outcomes) {
  const columns = ['went on', 'proposed', 'lost', 'stopped', 'wrong proposal', 'wrong action'];
  console.log(`\n| Set | Change | Of | Broken | ${columns.join(' | ')} | Found again | Without an edit |`);
  console.log(`|${'---|'.repeat(columns.length + 6)}`);
  const broken = outcomes.filter((it) => it.outcome !== 'unbroken');
  const line = (set, change, of, some) => {
    const count = (outcome) => some.filter((it) => it.outcome === outcome).length;
    const found = some.filter((it) => /^(went on|proposed)$/.test(it.outcome));
    // A control that is gone cannot be found.
    const share = change === 'trap' ? '' : `${((100 * found.length) / (some.length - count('stopped'))).toFixed(1)}%`;
    const cells = [
      set,
      change,
      of,
      some.length,
      ...columns.map(count),
      share,
      found.filter((it) => !it.hasEdit).length,
    ];
    if (some.length > 0) console.log(`| ${cells.join(' | ')} |`);
  };
  for (const set of ['tuned', 'untuned']) {
    for (const change of ['language', 'theme', 'trap']) {
      const some = broken.filter((it) => it.set === set && it.change === change);
      line(set, change, 'all', some);
      for (const part of { language: ['site', 'kind'], theme: [], trap: ['look'] }[change])
        for (const of of new Set(some.map((it) => it[part])))
          line(
            set,
            change,
            of,
            some.filter((it) => it[part] === of),
          );
    }
  }
}
