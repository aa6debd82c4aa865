// Pages are built from nodes and never from markup, so whatever a model, a log or a name holds stays text.

/** @typedef {Node | string | number | false | null | undefined | Children} Child */
/** @typedef {Child[]} Children */
/** @typedef {Record<string, string | number | boolean | null | undefined | ((event: any) => unknown)>} Attributes */

const svgTags = new Set(['svg', 'path', 'line']);
const handlers = ['onclick', 'onchange', 'oninput', 'onsubmit', 'onkeydown', 'onpointermove', 'onpointerleave', 'onblur'];

/**
 * Makes an element from a name such as 'button.primary'.
 * @param {string} name
 * @param {Attributes | Child} [first] attributes, or the first child
 * @param {...Child} children
 * @returns {any}
 */
export function h(name, first, ...children) {
  const [tag, ...classes] = name.split('.');
  /** @type {any} */
  const element = svgTags.has(tag) ? document.createElementNS('http://www.w3.org/2000/svg', tag) : document.createElement(tag);
  if (classes.length) element.classList.add(...classes);
  if (first?.constructor === Object) {
    for (const [key, value] of Object.entries(first)) {
      if (typeof value === 'function') element[key] = value;
      else if (value !== false && value != null) element.setAttribute(key, value === true ? '' : value);
    }
  } else {
    children.unshift(/** @type {Child} */ (first));
  }
  append(element, children);
  return element;
}

/** @param {Element} parent @param {Child} child */
function append(parent, child) {
  if (Array.isArray(child)) child.forEach((inner) => append(parent, inner));
  else if (child instanceof Node) parent.append(child);
  else if (child || child === 0) parent.append(String(child));
}

/**
 * Changes parent's content in place, so that focus, selection, typed text and scroll outlast an update.
 * @param {Element} parent
 * @param {Child} content
 */
export function render(parent, content) {
  morphChildren(parent, h('div', [content]));
}

/** @param {Node} parent @param {Node} wanted */
function morphChildren(parent, wanted) {
  const next = [...wanted.childNodes];
  const keys = new Set(next.map(keyOf));
  next.forEach((node, i) => {
    let old = parent.childNodes[i];
    while (old && !keys.has(keyOf(old))) {
      old.remove();
      old = parent.childNodes[i];
    }
    if (old && keyOf(old) === keyOf(node)) morph(old, node);
    else parent.insertBefore(node, old ?? null);
  });
  while (parent.childNodes.length > next.length) parent.lastChild?.remove();
}

/** @param {any} node @returns {string} */
function keyOf(node) {
  return `${node.nodeName} ${node.classList?.[0]} ${node.id} ${node.dataset?.key}`;
}

/** @param {any} old @param {any} wanted */
function morph(old, wanted) {
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== wanted.data) old.data = wanted.data;
    return;
  }
  for (const { name } of [...old.attributes]) if (!wanted.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of wanted.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  for (const handler of handlers) old[handler] = wanted[handler];
  morphChildren(old, wanted);
}
