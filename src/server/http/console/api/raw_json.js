// Takes JSON apart without reading its numbers, which `JSON.parse` would round to doubles.

/**
 * The texts of an array's elements, or of an object's names and values in turn.
 * @param {string} json
 */
export function parts(json) {
  const found = [];
  let [depth, start, isQuoted] = [0, 1, false];
  for (let at = 1; at < json.length - 1; at++) {
    const character = json[at];
    if (isQuoted) {
      if (character === "\\") at++;
      else if (character === '"') isQuoted = false;
    } else if (character === '"') isQuoted = true;
    else if (character === "{" || character === "[") depth++;
    else if (character === "}" || character === "]") depth--;
    else if (depth === 0 && (character === "," || character === ":")) {
      found.push(json.slice(start, at));
      start = at + 1;
    }
  }
  if (start < json.length - 1) found.push(json.slice(start, -1));
  return found;
}

/**
 * @param {string} json An object.
 * @returns {(name: string) => string} Gives a field's value as JSON text, which is `null` for one that is absent.
 */
export function fields(json) {
  const texts = parts(json);
  const byName = new Map();
  for (let at = 0; at < texts.length; at += 2) byName.set(JSON.parse(texts[at]), texts[at + 1]);
  return (name) => byName.get(name) ?? "null";
}

/**
 * A row's values as JSON text, in the order of `columns`.
 * @param {string} json
 * @param {{name: string}[]} columns
 */
export function valuesOf(json, columns) {
  const field = fields(json);
  return columns.map(({ name }) => field(name));
}

/**
 * A string without its quotes and escapes, or any other value as it is.
 * @param {string} json
 * @returns {string}
 */
export const textOf = (json) => (json.startsWith('"') ? JSON.parse(json) : json);
