//! How large an expression is once it is planned. `a BETWEEN b AND c` becomes two comparisons, each with a copy of `a`,
//! so a chain of them doubles at each link.

use std::ops::ControlFlow;

use sqlparser::ast::{BinaryOperator, Expr, Visit, Visitor};

use super::grammar::symmetric_bound;
use super::spelling::fields_of;

/// A long literal counts as a part for each so many bytes, since each copy holds them all.
const LITERAL_PART_BYTES: usize = 256;

/// The number of parts in all the expressions of a tree, which must not be nested too deep to visit.
pub fn planned_size(tree: &impl Visit) -> usize {
    let mut sizes = Sizes(vec![Vec::new()]);
    _ = tree.visit(&mut sizes);
    total(&sizes.0.concat())
}

fn total(sizes: &[usize]) -> usize {
    sizes.iter().fold(0, |sum, size| sum.saturating_add(*size))
}

/// For each expression on the way down: the sizes of its operands so far.
struct Sizes(Vec<Vec<usize>>);

impl Visitor for Sizes {
    type Break = ();

    fn pre_visit_expr(&mut self, _: &Expr) -> ControlFlow<()> {
        self.0.push(Vec::new());
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &Expr) -> ControlFlow<()> {
        let operands = self.0.pop().unwrap_or_default();
        let first = operands.first().copied().unwrap_or(0);
        let copied = match expr {
            Expr::Between { low, .. } if symmetric_bound(low).is_some() => total(&operands).saturating_mul(3),
            Expr::Between { .. } | Expr::Like { .. } | Expr::ILike { .. } => first,
            Expr::InList { expr, list, .. } if fields_of(expr).is_some() => first.saturating_mul(list.len()),
            Expr::InList { .. } => first,
            Expr::InSubquery { expr, .. } | Expr::AnyOp { left: expr, .. } | Expr::AllOp { left: expr, .. }
                if fields_of(expr).is_some() =>
            {
                total(&operands).saturating_mul(3)
            }
            Expr::Tuple(_) | Expr::BinaryOp { op: BinaryOperator::Overlaps, .. } => total(&operands),
            Expr::Function(call) => match call.name.to_string().trim_matches(['"', '`']).to_lowercase().as_str() {
                "coalesce" | "nvl" | "ifnull" => total(&operands[..operands.len().saturating_sub(1)]),
                "greatest" | "least" | "nullif" | "row" => total(&operands),
                // With each of several patterns.
                name if name.starts_with("to_") && operands.len() > 2 => first.saturating_mul(2 * operands.len()),
                _ => 0,
            },
            _ => 0,
        };
        let literal_bytes = if let Expr::Value(literal) = expr { literal.to_string().len() } else { 0 };
        if let Some(siblings) = self.0.last_mut() {
            siblings.push(total(&[1, literal_bytes / LITERAL_PART_BYTES, total(&operands), copied]));
        }
        ControlFlow::Continue(())
    }
}
