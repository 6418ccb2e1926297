// Builds the page. A string only ever becomes a text node or an attribute's value, never markup.

/** @typedef {Node | string | number | false | null | undefined} Child */
/** @typedef {Child | (Child | (Child | Child[])[])[]} Content What is false or absent is left out. */
/** @typedef {Record<string, string | number | boolean | null | undefined | ((event: Event) => void)>} Attributes */

/** @param {Content[]} content */
function nodesOf(content) {
  const children = /** @type {Child[]} */ (content.flat(4));
  const present = children.filter((child) => child !== false && child !== null && child !== undefined);
  return present.map((child) => (child instanceof Node ? child : new Text(String(child))));
}

/**
 * @param {Element} node
 * @param {string} name
 * @param {string} value
 */
function setAttribute(node, name, value) {
  // The policy forbids a style attribute, but not this.
  if (name === "style") /** @type {HTMLElement} */ (node).style.cssText = value;
  else node.setAttribute(name, value);
}

/**
 * @template {Element} T
 * @param {T} node
 * @param {Attributes} attributes A function listens to the event of that name.
 * @param {Content[]} content
 */
function fill(node, attributes, content) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value === false || value === null || value === undefined) continue;
    if (typeof value === "function") node.addEventListener(name, value);
    else setAttribute(node, name, value === true ? "" : String(value));
  }
  node.append(...nodesOf(content));
  return node;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes
 * @param {Content[]} content
 */
export const element = (tag, attributes = {}, ...content) => fill(document.createElement(tag), attributes, content);

/**
 * @param {"svg" | "path"} tag
 * @param {Attributes} attributes
 * @param {Content[]} content
 */
export const shape = (tag, attributes, ...content) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, content);

/** @param {string} id Of an element of index.html. */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * Makes `parent` look as if it held `content`, by editing what it has. So a refresh keeps focus, selection and tooltips.
 * The given nodes may only be copied from: none may have a listener, or be kept for later.
 * @param {Element} parent
 * @param {Content[]} content
 */
export function show(parent, ...content) {
  const wanted = nodesOf(content);
  const shown = [...parent.childNodes];
  for (const [index, node] of wanted.entries()) {
    if (index < shown.length) edit(shown[index], node);
    else parent.append(node);
  }
  for (const node of shown.slice(wanted.length)) node.remove();
}

/**
 * @param {ChildNode} shown
 * @param {Node} wanted
 */
function edit(shown, wanted) {
  if (shown.isEqualNode(wanted)) return;
  if (!(shown instanceof Element && wanted instanceof Element) || shown.tagName !== wanted.tagName) {
    shown.replaceWith(wanted);
    return;
  }
  for (const name of shown.getAttributeNames()) {
    // It is the reader who opens `details`.
    if (!wanted.hasAttribute(name) && name !== "open") shown.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) setAttribute(shown, name, value);
  show(shown, [...wanted.childNodes]);
}
