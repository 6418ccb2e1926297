// The page of one view or source: its heading, and the tabs that suit its kind.

import { linkTo } from "../address.js";
import { tab } from "../parts/controls.js";
import { element, show } from "../parts/dom.js";
import { badge, code, empty, notice, progress, quiet } from "../parts/labels.js";
import { restarter } from "../parts/restart.js";
import { identifier } from "../sql/names.js";
import { changesTab } from "./changes.js";
import { eventsTab } from "./events.js";
import { marksOf } from "./marks.js";
import { overviewTab } from "./overview.js";
import { rowsTab } from "./rows.js";

/** @import { Relation, View } from "../api/types.js" */
/** @import { Snapshot } from "../health/snapshot.js" */
/** @import { Page } from "../main.js" */

/** @typedef {{label: string, open: (closed: AbortSignal) => Page}} Tab */

/**
 * @param {AbortSignal} closed
 * @param {string} wanted
 * @returns {Page}
 */
export function relationPage(closed, wanted) {
  const about = element("div");
  const tabs = element("nav", { class: "tabs", "aria-label": "Tabs" });
  const frame = element("div");
  const opening = restarter(closed);
  /** @type {Page | null} */
  let content = null;
  return {
    node: element("section", {}, about, tabs, frame),
    update(snapshot, address) {
      const relation = snapshot.relation(wanted);
      const view = relation && snapshot.view(relation.name);
      const offered = relation ? tabsOf(relation, view) : [];
      const chosen = offered.find(({ label }) => label.toLowerCase() === address.path[2]) ?? offered.at(0);
      /** @param {Tab} each */
      const link = (each) => tab(each.label, linkTo(["views", wanted, each.label.toLowerCase()]), each === chosen);
      const absence = empty(`There is no view or source “${wanted}”`, "A limited token sees only what it may read.");
      show(about, relation ? describe(relation, snapshot) : absence);
      show(tabs, offered.map(link));
      tabs.hidden = offered.length < 2;
      // A change of topology can give the view other columns while it is open.
      opening.ifChanged([chosen?.label, relation?.kind, view?.columns, view?.key, view?.revision], (signal) => {
        content = chosen?.open(signal) ?? null;
        frame.replaceChildren(content?.node ?? "");
      });
      content?.update(snapshot, address);
    },
  };
}

/**
 * @param {Relation} relation
 * @param {View | undefined} view
 * @returns {Tab[]}
 */
function tabsOf(relation, view) {
  const { kind } = relation;
  /** @type {Tab[]} */
  const tabs = [{ label: "Overview", open: (closed) => overviewTab(closed, relation, view?.key ?? []) }];
  if (!view) return tabs;
  if (kind === "table") tabs.push({ label: "Rows", open: (closed) => rowsTab(closed, view) });
  if (kind === "journal") tabs.push({ label: "Events", open: (closed) => eventsTab(closed, view) });
  else tabs.push({ label: "Changes", open: (closed) => changesTab(closed, view) });
  return tabs;
}

/**
 * @param {Relation} relation
 * @param {Snapshot} snapshot
 */
function describe(relation, snapshot) {
  const { name, role, kind, topic } = relation;
  const { revision = 1, next_revision, backfill, missing_history = [] } = snapshot.view(name) ?? {};
  const query = linkTo(["sql"], { query: `SELECT * FROM ${identifier(name)} LIMIT 100` });
  const heading = element(
    "div",
    { class: "heading" },
    element("h1", {}, name),
    badge(`${kind} ${role}`),
    revision > 1 && badge(`revision ${revision}`),
    marksOf(relation, snapshot),
    topic && quiet(role === "source" ? "read from " : "published to ", code(topic)),
    kind === "table" && element("a", { class: "button last", href: query }, "Query"),
  );
  const building = next_revision ? `Building revision ${next_revision}, while this one serves: ` : "Backfilling: ";
  const scanning = backfill && backfill.scanning.length > 0 && `, and reading ${backfill.scanning.join(", ")}`;
  return [
    heading,
    backfill && notice("warn", building, progress("Backfill", backfill), scanning),
    missing_history.length > 0 &&
      notice("warn", `The first records of ${missing_history.join(", ")} were gone before this view was built.`),
  ];
}
