// A page of rows or events. While Live is on, it is read again and again.
// So it has the server's order, loses rows that expire, and holds no connection open.

import { go } from "../address.js";
import { asProblem, pause } from "../api/client.js";
import { checkbox } from "../parts/controls.js";
import { element, show } from "../parts/dom.js";
import { notice } from "../parts/labels.js";
import { pager } from "../parts/pager.js";
import { restarter } from "../parts/restart.js";
import { rowTable } from "../parts/row_table.js";

/** @import { Call } from "../api/client.js" */
/** @import { Column, Row } from "../parts/row_table.js" */

export const PAGE_ROWS = 50;
const PAUSE_MS = 1000;
/** Live rests this many times as long as a read took, so that a slow scan is not repeated without a break. */
const REST = 4;
/** A little more than a scan may take. */
const PATIENCE_MS = 70_000;
/** Once the time that a read takes is known, a much longer silence means a dead connection. */
const LIVE_PATIENCE_MS = 5000;

/**
 * @typedef {object} Listed
 * @property {Row[]} rows
 * @property {HTMLElement} ifNone
 * @property {import("../parts/dom.js").Content} summary
 * @property {import("../parts/pager.js").Steps} steps
 */

/**
 * @param {AbortSignal} closed
 * @param {Column[]} columns
 * @param {string[]} buttons Of the pager.
 * @param {(query: URLSearchParams, call: Call) => Promise<Listed>} read
 */
export function listing(closed, columns, buttons, read) {
  const table = rowTable(columns);
  const message = element("div", { role: "status" });
  const summary = element("span", { class: "quiet summary" });
  const pages = pager(buttons);
  const live = checkbox("Live", (isChecked) => go({ live: isChecked ? "1" : null }));
  const reading = restarter(closed);

  /**
   * @param {Listed} listed
   * @param {Listed | null} before What the last read of the same page gave.
   */
  function present({ rows, ifNone, summary: text, steps }, before) {
    const known = new Set((before?.rows ?? rows).map(({ values }) => values.join()));
    table.show(rows.map((row) => (known.has(row.values.join()) ? row : { ...row, mark: "fresh" })));
    show(message, rows.length === 0 && ifNone);
    show(summary, live.input.checked && "Live: ", text);
    pages.offer(steps);
    if (before === null) table.showFirstRow();
  }

  /**
   * @param {import("../api/client.js").Problem} problem
   * @param {boolean} keepsRows
   */
  function complain({ message: text, isWorthRetrying }, keepsRows) {
    const retrying = notice("warn", `Trying again: ${text}.`, keepsRows && " These rows may be out of date.");
    show(message, isWorthRetrying ? retrying : notice("bad", text));
    show(summary);
    if (keepsRows) return;
    table.show([]);
    pages.offer([]);
  }

  /**
   * @param {URLSearchParams} query
   * @param {AbortSignal} signal
   */
  async function keepReading(query, signal) {
    /** @type {Listed | null} */
    let shown = null;
    let patienceMs = PATIENCE_MS;
    show(summary, "Reading…");
    while (!signal.aborted) {
      const startedAt = performance.now();
      let restMs = PAUSE_MS;
      try {
        const listed = await read(query, { signal, patienceMs });
        if (signal.aborted) return;
        present(listed, shown);
        shown = listed;
        if (!query.has("live")) return;
        restMs = Math.max(PAUSE_MS, REST * (performance.now() - startedAt));
        patienceMs = LIVE_PATIENCE_MS + restMs;
      } catch (error) {
        if (signal.aborted) return;
        const problem = asProblem(error);
        complain(problem, shown !== null && problem.isWorthRetrying);
        if (!problem.isWorthRetrying) return;
        patienceMs = Math.min(2 * patienceMs, PATIENCE_MS);
      }
      do await pause(restMs);
      while (document.hidden && !signal.aborted);
    }
  }

  return {
    node: element("div", {}, message, table.node, element("div", { class: "heading below" }, summary, pages.node)),
    liveSwitch: live.node,
    /**
     * Goes to other rows, or reads these again.
     * @param {import("../address.js").Changes} changes
     */
    choose(changes) {
      if (!go(changes)) reading.again();
    },
    /** @param {URLSearchParams} query */
    follow(query) {
      live.input.checked = query.has("live");
      reading.ifChanged(query.toString(), (signal) => keepReading(query, signal));
    },
  };
}
