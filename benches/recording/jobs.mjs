// What a person does to post on each application, and how to read what it has received.

import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';

import { PASSWORD, gitea } from '../mending/sites.mjs';

/** The word that is typed where each replay puts one of its own. */
export const MARK = 'firstx';

const click = (ref) => ({ action: 'click', ref });
const press = (key) => ({ action: 'press', key });
const keys = (text) => [...text].map((key) => press({ ' ': 'Space', '\n': 'Enter' }[key] ?? key));
const wait = (conditions) => ({ action: 'wait', ...conditions });
const logIn = (userField) => [click(userField), ...keys('editor'), click('Password'), ...keys(PASSWORD)];

/** Debian's language pack has no words for the block editor, so those that the flow meets are model-written. */
const EDITOR_IN_GERMAN = `<?php
add_filter('enter_title_here', fn() => 'Titel hinzufügen');
add_filter('pre_load_script_translations', fn() => json_encode(['locale_data' => ['messages' => [
  '' => ['domain' => 'messages', 'lang' => 'de'],
  'Add title' => ['Titel hinzufügen'], 'Add default block' => ['Standardblock hinzufügen'],
  'Add block' => ['Block hinzufügen'], 'Save draft' => ['Entwurf speichern'], 'Preview' => ['Vorschau'],
  'Publish' => ['Veröffentlichen'], 'Cancel' => ['Abbrechen'], 'Settings' => ['Einstellungen'],
  'Editor publish' => ['Veröffentlichen im Editor'], 'Editor content' => ['Inhalt des Editors'],
]]]));`;

/** Each begins signed out, and in another way: at a public page, at the editor, and at the login form. */
export const JOBS = {
  dokuwiki: {
    path: 'doku.php?id=start',
    actions: [
      ...[click('Log In'), ...logIn('Username'), press('Enter'), click('Edit this page')],
      // The text has no label. The editor fills the middle of the window.
      ...[{ action: 'click-coords', x: 500, y: 400 }, press('Control+A'), ...keys(`Tides, ${MARK}\nLow at six`)],
      ...[click('Edit summary'), ...keys('By a flow'), click('Save'), wait({ css: '.mode_show' })],
    ],
    /** Each save has a line in the log, and a copy in the attic. */
    arrived({ dir }) {
      const log = join(dir, 'data/meta/_dokuwiki.changes');
      const saves = (existsSync(log) ? readFileSync(log, 'utf8') : '')
        .split('\n')
        .filter((it) => it.includes('By a flow'));
      return saves.map((line) =>
        String(gunzipSync(readFileSync(join(dir, `data/attic/start.${parseInt(line)}.txt.gz`)))),
      );
    },
    isWhole: (text, mark) => text.trim() === `Tides, ${mark}\nLow at six`,
  },

  wordpress: {
    path: 'wp-admin/post-new.php',
    actions: [
      // The form moves the focus from a timer.
      ...[wait({ time: 1000 }), ...logIn('Username or Email Address'), click('Log In'), click('Close dialog')],
      ...[click('Add title'), ...keys(`Tides, ${MARK}`), click('Add default block'), ...keys('High at noon\nLow at ')],
      ...[press('Control+B'), ...keys('six'), click('Publish'), wait({ css: '.editor-post-publish-button' })],
      ...[wait({ time: 1000 }), { action: 'click-coords', x: 1070, y: 30 }, wait({ text: 'is now live' })],
    ],
    translate: ({ dir }) => writeFileSync(join(dir, 'www/wp-content/mu-plugins/editor.php'), EDITOR_IN_GERMAN),
    async arrived({ url }) {
      const posts = await (await fetch(`${url}?rest_route=/wp/v2/posts&per_page=100&exclude=100`)).json();
      return posts.map((post) => post.title.rendered + post.content.rendered.replaceAll('\n', ''));
    },
    isWhole: (text, mark) => text === `Tides, ${mark}<p>High at noon</p><p>Low at <strong>six</strong></p>`,
  },

  gitea: {
    path: 'user/login',
    /** Before a login, the language is that of a cookie. */
    guestsChoose: true,
    actions: [
      ...[...logIn('Username or Email Address'), press('Enter'), { action: 'navigate', url: 'SITEeditor/posts' }],
      // The count in this link grows with each replay.
      ...[click('Issues 1'), click('New Issue'), click('Title'), ...keys(`Tides, ${MARK}`)],
      ...[click('Leave a comment'), ...keys('High at noon\nLow at six'), click('Create Issue')],
      wait({ css: '.issue-title-header' }),
    ],
    async arrived(site) {
      const issues = await gitea(site, 'GET', 'repos/editor/posts/issues?state=all&limit=50');
      return issues.filter((it) => it.number > 1).map((it) => `${it.title}\n${it.body.replaceAll('\r', '')}`);
    },
    isWhole: (text, mark) => text === `Tides, ${mark}\nHigh at noon\nLow at six`,
  },
};
