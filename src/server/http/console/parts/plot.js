// Draws with uPlot, which is loaded when the first plot is. A plot follows its frame's size and the colour scheme.

import { element } from "./dom.js";

/** @typedef {any} UPlot The bundle has no types. */

const DARK = matchMedia("(prefers-color-scheme: dark)");
const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 4 });

/** @type {Promise<UPlot> | undefined} */
let library;

/** @returns {Promise<UPlot>} */
export function loadPlots() {
  library ??= load();
  return library;
}

async function load() {
  const link = element("link", { rel: "stylesheet", href: "console/vendor/uplot.css" });
  const styled = new Promise((resolve) => {
    link.onload = resolve;
    link.onerror = resolve;
  });
  document.head.append(link);
  const [module] = await Promise.all([import("../vendor/uplot.js"), styled]);
  return module.default;
}

/**
 * A canvas cannot use the style sheet's variables, so this resolves one whenever the plot is drawn.
 * @param {string} variable
 */
export const colour = (variable) => () => {
  const probe = document.body.appendChild(element("span", { style: `color: var(${variable})` }));
  const { color } = getComputedStyle(probe);
  probe.remove();
  return color;
};

/** @param {object} settings uPlot's, for an axis. */
export const axis = (settings) => ({
  stroke: colour("--quiet"),
  font: "11px Inter, system-ui, sans-serif",
  grid: { stroke: colour("--line"), width: 1 },
  ticks: { show: false },
  ...settings,
});

/**
 * @param {(value: number) => string} format
 * @returns {(plot: UPlot, values: number[]) => string[]} An axis's labels.
 */
export const labels = (format) => (_plot, values) => values.map((value) => format(value));

/** @param {number} number */
export const compact = (number) => COMPACT.format(number);

/**
 * @param {HTMLElement} frame
 * @param {object} options uPlot's, but for the width.
 * @param {unknown[][]} data
 * @param {AbortSignal} closed
 * @returns {Promise<UPlot | null>} Null if it was closed first.
 */
export async function drawPlot(frame, options, data, closed) {
  const Plot = await loadPlots();
  if (closed.aborted) return null;
  const plot = new Plot({ width: frame.clientWidth, ...options }, data, frame);
  const resizing = new ResizeObserver(() => {
    if (frame.clientWidth > 0) plot.setSize({ width: frame.clientWidth, height: plot.height });
  });
  resizing.observe(frame);
  DARK.addEventListener("change", () => plot.redraw(), { signal: closed });
  closed.addEventListener("abort", () => {
    resizing.disconnect();
    plot.destroy();
  });
  return plot;
}
