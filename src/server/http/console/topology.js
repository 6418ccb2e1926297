// The page that draws the sources and views, with their rates.

import { badge, counted, element, empty, shape, show, stateBadge, whole } from "./dom.js";
import { BOX, layOut } from "./layout.js";
import { formatRate, sum } from "./rates.js";
import { viewLink } from "./views.js";

const RATES = { records_in: "records/s", changelog_records: "writes/s", records_out: "published/s" };
/** Both sides together, with a little to spare. */
const FRAME_PADDING = 80;

export function topologyPage() {
  const figures = element("dl", { class: "figures" });
  const frame = element("div", { class: "card scrolls graph", role: "region", "aria-label": "Graph", tabindex: 0 });
  let [drawn, drawing] = [null, null];
  return {
    node: element("section", {}, element("h1", { class: "unseen" }, "Topology"), figures, frame),
    update(snapshot) {
      const { relations } = snapshot.graph;
      if (drawn !== JSON.stringify(relations)) {
        [drawn, drawing] = [JSON.stringify(relations), draw(relations, frame)];
      }
      show(figures, headlines(snapshot));
      const sources = sourcesOf(relations);
      const inflow = (name) => sum([...sources.get(name)].map((at) => snapshot.rates.perSecond(at, "records_in")));
      for (const relation of relations) {
        show(drawing.boxes.get(relation.name), describe(relation, inflow(relation.name), snapshot));
      }
      drawing.edges.forEach(({ from, line }) => line.classList.toggle("flowing", inflow(from) > 0));
    },
  };
}

function headlines({ graph, status, rates }) {
  const overAll = (measure) => sum(graph.relations.map(({ name }) => measure(name)));
  const owned = status.tasks.filter((task) => task.state !== "standby");
  const figure = (label, value) =>
    element("div", { class: "card" }, element("dt", {}, label), element("dd", {}, value));
  return [
    figure("Records a second", formatRate(overAll((name) => rates.perSecond(name, "records_in")))),
    figure("Lag, in offsets", whole(status.lag)),
    figure("Instances", whole(status.members.length)),
    figure("Tasks running", `${owned.filter((task) => task.state === "running").length} of ${owned.length}`),
    figure("Dead letters since start", whole(overAll((name) => rates.total(name, "dead_letters")) ?? 0)),
  ];
}

/** By name, the sources that each relation's rows come from. */
function sourcesOf(relations) {
  const sources = new Map();
  for (const { name, role, reads } of relations) {
    sources.set(name, new Set(role === "source" ? [name] : reads.flatMap((read) => [...sources.get(read)])));
  }
  return sources;
}

function draw(relations, frame) {
  if (relations.length === 0) {
    frame.replaceChildren(empty("The token may read no source or view"));
    return { boxes: new Map(), edges: [] };
  }
  const layout = layOut(relations, document.getElementById("page").clientWidth - FRAME_PADDING);
  const edges = layout.edges.map(({ from, to, path }) => ({ from, to, line: shape("path", { d: path }) }));
  const trace = (name) => () =>
    edges.forEach((edge) => edge.line.classList.toggle("traced", [edge.from, edge.to].includes(name)));
  const boxes = new Map();
  for (const { name, role, kind } of relations) {
    const { x, y } = layout.boxes.get(name);
    const hasRows = role === "view" || kind === "table";
    const attributes = {
      class: `relation ${role}`,
      href: hasRows && viewLink(name),
      style: { left: `${x}px`, top: `${y}px`, width: `${BOX.width}px`, height: `${BOX.height}px` },
      mouseenter: trace(name),
      focus: trace(name),
      mouseleave: trace(null),
      blur: trace(null),
    };
    boxes.set(name, element(hasRows ? "a" : "div", attributes));
  }
  const { width, height } = layout;
  const lines = shape(
    "svg",
    { width, height, "aria-hidden": "true" },
    edges.map((edge) => edge.line),
  );
  const style = { width: `${width}px`, height: `${height}px` };
  frame.replaceChildren(element("div", { class: "canvas", style }, lines, [...boxes.values()]));
  return { boxes, edges };
}

function describe({ name, role, kind, topic, reads }, inflow, { rates, status, views }) {
  const rate = (value, unit) => element("span", {}, element("b", {}, formatRate(value)), ` ${unit}`);
  const own = Object.entries(RATES).filter(([counter]) => rates.total(name, counter) !== undefined);
  const view = views.find((view) => view.name === name);
  const lag = sum(status.partitions.filter(({ source }) => source === name).map((partition) => partition.lag));
  const deadLetters = rates.total(name, "dead_letters");
  const marks = [
    view && view.status !== "running" && stateBadge(view.status),
    deadLetters > 0 && badge(counted(deadLetters, "dead letter"), "bad"),
    lag > 0 && badge(`lag ${formatRate(lag)}`),
    view?.missing_history?.length > 0 && badge("missing history", "warn"),
  ].filter(Boolean);
  const place = topic ? `${role === "source" ? "from" : "to"} ${topic}` : "not published";
  return [
    element(
      "div",
      { class: "title" },
      element("strong", { title: name }, name),
      element("small", {}, `${kind} ${role}`),
    ),
    // A view that is neither stored nor published has no counter of its own.
    element(
      "div",
      { class: "rates" },
      own.length
        ? own.map(([counter, unit]) => rate(rates.perSecond(name, counter), unit))
        : rate(inflow, "source records/s"),
    ),
    element("div", { class: "marks", title: place }, marks.length ? marks : element("small", {}, place)),
    reads.length > 0 && element("span", { class: "unseen" }, `reads ${reads.join(", ")}`),
  ];
}
