// The address says what is on the screen. Controls only change it, and pages only follow it.
// It is all in the fragment, which no server or proxy sees: `#/views/sales/rows?where=total+%3E+5`.

/** @typedef {{path: string[], query: URLSearchParams}} Address */
/** @typedef {Record<string, string | string[] | null>} Changes Null or empty text removes a parameter. */

/** @param {string} text */
function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

/** @returns {Address} */
export function currentAddress() {
  const [path, ...query] = location.hash.slice(1).split("?");
  return { path: path.split("/").filter(Boolean).map(decoded), query: new URLSearchParams(query.join("?")) };
}

/**
 * @param {string[]} path
 * @param {Changes} changes
 * @param {URLSearchParams} [kept] The parameters that the changes are made to.
 */
export function linkTo(path, changes = {}, kept = undefined) {
  const query = new URLSearchParams(kept);
  for (const [name, value] of Object.entries(changes)) {
    query.delete(name);
    for (const each of [value || []].flat()) query.append(name, each);
  }
  return `#/${path.map(encodeURIComponent).join("/")}${query.size > 0 ? `?${query}` : ""}`;
}

/**
 * The present address, with other parameters.
 * @param {Changes} changes
 */
export function linkWith(changes) {
  const { path, query } = currentAddress();
  return linkTo(path, changes, query);
}

/**
 * Makes a step that Back undoes. Says whether the address is another now.
 * @param {Changes} changes
 * @param {Changes} [behind] Changes to the address that is left, which Back returns to.
 */
export function go(changes, behind) {
  const link = linkWith(changes);
  if (link === linkWith({})) return false;
  if (behind) history.replaceState(null, "", linkWith(behind));
  history.pushState(null, "", link);
  dispatchEvent(new Event("hashchange"));
  return true;
}

/**
 * Makes no step, so it suits a change at each keystroke.
 * @param {Changes} changes
 */
export function amend(changes) {
  history.replaceState(null, "", linkWith(changes));
  dispatchEvent(new Event("hashchange"));
}

/** @param {string} name */
export const relationLink = (name) => linkTo(["views", name]);

/** @param {{name: string, role: string}} relation */
export const deadLettersLink = ({ name, role }) => linkTo(["dead-letters"], { [role]: name });
