//! Limits on what a short text can cost: the size of its types and of the values that it computes, and the time to plan it.

use std::cell::Cell;

use std::time::{Duration, Instant};

use super::{Problem, sqlstate};
use crate::row::Type;

const MAX_TYPE_PARTS: usize = 10_000;
/// Twice a declared column's, so that a view can wrap any column.
const MAX_TYPE_DEPTH: usize = 64;
const MAX_CONSTANT_BYTES: usize = 64 << 20;

thread_local! {
    /// Every function that is bound can add to it, so it is not passed to each.
    static CONSTANT_BYTES: Cell<usize> = const { Cell::new(0) };
    static DEADLINE: Cell<Option<Instant>> = const { Cell::new(None) };
    /// What the functions of the expression that is being evaluated may still make, if that is limited.
    static VALUE_BYTES_LEFT: Cell<Option<usize>> = const { Cell::new(None) };
}

/// Planning on this thread fails after some time, for as long as this lives.
pub struct Deadline;

#[expect(clippy::disallowed_methods, reason = "only ad hoc queries have a deadline, and it is in real time")]
fn now() -> Instant {
    Instant::now()
}

impl Deadline {
    pub fn after(time: Duration) -> Self {
        DEADLINE.set(Some(now() + time));
        Self
    }
}

impl Drop for Deadline {
    fn drop(&mut self) {
        DEADLINE.set(None);
    }
}

pub fn check_deadline() -> Result<(), Problem> {
    if DEADLINE.get().is_some_and(|deadline| now() > deadline) {
        return Err(Problem::new("the query takes too long to plan", "split it up").with_code(sqlstate::TOO_COMPLEX));
    }
    Ok(())
}

/// A function fails in `evaluate` once they have made over `bytes` together.
pub fn with_value_bytes<T>(bytes: usize, evaluate: impl FnOnce() -> T) -> T {
    VALUE_BYTES_LEFT.set(Some(bytes));
    let result = evaluate();
    VALUE_BYTES_LEFT.set(None);
    result
}

/// Says whether there was room.
pub fn add_value_bytes(bytes: impl FnOnce() -> usize) -> bool {
    let Some(left) = VALUE_BYTES_LEFT.get() else { return true };
    let left = left.checked_sub(bytes());
    VALUE_BYTES_LEFT.set(left.or(Some(0)));
    left.is_some()
}

/// Starts the count of constants for one topology, or one filter.
pub fn reset_constant_bytes() {
    CONSTANT_BYTES.set(0);
}

pub fn constant_bytes() -> usize {
    CONSTANT_BYTES.get()
}

/// Counts the bytes by which a computed constant is larger than its operands.
pub fn add_constant_bytes(bytes: usize) -> Result<(), Problem> {
    let total = CONSTANT_BYTES.get() + bytes;
    if total > MAX_CONSTANT_BYTES {
        let message = format!("the computed constants come to over {} MiB", MAX_CONSTANT_BYTES >> 20);
        return Err(Problem::new(message, "make them smaller, or read them from a source"));
    }
    CONSTANT_BYTES.set(total);
    Ok(())
}

/// A struct that holds one value twice doubles its type, and subqueries can repeat that.
pub fn check_type(ty: &Type) -> Result<(), Problem> {
    let mut waiting = vec![(ty, 0)];
    let mut parts = 0;
    while let Some((part, depth)) = waiting.pop() {
        parts += 1;
        if parts > MAX_TYPE_PARTS || depth > MAX_TYPE_DEPTH {
            let message =
                format!("a value's type has over {MAX_TYPE_PARTS} parts, or is nested over {MAX_TYPE_DEPTH} deep");
            return Err(Problem::new(message, "select only the fields that are needed"));
        }
        match part {
            Type::Array(inner) | Type::Map(inner) => waiting.push((&**inner, depth + 1)),
            Type::Struct(fields) => waiting.extend(fields.iter().map(|field| (&field.ty, depth + 1))),
            _ => {}
        }
    }
    Ok(())
}
