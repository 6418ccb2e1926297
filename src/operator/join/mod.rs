//! Joins. Each side's changes go to the home of their key, and meet the other side's rows there.

mod as_of;
mod changes;
mod job;
mod lookup;
mod output;
mod shared_table;
mod symmetric;
mod unchanged;

pub use self::lookup::is_broadcast;
use super::Operator;
use crate::plan::{Join, Method};

pub fn operator(plan: &Join) -> Box<dyn Operator> {
    match &plan.method {
        Method::Symmetric { bounds, grace } => Box::new(symmetric::Symmetric::new(plan, *bounds, *grace)),
        Method::Lookup => Box::new(lookup::Lookup::new(plan)),
        Method::AsOf { history, grace, .. } => Box::new(as_of::AsOf::new(plan, *history, *grace)),
    }
}
