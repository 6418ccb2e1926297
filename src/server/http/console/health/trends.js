// Four cards, each with a measurement as it is now and a plot of its history.

import { element, show } from "../parts/dom.js";
import { amount, duration, percent, timeOfDay, whole } from "../parts/format.js";
import { axis, colour, compact, drawPlot, labels } from "../parts/plot.js";
import { OVERALL, series } from "./history.js";

/** @import { Measures, Snapshot } from "./snapshot.js" */

const HEIGHT = 84;
const LEAST_SECONDS = 60;

/**
 * @typedef {object} Trend
 * @property {keyof Measures} measure
 * @property {string} title
 * @property {string} unit
 * @property {import("../parts/format.js").Format} format
 * @property {(value: number) => string} tick
 * @property {number} leastTop Of the scale, so that noise looks small.
 */

/** @type {Trend[]} */
const TRENDS = [
  { measure: "rate", title: "Rate", unit: "records/s", format: amount, tick: compact, leastTop: 10 },
  { measure: "lag", title: "Lag", unit: "offsets", format: whole, tick: compact, leastTop: 10 },
  { measure: "freshness", title: "Freshness", unit: "behind", format: duration, tick: duration, leastTop: 1000 },
  { measure: "cpu", title: "CPU", unit: "of a core", format: percent, tick: percent, leastTop: 0.01 },
];

/**
 * @param {string} relation Or `OVERALL`.
 * @param {AbortSignal} closed
 */
export function trends(relation, closed) {
  const cards = TRENDS.map((trend) => card(trend, relation, closed));
  const nodes = cards.map(({ node }) => node);
  return {
    node: element("div", { class: "trends" }, nodes),
    /** @param {Snapshot} snapshot */
    update(snapshot) {
      const measures = relation === OVERALL ? snapshot.overall() : snapshot.measuresOf(relation);
      for (const [index, { measure, unit }] of TRENDS.entries()) {
        const hasOwnUnit = measure === "rate" && relation !== OVERALL;
        cards[index].update(measures[measure], hasOwnUnit ? snapshot.ratesOf(relation)[0].unit : unit);
      }
    },
  };
}

/**
 * @param {Trend} trend
 * @param {string} relation
 * @param {AbortSignal} closed
 */
function card(trend, relation, closed) {
  const { measure, title, format } = trend;
  const now = element("span", { class: "now" });
  const pointed = element("small");
  const frame = element("div", { class: "plot", role: "img", style: `height: ${HEIGHT}px` });
  const caption = element("figcaption", {}, element("span", { class: "quiet" }, title), now, pointed);

  /** @param {import("../parts/plot.js").UPlot} plot */
  function point({ cursor: { idx }, data: [times, values] }) {
    show(pointed, Number.isInteger(idx) && `${format(values[idx])} at ${timeOfDay(times[idx] * 1000)}`);
  }

  const drawn = drawPlot(frame, { ...options(trend), hooks: { setCursor: [point] } }, [[], []], closed);
  return {
    node: element("figure", { class: "card", "aria-label": title }, caption, frame),
    /**
     * @param {number | null} value
     * @param {string} unit
     */
    async update(value, unit) {
      show(now, element("b", {}, value === null ? "unknown" : format(value)), value !== null && ` ${unit}`);
      const [times, values] = series(relation, measure);
      const known = values.filter((each) => each !== null);
      const since = `since ${timeOfDay(times[0] * 1000)}`;
      frame.ariaLabel = known.length > 0 ? `At most ${format(Math.max(...known))} ${since}` : "Nothing measured yet";
      const plot = await drawn;
      if (!closed.aborted) plot.setData([times, values]);
    },
  };
}

/** @param {Trend} trend */
function options({ tick, leastTop }) {
  /** @type {(plot: unknown, least: number, most: number) => number[]} */
  const timeRange = (_plot, first, last) => [Math.min(first, last - LEAST_SECONDS), last];
  /** @type {typeof timeRange} */
  const valueRange = (_plot, _least, most) => [0, Math.max(most * 1.1, leastTop)];
  const minutes = labels((seconds) => timeOfDay(seconds * 1000).slice(0, -3));
  return {
    height: HEIGHT,
    padding: [8, 14, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false } },
    scales: { x: { range: timeRange }, y: { range: valueRange } },
    axes: [
      axis({ size: 18, gap: 3, space: 50, incrs: [60, 120, 300, 600], values: minutes }),
      axis({ size: 50, gap: 4, space: 20, values: labels(tick) }),
    ],
    series: [{}, { stroke: colour("--accent"), fill: colour("--accent-wash"), width: 1.5, points: { show: false } }],
  };
}
