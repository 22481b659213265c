// Editors keep their text in a model of their own, and may draw only part of it. So they are asked, with keys.

import { isEditor } from './aria.js';
import { tidy } from './dom.js';
import { isCodeEditor, offerKey } from './widgets.js';

/** Says whether the editor itself has selected all its text. @param {Element} editor */
function askToSelectAll(editor) {
  const modifier = navigator.platform.startsWith('Mac') ? 'metaKey' : 'ctrlKey';
  return offerKey(editor, { key: 'a', code: 'KeyA', keyCode: 65, [modifier]: true });
}

/** Puts the caret behind what is selected. @param {Element} field */
export function moveToEnd(field) {
  if (isCodeEditor(field) && offerKey(field, { key: 'ArrowRight', code: 'ArrowRight', keyCode: 39 })) return;
  getSelection()?.modify('move', 'forward', 'documentboundary');
}

/** Selects the whole text of the field that has the focus. @param {Element} field */
export function selectAll(field) {
  if (isCodeEditor(field) && askToSelectAll(field)) return;
  if (field instanceof HTMLInputElement || field instanceof HTMLTextAreaElement) return field.select();
  // Where all is selected already, a block editor takes the key to mean all blocks.
  if (isEditor(field) && tidy(field.textContent) && getSelection()?.isCollapsed) {
    if (askToSelectAll(field) && !getSelection()?.isCollapsed) return;
  }
  getSelection()?.selectAllChildren(field);
}

/**
 * An editor's whole text as it would copy it, or null if it leaves that to the browser. The clipboard is not touched.
 * @param {Element} editor
 */
export function copiedText(editor) {
  if (!askToSelectAll(editor)) return null;
  const clipboardData = new DataTransfer();
  const copy = new ClipboardEvent('copy', { clipboardData, bubbles: true, cancelable: true, composed: true });
  const leftInPlace = editor.dispatchEvent(copy);
  const inPlace = editor instanceof HTMLTextAreaElement ? editor.value : null;
  moveToEnd(editor);
  return leftInPlace ? inPlace : clipboardData.getData('text/plain');
}

/** A code editor indents what is typed and closes its brackets, but takes a paste as it is. */
export function paste(/** @type {Element} */ editor, /** @type {string} */ text) {
  const clipboardData = new DataTransfer();
  clipboardData.setData('text/plain', text);
  const event = new ClipboardEvent('paste', { clipboardData, bubbles: true, cancelable: true, composed: true });
  if (editor.dispatchEvent(event)) document.execCommand('insertText', false, text);
}
