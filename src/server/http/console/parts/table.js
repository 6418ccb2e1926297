// Tables that scroll, by keyboard too.

import { element, show } from "./dom.js";

/** @typedef {import("./dom.js").Content} Content */

/**
 * @template Row
 * @typedef {object} Field
 * @property {Content} heading
 * @property {(row: Row) => Content} cell
 * @property {boolean} [isNumber]
 * @property {"ascending" | "descending" | false} [order]
 */

/** @param {string} label */
export function scrollingTable(label) {
  const head = element("tr");
  const body = element("tbody");
  const grid = element("table", {}, element("thead", {}, head), body);
  const node = element("div", { class: "card scrolls", role: "region", "aria-label": label, tabindex: 0 }, grid);
  return { node, head, body };
}

/**
 * Fills a table with a row for each item.
 * @template Row
 * @param {{head: Element, body: Element}} table
 * @param {Field<Row>[]} fields
 * @param {Row[]} items
 * @param {string} ifNone
 */
export function showItems({ head, body }, fields, items, ifNone) {
  const headings = fields.map(({ heading, isNumber, order }) =>
    element("th", { scope: "col", class: isNumber && "number", "aria-sort": order }, heading),
  );
  const cells = items.map((item) =>
    fields.map(({ cell, isNumber }) => element("td", { class: isNumber && "number" }, cell(item))),
  );
  if (items.length === 0) cells.push([element("td", { class: "quiet", colspan: fields.length }, ifNone)]);
  const rows = cells.map((row) => element("tr", {}, row));
  show(head, headings);
  show(body, rows);
}

/**
 * A table under its title.
 * @template Row
 * @param {string} title
 * @param {Field<Row>[]} fields
 * @param {Row[]} items
 * @param {string} ifNone
 */
export function titledTable(title, fields, items, ifNone = "None") {
  const table = scrollingTable(title);
  showItems(table, fields, items, ifNone);
  return element("section", {}, element("h2", {}, title), table.node);
}
