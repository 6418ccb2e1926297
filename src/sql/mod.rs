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

use self::compile::relations::Relations;
use self::compile::whole_plan;
use self::syntax::parse;
use self::syntax::parse::Parsed;
use crate::plan::{Definition, Lineage, Plan};
use crate::row::find_name;
use crate::topology;
use crate::topology::{Diagnostics, Scalar, Topology, View};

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
    let Definition { text, variables } = definition;
    let mut diagnostics = Diagnostics::default();
    let topology = topology::read(text, &|name| variables.get(name).cloned(), &mut diagnostics);
    let (plan, _) = lower(&topology, text, lineage, streams_of(like), &mut diagnostics);
    let plan = plan.ok().filter(|_| diagnostics.errors() == 0);
    let plan = plan.ok_or_else(|| diagnostics.render("the running topology", text, false))?;
    match plan.topics.changelogs.iter().find(|changelog| plan.topics.clashes(changelog)) {
        Some(changelog) => Err(format!("the name of {} hashes as another's does; rename its view", changelog.topic)),
        None => Ok(plan),
    }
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
    let Definition { text, variables } = definition;
    let mut diagnostics = Diagnostics::default();
    let mut topology = topology::read(text, &|name| variables.get(name).cloned(), &mut diagnostics);
    let mut left_out = without.to_vec();
    // A view that fails can leave steps behind, so the rest are lowered again without it.
    loop {
        topology.views.retain(|view| !left_out.contains(&view.name));
        topology.unreadable.extend(left_out.iter().cloned());
        let (plan, added) = lower(&topology, text, lineage, streams_of(like), &mut diagnostics);
        let mut failed = Vec::from_iter(topology.views.iter().map(|view| view.name.clone()));
        failed.retain(|name| added.iter().all(|view| view.name != *name));
        if let Err(views) = &plan {
            failed.extend(views.iter().map(|view| view.name.clone()));
        }
        if failed.is_empty() {
            let plan = plan.map_err(|_| diagnostics.render("the running topology", text, false))?;
            return Ok(PartialPlan { plan, left_out, has_errors: diagnostics.errors() > 0 });
        }
        left_out.extend(failed);
    }
}

fn streams_of(plan: &Plan) -> Streams {
    if plan.captures_streams { Streams::Captured } else { Streams::AsDeclared }
}

/// Gives the plan, or the views whose expressions cannot run; and the views that were added, in that order.
fn lower<'a>(
    topology: &'a Topology,
    file: &str,
    lineage: &'a Lineage,
    streams: Streams,
    diagnostics: &mut Diagnostics,
) -> (Result<Plan, Vec<&'a View>>, Vec<&'a View>) {
    let mut report = |sql: &Scalar, problems: Vec<Problem>| {
        for problem in problems {
            problem.report(sql, file, diagnostics);
        }
    };
    limits::reset_constant_bytes();
    let mut relations = Relations::new(topology, lineage, streams);
    for source in &topology.sources {
        let problems = relations.add_source(source);
        if let Some(time) = &source.time {
            report(time, problems);
        }
    }
    relations.add_hidden_sources();

    let mut waiting: Vec<(&View, Parsed)> = Vec::new();
    let mut broken: HashSet<String> = topology.unreadable.iter().map(|name| name.to_lowercase()).collect();
    for view in &topology.views {
        match parse::query(&view.sql) {
            Ok(parsed) => waiting.push((view, parsed)),
            Err(problems) => {
                report(&view.sql, problems);
                broken.insert(view.name.to_lowercase());
            }
        }
    }
    // By name, so that reordering the file changes nothing.
    waiting.sort_by_key(|(view, _)| view.name.to_lowercase());
    let mut added = Vec::new();
    let mut warnings = Vec::new();
    while !waiting.is_empty() {
        let (next, cycle) = next_to_lower(&waiting);
        let (view, parsed) = waiting.remove(next);
        let outcome = match cycle {
            Some(other) => Err(vec![cycle_problem(view, &parsed, &other.name)]),
            None if parsed.tables.iter().any(|table| broken.contains(&table.value.to_lowercase())) => Err(Vec::new()),
            None => relations.add_view(view, parsed),
        };
        match outcome {
            Ok(found) => {
                warnings.extend(found.into_iter().map(|warning| (view, warning)));
                added.push(view);
            }
            Err(problems) => {
                report(&view.sql, problems);
                broken.insert(view.name.to_lowercase());
            }
        }
    }
    let plan = match relations.finish(file) {
        Ok(plan) => Ok(plan),
        Err(problems) => {
            let mut failed = Vec::new();
            for (view, problem) in problems {
                report(&view.sql, vec![problem]);
                failed.push(view);
            }
            Err(failed)
        }
    };
    for (view, Problem { message, hint, .. }) in warnings {
        diagnostics.warning(&view.span, message, hint);
    }
    (plan, added)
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
