// Mending on real change: DokuWiki, WordPress and Gitea under other languages and themes.
//
// usage: node benches/mending/main.mjs SITES [targets|flows|cost]… [dokuwiki|wordpress|gitea]… [--tuned] [--verbose]
// OPENCLAW_BIN names the binary, by default the release build. docs/mending.md has the method.

import { execFileSync } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { createRequire } from 'node:module';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';

import { costOfRemembering, surviveLanguages } from './flows.mjs';
import { APPLICATIONS, serve } from './sites.mjs';
import { report, tryTargets } from './targets.mjs';

const [sites, ...words] = process.argv.slice(2);
if (!sites) {
  console.error(
    'usage: node benches/mending/main.mjs SITES [targets|flows|cost]… [APPLICATION]… [--tuned] [--verbose]',
  );
  process.exit(2);
}
const chosen = (all) => (all.some((it) => words.includes(it)) ? all.filter((it) => words.includes(it)) : all);
const parts = chosen(['targets', 'flows', 'cost']);
const options = { onlyTuned: words.includes('--tuned'), verbose: words.includes('--verbose') };
const work = mkdtempSync(join(tmpdir(), 'mending-'));

async function launchBrowser() {
  execFileSync('npm', ['install', '--silent', '--prefix', work, 'playwright-core']);
  const executablePath = execFileSync('which', ['chromium-headless-shell'], { encoding: 'utf8' }).trim();
  const args = ['--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1'];
  return createRequire(join(work, 'index.js'))('playwright-core').chromium.launch({ executablePath, args });
}

const browser = parts.includes('targets') ? await launchBrowser() : null;
const outcomes = [];
try {
  for (const name of chosen(Object.keys(APPLICATIONS))) {
    const isTimed = parts.includes('cost') && name === 'dokuwiki';
    if (!browser && !parts.includes('flows') && !isTimed) continue;
    const site = await serve(resolve(sites), name, join(work, name));
    try {
      if (isTimed) costOfRemembering(site, work);
      if (browser) outcomes.push(...(await tryTargets(browser, site, options)));
      if (parts.includes('flows')) await surviveLanguages(site, work, options);
    } finally {
      await site.stop();
    }
  }
  if (browser) report(outcomes);
} finally {
  await browser?.close();
  rmSync(work, { recursive: true, force: true });
}
