// A table's rows: a page at a time, or by key.

import { linkWith } from "../address.js";
import { asProblem, getText } from "../api/client.js";
import { fields, parts, valuesOf } from "../api/raw_json.js";
import { element } from "../parts/dom.js";
import { counted } from "../parts/format.js";
import { code, empty } from "../parts/labels.js";
import { FIRST_PAGE, placeIn } from "../parts/pager.js";
import { columnsOf } from "../parts/row_table.js";
import { identifier, literal } from "../sql/names.js";
import { keyForm, keyPath, whereForm } from "./filters.js";
import { listing, PAGE_ROWS } from "./listing.js";

/** @import { Call } from "../api/client.js" */
/** @import { View } from "../api/types.js" */
/** @import { Listed } from "./listing.js" */

/**
 * @param {AbortSignal} closed
 * @param {View} view
 * @returns {import("../main.js").Page}
 */
export function rowsTab(closed, view) {
  const list = listing(closed, columnsOf(view), ["First", "Previous", "Next"], (query, call) =>
    query.has("key") ? lookUp(view, query, call) : readPage(view, query, call),
  );
  const where = whereForm(view, (where) => list.choose({ ...FIRST_PAGE, where, key: null }));
  const key = keyForm(view.key ?? [], (key) => list.choose({ ...FIRST_PAGE, where: null, key }));
  key.node.hidden = !view.key?.length;
  return {
    node: element("div", {}, element("div", { class: "controls" }, where.node, key.node, list.liveSwitch), list.node),
    update(_snapshot, { query }) {
      where.follow(query, "where");
      key.follow(query, "key");
      list.follow(query);
    },
  };
}

/** @param {View} view */
const rowsPath = ({ name }) => `views/${encodeURIComponent(name)}/rows`;

/**
 * @param {View} view
 * @param {Call} call
 */
async function list(view, call) {
  const field = fields(await getText(rowsPath(view), call));
  const rows = parts(field("rows")).map((json) => ({ values: valuesOf(json, view.columns) }));
  return { rows, next: JSON.parse(field("next")) };
}

/**
 * @param {View} view
 * @param {URLSearchParams} query
 * @param {Call} call
 * @returns {Promise<Listed>}
 */
async function readPage(view, query, call) {
  const where = query.get("where")?.trim();
  const place = placeIn(query);
  const { rows, next } = await list(view, { ...call, query: { where, limit: PAGE_ROWS, cursor: place.cursor } });
  const isPaged = place.number > 1 || next !== null;
  let ifNone = empty("No rows", "They show once their records are committed.");
  if (where) ifNone = empty("No row matches");
  if (isPaged) ifNone = empty("No rows on this page");
  const summary = [isPaged && `Page ${place.number}, `, counted(rows.length, "row"), where && [" where ", code(where)]];
  return { rows, ifNone, summary, steps: place.steps(next) };
}

/**
 * @param {View} view
 * @param {URLSearchParams} query
 * @param {Call} call
 * @returns {Promise<Listed>}
 */
async function lookUp(view, query, call) {
  const where = query.get("where")?.trim() ?? "";
  const rows = await rowsWithKey(view, query.getAll("key"), where, call);
  const back = element("a", { href: linkWith({ key: null }) }, "Back to the list");
  return { rows, ifNone: empty(where ? "No row matches" : "No row has this key"), summary: back, steps: [] };
}

/**
 * @param {View} view
 * @param {string[]} key
 * @param {string} where
 * @param {Call} call
 */
async function rowsWithKey(view, key, where, call) {
  const path = keyPath(key);
  if (path === null) {
    const conditions = (view.key ?? []).map((column, index) => `${identifier(column)} = ${literal(key[index] ?? "")}`);
    if (where) conditions.push(`(${where})`);
    return (await list(view, { ...call, query: { where: conditions.join(" AND ") } })).rows;
  }
  try {
    const json = await getText(`${rowsPath(view)}/${path}`, { ...call, query: { where } });
    return [{ values: valuesOf(json, view.columns) }];
  } catch (error) {
    if (asProblem(error).status === 404) return [];
    throw error;
  }
}
