//! Finds the subqueries that a query has more than once, such as a CTE's uses, so that each is computed and stored once.

use std::cell::RefCell;
use std::collections::HashMap;

use indexmap::{IndexMap, IndexSet};

use crate::plan::FrameFunction;
use crate::sql::logical::{Logical, Variable, Variables};

/// A plan with its variables numbered from 0, and their aliases.
type Shape = (Logical, Vec<Option<String>>);

pub fn share_repeats(plan: &mut Logical, variables: &Variables) {
    let mut counts = IndexMap::new();
    count(plan, variables, &mut counts);
    let repeated = counts.into_iter().filter(|(_, count)| *count > 1).map(|(shape, _)| shape);
    let numbers = HashMap::from_iter(repeated.zip(0..));
    if !numbers.is_empty() {
        mark(plan, variables, &numbers);
    }
}

/// What is within a repeat is counted once.
fn count(plan: &mut Logical, variables: &Variables, counts: &mut IndexMap<Shape, usize>) {
    if let Some(shape) = shape_of(plan, variables) {
        let count = counts.entry(shape).or_default();
        *count += 1;
        if *count > 1 {
            return;
        }
    }
    plan.children().into_iter().for_each(|child| count(child, variables, counts));
}

fn mark(plan: &mut Logical, variables: &Variables, numbers: &HashMap<Shape, usize>) {
    let number = shape_of(plan, variables).and_then(|shape| numbers.get(&shape));
    plan.children().into_iter().for_each(|child| mark(child, variables, numbers));
    if let Some(&number) = number {
        *plan = Logical::Shared(number, Box::new(std::mem::take(plan)));
    }
}

/// No condition can be moved into what is shared. So it must have state, and not depend on one to be cheap.
fn is_worth_sharing(plan: &Logical) -> bool {
    match plan {
        Logical::Aggregate { .. } | Logical::Distinct(_) | Logical::Limit(_) => true,
        Logical::Window(window) => {
            !matches!(window.calls[..], [(_, ref only)] if matches!(only.function, FrameFunction::RowNumber | FrameFunction::Rank))
        }
        Logical::Project(input, _) => match &**input {
            Logical::Filter(input, _) => matches!(**input, Logical::Join(_)),
            Logical::Join(join) => !join.conditions.is_empty(),
            _ => false,
        },
        _ => false,
    }
}

fn shape_of(plan: &mut Logical, variables: &Variables) -> Option<Shape> {
    if !is_worth_sharing(plan) || !plan.outer_variables().is_empty() {
        return None;
    }
    let met = RefCell::new(IndexSet::new());
    let mut shape = plan.clone();
    shape.rename(&|variable| Variable(met.borrow_mut().insert_full(variable).0));
    Some((shape, met.into_inner().into_iter().map(|variable| variables.alias(variable).map(str::to_owned)).collect()))
}
