//! Limits on what binding makes of a short text: the size of its types, and of the constants that it computes.

use std::cell::Cell;

use super::Problem;
use crate::row::Type;

const MAX_TYPE_PARTS: usize = 10_000;
/// Twice a declared column's, so that a view can wrap any column.
const MAX_TYPE_DEPTH: usize = 64;
const MAX_CONSTANT_BYTES: usize = 64 << 20;

thread_local! {
    /// DataFusion's planner binds calls too, and has no way to pass a budget on to them.
    static CONSTANT_BYTES: Cell<usize> = const { Cell::new(0) };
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
