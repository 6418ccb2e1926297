// A journal's events: all of them in log order, or one entity's in the order of their versions.

import { linkTo } from "../address.js";
import { getText, Problem } from "../api/client.js";
import { fields, parts, textOf, valuesOf } from "../api/raw_json.js";
import { element } from "../parts/dom.js";
import { counted, whole } from "../parts/format.js";
import { empty } from "../parts/labels.js";
import { FIRST_PAGE, placeIn } from "../parts/pager.js";
import { columnsOf } from "../parts/row_table.js";
import { keyForm, keyPath } from "./filters.js";
import { listing, PAGE_ROWS } from "./listing.js";

/** @import { Call } from "../api/client.js" */
/** @import { View } from "../api/types.js" */
/** @import { Listed } from "./listing.js" */

/** An event's own fields, which go before and after its columns. */
const BEFORE = [{ name: "version", type: "bigint" }];
const AFTER = [
  { name: "time", type: "timestamp" },
  { name: "id", type: "text" },
  { name: "position", type: "topic:partition:offset" },
];

/**
 * @param {AbortSignal} closed
 * @param {View} journal
 * @returns {import("../main.js").Page}
 */
export function eventsTab(closed, journal) {
  /** @param {import("../api/types.js").Column} column */
  const own = ({ name, type }) => ({ name: `Event ${name}`, type });
  const columns = [...BEFORE.map(own), ...columnsOf(journal), ...AFTER.map(own)];
  const list = listing(closed, columns, ["First", "Previous", "Next", "Last"], (query, call) =>
    query.has("key") ? readEntity(journal, query, call) : readLog(journal, query, call),
  );
  const key = keyForm(journal.key ?? [], (key) => list.choose({ ...FIRST_PAGE, key, from: null }));
  return {
    node: element("div", {}, element("div", { class: "controls" }, key.node, list.liveSwitch), list.node),
    update(_snapshot, { query }) {
      key.follow(query, "key");
      list.follow(query);
    },
  };
}

/**
 * @param {View} journal
 * @param {import("../address.js").Changes} changes
 */
const eventsLink = ({ name }, changes = {}) => linkTo(["views", name, "events"], changes);

/**
 * @param {View} journal
 * @param {string} json An event.
 * @returns {import("../parts/row_table.js").Row}
 */
function rowOf(journal, json) {
  const value = fields(json)("value");
  const keyColumns = (journal.key ?? []).map((name) => ({ name }));
  return {
    values: [...valuesOf(json, BEFORE), ...valuesOf(value, journal.columns), ...valuesOf(json, AFTER)],
    link: eventsLink(journal, { key: valuesOf(value, keyColumns).map(textOf) }),
  };
}

/**
 * @param {View} journal
 * @param {URLSearchParams} query
 * @param {Call} call
 * @returns {Promise<Listed>}
 */
async function readLog(journal, query, call) {
  const place = placeIn(query);
  const path = `journals/${encodeURIComponent(journal.name)}/events`;
  const field = fields(await getText(path, { ...call, query: { limit: PAGE_ROWS, cursor: place.cursor } }));
  const rows = parts(field("events")).map((json) => rowOf(journal, json));
  return {
    rows,
    ifNone: empty(place.number > 1 ? "No later events yet" : "No events yet"),
    summary: `Page ${place.number}, ${counted(rows.length, "event")} of all entities, oldest first`,
    // The log has no last page: only an empty one says that there is no more yet.
    steps: place.steps(rows.length > 0 ? JSON.parse(field("next")) : null),
  };
}

/**
 * @param {View} journal
 * @param {URLSearchParams} query
 * @param {Call} call
 * @returns {Promise<Listed>}
 */
async function readEntity(journal, query, call) {
  const key = keyPath(query.getAll("key"));
  if (key === null) throw new Problem(400, "A browser cannot ask for the key “.” or “..”. Use curl --path-as-is.");
  const from = Math.max(Number.parseInt(query.get("from") ?? "", 10) || 1, 1);
  const path = `journals/${encodeURIComponent(journal.name)}/streams/${key}`;
  const field = fields(await getText(path, { ...call, query: { limit: PAGE_ROWS, from } }));
  const rows = parts(field("events")).map((json) => ({ values: rowOf(journal, json).values }));
  const version = Number(field("version"));
  const next = from + rows.length;
  /** @param {number} first */
  const startingAt = (first) => ({ from: first > 1 ? String(first) : null });
  const earlier = from > 1 ? [1, from - PAGE_ROWS].map(startingAt) : [null, null];
  const later = next <= version ? [next, Math.max(from + 1, version - PAGE_ROWS + 1)].map(startingAt) : [null, null];
  return {
    rows,
    ifNone: empty(version > 0 ? `This entity's last version is ${whole(version)}` : "This entity has no events"),
    summary: [
      rows.length > 0 && `Versions ${whole(from)} to ${whole(next - 1)} of ${whole(version)}. `,
      element("a", { href: eventsLink(journal) }, "All entities"),
    ],
    steps: [...earlier, ...later],
  };
}
