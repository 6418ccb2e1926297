// What a view or source is, how it is doing, and what it costs.

import { relationLink } from "../address.js";
import { asProblem, getJson, pause } from "../api/client.js";
import { partitionsTable } from "../cluster.js";
import { trends } from "../health/trends.js";
import { element, show } from "../parts/dom.js";
import { duration, percent, ratio, size, whole } from "../parts/format.js";
import { badge, code, fact, notice, quiet, stateBadge } from "../parts/labels.js";
import { titledTable } from "../parts/table.js";

/** @import { Column, Details, Index, Sink, TaskCost } from "../api/types.js" */
/** @import { Snapshot } from "../health/snapshot.js" */
/** @import { Field } from "../parts/table.js" */

const POLL_MS = 2000;
const PATIENCE_MS = 8000;

/** @type {Field<Index>[]} */
const INDEX_FIELDS = [
  { heading: "Name", cell: ({ name }) => code(name) },
  { heading: "Columns", cell: ({ columns }) => code(columns.join(", ")) },
  { heading: "State", cell: ({ is_built }) => (is_built ? "built" : badge("being built", "warn")) },
];

/**
 * @param {AbortSignal} closed
 * @param {import("../api/types.js").Relation} relation
 * @param {string[]} key Its columns.
 * @returns {import("../main.js").Page}
 */
export function overviewTab(closed, { name, kind }, key) {
  const plots = trends(name, closed);
  const message = element("div", { role: "status" });
  const costs = element("dl", { class: "card facts" });
  const [definition, placement, neighbours, partitions] = [0, 1, 2, 3].map(() => element("div"));
  costs.hidden = true;

  async function read() {
    try {
      /** @type {Details} */
      const details = await getJson(`views/${encodeURIComponent(name)}`, { signal: closed, patienceMs: PATIENCE_MS });
      show(message);
      show(costs, costFacts(details, kind));
      show(definition, details.sink && sinkSection(details.sink), text("SQL", details.sql), text("Plan", details.plan));
      show(placement, tasksTable(details), columnsTable(details.columns, key), indexesTable(details));
      costs.hidden = false;
    } catch (error) {
      show(message, notice("warn", `Trying again to read its definition and size: ${asProblem(error).message}.`));
    }
  }

  async function keepReading() {
    while (!closed.aborted) {
      if (!document.hidden) await read();
      await pause(POLL_MS);
    }
  }

  keepReading();
  const sides = [element("div", {}, neighbours, definition), element("div", {}, placement, partitions)];
  return {
    node: element("div", {}, plots.node, message, costs, element("div", { class: "halves" }, sides)),
    update(snapshot) {
      const own = snapshot.status.partitions.filter(({ source }) => source === name);
      plots.update(snapshot);
      show(neighbours, inputsAndReaders(name, snapshot));
      show(partitions, own.length > 0 && partitionsTable(own, snapshot));
    },
  };
}

/** @param {number | null} skew */
const skewOf = (skew) => element("span", { title: "The largest task over the mean" }, ratio(skew));

/**
 * @param {Details} details
 * @param {string} kind
 */
function costFacts({ rows, bytes, cpu_seconds, skew, cpu_skew, unreachable }, kind) {
  return [
    kind !== "journal" && fact("Rows, estimated", kind === "stream" ? quiet("not stored") : whole(rows)),
    fact("Size", element("span", { title: `${whole(bytes)} bytes` }, size(bytes))),
    fact("CPU since start", duration(cpu_seconds * 1000)),
    fact("Skew of size", skewOf(skew)),
    fact("Skew of CPU", skewOf(cpu_skew)),
    unreachable.length > 0 && fact("Left out, as unreachable", unreachable.join(", ")),
  ];
}

/**
 * @param {string} name
 * @param {Snapshot} snapshot
 */
function inputsAndReaders(name, snapshot) {
  const inputs = snapshot.relation(name)?.reads ?? [];
  const readers = snapshot.graph.relations.filter(({ reads }) => reads.includes(name)).map((reader) => reader.name);
  /** @type {(title: string, names: string[]) => HTMLElement} */
  const list = (title, names) => {
    const links = names.map((each) => element("a", { href: relationLink(each) }, each));
    const content = element("div", { class: "links" }, links.length > 0 ? links : quiet("None"));
    return element("section", { "aria-label": title }, element("h2", {}, title), content);
  };
  return [snapshot.relation(name)?.role === "view" && list("Inputs", inputs), list("Readers", readers)];
}

/**
 * @param {string} title
 * @param {string | null} content
 */
function text(title, content) {
  if (content === null) return null;
  const block = element("pre", { class: "card text" }, content.trimEnd());
  return element("section", { "aria-label": title }, element("h2", {}, title), block);
}

/** @param {Sink} sink */
function sinkSection({ connection, table, state, reason, lag_ms }) {
  const facts = element(
    "dl",
    { class: "card facts small" },
    fact("State", stateBadge(state)),
    fact("Connection", code(connection)),
    fact("Table", code(table)),
    fact("Behind by", duration(lag_ms)),
    reason !== null && fact("Reason", reason),
  );
  return element("section", { "aria-label": "Sink" }, element("h2", {}, "Sink"), facts);
}

/** @param {Details} details */
function tasksTable({ tasks, bytes: total }) {
  /** @param {TaskCost} task */
  const share = ({ task, bytes }) => [
    element("progress", { "aria-label": `Share of task ${task}`, max: total, value: bytes }),
    percent(bytes / total),
  ];
  /** @type {Field<TaskCost>[]} */
  const fields = [
    { heading: "Task", cell: ({ task }) => `#${task}` },
    { heading: "Instance", cell: ({ instance }) => code(instance) },
    { heading: "Rows", isNumber: true, cell: ({ rows }) => whole(rows) },
    { heading: "CPU", isNumber: true, cell: ({ cpu_seconds }) => duration(cpu_seconds * 1000) },
    { heading: "Size", isNumber: true, cell: ({ bytes }) => size(bytes) },
    { heading: "Share", cell: (task) => (total > 0 ? element("span", { class: "share unbroken" }, share(task)) : "–") },
  ];
  return titledTable("Tasks", fields, tasks, "No task has answered.");
}

/**
 * @param {Column[]} columns
 * @param {string[]} key
 */
function columnsTable(columns, key) {
  /** @type {Field<Column>[]} */
  const fields = [
    { heading: "Name", cell: ({ name }) => [code(name), key.includes(name) && badge("key")] },
    { heading: "Type", cell: ({ type }) => code(type) },
  ];
  return titledTable("Columns", fields, columns);
}

/** @param {Details} details */
function indexesTable({ indexes = [] }) {
  return indexes.length > 0 && titledTable("Indexes", INDEX_FIELDS, indexes);
}
