// A view's changes as they are committed, the newest first. For a stream, these are its rows.

import { amend, go } from "../address.js";
import { changes } from "../api/changes.js";
import { asProblem, pause } from "../api/client.js";
import { valuesOf } from "../api/raw_json.js";
import { button } from "../parts/controls.js";
import { element, show } from "../parts/dom.js";
import { counted, timeOfDay } from "../parts/format.js";
import { code, empty, notice } from "../parts/labels.js";
import { restarter } from "../parts/restart.js";
import { columnsOf, rowTable } from "../parts/row_table.js";
import { whereForm } from "./filters.js";
import { announce, MAX_SUBSCRIPTIONS } from "./subscribers.js";

/** @import { Change } from "../api/changes.js" */
/** @import { View } from "../api/types.js" */

const KEPT = 200;
const PAINT_MS = 250;
const RETRY_MS = 1000;

/**
 * @param {AbortSignal} closed
 * @param {View} view
 * @returns {import("../main.js").Page}
 */
export const changesTab = (closed, view) => new ChangesTab(closed, view);

class ChangesTab {
  #view;
  #table;
  #filter;
  #following;
  #message = element("div", { role: "status" });
  #summary = element("span", { class: "quiet summary" });
  #toggle = button("Pause", () => go({ paused: this.#isPaused ? null : "1" }));
  #where = "";
  #isPaused = false;
  #hasGivenWay = false;
  /** @type {"connecting" | "ready" | import("../api/client.js").Problem} */
  #connection = "connecting";
  /** @type {(Change & {at: number})[]} The oldest first. Only those that are shown get parsed. */
  #changes = [];
  #count = 0;
  /** @type {number | null} When the subscription last began again, after a time in which changes were missed. */
  #resumedAt = null;
  #hasBeenReady = false;
  #isPaintDue = false;

  /**
   * @param {AbortSignal} closed
   * @param {View} view
   */
  constructor(closed, view) {
    const own = [{ name: "Received", type: "local time" }];
    if (view.kind === "table") own.push({ name: "Change", type: "kind" });
    this.#view = view;
    this.#table = rowTable([...own, ...columnsOf(view)]);
    this.#filter = whereForm(view, (where) => go({ where }));
    this.#following = restarter(closed);
    this.node = element(
      "div",
      {},
      element("div", { class: "controls" }, this.#filter.node, this.#toggle),
      this.#message,
      this.#table.node,
      element("div", { class: "heading below" }, this.#summary),
    );
  }

  /** @type {import("../main.js").Page["update"]} */
  update(_snapshot, { query }) {
    const where = query.get("where")?.trim() ?? "";
    this.#filter.follow(query, "where");
    this.#following.ifChanged([where, query.has("paused")], (signal) => {
      if (where !== this.#where) this.#forget();
      this.#where = where;
      this.#isPaused = query.has("paused");
      this.#connection = "connecting";
      if (!this.#isPaused) this.#follow(signal);
      this.#paint();
    });
  }

  #forget() {
    this.#changes = [];
    this.#count = 0;
    this.#resumedAt = null;
    this.#hasBeenReady = false;
  }

  /** @param {AbortSignal} signal */
  async #follow(signal) {
    this.#hasGivenWay = false;
    announce(signal, () => {
      this.#hasGivenWay = true;
      amend({ paused: "1" });
    });
    while (!signal.aborted) {
      try {
        for await (const change of changes(this.#view, this.#where, signal)) {
          if (signal.aborted) return;
          this.#take(change);
        }
      } catch (error) {
        if (signal.aborted) return;
        this.#connection = asProblem(error);
        this.#paint();
        if (!this.#connection.isWorthRetrying) return;
      }
      await pause(RETRY_MS);
    }
  }

  /** @param {Change} change */
  #take(change) {
    if (change.kind === "ready") {
      if (this.#hasBeenReady) this.#resumedAt = Date.now();
      this.#hasBeenReady = true;
      this.#connection = "ready";
    } else {
      this.#count += 1;
      this.#changes.push({ ...change, at: Date.now() });
      if (this.#changes.length > KEPT) this.#changes.shift();
    }
    if (!this.#isPaintDue) setTimeout(() => this.#paint(), PAINT_MS);
    this.#isPaintDue = true;
  }

  #paint() {
    this.#isPaintDue = false;
    const isTable = this.#view.kind === "table";
    const rows = this.#changes.toReversed().map(({ at, kind, data }) => {
      const own = [timeOfDay(at), ...(isTable ? [kind] : [])].map((text) => JSON.stringify(text));
      return { values: [...own, ...valuesOf(data, this.#view.columns)], mark: kind };
    });
    this.#table.show(rows);
    show(this.#toggle, this.#isPaused ? "Resume" : "Pause");
    show(this.#message, this.#explanation());
    show(
      this.#summary,
      this.#count > KEPT && `The latest ${KEPT} of `,
      counted(this.#count, isTable ? "change" : "row"),
      this.#where && [" where ", code(this.#where)],
      this.#resumedAt !== null && `. Some may be missing from before ${timeOfDay(this.#resumedAt)}.`,
    );
  }

  #explanation() {
    const connection = this.#connection;
    if (this.#isPaused && this.#hasGivenWay) {
      return notice("warn", `Paused, because ${MAX_SUBSCRIPTIONS} newer tabs follow changes, and connections are few.`);
    }
    if (this.#isPaused) return notice("", "Paused. What is committed meanwhile will not be shown.");
    if (connection === "connecting") return notice("", "Connecting…");
    if (connection !== "ready") {
      if (!connection.isWorthRetrying) return notice("bad", connection.message);
      return notice("warn", `Not following, and trying again: ${connection.message}.`);
    }
    if (this.#count > 0) return null;
    return this.#view.kind === "table"
      ? empty("Waiting for changes", "The rows that the table has now are under Rows.")
      : empty("Waiting for new rows", "A stream is not stored, so only rows from now on show here.");
  }
}
