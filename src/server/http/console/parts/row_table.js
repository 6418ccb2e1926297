// Shows rows of data. Each value is its JSON text, so no digit is lost.

import { textOf } from "../api/raw_json.js";
import { element, show } from "./dom.js";
import { scrollingTable } from "./table.js";

/** A longer value opens on request. */
const SHORT_CHARACTERS = 160;

/** @typedef {import("../api/types.js").Column & {isKey?: boolean}} Column */

/**
 * @typedef {object} Row
 * @property {string[]} values
 * @property {string} [mark] A class that makes it stand out.
 * @property {string} [link] Where its key's values lead.
 */

/** @param {Column} column */
export const isNumeric = ({ type }) => /^(smallint|int|bigint|real|double|decimal|numeric)\b(?!.*\[)/.test(type);

/**
 * @param {import("../api/types.js").View} view
 * @returns {Column[]}
 */
export const columnsOf = ({ columns, key }) =>
  columns.map((column) => ({ ...column, isKey: key?.includes(column.name) }));

/** @param {Column[]} columns */
export function rowTable(columns) {
  const { node, head, body } = scrollingTable("Rows");
  const alignments = columns.map((column) => isNumeric(column) && "number");
  const headings = columns.map(({ name, type, isKey }, index) =>
    element("th", { scope: "col", class: alignments[index] }, name, element("small", {}, type, isKey && ", key")),
  );
  show(head, headings);
  node.classList.add("rows");
  node.hidden = true;

  /** @param {Row} row */
  function line({ values, mark, link }) {
    const cells = values.map((json, index) => {
      const content = link && columns[index].isKey ? element("a", { href: link }, value(json)) : value(json);
      return element("td", { class: alignments[index] }, content);
    });
    return element("tr", { class: mark }, cells);
  }

  return {
    node,
    /** @param {Row[]} rows */
    show(rows) {
      show(body, rows.map(line));
      node.hidden = rows.length === 0;
    },
    showFirstRow() {
      node.scrollTop = 0;
      if (node.getBoundingClientRect().top < 0) node.scrollIntoView();
    },
  };
}

/** @param {string} json */
function value(json) {
  if (json === "null") return element("i", { class: "quiet" }, "NULL");
  if (json === '""') return element("i", { class: "quiet" }, "empty");
  const text = textOf(json);
  if (text.length <= SHORT_CHARACTERS) return text;
  return element("details", {}, element("summary", {}, `${text.slice(0, SHORT_CHARACTERS / 4)}…`), text);
}
