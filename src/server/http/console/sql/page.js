// The page for ad hoc queries. The address has the `query` that was run, and any `draft` that has been typed since.

import { amend, currentAddress, go } from "../address.js";
import { asProblem } from "../api/client.js";
import { locate, runQuery } from "../api/query.js";
import { button } from "../parts/controls.js";
import { element, show } from "../parts/dom.js";
import { badge, empty, notice, quiet } from "../parts/labels.js";
import { restarter } from "../parts/restart.js";
import { resultPanel } from "./result.js";

/** Browsers limit how often an address may change. */
const DRAFT_MS = 300;

/**
 * @param {AbortSignal} closed
 * @returns {import("../main.js").Page}
 */
export const sqlPage = (closed) => new SqlPage(closed);

class SqlPage {
  #host = element("div", { class: "card editor" });
  #edited = element("span", { role: "status" });
  #message = element("div", { role: "status" });
  #frame = element("div");
  #cancel = button("Cancel", () => this.#cancelling.abort());
  #cancelling = new AbortController();
  #running;
  #syncing;
  #draftTimer = 0;
  /** @type {import("../api/types.js").View[]} */
  #tables = [];
  /** @type {ReturnType<typeof import("./editor.js").createEditor> | null} */
  #editor = null;
  /** @type {ReturnType<typeof resultPanel> | null} */
  #result = null;

  /** @param {AbortSignal} closed */
  constructor(closed) {
    this.#running = restarter(closed);
    this.#syncing = restarter(closed);
    this.#cancel.hidden = true;
    const run = element("button", { type: "button", class: "primary", click: () => this.#submit() }, "Run");
    const hint = quiet("Ctrl+Enter runs, and Ctrl+Space completes a name.");
    const toolbar = element("div", { class: "toolbar" }, run, this.#cancel, hint, this.#edited);
    const title = element("h1", { class: "unseen" }, "SQL");
    this.node = element("section", {}, title, this.#host, toolbar, this.#message, this.#frame);
    this.#loadEditor(closed);
  }

  /** @param {AbortSignal} closed */
  async #loadEditor(closed) {
    const module = await import("./editor.js").catch(() => null);
    if (closed.aborted) return;
    if (module === null) {
      show(this.#message, notice("bad", "The editor could not be loaded. Reload the page to try again."));
      return;
    }
    const editor = module.createEditor(this.#host, {
      tables: () => this.#tables,
      run: () => this.#submit(),
      edited: () => this.#saveDraftSoon(),
    });
    closed.addEventListener("abort", () => {
      clearTimeout(this.#draftTimer);
      editor.destroy();
    });
    this.#editor = editor;
    editor.focus();
    this.#follow(currentAddress().query);
  }

  /** @type {import("../main.js").Page["update"]} */
  update({ views }, { query }) {
    this.#tables = views.filter(({ kind }) => kind === "table");
    this.#follow(query);
  }

  /** @param {URLSearchParams} query */
  #follow(query) {
    const editor = this.#editor;
    if (editor === null) return;
    const sql = query.get("query") ?? "";
    const text = query.get("draft") ?? sql;
    this.#syncing.ifChanged([sql, text], () => editor.setText(text));
    this.#running.ifChanged(sql, (signal) => this.#run(sql, signal));
    show(this.#edited, sql !== "" && text !== sql && badge("Edited since it was run", "warn"));
    this.#result?.follow(query);
  }

  #saveDraftSoon() {
    clearTimeout(this.#draftTimer);
    this.#draftTimer = setTimeout(() => {
      const text = this.#editor?.text() ?? "";
      // As a list, so that an editor that has been emptied is a draft too.
      amend({ draft: text === (currentAddress().query.get("query") ?? "") ? null : [text] });
    }, DRAFT_MS);
  }

  #submit() {
    const text = this.#editor?.text() ?? "";
    if (text.trim() === "") return;
    clearTimeout(this.#draftTimer);
    if (text === currentAddress().query.get("query")) {
      amend({ draft: null });
      this.#running.again();
    } else {
      // Back then leads to the last query as it was run.
      go({ query: text, draft: null }, { draft: null });
    }
  }

  /**
   * @param {string} sql
   * @param {AbortSignal} signal
   */
  async #run(sql, signal) {
    this.#result = null;
    this.#frame.replaceChildren();
    this.#cancel.hidden = sql === "";
    if (sql === "") {
      show(this.#message, empty("Query any table view or table source", "A query reads one consistent point."));
      return;
    }
    show(this.#message, notice("", "Running…"));
    const cancelling = new AbortController();
    this.#cancelling = cancelling;
    const startedAt = performance.now();
    try {
      const result = await runQuery(sql, AbortSignal.any([signal, cancelling.signal]));
      if (signal.aborted) return;
      this.#result = resultPanel(result, performance.now() - startedAt, signal);
      this.#frame.replaceChildren(this.#result.node);
      this.#result.follow(currentAddress().query);
      show(this.#message);
    } catch (error) {
      if (signal.aborted) return;
      if (cancelling.signal.aborted) show(this.#message, notice("", "Cancelled."));
      else this.#explain(asProblem(error).message, sql);
    }
    if (document.activeElement === this.#cancel) this.#editor?.focus();
    this.#cancel.hidden = true;
  }

  /**
   * @param {string} detail
   * @param {string} sql
   */
  #explain(detail, sql) {
    const { message, offset } = locate(detail, sql);
    if (offset === null) {
      show(this.#message, notice("bad", message));
      return;
    }
    const lines = sql.slice(0, offset).split("\n");
    const place = `Line ${lines.length}, column ${[...lines[lines.length - 1]].length + 1}: `;
    show(this.#message, notice("bad", element("strong", {}, place), message));
    if (this.#editor?.text() === sql) this.#editor.pointAt(offset);
  }
}
