// Building and updating the page. A string only ever becomes a text node or an attribute's value.

/** @typedef {Node | string | false | null | undefined} Child */
/** @typedef {Record<string, string | number | false | undefined>} Attributes */

/** On a touch screen, whatever was tapped last stays pointed at. */
const IN_USE = matchMedia("(pointer: coarse)").matches ? ":focus-within" : ":hover, :focus-within";

/** @type {(namespace: string) => (tag: string, attributes?: Attributes, ...children: Child[]) => Element} */
const builder =
  (namespace) =>
  (tag, attributes = {}, ...children) => {
    const element = document.createElementNS(namespace, tag);
    for (const [name, value] of Object.entries(attributes)) {
      if (value !== false && value !== undefined) element.setAttribute(name, String(value));
    }
    for (const child of children) if (child) element.append(child);
    return element;
  };

export const html = builder("http://www.w3.org/1999/xhtml");
export const svg = builder("http://www.w3.org/2000/svg");

/** @param {string} id */
export function byId(id) {
  const element = document.getElementById(id);
  if (!element) throw new Error(`the page has no #${id}`);
  return element;
}

/**
 * Fills an element, and keeps the nodes that are there, so that focus and selection survive a refresh. An element
 * with a `data-key` stays the same node wherever it moves to. One with `data-held` is left alone while it is in use.
 * @param {string} id
 * @param {Child[]} children
 */
export function show(id, ...children) {
  patchChildren(byId(id), html("div", {}, ...children));
}

/** @param {Node} node */
const identity = (node) => `${node.nodeName} ${node instanceof Element ? node.getAttribute("data-key") : ""}`;

/**
 * @param {Node} shown
 * @param {Node} wanted
 */
function patchChildren(shown, wanted) {
  const unused = [...shown.childNodes];
  const children = [...wanted.childNodes].map((child) => {
    const place = unused.findIndex((old) => identity(old) === identity(child));
    const [old] = place < 0 ? [] : unused.splice(place, 1);
    if (old) patch(old, child);
    return old ?? child;
  });
  // Removing comes first, because a node that is moved loses the focus.
  for (const old of unused) old.remove();
  children.forEach((child, index) => {
    if (shown.childNodes[index] !== child) shown.insertBefore(child, shown.childNodes[index] ?? null);
  });
}

/**
 * @param {Node} shown
 * @param {Node} wanted
 */
function patch(shown, wanted) {
  if (!(shown instanceof Element && wanted instanceof Element)) {
    if (shown.nodeValue !== wanted.nodeValue) shown.nodeValue = wanted.nodeValue;
    return;
  }
  if (shown.hasAttribute("data-held") && shown.matches(IN_USE)) return;
  for (const name of shown.getAttributeNames()) if (!wanted.hasAttribute(name)) shown.removeAttribute(name);
  for (const { name, value } of wanted.attributes) {
    if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  }
  patchChildren(shown, wanted);
}
