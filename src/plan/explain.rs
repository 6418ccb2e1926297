//! The plan as people read it.

use std::time::Duration;

use typed_index_collections::{TiVec, ti_vec};

use super::dependencies::corrections_of;
use super::kept_state::describe_state;
use super::{
    Effect, Indexing, Join, Method, Node, NodeId, Op, OverMode, Plan, PublishedKey, RIGHT, RelationId, Shape, Windowing,
};
use crate::row::Column;
use crate::topology::SourceKind;

fn names<'a>(columns: impl IntoIterator<Item = &'a Column>) -> String {
    columns.into_iter().map(|column| column.name.as_str()).collect::<Vec<_>>().join(", ")
}

fn duration_text(micros: i64) -> String {
    humantime::format_duration(Duration::from_micros(micros.unsigned_abs())).to_string()
}

fn describe_join(join: &Join, right: &Node) -> String {
    let kind = match join.sides.each_ref().map(|side| side.is_preserved) {
        _ if join.is_mark => "test for a match",
        [false, false] => "join",
        [true, false] => "left join",
        [false, true] => "right join",
        [true, true] => "full join",
    };
    let method = match join.method {
        Method::Symmetric { bounds: None, .. } => String::new(),
        Method::Symmetric { bounds: Some((low, high)), .. } => {
            format!(", within {}", duration_text((high - low).max(0)))
        }
        Method::Lookup => ", with the current row".to_owned(),
        Method::AsOf { .. } => ", with the row as of the event time".to_owned(),
    };
    let condition = join.condition.as_ref().map(|(_, condition)| format!(", where {}", condition.text));
    let equalities = join.keyed.key_columns.iter().zip(&join.sides[RIGHT].key).map(|(left, &column)| {
        let right = &right.columns[right.kept[column]];
        if left.name == right.name { left.name.clone() } else { format!("{} = {}", left.name, right.name) }
    });
    format!("{kind} on ({}){method}{}", Vec::from_iter(equalities).join(", "), condition.unwrap_or_default())
}

fn describe(plan: &Plan, node: &Node) -> String {
    let input = |column: &usize| {
        let input = &plan.nodes[node.inputs[0]];
        &input.columns[input.kept[*column]]
    };
    match &node.op {
        Op::Source => format!("read topic {}", plan.sources[node.owner].topic),
        Op::TrackEventTime(time) => format!("follow the event time, {}", input(time).name),
        Op::Latest(latest) => format!("keep the latest record by ({})", names(&latest.keyed.key_columns)),
        Op::Journal(journal) => {
            format!("index the events by ({}), and in log order", names(&journal.keyed.key_columns))
        }
        Op::Scan(_) => "scan the stored rows, then pass their changes on".to_owned(),
        Op::Compare(_) => "note the rows that the topic has".to_owned(),
        Op::Prune(_) => "delete the keys that the table no longer has".to_owned(),
        Op::Index(Indexing { index, .. }) => {
            let columns = index.columns.iter().map(|&column| &plan.relations[node.owner].columns[column]);
            format!("keep the index {} on ({})", index.name, names(columns))
        }
        Op::Notify(_) => "pass new rows to followers".to_owned(),
        Op::Window(Windowing { time, shape, lateness, .. }) => {
            let windows = match *shape {
                Shape::Fixed { size, slide, .. } if size == slide => format!("windows of {}", duration_text(size)),
                Shape::Fixed { size, slide, .. } => {
                    format!("windows of {} every {}", duration_text(size), duration_text(slide))
                }
                Shape::Session { gap } => format!("sessions with a gap of {}", duration_text(gap)),
                Shape::Given { .. } => "calendar windows".to_owned(),
                Shape::Instant => "time the rows".to_owned(),
            };
            let grace = lateness.map(|lateness| format!(", with a grace of {}", duration_text(lateness.grace)));
            format!("{windows} by {}{}", input(time).name, grace.unwrap_or_default())
        }
        Op::Session(aggregate, _) => format!(
            "aggregate [{}] in sessions by ({})",
            names(aggregate.calls.iter().map(|call| &call.result)),
            names(&aggregate.keyed.key_columns),
        ),
        Op::Delay(delay) => {
            let verb = if delay.is_start { "hold each row until" } else { "take each row back at" };
            let sign = if delay.offset < 0 { '-' } else { '+' };
            format!("{verb} {} {sign} {}", input(&delay.time).name, duration_text(delay.offset))
        }
        Op::Join(join) => describe_join(join, &plan.nodes[node.inputs[RIGHT]]),
        Op::TopN(top) => format!("keep the top {} by ({})", top.limit, names(&top.keyed.key_columns)),
        Op::Over(over) => format!(
            "compute [{}] over the rows of each ({}), in order of ({}){}",
            names(over.calls.iter().map(|call| &call.call.result)),
            names(&over.keyed.key_columns),
            names(over.order.iter().map(|key| input(&key.column))),
            if matches!(over.mode, OverMode::Final { .. }) { ", once for each row" } else { "" },
        ),
        Op::First(first) => format!("keep the first row by ({})", names(&first.keyed.key_columns)),
        Op::Compute(expressions) => {
            format!("compute {}", expressions.iter().map(|e| e.text.as_str()).collect::<Vec<_>>().join(", "))
        }
        Op::Filter(predicate) => format!("filter {}", predicate.text),
        Op::Unnest(arrays) => format!("unnest {}", names(arrays.iter().map(input))),
        Op::Union(inputs) => ["no rows", "read again", "union all"][inputs.len().min(2)].to_owned(),
        Op::Aggregate(aggregate) => format!(
            "aggregate [{}] by ({}), over {}",
            names(aggregate.calls.iter().map(|call| &call.result)),
            names(&aggregate.keyed.key_columns),
            if aggregate.append_only { "inserts" } else { "inserts and deletes" },
        ),
        Op::Materialize { keyed, .. } => format!("store the rows by ({})", names(&keyed.key_columns)),
        Op::Publish(publish) => match &publish.key {
            PublishedKey::Columns(_, key) => {
                format!("publish to {}, with a {} key of ({})", publish.topic, key.format.name(), names(&key.columns))
            }
            PublishedKey::Record(_) => format!("publish to {}, with the input record's key", publish.topic),
        },
    }
}

/// Whether a journal's events reach a node without leaving their task.
fn stays_beside(plan: &Plan, node: &Node, journal: RelationId) -> bool {
    let mut seen: TiVec<NodeId, bool> = ti_vec![false; plan.nodes.len()];
    let mut to_visit = node.inputs.clone();
    while let Some(id) = to_visit.pop() {
        let node = &plan.nodes[id];
        if seen[id] {
            continue;
        }
        seen[id] = true;
        if !plan.sources_of(node.owner).contains(&journal) {
            continue;
        }
        if node.op.keyed().is_some_and(|keyed| keyed.placement.as_ref().is_none_or(|own| own.source != journal)) {
            return false;
        }
        to_visit.extend(&node.inputs);
    }
    true
}

/// Empty for a node that is not keyed.
fn describe_store(plan: &Plan, node: &Node) -> String {
    let Some(keyed) = node.op.keyed() else { return String::new() };
    match &keyed.placement {
        Some(placement) if stays_beside(plan, node, placement.source) => {
            format!(" [store {}, beside {}]", keyed.store.index(), plan.sources[placement.source].name)
        }
        _ => format!(" [store {}, after an exchange]", keyed.store.index()),
    }
}

fn kind(plan: &Plan, index: RelationId) -> String {
    let relation = &plan.relations[index];
    match relation.table.as_ref().map(|table| table.key.as_deref()) {
        None => plan.sources.get(index).map_or("stream", |source| source.kind.name()).to_owned(),
        Some(None) => "table, with no key among its columns".to_owned(),
        Some(Some([])) => "table, of one row".to_owned(),
        Some(Some(key)) => format!("table, keyed by ({})", names(key.iter().map(|&column| &relation.columns[column]))),
    }
}

pub fn explain_text(plan: &Plan) -> String {
    let mut lines = vec![format!("application {}", plan.application)];
    for index in plan.relations.keys() {
        lines.push(format!("\n{}", explain_relation(plan, index)));
    }
    explain_other_topics(plan, &mut lines);
    explain_acls(plan, &mut lines);
    lines.join("\n")
}

pub fn explain_relation(plan: &Plan, index: RelationId) -> String {
    let relation = &plan.relations[index];
    let role = if plan.is_source(index) { "source" } else { "view" };
    let mut lines = vec![format!("{role} {}: {}", relation.name, kind(plan, index))];
    let columns = Vec::from_iter(relation.columns.iter().map(Column::to_string));
    lines.push(format!("  columns: {}", columns.join(", ")));
    lines.extend(describe_corrections(plan, index));
    lines.extend(plan.topics.changelogs_of(index).map(|changelog| format!("  changelog: {}", changelog.topic)));
    for (id, node) in plan.nodes.iter_enumerated().filter(|(_, node)| node.owner == index) {
        let inputs: String = node.inputs.iter().map(|input| format!(" <- #{input}")).collect();
        let store = describe_store(plan, node);
        let expires = if node.expiries.is_empty() { "" } else { " [expires]" };
        lines.push(format!("  #{id} {}{store}{expires}{inputs}", describe(plan, node)));
        lines.extend(describe_state(plan, node).map(|state| format!("      keeps {state}")));
    }
    lines.extend(relation.sink.iter().map(|sink| format!("  sink: {} in {}", sink.table, sink.connection)));
    lines.join("\n")
}

/// `None` if the relation's own expressions give what they always have.
fn describe_corrections(plan: &Plan, index: RelationId) -> Option<String> {
    let nodes = plan.nodes.iter().filter(|node| node.owner == index);
    let mut changes: Vec<String> = Vec::new();
    for correction in nodes.flat_map(|node| corrections_of(&node.op)) {
        let effect = match correction.effect {
            Effect::Failures => "failures",
            Effect::Values => "values",
            Effect::Type => "type",
        };
        let change = format!("{} ({effect})", correction.function);
        if !changes.contains(&change) {
            changes.push(change);
        }
    }
    if changes.is_empty() { None } else { Some(format!("  changed since 0.1.0: {}", changes.join(", "))) }
}

fn explain_other_topics(plan: &Plan, lines: &mut Vec<String>) {
    let topics = &plan.topics;
    lines.push("\nother topics".to_owned());
    lines.push(format!("  {}: the manifest and task assignments", topics.control));
    lines.push(format!("  {}: each task's progress", topics.checkpoints()));
    lines.push(format!("  {}: changes whose key belongs to another task", topics.repartition));
    lines.push(format!("  {}: the recent changes of views that are followed", topics.history));
    lines.push(format!("  {}: bad records, with the reason", topics.dead_letters));
}

fn explain_acls(plan: &Plan, lines: &mut Vec<String>) {
    let topics = &plan.topics;
    lines.push("\nACLs".to_owned());
    for source in &plan.sources {
        let rights = match source.kind {
            _ if source.append => "Create, Read, Write, DescribeConfigs",
            SourceKind::Table => "Read (and DescribeConfigs, to know how long it keeps tombstones)",
            SourceKind::Stream | SourceKind::Journal => "Read",
        };
        lines.push(format!("  topic {}: {rights}", source.topic));
    }
    for (relation, output) in plan.outputs() {
        let more = if relation.table.is_some() { "; Read, to rebuild its view" } else { "" };
        lines.push(format!("  topic {}: Create, Write (and DescribeConfigs, to know its limits{more})", output.name));
    }
    lines.push(format!(
        "  topic {}: Create, Write (and DescribeConfigs, to know its limits; Read, for the console)",
        topics.dead_letters
    ));
    lines.push(format!(
        "  topics prefixed {}: Create, Read, Write, Delete, DescribeConfigs (and AlterConfigs, after an upgrade)",
        topics.prefix
    ));
    lines.push(format!("  group {}: Read (and Delete, for `reset`)", plan.application));
    lines.push(format!("  transactional ids prefixed {}: Write", topics.prefix));
    lines.extend(plan.written_schemas().iter().map(|(subject, _)| format!("  registry subject {subject}: Write")));
}

pub fn explain_mermaid(plan: &Plan) -> String {
    // Entity codes keep SQL text from being read as Mermaid or as HTML.
    let label = |text: String| -> String {
        let is_plain = |c: char| c.is_alphanumeric() || " _-.,()*=+/:".contains(c);
        text.chars().map(|c| if is_plain(c) { c.to_string() } else { format!("#{};", u32::from(c)) }).collect()
    };
    let mut lines = vec!["flowchart TD".to_owned()];
    for (index, relation) in plan.relations.iter_enumerated() {
        lines.push(format!("  subgraph r{index}[\"{}\"]", label(format!("{}: {}", relation.name, kind(plan, index)))));
        for (id, node) in plan.nodes.iter_enumerated().filter(|(_, node)| node.owner == index) {
            let (open, close) = if node.op.keyed().is_some() { ("[(", ")]") } else { ("[", "]") };
            lines.push(format!("    n{id}{open}\"{}\"{close}", label(describe(plan, node))));
        }
        lines.push("  end".to_owned());
    }
    for (id, node) in plan.nodes.iter_enumerated() {
        lines.extend(node.inputs.iter().map(|input| format!("  n{input} --> n{id}")));
    }
    lines.join("\n")
}
