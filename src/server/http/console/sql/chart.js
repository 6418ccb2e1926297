// Draws a result: as lines across times or numbers, and as bars across anything else.
// A position is a double, but the legend gives each value as the server wrote it.

import { textOf } from "../api/raw_json.js";
import { axis, colour, compact, drawPlot, labels, loadPlots } from "../parts/plot.js";
import { isNumeric } from "../parts/row_table.js";

/** @import { UPlot } from "../parts/plot.js" */

const HEIGHT = 320;
const COLOURS = ["--accent", "--source", "--warn", "--bad", "--good", "--quiet"];
/** The share of a row's width that its bars fill. */
const BARS = 0.7;
const LABEL_CHARACTERS = 14;

/** @param {string} json */
function numberOf(json) {
  const number = Number(json);
  return Number.isFinite(number) ? number : null;
}

/** @param {string} json */
const secondsOf = (json) => numberOf(String(Date.parse(textOf(json)) / 1000));

/** @param {string} json */
const exact = (json) => (json === "null" ? "NULL" : textOf(json));

/**
 * @param {HTMLElement} frame
 * @param {import("../api/query.js").Result} result
 * @param {number} x The place of the column that goes across.
 * @param {number[]} ys Those of the columns that are drawn.
 * @param {AbortSignal} closed
 */
export async function drawChart(frame, { columns, rows }, x, ys, closed) {
  const Plot = await loadPlots();
  const isTime = /^(timestamp|date)\b(?!.*\[)/.test(columns[x].type);
  const isLine = isTime || isNumeric(columns[x]);
  const positionOf = isTime ? secondsOf : numberOf;
  const points = rows
    .map((row, index) => ({ row, at: isLine ? positionOf(row[x]) : index }))
    .filter(({ at }) => at !== null)
    .sort((a, b) => Number(a.at) - Number(b.at));

  /** @param {number} column */
  const described = (column) => ({
    label: columns[column].name,
    /** @type {(plot: UPlot, value: unknown, series: number, index: number | null) => string} */
    value: (_plot, _value, _series, index) => (index === null ? "–" : exact(points[index].row[column])),
  });
  const series = ys.map((column, index) => {
    const stroke = colour(COLOURS[index % COLOURS.length]);
    const look = isLine ? { width: 1.5 } : { fill: stroke, ...bars(Plot, index, ys.length) };
    return { ...described(column), stroke, ...look };
  });
  const names = points.map(({ row }) => exact(row[x]));
  const options = {
    height: HEIGHT,
    padding: [12, 24, 0, 0],
    // Rows give their times in UTC.
    tzDate: (/** @type {number} */ seconds) => Plot.tzDate(new Date(seconds * 1000), "Etc/UTC"),
    cursor: { y: false, drag: { x: false }, points: { show: false } },
    scales: isLine ? { x: { time: isTime } } : barScales(points.length),
    axes: [axis(isLine ? {} : categories(names)), axis({ size: 64, values: labels(compact) })],
    series: [described(x), ...series],
  };
  const values = ys.map((column) => points.map(({ row }) => numberOf(row[column])));
  await drawPlot(frame, options, [points.map(({ at }) => at), ...values], closed);
}

/**
 * One series of several whose bars stand side by side.
 * @param {UPlot} Plot
 * @param {number} index
 * @param {number} count
 */
function bars(Plot, index, count) {
  const width = BARS / count;
  /** @param {UPlot} plot */
  const lefts = (plot) => plot.data[0].map((/** @type {number} */ at) => at - BARS / 2 + index * width);
  const inScaleUnits = 1;
  const disp = { x0: { unit: inScaleUnits, values: lefts }, size: { unit: inScaleUnits, values: () => [width] } };
  return { width: 0, points: { show: false }, paths: Plot.paths.bars({ disp }) };
}

/** @param {number} count Of rows. */
function barScales(count) {
  /** @type {(plot: UPlot, least: number, most: number) => number[]} */
  const fromZero = (_plot, least, most) => [Math.min(least * 1.05, 0), Math.max(most * 1.05, least < 0 ? 0 : 1e-9)];
  return { x: { time: false, range: () => [-0.5, count - 0.5] }, y: { range: fromZero } };
}

/** @param {string[]} names */
function categories(names) {
  /** @param {number} at */
  function label(at) {
    const name = (names[at] ?? "").replaceAll("\n", " ");
    return name.length > LABEL_CHARACTERS ? `${name.slice(0, LABEL_CHARACTERS - 1)}…` : name;
  }
  return { grid: { show: false }, space: 90, incrs: [1, 2, 5, 10, 20, 50, 100, 200, 500], values: labels(label) };
}
