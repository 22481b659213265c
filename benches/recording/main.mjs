// Records a post on each real application, replays the flow, changes the site's language and replays it again.
// usage: node benches/recording/main.mjs SITES_DIR [--replays 30] [--verbose] [dokuwiki|wordpress|gitea]...

import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';

import { PASSWORD, serve } from '../mending/sites.mjs';
import { JOBS, MARK } from './jobs.mjs';

const BINARY = resolve(
  process.env.OPENCLAW_BIN ?? fileURLToPath(new URL('../../target/release/openclaw', import.meta.url)),
);
/** Every so many replays start signed out. */
const LOGIN_EVERY = 10;

/** Starts the binary in a folder with a state of its own. */
function start(dir, args) {
  const env = { ...process.env, PASSWORD, OPENCLAW_STATE_DIR: join(dir, 'state') };
  const child = spawn(BINARY, args, { cwd: dir, env });
  const running = { child, said: '' };
  for (const stream of [child.stdout, child.stderr]) stream.on('data', (text) => (running.said += text));
  running.ended = once(child, 'close').then(([status]) => ({ status, said: running.said }));
  return running;
}

async function succeed(dir, ...args) {
  const { status, said } = await start(dir, args).ended;
  if (status !== 0) throw new Error(`openclaw ${args.slice(0, 4).join(' ')}: ${said}`);
}

/** The person is a second process, which sends mouse and key events to the recorder's browser. */
async function record(site, dir) {
  const { path, actions } = JOBS[site.name];
  const [loopback, person] = [
    ['--allow-host', '127.0.0.1'],
    ['browser', '--browser-profile', 'person'],
  ];
  const recorder = start(dir, [
    'browser',
    'record',
    site.url + path,
    '--headless',
    '--port=0',
    '-o',
    'flow.yaml',
    ...loopback,
  ]);
  try {
    while (!recorder.said.includes('The page is open')) {
      if (recorder.child.exitCode !== null) throw new Error(recorder.said);
      await sleep(50);
    }
    await succeed(dir, 'browser', 'create-profile', '--name', 'person', '--cdp-url', recorder.said.match(/ws:\S+/)[0]);
    await succeed(
      dir,
      ...person,
      'batch',
      '--actions',
      JSON.stringify(actions).replaceAll('SITE', site.url),
      '--timeout',
      '90000',
      ...loopback,
    );
  } finally {
    await succeed(dir, ...person, 'stop');
    recorder.child.stdin.end('\n');
    await recorder.ended;
  }
  return readFileSync(join(dir, 'flow.yaml'), 'utf8');
}

async function measure(site, dir, { replays, verbose }) {
  const job = JOBS[site.name];
  const copiesOf = async (mark) => (await job.arrived(site)).filter((text) => job.isWhole(text, mark)).length;
  const flow = await record(site, dir);
  if (verbose) console.log(flow);
  if (flow.includes(PASSWORD) || (await copiesOf(MARK)) !== 1) throw new Error(`the recording went wrong:\n${flow}`);
  // The one edit, which tells the posts apart. DokuWiki would drop a save that changes nothing.
  writeFileSync(
    join(dir, 'flow.yaml'),
    `inputs: { mark: { type: string } }\n${flow.replaceAll(MARK, '{{ inputs.mark }}')}`,
  );

  let runs = 0;
  const replay = async () => {
    const mark = `replay${(runs += 1)}x`;
    const { status, said } = await start(dir, ['flow', 'run', 'flow.yaml', '-i', `mark=${mark}`]).ended;
    const isGood = status === 0 && (await copiesOf(mark)) === 1;
    if (!isGood) console.log(said);
    if (!isGood) process.exitCode = 1;
    return { isGood, said };
  };
  let good = 0;
  for (let round = 0; round < Number(replays); round += 1) {
    if (round % LOGIN_EVERY === 0) await succeed(dir, 'browser', 'reset-profile');
    good += Number((await replay()).isGood);
  }
  console.log(`${site.name}: ${good} of ${replays} replays arrived whole, once each`);

  const language = site.languages[1];
  job.translate?.(site);
  await site.change({ language });
  await succeed(dir, 'browser', 'reset-profile');
  if (job.guestsChoose) {
    await succeed(dir, 'browser', 'start', '--headless', '--port=0', '--allow-host', '127.0.0.1');
    await succeed(dir, 'browser', 'open', `${site.url}?lang=${language}`).finally(() =>
      succeed(dir, 'browser', 'stop'),
    );
  }
  for (const state of ['signed out', 'signed in']) {
    const { isGood, said } = await replay();
    const mended = new Set(said.match(/mended: .*/g));
    console.log(
      `${site.name} in ${language}, ${state}: ${isGood ? 'arrived' : 'FAILED'}, ${mended.size} targets mended`,
    );
    if (verbose) mended.forEach((line) => console.log(`  ${line}`));
    // With nothing to mend, the language did not change.
    if (state === 'signed out' && mended.size === 0) process.exitCode = 1;
  }
  const held = (await job.arrived(site)).length;
  console.log(`${site.name} holds ${held} posts, of one recording and ${runs} runs`);
  if (held !== runs + 1) process.exitCode = 1;
}

const { values, positionals } = parseArgs({
  options: { replays: { type: 'string', default: '30' }, verbose: { type: 'boolean' } },
  allowPositionals: true,
});
const [sites, ...names] = positionals;
if (!sites) {
  console.error('usage: node benches/recording/main.mjs SITES_DIR [--replays 30] [--verbose] [APPLICATION]...');
  process.exit(2);
}
for (const name of names.length > 0 ? names : Object.keys(JOBS)) {
  const work = mkdtempSync(join(tmpdir(), 'recording-'));
  const site = await serve(sites, name, join(work, 'site'));
  try {
    mkdirSync(join(work, 'flow'));
    await measure(site, join(work, 'flow'), values);
  } finally {
    await site.stop();
    rmSync(work, { recursive: true });
  }
}
