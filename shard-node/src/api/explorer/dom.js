// Building and updating the page. A string only ever becomes a text node or an attribute's value.

/** @typedef {Node | string} Child */
/** @typedef {Record<string, string | number>} Attributes */

/** @type {(namespace: string) => (tag: string, attributes?: Attributes, ...children: Child[]) => Element} */
const builder =
  (namespace) =>
  (tag, attributes = {}, ...children) => {
    const element = document.createElementNS(namespace, tag);
    for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
    element.append(...children);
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
 * Fills an element, and keeps whatever is unchanged, so that focus and selection survive a refresh.
 * @param {string} id
 * @param {Child[]} children
 */
export function show(id, ...children) {
  patch(byId(id), html("div", {}, ...children));
}

/**
 * @param {Node} shown
 * @param {Node} wanted
 */
function patch(shown, wanted) {
  const children = [...wanted.childNodes];
  for (const surplus of [...shown.childNodes].slice(children.length)) surplus.remove();
  children.forEach((child, index) => {
    const old = shown.childNodes[index];
    if (!old) shown.appendChild(child);
    else if (old.cloneNode().isEqualNode(child.cloneNode())) patch(old, child);
    else old.replaceWith(child);
  });
}
