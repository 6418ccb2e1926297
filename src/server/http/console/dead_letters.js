// The page of dead letters, the newest first.

import { go } from "./address.js";
import { asProblem, getJson } from "./api/client.js";
import { button, choice } from "./parts/controls.js";
import { element, show } from "./parts/dom.js";
import { counted } from "./parts/format.js";
import { badge, code, empty, notice } from "./parts/labels.js";
import { FIRST_PAGE, pager, placeIn } from "./parts/pager.js";
import { restarter } from "./parts/restart.js";

/** @import { DeadLetter, Excerpt } from "./api/types.js" */
/** @import { Snapshot } from "./health/snapshot.js" */

/** @typedef {{topic: string, dead_letters: DeadLetter[], complete: boolean, next: string | null}} Answer */

const PAGE_LETTERS = 50;
/** With a filter, a read can find nothing and yet not have reached the start. This many are made without asking. */
const MAX_READS = 10;
/** Each is both a parameter and the role of the relations that it can name. */
const ROLES = ["source", "view"];

/**
 * It reads only on request: each read makes a Kafka client, and a list that moves is hard to read.
 * @param {AbortSignal} closed
 * @returns {import("./main.js").Page}
 */
export function deadLettersPage(closed) {
  const news = element("span", { class: "last", role: "status" });
  const letters = element("div", { class: "letters" });
  const summary = element("span", { class: "quiet summary" });
  const pages = pager(["Newest", "Newer", "Older"]);
  const filters = ROLES.map((role) =>
    choice(role === "source" ? "Source" : "View", (name) => go({ ...FIRST_PAGE, [role]: name })),
  );
  const reading = restarter(closed);
  const refresh = button("Refresh", () => go(FIRST_PAGE) || reading.again());
  let count = 0;
  let countWhenRead = 0;

  /**
   * @param {URLSearchParams} query
   * @param {AbortSignal} signal
   */
  async function read(query, signal) {
    const place = placeIn(query);
    if (place.number === 1) countWhenRead = count;
    show(news);
    show(summary, "Reading…");
    try {
      const answer = await search(query, signal);
      if (signal.aborted) return;
      show(letters, describeAll(answer, query));
      const counts = `Page ${place.number}, ${counted(answer.dead_letters.length, "dead letter")}`;
      show(summary, `${counts} from `, code(answer.topic), ", newest first");
      pages.offer(place.steps(answer.next));
      scrollTo(0, 0);
    } catch (error) {
      if (signal.aborted) return;
      show(letters, notice("bad", element("strong", {}, "Not available: "), asProblem(error).message));
      show(summary);
      pages.offer([]);
    }
  }

  const choices = filters.map(({ node }) => node);
  const node = element(
    "section",
    {},
    element("div", { class: "heading" }, element("h1", {}, "Dead letters"), news, refresh),
    element("div", { class: "controls" }, choices),
    element("div", { class: "heading above" }, summary, pages.node),
    letters,
  );
  const counting = restarter(closed);
  return {
    node,
    update(snapshot, { query }) {
      const names = ROLES.map((role) => query.get(role) ?? "");
      for (const [index, role] of ROLES.entries())
        filters[index].offer(options(snapshot, role, names[index]), names[index]);
      const chosen = snapshot.graph.relations.filter(({ name }) => names.includes(name));
      count = snapshot.deadLetters(names.some(Boolean) ? chosen : undefined);
      counting.ifChanged(names, () => {
        countWhenRead = count;
      });
      reading.ifChanged(query.toString(), (signal) => read(query, signal));
      show(news, count > countWhenRead && badge(counted(count - countWhenRead, "new dead letter"), "warn"));
    },
  };
}

/**
 * The address may name one that the topology no longer has.
 * @param {Snapshot} snapshot
 * @param {string} role
 * @param {string} chosen
 */
function options({ graph }, role, chosen) {
  const known = graph.relations.filter((relation) => relation.role === role).map(({ name }) => name);
  return [...new Set(["", chosen, ...known].sort())].map((name) => [name, name || "Any"]);
}

/**
 * @param {URLSearchParams} query
 * @param {AbortSignal} signal
 * @returns {Promise<Answer>}
 */
async function search(query, signal) {
  const filter = { limit: PAGE_LETTERS, source: query.get("source"), view: query.get("view") };
  let cursor = placeIn(query).cursor;
  for (let reads = 1; ; reads++) {
    /** @type {Answer} */
    const answer = await getJson("dead-letters", { query: { ...filter, cursor }, signal });
    if (answer.dead_letters.length > 0 || !answer.complete || !answer.next || reads === MAX_READS) return answer;
    cursor = answer.next;
  }
}

/**
 * @param {Answer} answer
 * @param {URLSearchParams} query
 */
function describeAll({ dead_letters, complete, next }, query) {
  const warning = !complete && notice("warn", "Kafka was slow to answer, so some may be missing.");
  if (dead_letters.length > 0 || warning) return [warning, dead_letters.map(describe)];
  if (next) return empty("None in this part of the topic", "Older searches further back.");
  if (query.has("cursor")) return empty("No older dead letters");
  if (ROLES.some((role) => query.has(role))) return empty("No dead letter matches");
  return empty("No dead letters", "Records that cannot be decoded or evaluated, or are late, show here.");
}

/** @param {DeadLetter} letter */
function describe({ time, reason, view, source, partition, offset, key, value }) {
  const origin = [
    view !== null && badge(`view ${view}`),
    source !== null && badge(`${source}, partition ${partition}, offset ${offset}`),
    element("time", { class: "quiet" }, time),
  ];
  return element(
    "article",
    { class: "card" },
    element("h2", {}, reason ?? "No reason was given"),
    element("div", { class: "origin" }, origin),
    element("dl", {}, excerpt("Key", key), excerpt("Value", value)),
  );
}

/**
 * @param {string} label
 * @param {Excerpt | null} part
 */
function excerpt(label, part) {
  if (part === null) return null;
  const notes = [
    part.encoding === "base64" && "not text, so in base64",
    part.truncated && `the start of ${counted(part.bytes, "byte")}`,
  ];
  const note = notes.filter(Boolean).join("; ");
  return [
    element("dt", {}, label),
    element("dd", {}, element("pre", {}, part.data), note && element("small", {}, note)),
  ];
}
