// Draws sources and views as boxes, joined to what they read.

import { relationLink } from "../address.js";
import { element, shape, show } from "../parts/dom.js";
import { amount, whole } from "../parts/format.js";
import { badge } from "../parts/labels.js";
import { marksOf } from "../relations/marks.js";
import { layOut } from "./layout.js";

/** @import { Relation } from "../api/types.js" */
/** @import { Snapshot } from "../health/snapshot.js" */

const FULL = { width: 248, height: 84, gap: 14 };
const ONE_LINE = { width: 248, height: 24, gap: 4 };

/**
 * @param {Relation[]} relations At least one.
 * @param {{width: number, height: number}} room
 * @param {boolean} mustFit Whether to shrink it into the room.
 */
export function drawGraph(relations, room, mustFit) {
  const full = layOut(relations, FULL, room.width);
  const isBrief = mustFit && full.height > room.height;
  const box = isBrief ? ONE_LINE : FULL;
  const layout = isBrief ? layOut(relations, box, room.width) : full;
  const { width, height } = layout;
  const scale = mustFit ? Math.min(1, room.width / width, room.height / height) : 1;
  const edges = layout.edges.map(({ from, to, path }) => ({ from, to, line: shape("path", { d: path }) }));

  /** @param {string | null} name */
  const trace = (name) => () => {
    for (const { from, to, line } of edges) line.classList.toggle("traced", from === name || to === name);
  };

  const boxes = relations.map(({ name, role }) => {
    const { x, y } = layout.boxes[name];
    return element("div", {
      class: `relation ${role}`,
      style: `left: ${x}px; top: ${y}px; width: ${box.width}px; height: ${box.height}px`,
      click: (event) => openUnlessLink(name, event),
      mouseenter: trace(name),
      focusin: trace(name),
      mouseleave: trace(null),
      focusout: trace(null),
    });
  });
  const lines = edges.map(({ line }) => line);
  const canvas = element(
    "div",
    { class: isBrief ? "canvas brief" : "canvas", style: `width: ${width}px; zoom: ${scale}` },
    shape("svg", { width, height, "aria-hidden": "true" }, lines),
    boxes,
  );
  return {
    node: canvas,
    /**
     * @param {Snapshot} snapshot
     * @param {(name: string) => boolean} isFound
     */
    update(snapshot, isFound) {
      for (const [index, relation] of relations.entries()) {
        show(boxes[index], isBrief ? describeBriefly(relation, snapshot) : describe(relation, snapshot));
        boxes[index].classList.toggle("found", isFound(relation.name));
      }
      for (const { from, line } of edges) line.classList.toggle("flowing", (snapshot.inflow(from) ?? 0) > 0);
    },
  };
}

/**
 * A box is not itself a link, because it holds some.
 * @param {string} name
 * @param {Event} click
 */
function openUnlessLink(name, { target }) {
  if (target instanceof Element && target.closest("a") === null) location.hash = relationLink(name);
}

/** @param {Relation} relation */
function title({ name, reads }) {
  return [
    element("a", { class: "name", href: relationLink(name), title: name }, name),
    reads.length > 0 && element("span", { class: "unseen" }, `reads ${reads.join(", ")}`),
  ];
}

/**
 * @param {Relation} relation
 * @param {Snapshot} snapshot
 */
function describe(relation, snapshot) {
  const { name, role, kind, topic } = relation;
  const rates = snapshot.ratesOf(name).map(({ value, unit }) => [element("b", {}, amount(value)), ` ${unit} `]);
  const lag = role === "source" ? snapshot.measuresOf(name).lag : null;
  const marks = marksOf(relation, snapshot);
  if (lag) marks.push(badge(`lag ${whole(lag)}`));
  const place = topic ? `${role === "source" ? "from" : "to"} ${topic}` : "not published";
  return [
    element("div", {}, title(relation), element("small", {}, `${kind} ${role}`)),
    withTooltip(element("div", { class: "rates" }, rates)),
    withTooltip(element("div", { class: "marks" }, marks.length > 0 ? marks : element("small", {}, place))),
  ];
}

/**
 * @param {Relation} relation
 * @param {Snapshot} snapshot
 */
function describeBriefly(relation, snapshot) {
  const [{ value, unit }] = snapshot.ratesOf(relation.name);
  const mark = marksOf(relation, snapshot)[0] ?? element("small", {}, `${amount(value)} ${unit}`);
  return element("div", {}, title(relation), mark);
}

/**
 * For a line that may be cut off.
 * @param {HTMLElement} line
 */
function withTooltip(line) {
  line.title = [...line.childNodes].map((node) => node.textContent?.trim()).join(" ");
  return line;
}
