//! Checks that need every view at once: topics that clash, loop or are misread, and state that has no bound.

use crate::plan::{Function, InternalTopics, Op, Plan, RelationId};
use crate::row::{Type, find_name};
use crate::topology::{Diagnostics, Span, Topology, View};

/// `views` are in the order of the plan's relations.
pub fn check(plan: &Plan, views: &[&View], diagnostics: &mut Diagnostics) {
    for (relation, view) in (plan.sources.len()..).map(RelationId).zip(views) {
        check_topic(plan, relation, view, diagnostics);
        check_sink(plan, relation, view, diagnostics);
        warn_of_lost_places(plan, relation, view, diagnostics);
        warn_of_growth(plan, relation, view, diagnostics);
        warn_of_unawaited_lookups(plan, relation, view, diagnostics);
        if plan.topics.changelogs_of(relation).any(|changelog| plan.topics.clashes(changelog)) {
            diagnostics.error(&view.span, "this name hashes to the same value as another's", "rename the view");
        }
    }
}

pub fn check_journal_topics(topology: &Topology, diagnostics: &mut Diagnostics) {
    for (index, journal) in topology.sources.iter().enumerate().filter(|(_, source)| source.append) {
        let topic = &journal.topic;
        let journals = topology.sources[..index].iter().filter(|other| other.append && other.topic == *topic);
        let views = topology.views.iter().filter(|view| view.topic.as_ref().is_some_and(|(other, _)| other == topic));
        if let Some(writer) = journals.map(|other| &other.name).chain(views.map(|view| &view.name)).next() {
            let hint = "a journal that takes appends needs a topic of its own";
            diagnostics.error(&journal.span, format!("`{writer}` writes to `{topic}` too"), hint);
        }
        refuse_internal(&InternalTopics::new(&topology.application, ""), topic, &journal.span, diagnostics);
    }
}

fn refuse_internal(topics: &InternalTopics, topic: &str, span: &Span, diagnostics: &mut Diagnostics) {
    if topic.starts_with(&topics.prefix) || *topic == *topics.dead_letters {
        diagnostics.error(span, format!("`{topic}` is among the application's internal topics"), "choose another name");
    }
}

fn check_topic(plan: &Plan, relation: RelationId, view: &View, diagnostics: &mut Diagnostics) {
    let Some((topic, span)) = &view.topic else { return };
    refuse_internal(&plan.topics, topic, span, diagnostics);
    if let Some(first) = plan.publisher(topic).filter(|&first| first != relation) {
        let message = format!("`{}` publishes to `{topic}` already", plan.relations[first].name);
        diagnostics.error(span, message, "give each view its own topic, or merge them with UNION ALL");
    }
    // The view, and those whose topics lead to it.
    let mut upstream = vec![relation];
    let mut next = 0;
    while let Some(&view) = upstream.get(next) {
        next += 1;
        for source in plan.sources_of(view) {
            let Some(publisher) = plan.publisher(&plan.sources[source].topic) else { continue };
            if publisher == relation {
                let hint = "publish to a topic that the view does not read";
                diagnostics.error(span, format!("`{topic}` feeds this view itself"), hint);
                return;
            }
            if !upstream.contains(&publisher) {
                upstream.push(publisher);
            }
        }
    }
}

fn check_sink(plan: &Plan, relation: RelationId, view: &View, diagnostics: &mut Diagnostics) {
    let (Some(settings), own) = (&view.sink, &plan.relations[relation].sink) else { return };
    if let Some(first) = plan.relations[..relation].iter().find(|earlier| own.is_some() && earlier.sink == *own) {
        let message = format!("`{}` is kept in this table already", first.name);
        diagnostics.error(&settings.table.1, message, "give each view its own table");
    }
}

/// A source does not round what it reads. This is no error, since the view's values may all fit.
fn warn_of_lost_places(plan: &Plan, relation: RelationId, view: &View, diagnostics: &mut Diagnostics) {
    let Some((topic, _)) = &view.topic else { return };
    let published = &plan.relations[relation].columns;
    for source in plan.sources.iter().filter(|source| source.topic == *topic) {
        for column in &source.columns {
            let places = match column.ty {
                Type::Decimal { scale, .. } => scale,
                Type::Int | Type::BigInt => 0,
                _ => continue,
            };
            let Some(at) = find_name(published.iter().map(|other| other.name.as_str()), &column.name) else { continue };
            let written = &published[at].ty;
            if matches!(written, Type::Decimal { scale, .. } if *scale > places) {
                let message = format!(
                    "`{}` publishes `{}` as {written}, so a value with more than {places} places is a dead letter here",
                    view.name, column.name
                );
                let hint =
                    format!("write `CAST(... AS {})` in the view, or declare the column as {written}", column.ty);
                diagnostics.warning(&source.span, message, hint);
            }
        }
    }
}

fn warn_of_growth(plan: &Plan, relation: RelationId, view: &View, diagnostics: &mut Diagnostics) {
    for node in plan.nodes.iter().filter(|node| node.owner == relation) {
        let Op::Aggregate(aggregate) = &node.op else { continue };
        if !aggregate.append_only || !node.expiries.is_empty() {
            continue;
        }
        for call in &aggregate.calls {
            if call.function == Function::ArrayAgg && !call.distinct {
                // Its arguments may have been rewritten.
                let function = call.result.name.split('(').next().unwrap_or_default();
                let message = format!("`{function}` keeps every record of a stream, for ever");
                diagnostics.warning(&view.span, message, "add DISTINCT, or use a window with `retention`");
            }
        }
    }
}

fn warn_of_unawaited_lookups(plan: &Plan, relation: RelationId, view: &View, diagnostics: &mut Diagnostics) {
    let lookups = plan.lookups().filter(|lookup| lookup.owner == relation);
    if let Some(source) = lookups.flat_map(|lookup| plan.unawaited_sources_of(lookup)).next() {
        let topic = &plan.sources[source].topic;
        let message = format!(
            "this view, and any that reads it, will stand still in a backlog of `{topic}`, since its lookup needs all of that"
        );
        diagnostics.warning(&view.span, message, "join `AS OF` the event's time, or give the table a topic of its own");
    }
}
