// The first page: how the whole application is doing, and its graph.

import { go } from "../address.js";
import { OVERALL } from "../health/history.js";
import { trends } from "../health/trends.js";
import { checkbox, finder } from "../parts/controls.js";
import { element, show } from "../parts/dom.js";
import { counted } from "../parts/format.js";
import { empty } from "../parts/labels.js";
import { restarter } from "../parts/restart.js";
import { drawGraph } from "./graph.js";

/** @import { Relation } from "../api/types.js" */

/** The frame's padding and border on both sides, and a little to spare. */
const FRAME_PX = 44;
const LEAST_HEIGHT_PX = 200;

/**
 * @param {AbortSignal} closed
 * @returns {import("../main.js").Page}
 */
export function topologyPage(closed) {
  const plots = trends(OVERALL, closed);
  const find = finder();
  const fit = checkbox("Fit to window", (isChecked) => go({ fit: isChecked ? "1" : null }));
  const summary = element("span", { class: "totals" });
  const toolbar = element("div", { class: "toolbar" }, find.node, fit.node, summary);
  const frame = element("div", { class: "card scrolls graph", role: "region", "aria-label": "Graph", tabindex: 0 });
  const drawing = restarter(closed);
  /** @type {ReturnType<typeof drawGraph> | null} */
  let graph = null;
  return {
    node: element("section", {}, element("h1", { class: "unseen" }, "Topology"), plots.node, toolbar, frame),
    update(snapshot, { query }) {
      const mustFit = query.has("fit");
      fit.input.checked = mustFit;
      plots.node.hidden = mustFit;
      plots.update(snapshot);
      show(summary, totals(snapshot));

      const all = snapshot.graph.relations;
      const matches = find.follow(query);
      const relations = lineage(all, matches);
      const below = innerHeight - (frame.getBoundingClientRect().top + scrollY) - FRAME_PX;
      const room = { width: frame.offsetWidth - FRAME_PX, height: mustFit ? Math.max(below, LEAST_HEIGHT_PX) : 0 };
      drawing.ifChanged([relations, room], () => {
        graph = relations.length > 0 ? drawGraph(relations, room, mustFit) : null;
        const why = all.length > 0 ? "No name matches" : "The token may read no source or view";
        frame.replaceChildren(graph?.node ?? empty(why));
      });
      graph?.update(snapshot, (name) => query.has("find") && matches(name));
    },
  };
}

/** @param {import("../health/snapshot.js").Snapshot} snapshot */
function totals(snapshot) {
  const { members, tasks } = snapshot.status;
  const active = tasks.filter(({ state }) => state !== "standby");
  const running = active.filter(({ state, reason }) => state === "running" && !reason);
  const cluster = `${counted(members.length, "instance")}, ${running.length} of ${active.length} tasks running`;
  return [
    element("a", { href: "#/cluster" }, cluster),
    element("a", { href: "#/dead-letters" }, counted(snapshot.deadLetters(), "dead letter")),
  ];
}

/**
 * The relations that match, all that feeds them, and all that they feed.
 * @param {Relation[]} relations Each comes after those that it reads.
 * @param {(name: string) => boolean} matches
 * @returns {Relation[]}
 */
function lineage(relations, matches) {
  const downstream = new Set();
  for (const { name, reads } of relations) {
    if (matches(name) || reads.some((read) => downstream.has(read))) downstream.add(name);
  }
  const upstream = new Set();
  for (const { name, reads } of relations.toReversed()) {
    if (!matches(name) && !upstream.has(name)) continue;
    for (const read of reads) upstream.add(read);
  }
  const kept = new Set([...downstream, ...upstream]);
  return relations
    .filter(({ name }) => kept.has(name))
    .map((relation) => ({ ...relation, reads: relation.reads.filter((read) => kept.has(read)) }));
}
