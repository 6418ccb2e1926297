//! The first half of an aggregate: input rows into per-group deltas.

use arrow::array::{Array, AsArray};

use super::accumulator::{Accumulator, ELEMENT_OVERHEAD, add_weight, keep_least};
use super::moments::Number;
use crate::change::{Batch, ColumnPacker, packed};
use crate::plan::{Call, Function, SortKey};

/// Adds each row to `deltas[places[row]]`. Gives an estimate of the bytes that this took.
pub fn add_rows(call: &Call, changes: &Batch, places: &[usize], deltas: &mut [Accumulator]) -> usize {
    let filter = call.filter.map(|column| changes.columns[column].as_boolean());
    let argument = call.argument.map(|column| ColumnPacker::new(&changes.columns[column]));
    let counts_nulls = matches!(call.function, Function::ArrayAgg | Function::First | Function::Last);
    let order: Vec<_> = call.order.iter().map(|key| (key, ColumnPacker::new(&changes.columns[key.column]))).collect();
    let (mut element, mut sort_key, mut added_bytes) = (Vec::new(), Vec::new(), 0);

    for (row, (&place, &weight)) in places.iter().zip(&changes.weights).enumerate() {
        if filter.is_some_and(|filter| filter.is_null(row) || !filter.value(row))
            || !counts_nulls && argument.as_ref().is_some_and(|argument| argument.is_null(row))
        {
            continue;
        }
        match (&mut deltas[place], &argument) {
            (Accumulator::Count(count), _) => *count += weight,
            (Accumulator::Moments(moments), Some(argument)) => {
                let number =
                    argument.integer(row).map(Number::Integer).or_else(|| argument.double(row).map(Number::Double));
                moments.add(number, weight, call.function);
            }
            (Accumulator::FirstSeen(seen), Some(argument)) => {
                element.clear();
                argument.put(row, &mut element);
                put_sort_key(&order, row, &mut sort_key);
                match seen.get_mut(&element) {
                    Some(least) => keep_least(least, &sort_key),
                    None => {
                        added_bytes += element.len() + sort_key.len() + ELEMENT_OVERHEAD;
                        seen.insert(element.clone(), sort_key.clone());
                    }
                }
            }
            (delta, Some(argument)) => {
                element.clear();
                if counts_nulls {
                    put_sort_key(&order, row, &mut sort_key);
                    if call.function == Function::Last {
                        packed::invert(&mut sort_key);
                    }
                    packed::put_bytes(&mut element, &sort_key);
                }
                let value_start = element.len();
                argument.put(row, &mut element);
                if matches!(call.function, Function::Max | Function::Last) {
                    packed::invert(&mut element[value_start..]);
                }
                added_bytes += add_element(delta, &element, weight);
            }
            (_, None) => unreachable!("only `count` goes without an argument"),
        }
    }
    added_bytes
}

/// The packed value that an element stands for.
pub fn put_value_of(function: Function, mut element: &[u8], out: &mut Vec<u8>) -> Result<(), packed::Corrupt> {
    if matches!(function, Function::ArrayAgg | Function::First | Function::Last) {
        packed::take(&mut element)?;
    }
    let start = out.len();
    out.extend_from_slice(element);
    if matches!(function, Function::Max | Function::Last) {
        packed::invert(&mut out[start..]);
    }
    Ok(())
}

fn add_element(delta: &mut Accumulator, element: &[u8], weight: i64) -> usize {
    match delta {
        Accumulator::Least(least) => {
            let before = least.capacity();
            keep_least(least, element);
            least.capacity() - before
        }
        Accumulator::Weights(weights) => match weights.get_mut(element) {
            Some(held) if *held != -weight => {
                *held += weight;
                0
            }
            _ => {
                add_weight(weights, element.to_vec(), weight);
                element.len() + ELEMENT_OVERHEAD
            }
        },
        _ => unreachable!("the other deltas take no elements"),
    }
}

fn put_sort_key(order: &[(&SortKey, ColumnPacker)], row: usize, out: &mut Vec<u8>) {
    out.clear();
    for (key, column) in order {
        // Packed NULLs come last when ascending and first when descending; a flag overrides that.
        if key.nulls_first != key.descending {
            out.push(2 + u8::from(column.is_null(row) != key.nulls_first));
        }
        let start = out.len();
        column.put(row, out);
        if key.descending {
            packed::invert(&mut out[start..]);
        }
    }
}
