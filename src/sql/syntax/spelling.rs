//! Rewrites spellings in terms of simpler ones.

use std::collections::HashSet;
use std::ops::ControlFlow;

use datafusion_sql::sqlparser::ast::helpers::attached_token::AttachedToken;
use datafusion_sql::sqlparser::ast::{
    AccessExpr, ArrayElemTypeDef, BinaryOperator, CaseWhen, DataType, Expr, Function, FunctionArg, FunctionArgExpr,
    FunctionArguments, Ident, Select, SelectItem, Subscript, TableAliasColumnDef, TableFactor, VisitMut, VisitorMut,
    visit_expressions,
};

use super::build::{arguments, arguments_of, binary, call, negated_if, number, plain_arguments, text};
use super::grammar::symmetric_bound;
use super::search::find_own;
use crate::sql::functions::registry::{BESIDE, BY_FIELDS};

const INTERVAL_PARTS: [&str; 7] = ["years", "months", "weeks", "days", "hours", "mins", "secs"];

pub fn normalize(tree: &mut impl VisitMut) {
    _ = tree.visit(&mut SpellingRewriter);
}

/// Field names as literals keep their letter case.
fn named_struct<'a>(fields: impl Iterator<Item = (&'a Ident, &'a Expr)>) -> Expr {
    call("named_struct", fields.flat_map(|(name, value)| [text(&name.value), value.clone()]))
}

/// Of `(a, b)` or `ROW(a, b)`.
fn fields_of(row: &Expr) -> Option<Vec<&Expr>> {
    if let Expr::Tuple(fields) = row { Some(fields.iter().collect()) } else { arguments_of(row, "row") }
}

/// Joined in pairs, so that a long list does not make a deep tree.
fn joined(mut conditions: Vec<Expr>, op: &BinaryOperator) -> Option<Expr> {
    while conditions.len() > 1 {
        let join = |pair: &[Expr]| pair.iter().cloned().reduce(|left, right| binary(left, op.clone(), right));
        conditions = conditions.chunks(2).filter_map(join).collect();
    }
    conditions.pop()
}

fn pairs_of(left: &Expr, right: &Expr) -> Option<Vec<(Expr, Expr)>> {
    let (left, right) = fields_of(left).zip(fields_of(right)).filter(|(left, right)| left.len() == right.len())?;
    Some(left.into_iter().cloned().zip(right.into_iter().cloned()).collect())
}

/// Rows are compared field by field. As structs, two NULLs would be equal.
fn compare_rows(left: &Expr, op: &BinaryOperator, right: &Expr) -> Option<Expr> {
    use BinaryOperator as B;
    let pairs = pairs_of(left, right)?;
    let equalities: Vec<Expr> = pairs.iter().map(|(left, right)| binary(left.clone(), B::Eq, right.clone())).collect();
    if matches!(op, B::Eq | B::NotEq) {
        return Some(negated_if(*op == B::NotEq, joined(equalities, &B::And)?));
    }
    if !matches!(op, B::Lt | B::LtEq | B::Gt | B::GtEq) {
        return None;
    }
    // The first pair that is not equal decides, or else the last.
    let mut conditions = Vec::new();
    for (is_equal, (left, right)) in equalities.into_iter().zip(pairs) {
        conditions
            .push(CaseWhen { condition: Expr::IsNotTrue(Box::new(is_equal)), result: binary(left, op.clone(), right) });
    }
    let last = conditions.pop()?.result;
    if conditions.is_empty() {
        return Some(last);
    }
    let [case_token, end_token] = [(); 2].map(|()| AttachedToken::empty());
    Some(Expr::Case { case_token, end_token, operand: None, conditions, else_result: Some(Box::new(last)) })
}

fn test_fields(row: &Expr, test: fn(Box<Expr>) -> Expr) -> Option<Expr> {
    joined(fields_of(row)?.into_iter().map(|field| test(Box::new(field.clone()))).collect(), &BinaryOperator::And)
}

fn replacement(expr: &Expr) -> Option<Expr> {
    Some(match expr {
        Expr::BinaryOp { left, op, right } => {
            let is_plain = matches!((&**left, &**right), (Expr::Tuple(_), Expr::Tuple(_)))
                && matches!(op, BinaryOperator::Eq | BinaryOperator::NotEq);
            let compared = compare_rows(left, op, right)?;
            if is_plain { compared } else { call(BY_FIELDS, [compared]) }
        }
        // Each element is cast by itself, and not first to the type of the others.
        Expr::Cast { kind, expr, data_type: DataType::Array(ArrayElemTypeDef::SquareBracket(element, _)), .. }
            if let Expr::Array(array) = &**expr
                && !array.elem.is_empty()
                && !array.elem.iter().any(|value| matches!(value, Expr::Array(_))) =>
        {
            let cast = |value: &Expr| Expr::Cast {
                kind: kind.clone(),
                expr: Box::new(value.clone()),
                data_type: (**element).clone(),
                format: None,
            };
            call("make_array", array.elem.iter().map(cast))
        }
        Expr::IsNull(row) => call(BY_FIELDS, [test_fields(row, Expr::IsNull)?]),
        Expr::IsNotNull(row) => call(BY_FIELDS, [test_fields(row, Expr::IsNotNull)?]),
        Expr::IsDistinctFrom(left, right) | Expr::IsNotDistinctFrom(left, right) => {
            let pairs = pairs_of(left, right)?.into_iter();
            let differences = pairs.map(|(left, right)| Expr::IsDistinctFrom(Box::new(left), Box::new(right)));
            negated_if(matches!(expr, Expr::IsNotDistinctFrom(..)), joined(differences.collect(), &BinaryOperator::Or)?)
        }
        Expr::InList { expr, list, negated } => {
            let rows = list.iter().map(|row| compare_rows(expr, &BinaryOperator::Eq, row)).collect::<Option<_>>()?;
            negated_if(*negated, joined(rows, &BinaryOperator::Or)?)
        }
        Expr::Between { expr, negated, low, high } => {
            let low = Box::new(symmetric_bound(low)?.clone());
            let between = |low, high| Expr::Between { expr: expr.clone(), negated: false, low, high };
            negated_if(
                *negated,
                binary(between(low.clone(), high.clone()), BinaryOperator::Or, between(high.clone(), low)),
            )
        }
        Expr::AnyOp { left, compare_op: BinaryOperator::Eq, right, .. }
            if let Expr::Array(array) = &**right
                && !array.elem.is_empty() =>
        {
            Expr::InList { expr: left.clone(), list: array.elem.clone(), negated: false }
        }
        Expr::Dictionary(fields) => named_struct(fields.iter().map(|field| (&field.key, &*field.value))),
        Expr::Struct { values, fields } if fields.is_empty() && !values.is_empty() => {
            let named = values
                .iter()
                .map(|value| if let Expr::Named { expr, name } = value { Some((name, &**expr)) } else { None });
            named_struct(named.collect::<Option<Vec<_>>>()?.into_iter())
        }
        // It gives rows, in a SELECT and within an UNNEST alike.
        _ if arguments_of(expr, "generate_series").is_some() && !matches!(expr, Expr::Nested(_)) => {
            call("unnest", [expr.clone()])
        }
        _ => match arguments_of(expr, "unnest")?[..] {
            [series] if unnested_series(series).is_some() => series.clone(),
            _ => return None,
        },
    })
}

fn unnested_series(expr: &Expr) -> Option<&Expr> {
    arguments_of(expr, "unnest")?.pop().filter(|inner| arguments_of(inner, "generate_series").is_some())
}

/// `make_interval`'s arguments by place, with 0 for those that are left out.
fn interval_parts(given: &[FunctionArg]) -> Option<Vec<FunctionArg>> {
    let mut parts = INTERVAL_PARTS.map(|_| number(0));
    for (place, argument) in given.iter().enumerate() {
        let (place, value) = match argument {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => (place, value),
            FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), .. } => {
                (INTERVAL_PARTS.iter().position(|part| part.eq_ignore_ascii_case(&name.value))?, value)
            }
            _ => return None,
        };
        *parts.get_mut(place)? = value.clone();
    }
    Some(arguments(parts))
}

/// DataFusion follows dots only until the first subscript, and needs both ends of a slice.
fn complete_accesses(root: &Expr, accesses: &mut [AccessExpr]) {
    let mut is_name = matches!(root, Expr::Identifier(_));
    for access in accesses {
        match access {
            AccessExpr::Dot(Expr::Identifier(field)) if !is_name => {
                *access = AccessExpr::Subscript(Subscript::Index { index: text(&field.value) });
            }
            AccessExpr::Dot(_) => {}
            AccessExpr::Subscript(subscript) => {
                is_name = false;
                if let Subscript::Slice { lower_bound, upper_bound, .. } = subscript {
                    lower_bound.get_or_insert(number(1));
                    upper_bound.get_or_insert(number(i32::MAX));
                }
            }
        }
    }
}

/// The planner computes the other columns before an UNNEST, where an alias can clash with the column that it was made from.
/// It computes afterwards what has the UNNEST in it.
fn compute_clashing_aliases_later(projection: &mut Vec<SelectItem>) {
    let is_unnest = |part: &Expr| arguments_of(part, "unnest").is_some();
    let Some(unnest) = find_own(projection, is_unnest) else { return };
    let mut columns = HashSet::new();
    _ = visit_expressions(projection, |part| {
        match part {
            Expr::Identifier(name) => columns.insert(name.value.to_lowercase()),
            Expr::CompoundIdentifier(path) => columns.insert(path[path.len() - 1].value.to_lowercase()),
            _ => false,
        };
        ControlFlow::<()>::Continue(())
    });
    for item in projection {
        if let SelectItem::ExprWithAlias { expr, alias } = item
            && columns.contains(&alias.value.to_lowercase())
            && find_own(expr, is_unnest).is_none()
        {
            *expr = call(BESIDE, [expr.clone(), unnest.clone()]);
        }
    }
}

struct SpellingRewriter;

impl VisitorMut for SpellingRewriter {
    type Break = ();

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<()> {
        if let TableFactor::Function { name, args, alias, with_ordinality, .. } = factor
            && name.to_string().eq_ignore_ascii_case("unnest")
            && let Some(arrays) = plain_arguments(args)
        {
            *factor = TableFactor::UNNEST {
                alias: alias.take(),
                array_exprs: arrays.into_iter().cloned().collect(),
                with_offset: false,
                with_offset_alias: None,
                with_ordinality: *with_ordinality,
            };
        }
        // `UNNEST(tags) AS tag` names the column too.
        if let TableFactor::UNNEST { alias: Some(alias), array_exprs, .. } = factor
            && alias.columns.is_empty()
            && array_exprs.len() == 1
        {
            alias.columns.push(TableAliasColumnDef { name: alias.name.clone(), data_type: None });
        }
        ControlFlow::Continue(())
    }

    fn post_visit_select(&mut self, select: &mut Select) -> ControlFlow<()> {
        compute_clashing_aliases_later(&mut select.projection);
        ControlFlow::Continue(())
    }

    fn post_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<()> {
        if let TableFactor::UNNEST { array_exprs, .. } = factor {
            for array in array_exprs {
                if let Some(series) = unnested_series(array) {
                    *array = series.clone();
                }
            }
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        match expr {
            Expr::CompoundFieldAccess { root, access_chain } => complete_accesses(root, access_chain),
            Expr::Function(Function { name, args: FunctionArguments::List(list), .. }) => {
                match (name.to_string().to_lowercase().as_str(), list.args.as_slice()) {
                    ("count", [] | [FunctionArg::Unnamed(FunctionArgExpr::Wildcard)])
                        if list.duplicate_treatment.is_none() =>
                    {
                        list.args = arguments([number(1)]);
                    }
                    ("make_interval", given) if let Some(parts) = interval_parts(given) => list.args = parts,
                    _ => {}
                }
            }
            _ => {}
        }
        if let Some(rewritten) = replacement(expr) {
            *expr = rewritten;
        }
        ControlFlow::Continue(())
    }
}
