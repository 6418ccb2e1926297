//! Every input column that an operator names, with the input that it is in.

use crate::plan::{Aggregate, Call, Join, LEFT, Method, Op, PublishedKey, RIGHT};

pub fn columns_read(op: &mut Op) -> Vec<(usize, &mut usize)> {
    let columns: Vec<&mut usize> = match op {
        Op::Source | Op::Compute(_) | Op::Filter(_) | Op::Prune(_) | Op::Compare(_) => Vec::new(),
        Op::Union(inputs) => {
            let mut read = Vec::new();
            for (port, columns) in inputs.iter_mut().enumerate() {
                read.extend(columns.iter_mut().map(|id| (port, id)));
            }
            return read;
        }
        Op::Join(join) => return read_by_join(join),
        Op::TrackEventTime(time) => vec![time],
        Op::Latest(latest) => latest
            .keyed
            .key
            .iter_mut()
            .chain(&mut latest.stored)
            .chain([&mut latest.deleted])
            .chain(&mut latest.unchanged)
            .collect(),
        Op::Journal(journal) => {
            journal.keyed.key.iter_mut().chain(&mut journal.row).chain(&mut journal.version).collect()
        }
        Op::Unnest(columns) | Op::Notify(columns) | Op::Scan(columns) => columns.iter_mut().collect(),
        Op::Index(indexing) => indexing.entry.iter_mut().collect(),
        Op::Window(windowing) => windowing
            .lateness
            .iter_mut()
            .flat_map(|lateness| &mut lateness.prior)
            .chain([&mut windowing.time])
            .chain(windowing.given.iter_mut().flatten())
            .collect(),
        Op::Materialize { keyed, row } => keyed.key.iter_mut().chain(row).collect(),
        Op::Aggregate(aggregate) => read_by_aggregate(aggregate).collect(),
        Op::Session(aggregate, sessions) => read_by_aggregate(aggregate).chain([&mut sessions.time]).collect(),
        Op::Delay(delay) => {
            delay.identity.iter_mut().flatten().chain(&mut delay.row).chain([&mut delay.time]).collect()
        }
        Op::TopN(top) => {
            let order = top.order.iter_mut().map(|key| &mut key.column);
            top.keyed.key.iter_mut().chain(order).chain(&mut top.log_order).chain(&mut top.row).collect()
        }
        Op::Over(over) => over.columns_mut().collect(),
        Op::First(first) => {
            let times = first.ttl.iter_mut().flat_map(|(_, times)| times);
            first.keyed.key.iter_mut().chain(times).chain(&mut first.log_order).chain(&mut first.row).collect()
        }
        Op::Publish(publish) => {
            let key = match &mut publish.key {
                PublishedKey::Columns(columns, _) => columns.as_mut_slice(),
                PublishedKey::Record(column) => std::slice::from_mut(column),
            };
            key.iter_mut().chain(&mut publish.timestamp).chain(&mut publish.row).collect()
        }
    };
    columns.into_iter().map(|id| (0, id)).collect()
}

pub fn read_by_call(call: &mut Call) -> impl Iterator<Item = &mut usize> {
    call.argument.iter_mut().chain(&mut call.filter).chain(call.order.iter_mut().map(|key| &mut key.column))
}

fn read_by_aggregate(aggregate: &mut Aggregate) -> impl Iterator<Item = &mut usize> {
    let last_end = aggregate.hop.iter_mut().map(|hop| &mut hop.end);
    aggregate.keyed.key.iter_mut().chain(aggregate.calls.iter_mut().flat_map(read_by_call)).chain(last_end)
}

pub fn read_by_join(join: &mut Join) -> Vec<(usize, &mut usize)> {
    let mut read: Vec<_> = join.keyed.key.iter_mut().map(|id| (LEFT, id)).collect();
    for (port, side) in join.sides.iter_mut().enumerate() {
        read.extend(side.key.iter_mut().chain(&mut side.time).chain(&mut side.row).map(|id| (port, id)));
    }
    if let Method::AsOf { header, unchanged, .. } = &mut join.method {
        let mask = unchanged.iter_mut().map(|check| &mut check.mask);
        read.extend(header.iter_mut().chain(mask).map(|id| (RIGHT, id)));
    }
    read
}
