//! How deep an expression is once it is planned. The parser builds a chain of operators in a loop, so it can be of any
//! length. Whatever copies a tree, or looks for its place, recurses, and must come after this check.

use std::ops::ControlFlow;

use sqlparser::ast::{DataType, Expr, FunctionArguments, TypedString, Visit, Visitor};

use crate::sql::Problem;

const MAX_DEPTH: usize = 500;
const MAX_TYPE_DEPTH: usize = 32;
/// A call of one becomes a chain, with a link for each argument.
const CHAINED: [&str; 4] = ["array_cat", "array_concat", "num_nulls", "num_nonnulls"];

pub fn check(tree: &impl Visit) -> Result<(), Problem> {
    let mut nesting = Nesting::default();
    _ = tree.visit(&mut nesting);
    nesting.problem.map_or(Ok(()), Err)
}

/// It holds the problem because an unoptimized visit takes stack in proportion to the size of `Break`.
#[derive(Default)]
struct Nesting {
    depth: usize,
    problem: Option<Problem>,
}

impl Visitor for Nesting {
    type Break = ();

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<()> {
        self.depth += levels(expr);
        if self.depth > MAX_DEPTH {
            let message = format!("an expression is nested more than {MAX_DEPTH} deep");
            self.problem = Some(Problem::new(message, "use `IN (...)` for a long list of ORs"));
            return ControlFlow::Break(());
        }
        if let Expr::Cast { data_type, .. } | Expr::TypedString(TypedString { data_type, .. }) = expr
            && brackets(data_type) > MAX_TYPE_DEPTH
        {
            let message = format!("the type of a cast is nested more than {MAX_TYPE_DEPTH} deep");
            self.problem = Some(Problem::new(message, "an array has one `[]` for each of its dimensions"));
            return ControlFlow::Break(());
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &Expr) -> ControlFlow<()> {
        self.depth -= levels(expr);
        ControlFlow::Continue(())
    }
}

fn levels(expr: &Expr) -> usize {
    match expr {
        Expr::CompoundIdentifier(path) => path.len().saturating_sub(1),
        Expr::CompoundFieldAccess { access_chain, .. } => access_chain.len(),
        Expr::Function(call)
            if let FunctionArguments::List(list) = &call.args
                && CHAINED.contains(&call.name.to_string().trim_matches(['"', '`']).to_lowercase().as_str()) =>
        {
            list.args.len()
        }
        _ => 1,
    }
}

/// Each level of an array has one, however it is spelled.
fn brackets(ty: &DataType) -> usize {
    ty.to_string().matches(['[', '<']).count()
}
