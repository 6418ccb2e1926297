// The measurements of the last quarter of an hour. The server keeps none, so the tab does, across reloads.

import { token } from "../api/token.js";

/** @import { Measures, Snapshot } from "./snapshot.js" */

const STORED_AS = `viewstream-history ${location.pathname}`;
const KEPT_MS = 15 * 60_000;
const SAMPLE_MS = 1900;
/** A plot's line breaks where samples are further apart. A hidden tab may be woken only once a minute. */
const GAP_MS = 75_000;
/** @type {(keyof Measures)[]} */
const ORDER = ["rate", "lag", "freshness", "cpu"];

/** No relation has this name. */
export const OVERALL = "";

/** @typedef {{at: number, values: Record<string, (number | null)[]>}} Sample By relation, and then in `ORDER`. */

/** @type {{token: string | null, application: string, samples: Sample[]}} */
let kept = JSON.parse(sessionStorage.getItem(STORED_AS) ?? "null");
// Another token may not read the same.
if (kept?.token !== token) {
  sessionStorage.removeItem(STORED_AS);
  kept = { token, application: "", samples: [] };
}

/** @param {Measures} measures */
function packed(measures) {
  return ORDER.map((name) => measures[name]).map((value) => value && Math.round(value * 1e4) / 1e4);
}

/** @param {Snapshot} snapshot */
export function record(snapshot) {
  const at = Date.now();
  const { application } = snapshot.status;
  const isRecent = (/** @type {Sample} */ sample) => sample.at > at - KEPT_MS && sample.at < at;
  const samples = application === kept.application ? kept.samples.filter(isRecent) : [];
  const lastAt = samples.at(-1)?.at;
  if (lastAt && at - lastAt < SAMPLE_MS) return;
  if (lastAt && at - lastAt > GAP_MS) samples.push({ at: lastAt + 1, values: {} });
  const entries = snapshot.graph.relations.map(({ name }) => [name, packed(snapshot.measuresOf(name))]);
  samples.push({ at, values: Object.fromEntries([...entries, [OVERALL, packed(snapshot.overall())]]) });
  kept = { token, application, samples };
  try {
    sessionStorage.setItem(STORED_AS, JSON.stringify(kept));
  } catch {
    // With hundreds of views it outgrows the browser's quota, and then lasts only until a reload.
    sessionStorage.removeItem(STORED_AS);
  }
}

/**
 * @param {string} relation
 * @param {keyof Measures} measure
 * @returns {[number[], (number | null)[]]} Seconds since 1970, and the value at each.
 */
export function series(relation, measure) {
  const index = ORDER.indexOf(measure);
  const times = kept.samples.map(({ at }) => at / 1000);
  return [times, kept.samples.map(({ values }) => values[relation]?.[index] ?? null)];
}
