//! Rewrites a view's logical plan into one that can be kept up to date cheaply. No rewrite changes its rows.
//!
//! The order of joins is left to the lowering, which knows its inputs' keys.

mod conditions;
mod domain;
mod guards;
mod pull_up;
mod pushdown;
mod sharing;
mod subqueries;

use super::binding::typed::Result;
use super::logical::{Logical, Variables};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Freedom {
    /// Only subqueries become joins, which gives the layout of format 1.
    AsWritten,
    /// Conditions and joins stay where they are written, since event time passes only through some of them.
    KeepsOrder,
    Full,
}

pub fn plan(mut plan: Logical, variables: &mut Variables, freedom: Freedom) -> Result<Logical> {
    let moves_conditions = freedom == Freedom::Full && !plan.has(&|part| matches!(part, Logical::TimeWindow(_)));
    if moves_conditions {
        sharing::share_repeats(&mut plan, variables);
    }
    Planner { variables, keeps_to_format_1: freedom == Freedom::AsWritten, domains: 0 }.decorrelate(&mut plan)?;
    Ok(if moves_conditions { pushdown::pushed(plan, Vec::new()) } else { plan })
}

struct Planner<'a> {
    variables: &'a mut Variables,
    keeps_to_format_1: bool,
    /// How many have been numbered.
    domains: usize,
}
