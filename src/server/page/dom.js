// Building elements, and bringing the page in line with them. Text only ever becomes text nodes.

/** @typedef {Node | string | number | false | null | undefined} Leaf */
/** @typedef {Leaf | {length: number, [index: number]: Child}} Child */
/** @typedef {Record<string, string | number | boolean | null | undefined | ((event: Event) => unknown)>} Attributes */

const HANDLERS = ['onclick', 'oninput', 'onchange', 'onsubmit', 'onkeydown', 'onclose'];

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes | string} attributes A string is the class.
 * @param {...Child} children
 */
export function h(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

/**
 * @param {keyof SVGElementTagNameMap} tag
 * @param {Attributes | string} attributes
 * @param {...Child} children
 */
export function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);
}

/**
 * Changes only what differs, so that focus, selection and scrolling survive a refresh.
 * @param {Element} container
 * @param {...Child} children
 */
export function render(container, ...children) {
  patchChildren(container, nodes(children));
}

/**
 * @template {HTMLElement | SVGElement} Made
 * @param {Made} element
 * @param {Attributes | string} attributes
 * @param {Child[]} children
 */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(typeof attributes === 'string' ? { class: attributes } : attributes)) {
    if (typeof value === 'function') {
      Reflect.set(element, name, value);
    } else if (value !== false && value !== null && value !== undefined) {
      setAttribute(element, name, value === true ? '' : String(value));
    }
  }
  nodes(children).forEach((node) => element.append(node));
  return element;
}

/** @param {unknown[]} children */
function nodes(children) {
  const present = children.flat(Infinity).filter((child) => child || child === 0);
  return present.map((child) => (child instanceof Node ? child : document.createTextNode(String(child))));
}

/**
 * The content security policy forbids the `style` attribute, but not the property.
 * @param {HTMLElement | SVGElement} element
 * @param {string} name
 * @param {string} value
 */
function setAttribute(element, name, value) {
  if (name === 'style') element.style.cssText = value;
  else element.setAttribute(name, value);
}

/**
 * An element is reused only for one with the same `data-key`, so a click never lands on another run's button.
 * @param {Node} node
 */
function identity(node) {
  return `${node.nodeName} ${node instanceof Element ? node.getAttribute('data-key') : ''}`;
}

/**
 * @param {Element} parent
 * @param {Node[]} wanted
 */
function patchChildren(parent, wanted) {
  const spare = Map.groupBy([...parent.childNodes].reverse(), identity);
  const placed = wanted.map((node) => {
    const old = spare.get(identity(node))?.pop();
    return old ? patch(old, node) : node;
  });
  spare.forEach((unused) => unused.forEach((node) => node.remove()));
  let next = parent.firstChild;
  for (const node of placed) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/**
 * @param {Node} old
 * @param {Node} wanted
 */
function patch(old, wanted) {
  if (!(old instanceof HTMLElement || old instanceof SVGElement) || !(wanted instanceof Element)) {
    if (old.nodeValue !== wanted.nodeValue) old.nodeValue = wanted.nodeValue;
    return old;
  }
  // Whether a <details> is open is up to the reader.
  for (const name of new Set([...old.getAttributeNames(), ...wanted.getAttributeNames()])) {
    const value = wanted.getAttribute(name);
    if (name === 'open' || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else setAttribute(old, name, value);
  }
  // Once a box has been clicked, its attribute no longer ticks it.
  if (old instanceof HTMLInputElement && old.type === 'checkbox') old.checked = old.defaultChecked;
  HANDLERS.forEach((name) => Reflect.set(old, name, Reflect.get(wanted, name)));
  patchChildren(old, [...wanted.childNodes]);
  return old;
}
