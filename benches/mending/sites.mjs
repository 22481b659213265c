// The three applications: their pages, and how each is given another language or theme.

import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { appendFileSync, cpSync, mkdirSync, readFileSync, readdirSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';

export const PASSWORD = 'correct-horse-9';

const WORDPRESS_PACKAGES = ['wordpress-l10n', 'wordpress-theme-twentytwentyone', 'wordpress-theme-twentytwentytwo'];
const WORDPRESS_SWITCH = `<?php
$look = json_decode(file_get_contents(__DIR__ . '/look.json'));
add_filter('locale', fn() => $look->language);
foreach (['template', 'stylesheet'] as $option) add_filter("pre_option_$option", fn() => $look->theme);`;

/** Which element is which under every theme. These pairings are model-labelled. */
const ACROSS_THEMES = [
  ...['#comment', '#author', '#email', '#url', '#wp-comment-cookies-consent', '#commentform [type=submit]'],
  ...['input[name=s]', 'form[role=search] [type=submit]', 'header a[href$=":PORT"], header a[href$=":PORT/"]'],
  ...['main a[href$="?p=100"]', 'main a[href$="?cat=1"]', 'header a[href$="?page_id=2"]', 'a[href*="wordpress.org"]'],
];

/**
 * Every third page of a list is untuned. `guest` pages are seen before logging in. `languages` and `themes` start with
 * the one that targets are written for.
 */
export const APPLICATIONS = {
  dokuwiki: {
    languages: ['en', 'de', 'ja', 'ar'],
    login: { path: 'doku.php?do=login', user: '[name=u]', password: '[name=p]' },
    pages: [
      { path: 'doku.php?id=start&do=login', guest: true },
      { path: 'doku.php?id=start' },
      { path: 'doku.php?id=start&do=profile' },
      { path: 'doku.php?id=start&do=edit' },
      { path: 'doku.php?id=start&do=recent' },
      { path: 'doku.php?id=start&do=media' },
      { path: 'doku.php?id=start&do=search&q=tides' },
      { path: 'doku.php?id=start&do=revisions' },
      { path: 'doku.php?id=start&do=diff' },
    ],
    prepare({ dir }) {
      writeFileSync(join(dir, 'data/pages/start.txt'), '====== Tides ======\nHigh water at six.\n');
    },
    async change({ dir }, { language }) {
      appendFileSync(join(dir, 'www/conf/local.php'), `$conf['lang'] = '${language}';\n`);
      // PHP looks for a changed file every two seconds.
      await sleep(3100);
    },
  },

  wordpress: {
    languages: ['en_US', 'de_DE', 'ja', 'ru_RU'],
    themes: ['twentytwentythree', 'twentytwentytwo', 'twentytwentyone'],
    login: { path: 'wp-login.php', user: '#user_login', password: '#user_pass' },
    pages: [
      { path: 'wp-login.php', guest: true },
      { path: 'wp-admin/' },
      { path: 'wp-admin/edit-tags.php?taxonomy=category' },
      { path: 'wp-admin/edit.php' },
      { path: 'wp-admin/user-new.php' },
      { path: 'wp-admin/options-general.php' },
      { path: 'wp-admin/profile.php' },
      { path: 'wp-admin/options-reading.php' },
      { path: 'wp-admin/options-discussion.php' },
      { path: '?p=100', guest: true, themed: ACROSS_THEMES },
      { path: '?s=nothing', guest: true, themed: ACROSS_THEMES },
      { path: '?cat=1', guest: true, themed: ACROSS_THEMES },
    ],
    prepare({ dir }) {
      const [debs, content] = [join(dir, 'debs'), join(dir, 'www/wp-content')];
      mkdirSync(debs);
      execFileSync('apt-get', ['download', ...WORDPRESS_PACKAGES], { cwd: debs, stdio: 'ignore' });
      for (const deb of readdirSync(debs)) execFileSync('dpkg', ['-x', deb, '.'], { cwd: debs });
      cpSync(join(debs, 'usr/share/wordpress/wp-content'), content, { recursive: true });
      const post = "['import_id' => 100, 'post_title' => 'Tides', 'post_status' => 'publish', 'post_author' => 1]";
      execFileSync('php', ['-r', `require 'wp-load.php'; wp_insert_post(${post});`], { cwd: join(dir, 'www') });
      writeFileSync(join(content, 'mu-plugins/switch.php'), WORDPRESS_SWITCH);
    },
    change({ dir }, { language, theme = 'twentytwentythree' }) {
      writeFileSync(join(dir, 'www/wp-content/mu-plugins/look.json'), JSON.stringify({ language, theme }));
    },
  },

  gitea: {
    languages: ['en-US', 'de-DE', 'ja-JP', 'fr-FR'],
    login: { path: 'user/login', user: '#user_name', password: '#password' },
    pages: [
      { path: 'user/login', guest: true },
      { path: 'editor/posts/issues/new' },
      { path: 'editor/posts/releases/new' },
      { path: 'editor/posts/issues/1' },
      { path: 'repo/create' },
      { path: 'user/settings' },
      { path: 'editor/posts/milestones/new' },
      { path: 'editor/posts' },
      { path: 'editor/posts/settings' },
    ],
    prepare: (site) => gitea(site, 'POST', 'repos/editor/posts/issues', { title: 'Tides' }),
    change: (site, { language }) => gitea(site, 'PATCH', 'user/settings', { language }),
  },
};

export async function gitea({ url, dir }, method, path, body) {
  const token = readFileSync(join(dir, 'env'), 'utf8').match(/GITEA_TOKEN=(.*)/)[1];
  const headers = { authorization: `Bearer ${token}`, 'content-type': 'application/json' };
  const reply = await fetch(`${url}api/v1/${path}`, { method, headers, body: body && JSON.stringify(body) });
  if (!reply.ok) throw new Error(`${method} ${path}: ${reply.status}`);
  return reply.json();
}

async function freePort() {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address();
  await once(server.close(), 'close');
  return port;
}

/** A fresh site, in its first language. */
export async function serve(sites, name, dir) {
  const [application, port] = [APPLICATIONS[name], await freePort()];
  const server = spawn('bash', [join(sites, name), port, dir], { stdio: ['ignore', 'pipe', 'inherit'] });
  const ended = once(server, 'exit');
  await Promise.race([once(server.stdout, 'data'), ended]);
  if (server.exitCode !== null) throw new Error(`${name} did not start`);
  const site = { ...application, name, dir, port, url: `http://127.0.0.1:${port}/` };
  site.change = (look) => application.change(site, look);
  site.stop = () => server.kill() && ended;
  try {
    await application.prepare(site);
    await site.change({ language: site.languages[0] });
  } catch (error) {
    await site.stop();
    throw error;
  }
  return site;
}
