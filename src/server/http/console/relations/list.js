// The page that lists every view and source, to find one by its name or by what it costs.

import { linkWith, relationLink } from "../address.js";
import { finder } from "../parts/controls.js";
import { element } from "../parts/dom.js";
import { amount, duration, percent, ratio, size, whole } from "../parts/format.js";
import { quiet } from "../parts/labels.js";
import { scrollingTable, showItems } from "../parts/table.js";
import { marksOf } from "./marks.js";

/** @import { Relation } from "../api/types.js" */
/** @import { Snapshot } from "../health/snapshot.js" */
/** @import { Field } from "../parts/table.js" */

/**
 * @typedef {object} Measure
 * @property {string} heading
 * @property {import("../parts/format.js").Format} format
 * @property {(snapshot: Snapshot, name: string) => number | null | undefined} of
 */

/** @type {Measure[]} */
const MEASURES = [
  { heading: "Rate", format: amount, of: (snapshot, name) => snapshot.measuresOf(name).rate },
  { heading: "Lag", format: whole, of: (snapshot, name) => snapshot.measuresOf(name).lag },
  { heading: "Freshness", format: duration, of: (snapshot, name) => snapshot.measuresOf(name).freshness },
  { heading: "CPU", format: percent, of: (snapshot, name) => snapshot.measuresOf(name).cpu },
  { heading: "Rows", format: whole, of: (snapshot, name) => snapshot.cost(name)?.rows },
  { heading: "Size", format: size, of: (snapshot, name) => snapshot.cost(name)?.bytes },
  { heading: "Skew", format: ratio, of: (snapshot, name) => snapshot.cost(name)?.skew },
];

const NAME_ORDER = new Intl.Collator("en", { numeric: true });

/** @returns {import("../main.js").Page} */
export function listPage() {
  const find = finder();
  const table = scrollingTable("Views and sources");
  const heading = element("div", { class: "heading" }, element("h1", {}, "Views and sources"), find.node);
  return {
    node: element("section", { class: "list" }, heading, table.node),
    update(snapshot, { query }) {
      const matches = find.follow(query);
      const order = MEASURES.find(({ heading }) => heading.toLowerCase() === query.get("sort"));
      const all = snapshot.graph.relations;
      const found = all.filter(({ name }) => matches(name));
      found.sort((a, b) => NAME_ORDER.compare(a.name, b.name));
      if (order) found.sort((a, b) => (order.of(snapshot, b.name) ?? -1) - (order.of(snapshot, a.name) ?? -1));
      const ifNone = all.length > 0 ? "No name matches." : "The token may read no source or view.";
      showItems(table, fields(snapshot, order), found, ifNone);
    },
  };
}

/**
 * @param {Snapshot} snapshot
 * @param {Measure | undefined} order
 * @returns {Field<Relation>[]}
 */
function fields(snapshot, order) {
  /** @type {(measure: Measure) => Field<Relation>} */
  const measured = (measure) => ({
    heading: element("a", { href: linkWith({ sort: measure.heading.toLowerCase() }) }, measure.heading),
    order: measure === order && "descending",
    isNumber: true,
    cell: ({ name }) => measure.format(measure.of(snapshot, name)),
  });
  return [
    {
      heading: element("a", { href: linkWith({ sort: null }) }, "Name"),
      order: !order && "ascending",
      cell: (relation) => [
        element("a", { class: "name", href: relationLink(relation.name) }, relation.name),
        marksOf(relation, snapshot),
      ],
    },
    { heading: "Kind", cell: ({ kind, role }) => quiet(`${kind} ${role}`) },
    ...MEASURES.map(measured),
  ];
}
