// This runs in the page's own world, where WordPress keeps its editor. A paste there would fill only one block.

/**
 * Replaces all blocks with those that `html` makes, and gives the markup that would be saved.
 * @param {Element} _ @param {string} html @returns {string | null} Null if there is no such editor.
 */
export function setBlocks(_, html) {
  // The blocks may be drawn in a frame.
  const wp = [window, parent].map((it) => Reflect.get(it, 'wp')).find((it) => it?.blocks?.rawHandler && it.data);
  if (!wp) return null;
  const blocks = wp.blocks.rawHandler({ HTML: html });
  if (wp.data.select('core/editor')?.getCurrentPostId()) {
    wp.data.dispatch('core/editor').resetEditorBlocks(blocks);
    return wp.data.select('core/editor').getEditedPostContent();
  }
  wp.data.dispatch('core/block-editor').resetBlocks(blocks);
  return wp.blocks.serialize(wp.data.select('core/block-editor').getBlocks());
}
