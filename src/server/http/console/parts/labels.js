// The small pieces that pages say things with.

import { element } from "./dom.js";
import { whole } from "./format.js";

/** @typedef {import("./dom.js").Content} Content */
/** @typedef {"good" | "warn" | "bad" | ""} Tone */

/** @type {Record<string, Tone>} */
const TONES = {
  running: "good",
  following: "good",
  restoring: "warn",
  backfilling: "warn",
  connecting: "warn",
  loading: "warn",
  degraded: "warn",
  retrying: "bad",
  refused: "bad",
  unreachable: "bad",
  stalled: "bad",
  "no answer": "bad",
};

/**
 * @param {string} text
 * @param {Tone} tone
 */
export const badge = (text, tone = "") => element("span", { class: `badge ${tone}` }, text);

/**
 * @param {string} state
 * @param {string} text
 */
export const stateBadge = (state, text = state) => badge(text, TONES[state]);

/**
 * @param {Tone} tone
 * @param {Content[]} content
 */
export const notice = (tone, ...content) => element("p", { class: `notice ${tone}` }, ...content);

/**
 * @param {string} title
 * @param {string} [hint]
 */
export const empty = (title, hint) =>
  element("div", { class: "empty" }, element("strong", {}, title), hint && element("p", {}, hint));

/** @param {string} text */
export const code = (text) => element("code", {}, text);

/** @param {Content[]} content */
export const quiet = (...content) => element("span", { class: "quiet" }, ...content);

/**
 * @param {string} label
 * @param {import("../api/types.js").Progress} progress
 */
export function progress(label, { remaining, total }) {
  const bar = element("progress", { "aria-label": label, max: total || 1, value: total - remaining });
  return element("span", {}, bar, `${whole(remaining)} of ${whole(total)} offsets left`);
}

/**
 * An entry of a `dl`.
 * @param {string} label
 * @param {Content[]} content
 */
export const fact = (label, ...content) => element("div", {}, element("dt", {}, label), element("dd", {}, ...content));
