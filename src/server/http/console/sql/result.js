// A query's result, as a table or a chart.

import { go, linkWith } from "../address.js";
import { choice, tab } from "../parts/controls.js";
import { element, show } from "../parts/dom.js";
import { counted, duration } from "../parts/format.js";
import { empty } from "../parts/labels.js";
import { restarter } from "../parts/restart.js";
import { isNumeric, rowTable } from "../parts/row_table.js";
import { drawChart } from "./chart.js";

/** @import { Result } from "../api/query.js" */

/**
 * @param {Result} result
 * @param {number} tookMs
 * @param {AbortSignal} closed
 */
export function resultPanel(result, tookMs, closed) {
  const { columns, rows, isWhole } = result;
  const tabs = element("nav", { class: "tabs", "aria-label": "Result" });
  const frame = element("div");
  const count = counted(rows.length, "row");
  const summary = isWhole ? `${count} in ${duration(tookMs)}` : `Only the first ${count} are shown. There are more.`;
  const table = rowTable(columns);
  const chart = chartPanel(result, closed);
  const showing = restarter(closed);
  table.show(rows.map((values) => ({ values })));
  return {
    node: element("div", {}, tabs, frame, element("div", { class: "heading below quiet" }, summary)),
    /** @param {URLSearchParams} query */
    follow(query) {
      const isChart = query.has("chart");
      show(tabs, tab("Table", linkWith({ chart: null }), !isChart), tab("Chart", linkWith({ chart: "1" }), isChart));
      const content = isChart ? chart.node : table.node;
      showing.ifChanged(isChart, () => frame.replaceChildren(rows.length > 0 ? content : empty("No rows")));
      if (isChart && rows.length > 0) chart.follow(query);
    },
  };
}

/**
 * @param {Result} result
 * @param {AbortSignal} closed
 */
function chartPanel(result, closed) {
  const names = result.columns.map(({ name }) => name);
  const numeric = result.columns.filter(isNumeric).map(({ name }) => name);
  const across = choice("Across", (x) => go({ x }));
  const values = choice("Values", (y) => go({ y }));
  const frame = element("div", { class: "card chart" });
  const drawing = restarter(closed);
  return {
    node: element("div", {}, element("div", { class: "controls" }, across.node, values.node), frame),
    /** @param {URLSearchParams} query */
    follow(query) {
      const x = names.find((name) => name === query.get("x")) ?? names[0];
      const y = numeric.find((name) => name === query.get("y")) ?? "";
      /** @param {string} name */
      const option = (name) => [name, name];
      across.offer(names.map(option), x);
      values.offer([["", "All numbers"], ...numeric.map(option)], y);
      drawing.ifChanged([x, y], (signal) => {
        const plotted = y ? [y] : numeric.filter((name) => name !== x);
        const places = plotted.map((name) => names.indexOf(name));
        const plot = element("div", { role: "group", "aria-label": `Chart of ${plotted.join(", ")} by ${x}` });
        if (places.length > 0) drawChart(plot, result, names.indexOf(x), places, signal);
        frame.replaceChildren(places.length > 0 ? plot : empty("Nothing to draw", "Select a number as well."));
      });
    },
  };
}
