//! SQL to a [`Plan`]: `syntax` parses it, `binder` gives it a meaning, `planner` improves it, and `lower` chooses
//! what is stored.

pub mod adhoc;
mod binder;
mod binding;
mod compile;
mod functions;
mod graph;
mod limits;
mod logical;
mod lower;
mod planner;
mod problem;
mod row_filter;
pub mod sqlstate;
mod syntax;
#[cfg(test)]
mod tests;

use std::collections::HashSet;

pub use adhoc::Session;

pub use binding::sql_type::SqlType;
pub use compile::relations::Streams;
pub use limits::with_value_bytes;
pub use problem::Problem;
pub use row_filter::{Comparison, RowFilter};

use self::compile::relations::{Relations, Version};
use self::compile::whole_plan;
use self::syntax::parse;
use self::syntax::parse::Parsed;
use crate::plan::{Definition, Lineage, Plan, Rearrangement, RelationRole};
use crate::row::find_name;
use crate::topology;
use crate::topology::{Diagnostics, Topology, View};

/// Planning recurses over expressions and subqueries, whose depth is limited to fit in this.
pub const STACK_BYTES: usize = 64 << 20;

/// Checks all the SQL of a topology read from `file`. Gives a plan only if there is no error at all.
pub fn compile(topology: &Topology, file: &str, streams: Streams, diagnostics: &mut Diagnostics) -> Option<Plan> {
    let lineage = Lineage::default();
    let (plan, views) = lower(topology, file, &lineage, streams, diagnostics);
    whole_plan::check_journal_topics(topology, diagnostics);
    let plan = plan.ok()?;
    whole_plan::check(&plan, &views, diagnostics);
    (diagnostics.errors() == 0).then_some(plan)
}

/// The plan that an application runs, of a topology that has passed [`compile`]. It is for the same use as `like`.
pub fn recompile(definition: &Definition, lineage: &Lineage, like: &Plan) -> Result<Plan, String> {
    let text = &definition.text;
    let mut diagnostics = Diagnostics::default();
    let topology = read_definition(definition, &mut diagnostics);
    let (plan, _) = lower(&topology, text, lineage, streams_of(like), &mut diagnostics);
    let plan = plan.ok().filter(|_| diagnostics.errors() == 0);
    let plan = plan.ok_or_else(|| diagnostics.render("the running topology", text, false))?;
    match plan.topics.changelogs.iter().find(|changelog| plan.topics.clashes(changelog)) {
        Some(changelog) => Err(format!("the name of {} hashes as another's does; rename its view", changelog.topic)),
        None => Ok(plan),
    }
}

/// The plan of the epoch after a running plan's [`Settlement`](crate::plan::Settlement).
pub fn settled(plan: &Plan) -> Result<Plan, String> {
    let fresh = recompile(&plan.definition, &Lineage::default(), plan)?;
    recompile(&plan.definition, &plan.settled_lineage(&fresh), plan)
}

/// As much of a topology as compiles.
pub struct PartialPlan {
    pub plan: Plan,
    /// The views that do not, and those that read them.
    pub left_out: Vec<String>,
    pub has_errors: bool,
}

/// Like [`recompile`], for a topology that another version has accepted. The views named in `without` are not tried.
pub fn recompile_partly(
    definition: &Definition,
    lineage: &Lineage,
    like: &Plan,
    without: &[String],
) -> Result<PartialPlan, String> {
    let text = &definition.text;
    let mut diagnostics = Diagnostics::default();
    let mut topology = read_definition(definition, &mut diagnostics);
    let mut left_out = without.to_vec();
    // A view that fails can leave steps behind, so the rest are lowered again without it.
    loop {
        topology.views.retain(|view| !left_out.contains(&view.name));
        topology.unreadable.extend(left_out.iter().cloned());
        let (plan, added) = lower(&topology, text, lineage, streams_of(like), &mut diagnostics);
        let mut failed = Vec::from_iter(topology.views.iter().map(|view| view.name.clone()));
        failed.retain(|name| added.iter().all(|view| view.name != *name));
        if let Err(names) = &plan {
            failed.extend(names.iter().filter(|name| !left_out.contains(name)).cloned());
        }
        if failed.is_empty() {
            let plan = plan.map_err(|_| diagnostics.render("the running topology", text, false))?;
            return Ok(PartialPlan { plan, left_out, has_errors: diagnostics.errors() > 0 });
        }
        left_out.extend(failed);
    }
}

fn read_definition(Definition { text, variables, renames }: &Definition, diagnostics: &mut Diagnostics) -> Topology {
    let mut topology = topology::read(text, &|name| variables.get(name).cloned(), diagnostics);
    for view in &mut topology.views {
        if let Some(name) = renames.get(&view.name.to_lowercase()) {
            view.name.clone_from(name);
            view.renamed_from = None;
        }
    }
    Topology { renames: renames.clone(), ..topology }
}

fn streams_of(plan: &Plan) -> Streams {
    if plan.captures_streams { Streams::Captured } else { Streams::AsDeclared }
}

/// The last topology, with all its sources and only the outgoing views.
fn outgoing_topology(lineage: &Lineage, diagnostics: &mut Diagnostics) -> Option<Topology> {
    let outgoing = lineage.outgoing.as_ref()?;
    let mut topology = read_definition(&outgoing.definition, diagnostics);
    topology.views.retain(|view| outgoing.builds.contains_key(&view.name.to_lowercase()));
    Some(topology)
}

/// Gives the plan, or the names of the views whose expressions cannot run; and the views that were added, in that order.
fn lower<'a>(
    topology: &'a Topology,
    file: &str,
    lineage: &Lineage,
    streams: Streams,
    diagnostics: &mut Diagnostics,
) -> (Result<Plan, Vec<String>>, Vec<&'a View>) {
    let recorded = &lineage.stored_orders;
    let again = |wanted: &_| lower_with(topology, file, lineage, wanted, streams, &mut Diagnostics::default());
    let mut wanted = Rearrangement::default();
    let mut lowered = lower_with(topology, file, lineage, &wanted, streams, diagnostics);
    if let Some(dropped) = lowered.0.as_ref().ok().and_then(|plan| plan.dropped_columns(recorded)) {
        let differing = again(&dropped).0.ok().and_then(|plan| plan.dropped_columns(recorded));
        wanted = dropped.without_those_of(&differing.unwrap_or_default());
        lowered = again(&wanted);
    }
    match lowered.0.as_ref().ok().and_then(|plan| plan.rearrangement(recorded)) {
        Some(reordered) => again(&reordered.after(wanted)),
        None => lowered,
    }
}

fn lower_with<'a>(
    topology: &'a Topology,
    file: &str,
    lineage: &Lineage,
    rearrangement: &Rearrangement,
    streams: Streams,
    diagnostics: &mut Diagnostics,
) -> (Result<Plan, Vec<String>>, Vec<&'a View>) {
    limits::reset_constant_bytes();
    // Its places are in another text, so only whether it has errors counts.
    let mut of_outgoing = Diagnostics::default();
    let outgoing = outgoing_topology(lineage, &mut of_outgoing).map(|topology| (topology, lineage.without_revision()));
    let outgoing = outgoing.as_ref().map(|(topology, lineage)| Version { topology, lineage });
    let mut relations = Relations::new(Version { topology, lineage }, outgoing, rearrangement, streams);
    for source in &topology.sources {
        let problems = relations.add_source(source, RelationRole::Declared);
        if let Some(time) = &source.time {
            problems.into_iter().for_each(|problem| problem.report(time, file, diagnostics));
        }
    }
    let old_sources = outgoing.iter().flat_map(|outgoing| &outgoing.topology.sources);
    for source in old_sources.filter(|source| lineage.reads_outgoing(&source.name, 0)) {
        relations.add_source(source, RelationRole::Outgoing);
    }
    relations.add_hidden_sources();
    let former_streams = relations.add_former_streams();

    let Added { views, warnings } = add_views(&mut relations, topology, RelationRole::Declared, file, diagnostics);
    if let Some(Version { topology, .. }) = outgoing {
        let file = lineage.outgoing.as_ref().map_or("", |outgoing| &outgoing.definition.text);
        relations.use_former_streams(former_streams);
        add_views(&mut relations, topology, RelationRole::Outgoing, file, &mut of_outgoing);
    }
    let plan = match relations.finish(file) {
        Ok(_) if of_outgoing.errors() > 0 => Err(Vec::new()),
        Ok(plan) => Ok(plan),
        Err(problems) => {
            let mut failed = Vec::new();
            for (view, problem) in
                problems.into_iter().filter(|(view, _)| views.iter().any(|own| std::ptr::eq(*own, *view)))
            {
                problem.report(&view.sql, file, diagnostics);
                failed.push(view.name.clone());
            }
            Err(failed)
        }
    };
    for (view, Problem { message, hint, .. }) in warnings {
        diagnostics.warning(&view.span, message, hint);
    }
    (plan, views)
}

struct Added<'a> {
    views: Vec<&'a View>,
    warnings: Vec<(&'a View, Problem)>,
}

/// Each after those that it reads.
fn add_views<'a: 'b, 'b>(
    relations: &mut Relations<'b>,
    topology: &'a Topology,
    role: RelationRole,
    file: &str,
    diagnostics: &mut Diagnostics,
) -> Added<'a> {
    let mut broken: HashSet<String> = topology.unreadable.iter().map(|name| name.to_lowercase()).collect();
    let mut report = |view: &View, problems: Vec<Problem>| {
        for problem in problems {
            problem.report(&view.sql, file, diagnostics);
        }
    };
    let mut waiting: Vec<(&View, Parsed)> = Vec::new();
    for view in &topology.views {
        match parse::query(&view.sql, &topology.renames) {
            Ok(parsed) => waiting.push((view, parsed)),
            Err(problems) => {
                report(view, problems);
                broken.insert(view.name.to_lowercase());
            }
        }
    }
    // By name, so that reordering the file changes nothing.
    waiting.sort_by_key(|(view, _)| view.name.to_lowercase());
    let mut added = Added { views: Vec::new(), warnings: Vec::new() };
    while !waiting.is_empty() {
        let (next, cycle) = next_to_lower(&waiting);
        let (view, parsed) = waiting.remove(next);
        let outcome = match cycle {
            Some(other) => Err(vec![cycle_problem(view, &parsed, &other.name)]),
            None if parsed.tables.iter().any(|table| broken.contains(&table.value.to_lowercase())) => Err(Vec::new()),
            None => relations.add_view(view, parsed, role),
        };
        match outcome {
            Ok(found) => {
                added.warnings.extend(found.into_iter().map(|warning| (view, warning)));
                added.views.push(view);
            }
            Err(problems) => {
                report(view, problems);
                broken.insert(view.name.to_lowercase());
            }
        }
    }
    added
}

/// The place of a view that reads none of those `waiting`. Failing that, of one in a cycle, with the view that it reads.
fn next_to_lower<'a>(waiting: &[(&'a View, Parsed)]) -> (usize, Option<&'a View>) {
    let names: Vec<&str> = waiting.iter().map(|(view, _)| view.name.as_str()).collect();
    let awaited_by = |place: usize| {
        let (_, parsed) = &waiting[place];
        parsed.tables.iter().find_map(|table| find_name(names.iter().copied(), &table.value))
    };
    // Following what each view awaits ends at one that awaits nothing, or else goes round a cycle.
    let mut place = 0;
    for _ in 0..waiting.len() {
        let Some(next) = awaited_by(place) else { return (place, None) };
        place = next;
    }
    // A cycle is reported at its first view by name.
    let cycle = std::iter::successors(Some(place), |&member| awaited_by(member));
    let first = cycle.take(waiting.len()).min().unwrap_or(place);
    (first, awaited_by(first).map(|other| waiting[other].0))
}

fn cycle_problem(view: &View, parsed: &Parsed, other: &str) -> Problem {
    let table = parsed.tables.iter().find(|table| table.value.eq_ignore_ascii_case(other));
    let message = format!("`{}` depends on itself, through `{other}`", view.name);
    Problem::new(message, "views cannot form a cycle").at(table.map(|table| table.span))
}
