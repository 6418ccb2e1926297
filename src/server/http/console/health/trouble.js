// Says in words what is wrong, the worst first. Every page has this at its top.

import { relationLink } from "../address.js";
import { element } from "../parts/dom.js";
import { duration, taskList, timeOfDay } from "../parts/format.js";
import { notice } from "../parts/labels.js";

/** @import { Sink, Status } from "../api/types.js" */
/** @import { Snapshot } from "./snapshot.js" */

const LONG_ROUND_MS = 10_000;

/** @type {Record<string, string>} */
const OUTSTANDING = {
  input: "finish taking its input",
  messages: "receive what other tasks sent",
  work: "finish long work, such as a join's matches",
  time: "move its time on",
};

/** @param {string} text */
const strong = (text) => element("strong", {}, text);

/**
 * The instance that serves the page has failed a poll.
 * @param {import("../api/client.js").Problem} problem
 * @param {Snapshot | null} last
 */
export function silence(problem, last) {
  const others = last?.status.members.filter(({ instance }) => instance !== last.status.instance) ?? [];
  return notice(
    "bad",
    problem.status === 0
      ? strong("This instance does not answer.")
      : [strong("This instance gives no status: "), `${problem.message}.`],
    last && ` What is shown is from ${timeOfDay(last.takenAt)}, and may be out of date.`,
    " The console keeps trying.",
    others.length > 0 && ` Other instances were at ${others.map(({ address }) => address).join(", ")}.`,
  );
}

/** @param {Snapshot} snapshot */
export function troubles(snapshot) {
  const { status } = snapshot;
  const failingSinks = (status.sinks ?? []).filter(({ state }) => state === "retrying" || state === "refused");
  const found = [
    status.state === "stalled" &&
      notice("bad", strong("Stalled: "), `${status.reason}. Rows may be out of date, and the lag is not known.`),
    ...unreachable(snapshot),
    ...failingSinks.map(failingSink),
    restoring(status),
    longRound(status),
    !status.topology.is_own &&
      notice("warn", strong("An upgrade is under way: "), "this instance still runs the previous topology."),
  ];
  return found.filter((each) => each instanceof HTMLElement);
}

/** @param {Snapshot} snapshot */
function unreachable({ status, graph }) {
  const ofTasks = status.tasks.filter(({ state }) => state === "unreachable").map(({ instance }) => instance);
  return [...new Set([...graph.unreachable, ...ofTasks])].map((instance) => {
    const member = status.members.find((each) => each.instance === instance);
    return notice(
      "bad",
      strong(`Instance ${instance} cannot be reached`),
      member && ` at ${member.address}`,
      ". Rates and sizes leave it out.",
      member && member.active.length > 0 && ` Reads that need its tasks (${taskList(member.active)}) may fail.`,
    );
  });
}

/** @param {Sink} sink */
function failingSink({ view, connection, table, state, reason }) {
  return notice(
    "bad",
    element("strong", {}, "The sink of ", element("a", { href: relationLink(view) }, view), ` is ${state}`),
    reason ? `: ${reason}.` : ".",
    ` The table ${table} at ${connection} is not being kept up to date.`,
  );
}

/** @param {Status} status */
function restoring({ state, tasks }) {
  if (state !== "restoring") return null;
  const numbers = tasks.filter((task) => task.state === "restoring").map(({ task }) => task);
  // An unreachable instance has a notice of its own.
  if (numbers.length === 0 && tasks.some((task) => task.state === "unreachable")) return null;
  return notice(
    "warn",
    strong(numbers.length > 0 ? `Restoring tasks: ${taskList(numbers)}.` : "Some tasks have no instance yet."),
    " Reads that need them fail until they run. ",
    element("a", { href: "#/cluster" }, "See the tasks"),
  );
}

/** @param {Status} status */
function longRound({ round, members }) {
  if (round.age_ms < LONG_ROUND_MS) return null;
  const waits = round.waits_for.map(({ task, reason }) => {
    const owner = members.find(({ active }) => active.includes(task));
    return ` Task #${task}${owner ? `, at ${owner.instance},` : ""} has yet to ${OUTSTANDING[reason] ?? reason}.`;
  });
  return notice("warn", strong(`Views have stood still for ${duration(round.age_ms)}.`), waits);
}
