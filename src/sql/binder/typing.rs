//! Gives a [`Term`] its type and its value, from its columns up.

use datafusion_expr::{Expr, SortExpr};

use super::resolve::FIELD;
use super::term::{BoundSubquery, Place, SortTerm, SubqueryUse, Term};
use super::{Binder, literals};
use crate::plan::Effect;
use crate::row::Type;
use crate::sql::binding::casts::STORED_SCALE;
use crate::sql::binding::placeholder::Placeholder;
use crate::sql::binding::sql_type::SqlType;
use crate::sql::binding::typed::{Result, Typed, types};
use crate::sql::binding::unify::{Scales, comparable, sortable};
use crate::sql::functions::registry;
use crate::sql::logical::{Scalar, Subquery, SubqueryKind, Variable, markers};
use crate::sql::{Problem, limits, sqlstate};

/// Around a key of `ORDER BY` in which the last release took a name for an alias, and PostgreSQL takes it for a column.
pub const RIVAL_ALIAS: &str = "a name in ORDER BY";

const COMPARISONS: [&str; 12] = [
    "=",
    "<>",
    "<",
    "<=",
    ">",
    ">=",
    "IS DISTINCT FROM",
    "IS NOT DISTINCT FROM",
    "IN",
    "NOT IN",
    "BETWEEN",
    "NOT BETWEEN",
];

/// Each gives one of its arguments.
const CHOICES: [&str; 8] = ["CASE", "CASE OF", "coalesce", "nvl", "ifnull", "nullif", "greatest", "least"];

/// Values to be computed before the operator that reads them, since they have subqueries.
pub type Hoisted = Vec<(Variable, Scalar)>;

pub fn call(name: &str, arguments: impl IntoIterator<Item = Typed>) -> Result<Typed> {
    registry::bind(name, arguments.into_iter().collect(), Scales::Padded)
}

/// Whether values of a type can be equal, and yet be spelled differently.
pub fn has_equal_spellings(ty: &SqlType) -> bool {
    matches!(ty, SqlType::Interval | SqlType::Json)
}

/// What rows are grouped and sorted by, in place of a value.
pub fn as_key(value: Typed) -> Result<Typed> {
    if has_equal_spellings(&value.ty) { sortable(value) } else { value.stored() }
}

impl Binder<'_> {
    /// With the subqueries whose results it names.
    pub(super) fn typed(&mut self, term: &Term) -> Result<(Typed, Vec<Subquery>)> {
        let value = self.value(term, Scales::Padded);
        let subqueries = std::mem::take(&mut self.subqueries);
        Ok((value?, subqueries))
    }

    /// A new variable for a value.
    pub(super) fn held(&mut self, term: &Term) -> Result<(Variable, Scalar)> {
        let (value, subqueries) = self.typed(term)?;
        let (variable, expr) = self.variables.holding(value)?;
        Ok((variable, Scalar { expr, subqueries }))
    }

    /// For an operator whose expressions can have no subquery.
    pub(super) fn plain(&mut self, term: &Term, hoisted: &mut Hoisted) -> Result<Typed> {
        let (value, subqueries) = self.typed(term)?;
        if subqueries.is_empty() {
            return Ok(value);
        }
        let (variable, expr) = self.variables.holding(value)?;
        hoisted.push((variable, Scalar { expr, subqueries }));
        Ok(self.variables.value(variable))
    }

    pub(super) fn keys(&mut self, terms: &[Term], hoisted: &mut Hoisted) -> Result<Vec<Expr>> {
        terms.iter().map(|term| Ok(as_key(self.plain(term, hoisted)?)?.expr)).collect()
    }

    pub(super) fn sort_keys(&mut self, keys: &[SortTerm], hoisted: &mut Hoisted) -> Result<Vec<SortExpr>> {
        let typed =
            |key: &SortTerm| Ok(as_key(self.plain(&key.term, hoisted)?)?.expr.sort(key.is_ascending, key.nulls_first));
        keys.iter().map(typed).collect()
    }

    /// The parts that AND joins.
    pub(super) fn conditions(&mut self, clause: &str, term: &Term) -> Result<Vec<Scalar>> {
        if let Term::Call(name, operands, _) = term
            && name == "AND"
        {
            return Ok([self.conditions(clause, &operands[0])?, self.conditions(clause, &operands[1])?].concat());
        }
        let (value, subqueries) = self.typed(term)?;
        let expr = registry::condition(clause, value).map_err(|problem| problem.at(term.span()))?.expr;
        Ok(vec![Scalar { expr, subqueries }])
    }

    fn value(&mut self, term: &Term, scales: Scales) -> Result<Typed> {
        limits::check_deadline()?;
        let misplaced = |what: &str, clause: &str| {
            Problem::new(format!("{what} cannot be used in {clause}"), "compute it in a subquery").at(term.span())
        };
        match term {
            Term::Column(variable, _) => Ok(self.variables.value(*variable)),
            Term::Literal(value) => Ok(literals::typed(value)),
            Term::Parameter(index) => literals::parameter(&self.placeholders[*index]),
            Term::Call(name, arguments, place) => self.call(name, arguments, scales).map_err(|problem| {
                problem.or_at(Some(place.0).filter(|span| *span != Place::default().0).or(term.span()))
            }),
            &Term::Aggregate { level, index } => Ok(self.levels[level].aggregates[index].1.clone()),
            Term::Window(index) => {
                let value = self.level().window_values.get(*index).cloned();
                value.ok_or_else(|| misplaced("a window function", "this place").with_code(sqlstate::MISPLACED_WINDOW))
            }
            Term::Subquery(subquery, usage) => self.subquery_value(subquery, usage),
            Term::Unnest(_) => {
                Err(misplaced("a function that gives rows", "this place").with_code(sqlstate::UNSUPPORTED))
            }
            Term::Grouping(_, place) => {
                Err(misplaced("`grouping`", "this place").with_code(sqlstate::UNGROUPED).at(place.0))
            }
            Term::Output(_) => unreachable!("outputs have their variables before an order is typed"),
        }
    }

    fn call(&mut self, name: &str, written: &[Term], scales: Scales) -> Result<Typed> {
        let shows_scales = registry::shows_scales(name, written.last().and_then(Term::as_text));
        let inner_scales = if shows_scales { Scales::Kept } else { scales };
        let mut arguments: Vec<Typed> =
            written.iter().map(|argument| self.value(argument, inner_scales)).collect::<Result<_>>()?;
        // How many places a quotient has depends on those of its operands.
        if name == "/" && inner_scales == Scales::Padded && !types(&arguments).any(|ty| *ty == SqlType::Double) {
            for (argument, term) in arguments.iter_mut().zip(written) {
                if matches!(argument.ty, SqlType::Decimal { .. })
                    && !term.has(|part| matches!(part, Term::Subquery(..)))
                {
                    *argument = self.value(term, Scales::Kept)?;
                }
            }
        }
        match (name, &arguments[..]) {
            (markers::NOW | "current_timestamp", []) => return Ok(markers::now()),
            (markers::AS_OF, _) => return markers::as_of(arguments),
            (RIVAL_ALIAS, [key]) => return key.clone().corrected(name.to_owned(), Effect::Values),
            (FIELD, [value, key]) => {
                // A name has no letter case, and a map's keys do.
                let is_map = matches!(value.ty, SqlType::Composite(Type::Map(_)));
                let key =
                    key.constant_text().filter(|_| is_map).map_or(key.clone(), |key| Typed::text(&key.to_lowercase()));
                return call("[]", [value.clone(), key]);
            }
            _ => {}
        }
        let arguments = self.rounded_alike(name, written, arguments)?;
        let is_cast = matches!(name, "CAST" | "TRY_CAST");
        // A cast can go through other types, which must not become the parameter's.
        if is_cast && let Some(placeholder) = Placeholder::of(&arguments[0].expr).filter(|_| arguments[0].is_untyped())
        {
            placeholder.infer(&call(name, [Typed::null(SqlType::Unknown)?, arguments[1].clone()])?.ty);
        }
        let cast_operand = arguments.first().filter(|_| is_cast).map(|operand| operand.expr.clone());
        let value = registry::bind(name, arguments, scales)?;
        let is_cast_gone = cast_operand.is_some_and(|operand| operand == value.expr) && value.constant().is_none();
        if is_cast_gone { value.under_cast() } else { Ok(value) }
    }

    /// A quotient must equal the column that a subquery or an aggregate has made of it, and differ from that by zero.
    fn rounded_alike(&self, name: &str, written: &[Term], mut arguments: Vec<Typed>) -> Result<Vec<Typed>> {
        let count = arguments.len();
        let is_compared = |place: &usize| match name {
            // The operand, and then each `WHEN` with its `THEN`, and last the `ELSE`.
            "CASE OF" => *place == 0 || (place % 2 == 1 && place + 1 < count),
            "-" | "nullif" => true,
            _ => COMPARISONS.contains(&name),
        };
        let compared = (0..count).filter(is_compared);
        if compared.clone().any(|place| self.is_rounded(&written[place], &arguments[place])) {
            for place in compared {
                arguments[place] = arguments[place].clone().rounded_as_stored()?;
            }
        }
        Ok(arguments)
    }

    /// Whether it can be such a column's value.
    fn is_rounded(&self, written: &Term, value: &Typed) -> bool {
        let has_stored_scale = matches!(value.ty, SqlType::Decimal { scale: STORED_SCALE.., .. });
        let is_choice = matches!(written, Term::Call(name, ..) if CHOICES.contains(&name.as_str()));
        (has_stored_scale || is_choice) && self.variables.has_rounded(&value.expr)
    }

    fn subquery_value(&mut self, subquery: &BoundSubquery, usage: &SubqueryUse) -> Result<Typed> {
        let columns = subquery.plan.columns();
        let (result, kind) = match usage {
            SubqueryUse::Value => (self.variables.like(columns[0]), SubqueryKind::Value),
            SubqueryUse::Exists => (self.variables.add(SqlType::Boolean), SubqueryKind::Exists),
            SubqueryUse::In(written) => {
                let mut sought = self.value(written, Scales::Padded)?;
                if self.variables.is_rounded(columns[0]) {
                    sought = sought.rounded_as_stored()?;
                }
                let sides = comparable("IN", vec![sought, self.variables.value(columns[0])]);
                let mut sides = sides.map_err(|problem| problem.or_at(written.span()))?;
                let kind = SubqueryKind::In { sought: sides.remove(0), selected: sides.remove(0) };
                (self.variables.add(SqlType::Boolean), kind)
            }
        };
        self.subqueries.push(Subquery {
            result,
            kind,
            plan: subquery.plan.clone(),
            conditions: Vec::new(),
            domain: None,
        });
        Ok(self.variables.value(result))
    }
}
