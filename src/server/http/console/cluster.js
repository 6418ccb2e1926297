// The page of instances, tasks and source partitions.

import { badge, element, progress, show, stateBadge, table, whole } from "./dom.js";

const heading = (text) => element("th", { scope: "col" }, text);
const numberHeading = (text) => element("th", { scope: "col", class: "number" }, text);
const cell = (...content) => element("td", {}, content);
const numberCell = (number) => element("td", { class: "number" }, whole(number));
const taskList = (tasks) => tasks.map((task) => `#${task}`).join(", ") || "–";
const code = (text) => element("code", {}, text);

export function clusterPage() {
  const instances = table("Instances", ["Instance", "Address", "Tasks", "Standbys"].map(heading));
  const tasks = table("Tasks", [...["Task", "Instance", "State", "Restore"].map(heading), numberHeading("Lag")]);
  const partitions = table("Partitions", [
    ...["Source", "Partition", "Task", "Event time"].map(heading),
    numberHeading("Lag"),
  ]);
  const about = element("p", { class: "quiet" });
  const titled = (title, { node }) => [element("h2", {}, title), node];
  return {
    node: element(
      "section",
      {},
      element("h1", {}, "Cluster"),
      about,
      titled("Instances", instances),
      titled("Tasks", tasks),
      titled("Source partitions", partitions),
    ),
    update({ status, graph }) {
      show(about, `viewstream ${status.version}`, status.topology && `, topology epoch ${status.topology.epoch}`);
      fill(
        instances,
        status.members.map((member) => instanceCells(member, status, graph)),
        "No instance has joined the group yet.",
      );
      fill(
        tasks,
        status.tasks.map((task) => taskCells(task, status)),
        "No task has been assigned yet.",
      );
      fill(partitions, status.partitions.map(partitionCells), "None is known yet, or the token may read no source.");
    },
  };
}

function fill({ body }, rows, ifNone) {
  const shown = rows.length ? rows : [element("td", { class: "quiet", colspan: 5 }, ifNone)];
  show(
    body,
    shown.map((cells) => element("tr", {}, cells)),
  );
}

function instanceCells({ instance, address, active, standby }, status, graph) {
  const marks = [
    instance === status.instance && badge("serves this page"),
    graph.unreachable.includes(instance) && stateBadge("unreachable"),
  ];
  return [cell(code(instance), marks), cell(code(address)), cell(taskList(active)), cell(taskList(standby))];
}

function taskCells({ task, instance, state, restore }, { partitions }) {
  const lag = partitions.reduce((total, partition) => total + (partition.task === task ? partition.lag : 0), 0);
  return [
    cell(taskList([task])),
    cell(code(instance)),
    cell(stateBadge(state)),
    cell(restore?.remaining > 0 ? progress(`Restore of task ${task}`, restore) : "–"),
    state === "standby" ? cell() : numberCell(lag),
  ];
}

function partitionCells({ source, partition, task, lag, event_time, idle, holds_time_back }) {
  const marks = [idle && badge("idle"), holds_time_back && badge("holds time back", "warn")];
  return [
    cell(source),
    cell(partition),
    cell(taskList([task])),
    cell(element("span", {}, event_time ?? "–"), marks),
    numberCell(lag),
  ];
}
