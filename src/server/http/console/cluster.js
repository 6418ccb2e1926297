// The page of instances, tasks, source partitions and sinks.

import { relationLink } from "./address.js";
import { sum } from "./health/rates.js";
import { element, show } from "./parts/dom.js";
import { duration, taskList, whole } from "./parts/format.js";
import { badge, code, progress, quiet, stateBadge } from "./parts/labels.js";
import { titledTable } from "./parts/table.js";

/** @import { Member, Partition, Sink, Task } from "./api/types.js" */
/** @import { Snapshot } from "./health/snapshot.js" */
/** @import { Field } from "./parts/table.js" */

/** @param {string} name */
const relation = (name) => element("a", { href: relationLink(name) }, name);

/** @type {Field<Sink>[]} */
const SINK_FIELDS = [
  { heading: "View", cell: ({ view }) => relation(view) },
  { heading: "Connection", cell: ({ connection }) => code(connection) },
  { heading: "Table", cell: ({ table }) => code(table) },
  { heading: "State", cell: ({ state, reason }) => [stateBadge(state), reason && ` ${reason}`] },
  { heading: "Behind by", isNumber: true, cell: ({ lag_ms }) => duration(lag_ms) },
];

/** @returns {import("./main.js").Page} */
export function clusterPage() {
  const node = element("section");
  return {
    node,
    update(snapshot) {
      const { version, topology, round, partitions, sinks = [] } = snapshot.status;
      const about = quiet(`viewstream ${version}, topology epoch ${topology.epoch}, round ${whole(round.shown)}`);
      show(
        node,
        element("div", { class: "heading" }, element("h1", {}, "Cluster"), about),
        instancesTable(snapshot),
        tasksTable(snapshot),
        partitionsTable(partitions, snapshot),
        sinks.length > 0 && titledTable("Sinks", SINK_FIELDS, sinks),
      );
    },
  };
}

/** @param {Snapshot} snapshot */
function instancesTable({ status, graph }) {
  /** @param {Member} member */
  const named = ({ instance }) => [
    code(instance),
    instance === status.instance && badge("serves this page"),
    graph.unreachable.includes(instance) && stateBadge("unreachable"),
  ];
  /** @type {Field<Member>[]} */
  const fields = [
    { heading: "Instance", cell: named },
    { heading: "Address", cell: ({ address }) => code(address) },
    { heading: "Tasks", cell: ({ active }) => taskList(active) },
    { heading: "Standbys", cell: ({ standby }) => taskList(standby) },
  ];
  return titledTable("Instances", fields, status.members, "No instance has joined the group yet.");
}

/** @param {Snapshot} snapshot */
function tasksTable(snapshot) {
  const { tasks, partitions } = snapshot.status;
  /** @param {Task} task */
  const ownLag = ({ task, state }) => {
    const own = partitions.filter((partition) => partition.task === task);
    return state !== "standby" && lagOf(own, snapshot);
  };
  /** @param {Task} task */
  const restored = ({ task, restore }) => (restore?.remaining ? progress(`Restore of task ${task}`, restore) : "–");
  /** @type {Field<Task>[]} */
  const fields = [
    { heading: "Task", cell: ({ task }) => `#${task}` },
    { heading: "Instance", cell: ({ instance }) => code(instance) },
    {
      heading: "State",
      cell: ({ state, reason }) => (reason ? [stateBadge("stalled"), ` ${reason}`] : stateBadge(state)),
    },
    { heading: "Restore", cell: restored },
    { heading: "Lag", isNumber: true, cell: ownLag },
  ];
  return titledTable("Tasks", fields, tasks, "No task has been assigned yet.");
}

/**
 * @param {Partition[]} partitions
 * @param {Snapshot} snapshot
 */
export function partitionsTable(partitions, snapshot) {
  /** @param {Partition} partition */
  const time = ({ event_time, idle, holds_time_back }) => [
    element("span", { class: "unbroken" }, event_time ?? "–"),
    idle && badge("idle"),
    holds_time_back && badge("holds time back", "warn"),
  ];
  /** @type {Field<Partition>[]} */
  const fields = [
    { heading: "Source", cell: ({ source }) => relation(source) },
    { heading: "Partition", cell: ({ partition }) => partition },
    { heading: "Task", cell: ({ task }) => `#${task}` },
    { heading: "Event time", cell: time },
    { heading: "Lag", isNumber: true, cell: (partition) => lagOf([partition], snapshot) },
  ];
  return titledTable("Source partitions", fields, partitions, "None is known yet, or the token may read no source.");
}

/**
 * @param {Partition[]} partitions
 * @param {Snapshot} snapshot
 */
function lagOf(partitions, { isLagKnown }) {
  return isLagKnown ? whole(sum(partitions.map(({ lag }) => lag))) : "unknown";
}
