// Opens the page that the address names, and keeps it supplied with the application's state.

import { currentAddress } from "./address.js";
import { asProblem, getJson, pause } from "./api/client.js";
import { clusterPage } from "./cluster.js";
import { deadLettersPage } from "./dead_letters.js";
import { record } from "./health/history.js";
import { Rates } from "./health/rates.js";
import { Snapshot } from "./health/snapshot.js";
import { silence, troubles } from "./health/trouble.js";
import { byId, show } from "./parts/dom.js";
import { empty, stateBadge } from "./parts/labels.js";
import { restarter } from "./parts/restart.js";
import { listPage } from "./relations/list.js";
import { relationPage } from "./relations/page.js";
import { sqlPage } from "./sql/page.js";
import { topologyPage } from "./topology/page.js";

/** @import { Address } from "./address.js" */

/**
 * A page, or a part of one. It is updated after each poll, and whenever the address changes.
 * @typedef {{node: HTMLElement, update: (snapshot: Snapshot, address: Address) => void}} Page
 */

const POLL_MS = 1000;
/** A hidden tab still keeps its history, and shows trouble in its title. */
const HIDDEN_POLL_MS = 10_000;
const PATIENCE_MS = 8000;

/** @type {Record<string, (closed: AbortSignal, name: string) => Page>} */
const PAGES = {
  topology: topologyPage,
  views: (closed, name) => (name ? relationPage(closed, name) : listPage()),
  sql: sqlPage,
  cluster: clusterPage,
  "dead-letters": deadLettersPage,
};

const frame = byId("page");
const opening = restarter(new AbortController().signal);
const rates = new Rates();
/** @type {Snapshot | null} */
let snapshot = null;
/** @type {Page | null} */
let page = null;
let state = "connecting";

function render() {
  const address = currentAddress();
  const [wanted, name = ""] = address.path;
  const section = Object.hasOwn(PAGES, wanted) ? wanted : "topology";
  let title = name;
  for (const link of document.querySelectorAll("header nav a")) {
    const isCurrent = link.getAttribute("href") === `#/${section}`;
    link.ariaCurrent = isCurrent ? "page" : null;
    if (isCurrent) title ||= link.textContent;
  }
  const titles = [state !== "running" && `(${state})`, title, "·", snapshot?.status.application ?? "viewstream"];
  document.title = titles.filter(Boolean).join(" ");
  show(byId("state"), stateBadge(state));
  if (snapshot === null) return;
  opening.ifChanged([section, name], (closed) => open(PAGES[section](closed, name)));
  frame.classList.toggle("out-of-date", snapshot.isOutOfDate);
  page?.update(snapshot, address);
}

/** @param {Page} next */
function open(next) {
  const hadFocus = frame.contains(document.activeElement);
  page = next;
  frame.replaceChildren(page.node);
  scrollTo(0, 0);
  // The link that led here is gone, so the keyboard goes on from the top of the new page.
  if (hadFocus) frame.focus({ preventScroll: true });
}

async function poll() {
  try {
    const answers = ["status", "graph", "views"].map((path) => getJson(path, { patienceMs: PATIENCE_MS }));
    const [status, graph, { views, journals }] = await Promise.all(answers);
    rates.add(graph.counters);
    snapshot = new Snapshot(status, graph, [...views, ...journals], rates);
    const found = troubles(snapshot);
    state = status.state === "running" && found.length > 0 ? "degraded" : status.state;
    show(byId("application"), status.application);
    show(byId("trouble"), found);
  } catch (error) {
    show(byId("trouble"), silence(asProblem(error), snapshot));
    state = "no answer";
    if (snapshot) snapshot.isOutOfDate = true;
  }
  if (snapshot) record(snapshot);
  render();
}

addEventListener("hashchange", render);
frame.replaceChildren(empty("Connecting…"));
render();
let polledAt = Number.NEGATIVE_INFINITY;
for (;;) {
  if (!document.hidden || performance.now() - polledAt > HIDDEN_POLL_MS) {
    // A bug in one page must not stop the polling for all.
    await poll().catch(reportError);
    polledAt = performance.now();
  }
  await pause(POLL_MS);
}
