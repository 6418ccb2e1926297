//! Starts the operator for a node.

use std::sync::Arc;

use async_stream::try_stream;
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryFutureExt, TryStreamExt, stream};

use super::context::{Batches, Context};
use super::row_set::RowSet;
use super::{aggregate, distinct, join, lateral, scan, sort, streaming, window};
use crate::read::sql::error::Result;
use crate::sql::adhoc::{Node, Op};

/// No batch is empty.
pub fn open(node: &Arc<Node>, cx: &Context) -> Batches {
    let node = node.clone();
    let cx = cx.clone();
    Box::pin(try_stream! {
        let mut batches = operator(&node.op, &cx);
        while let Some(rows) = batches.try_next().await? {
            if rows.len > 0 {
                yield rows.select(&node.kept);
            }
        }
    })
}

fn operator<'a>(op: &'a Op, cx: &'a Context) -> BoxStream<'a, Result<RowSet>> {
    match op {
        Op::Scan(plan) => scan::scan(plan, cx).boxed(),
        Op::Constant(columns, len) => stream::iter([Ok(RowSet { columns: columns.clone(), len: *len })]).boxed(),
        Op::Compute(input, scalars) => cx.open(input).and_then(|rows| streaming::compute(scalars, rows, cx)).boxed(),
        Op::Filter(input, conditions) => cx.open(input).and_then(|rows| cx.filter(conditions, rows)).boxed(),
        Op::Join(plan) => join::join(plan, cx).boxed(),
        Op::Lateral(plan) => lateral::lateral(plan, cx).boxed(),
        Op::Lookup(plan) => lateral::lookup(plan, cx).boxed(),
        Op::Aggregate { input, key, calls } => aggregate::aggregate(input, key, calls, cx).boxed(),
        Op::Distinct(input, key) => distinct::distinct(input, key, cx).boxed(),
        Op::Sort { input, order, bound } => {
            let sorted = |needed| sort::sorted(cx.open(input), input.types.clone(), order.clone(), needed, cx);
            cx.needed_rows(bound).map_ok(sorted).try_flatten_stream().boxed()
        }
        Op::Limit(input, bound) => streaming::limit(input, bound, cx).boxed(),
        Op::Union(inputs) => stream::iter(Vec::from_iter(inputs.iter().map(|input| cx.open(input)))).flatten().boxed(),
        Op::Unnest { input, carried, arrays } => streaming::unnest(input, carried, arrays, cx).boxed(),
        Op::Window(input, call) => window::window(input, call, cx).boxed(),
    }
}
