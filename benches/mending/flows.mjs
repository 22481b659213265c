// Whole flows, run by the binary and judged by what arrived.

import { spawnSync } from 'node:child_process';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';

import { PASSWORD, gitea } from './sites.mjs';

const ROOT = fileURLToPath(new URL('../../', import.meta.url));
const BINARY = resolve(process.env.OPENCLAW_BIN ?? join(ROOT, 'target/release/openclaw'));
const TIMED_RUNS = 41;

/** The browser steps of each application. Every target is in English words. */
const BLOCKS = {
  dokuwiki: `
      login:
        detect: { css: "#dw__login" }
        steps:
          - fill: { Username: editor, Password: "{{ secrets.PASSWORD }}" }
          - click: { role: button, name: Log In }
      steps:
        - open: SITEdoku.php?do=login
        - open: SITEdoku.php?id=news:{{ inputs.title }}&do=edit
        - fill:
            - { css: "#wiki__text", value: "{{ inputs.title }} body" }
            - { name: Edit summary, value: By a flow }
        - { click: Save, commit: true }
        - wait: { css: .mode_show .docInfo bdi }`,
  wordpress: `
      login:
        detect: { url: wp-login.php }
        steps:
          - fill: { Username or Email Address: editor, Password: "{{ secrets.PASSWORD }}" }
          - click: Log In
      steps:
        - open: SITEwp-admin/profile.php
        - open: SITE?p=100
        - fill: { Comment: "{{ inputs.title }} body" }
        - { click: Post Comment, commit: true }
        - wait: { url: "#comment-" }`,
  gitea: `
      login:
        detect: { url: /user/login }
        steps:
          - fill: { Username or Email Address: editor, Password: "{{ secrets.PASSWORD }}" }
          - click: { role: button, name: Sign In }
      steps:
        - open: SITEeditor/posts/issues/new?lang={{ inputs.language }}
        - fill: { Title: "{{ inputs.title }}", Leave a comment: "{{ inputs.title }} body" }
        - { click: Create Issue, commit: true }
        - wait: { css: .issue-title-header }`,
};

/** The text of each post that the site holds. */
const ARRIVED = {
  dokuwiki({ dir }) {
    const saves = readFileSync(join(dir, 'data/meta/_dokuwiki.changes'), 'utf8').match(/(?<=\tnews:)\S+/g);
    return saves.map((page) => readFileSync(join(dir, `data/pages/news/${page}.txt`), 'utf8'));
  },
  async wordpress({ url }) {
    const comments = await (await fetch(`${url}?rest_route=/wp/v2/comments&per_page=100`)).json();
    return comments.map((comment) => comment.content.rendered);
  },
  gitea: async (site) => (await gitea(site, 'GET', 'repos/editor/posts/issues?limit=50')).map((issue) => issue.body),
};

/** A folder with the flow and a state of its own. */
function project(site, dir, block, binary = BINARY) {
  mkdirSync(dir);
  const inputs = 'inputs: { title: { type: string }, language: en }';
  writeFileSync(join(dir, 'flow.yaml'), `${inputs}\nsteps:\n  - browser:${block.replaceAll('SITE', site.url)}\n`);
  const env = { ...process.env, PASSWORD, OPENCLAW_STATE_DIR: join(dir, 'state') };
  const openclaw = (...args) => spawnSync(binary, args, { cwd: dir, env, encoding: 'utf8' });
  const run = (title, language = 'en') =>
    openclaw(
      'flow',
      'run',
      'flow.yaml',
      '--allow-host',
      '127.0.0.1',
      '-i',
      `title=${title}`,
      '-i',
      `language=${language}`,
    );
  return { openclaw, run };
}

/** Each language meets the English flow, signed out. After the last, the edits are written and the flow runs again. */
export async function surviveLanguages(site, work, { verbose }) {
  const { openclaw, run } = project(site, join(work, `${site.name}-flow`), BLOCKS[site.name]);
  const attempt = async (title, language) => {
    openclaw('browser', 'reset-profile');
    const { status, stderr } = run(title, language);
    const copies = (await ARRIVED[site.name](site)).filter((text) => text.includes(`${title} body`)).length;
    const mended = new Set(stderr.match(/mended: .*/g)).size;
    console.log(`${site.name}, ${title}: exit ${status}, ${mended} targets mended, ${copies} arrived`);
    if (verbose || status !== 0) console.log(stderr);
    if (status !== 0 || copies !== 1) process.exitCode = 1;
  };
  for (const language of site.languages) {
    await site.change({ language });
    await attempt(`in-${language.slice(0, 2)}`, language);
  }
  const { stdout } = openclaw('flow', 'mend', 'flow.yaml', '--write');
  if (verbose) console.log(stdout);
  await attempt('rewritten', site.languages.at(-1));
}

/** The same flow with every target given by a template, which is never remembered, is the baseline. */
export function costOfRemembering(site, work) {
  const block = BLOCKS.dokuwiki.replace('{ css: .mode_show .docInfo bdi }', '{ text: Last modified }');
  const targets = /Username|Password(?=:)|Log In|"#wiki__text"|Edit summary|Save|Last modified/g;
  const unnoted = block.replace(targets, (target) => `"{{ '${target.replaceAll('"', '')}' }}"`);
  const contenders = [block, unnoted].map((it, at) => project(site, join(work, `timed-${at}`), it));
  const times = [[], []];
  for (let round = 0; round <= TIMED_RUNS; round += 1) {
    // They take turns at going first, so that the machine's moods fall on both alike.
    for (const at of round % 2 ? [0, 1] : [1, 0]) {
      contenders[at].openclaw('browser', 'reset-profile');
      const began = performance.now();
      const { status, stderr } = contenders[at].run(`timed-${at}-${round}`);
      if (status !== 0) throw new Error(stderr);
      if (round > 0) times[at].push(performance.now() - began);
    }
  }
  const [noted, plain] = times.map((all) => all.sort((left, right) => left - right)[all.length >> 1]);
  const added = (100 * (noted / plain - 1)).toFixed(1);
  console.log(
    `log in and publish, median of ${TIMED_RUNS}: ${noted.toFixed(0)} ms, ${plain.toFixed(0)} ms unremembered: ${added}% added`,
  );
}
