// A subscription to a view's changes. It does without `EventSource`, which can neither send a token nor see heartbeats.

import { lines, noAnswer, Problem } from "./client.js";

/** Three heartbeats, and a little. */
const SILENCE_MS = 7000;
const KINDS = ["ready", "insert", "update", "delete"];

/** @typedef {{kind: string, data: string}} Change `data` is a row as JSON. */

/**
 * Gives `ready`, and then each change. It ends only by throwing a `Problem`.
 * @param {import("./types.js").View} view
 * @param {string} where
 * @param {AbortSignal} closed
 * @returns {AsyncGenerator<Change>}
 */
export async function* changes(view, where, closed) {
  const silence = new AbortController();
  const giveUpLater = () => setTimeout(() => silence.abort(), SILENCE_MS);
  // A resumable subscription would have the server record the view's changes, and looking should cost no writes.
  const query = { where, snapshot: "false", resumable: "false" };
  const signal = AbortSignal.any([closed, silence.signal]);
  let timer = giveUpLater();
  let kind = "";
  try {
    for await (const arrived of lines(`views/${encodeURIComponent(view.name)}/changes`, { query, signal })) {
      clearTimeout(timer);
      timer = giveUpLater();
      for (const line of arrived) {
        if (line === "") kind = "";
        if (line.startsWith("event:")) kind = line.slice("event:".length).trim();
        if (!line.startsWith("data:")) continue;
        const data = line.slice("data:".length).trim();
        if (kind === "closed") throw new Problem(503, JSON.parse(data).detail);
        if (KINDS.includes(kind)) yield { kind, data };
      }
    }
    throw noAnswer();
  } finally {
    clearTimeout(timer);
  }
}
