//! PostgreSQL's `int2vector` and `oidvector`. We hold one as an array, and know it by its column's name.
//! Unlike an array, it counts from 0, and its text is `1 2`.

use std::mem;

use sqlparser::ast::{AccessExpr, BinaryOperator, Expr, Subscript};

use super::survey::Survey;
use super::{casts, names};
use crate::sql::syntax::build::{binary, call, null, number, text};

const GIVE_SUBSCRIPTS: [&str; 3] = ["generate_subscripts", "array_lower", "array_upper"];

pub fn is_vector(expr: &Expr, survey: &Survey) -> bool {
    names::column(expr).is_some_and(|column| survey.is_vector(column))
}

/// Whether a call gives a subscript of a vector, which is one less than an array's.
pub fn gives_subscript(function: &str, arguments: &[&Expr], survey: &Survey) -> bool {
    GIVE_SUBSCRIPTS.contains(&function) && arguments.first().is_some_and(|first| is_vector(first, survey))
}

/// Rewrites a vector's subscript, or its cast to text.
pub fn rewrite(expr: &mut Expr, survey: &Survey) {
    match expr {
        Expr::Cast { expr: operand, data_type, .. } if casts::is_text(data_type) && is_vector(operand, survey) => {
            let vector = mem::replace(&mut **operand, null());
            *expr = call("array_to_string", [vector, text(" ")]);
        }
        Expr::CompoundFieldAccess { root, access_chain } => {
            let (column, index): (&Expr, &mut Expr) = match &mut access_chain[..] {
                [AccessExpr::Subscript(Subscript::Index { index })] => (&**root, index),
                [.., AccessExpr::Dot(column), AccessExpr::Subscript(Subscript::Index { index })] => (&*column, index),
                _ => return,
            };
            if is_vector(column, survey) {
                let from_zero = Expr::Nested(Box::new(mem::replace(index, null())));
                *index = binary(from_zero, BinaryOperator::Plus, number(1));
            }
        }
        _ => {}
    }
}
