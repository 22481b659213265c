// One press decides one thing. A button marked `data-decides` rests for a moment, as `aria-disabled`, if it is where
// the last press was, or where another such button just stood. The server refuses a stale decision too, but it
// cannot know that a fresh one was an accident.

/** A double click takes up to half a second. */
const MOMENT = 600;
/** How far a finger strays between two taps, in pixels. */
const STRAY = 12;

let last = { place: new DOMRect(), until: 0, hasDecided: false };
/** When each button that took another's place may be pressed. @type {WeakMap<Element, number>} */
const restsUntil = new WeakMap();
let timer = 0;

export function guardClicks() {
  addEventListener('click', (event) => {
    const target = /** @type {Element} */ (event.target);
    const button = target.closest('[data-decides]');
    // A key has no place of its own.
    const point = new DOMRect(event.clientX - STRAY, event.clientY - STRAY, 2 * STRAY, 2 * STRAY);
    const place = event.detail ? point : target.getBoundingClientRect();
    const isSecond = last.hasDecided && isAtLastPress(place);
    if (isSecond || (button && isResting(button))) {
      event.preventDefault();
      event.stopPropagation();
    }
    last = { place, until: performance.now() + MOMENT, hasDecided: isSecond || button !== null };
    showResting();
  }, { capture: true });
}

/**
 * Changes the page with `draw`, and lets the buttons rest that this puts under the pointer.
 * @param {() => void} draw
 */
export function steadily(draw) {
  const before = new Map(buttons().map((button) => [button, button.getBoundingClientRect()]));
  draw();
  for (const button of buttons().filter((button) => !button.closest('dialog'))) {
    const [was, is] = [before.get(button), button.getBoundingClientRect()];
    const hasMoved = !was || was.x !== is.x || was.y !== is.y;
    if (hasMoved && [...before].some(([other, place]) => other !== button && overlap(place, is))) {
      restsUntil.set(button, performance.now() + MOMENT);
    }
  }
  showResting();
}

function buttons() {
  return [...document.querySelectorAll('[data-decides]')];
}

function showResting() {
  const resting = new Set(buttons().filter(isResting));
  buttons().forEach((button) => (button.ariaDisabled = resting.has(button) ? 'true' : null));
  clearTimeout(timer);
  if (resting.size) timer = setTimeout(showResting, 50);
}

/** @param {Element} button */
function isResting(button) {
  return performance.now() < (restsUntil.get(button) ?? 0) || isAtLastPress(button.getBoundingClientRect());
}

/** @param {DOMRect} place */
function isAtLastPress(place) {
  return performance.now() < last.until && overlap(place, last.place);
}

/**
 * @param {DOMRect} one
 * @param {DOMRect} other
 */
function overlap(one, other) {
  return one.left < other.right && other.left < one.right && one.top < other.bottom && other.top < one.bottom;
}
