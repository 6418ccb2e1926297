//! FROM: tables, subqueries and joins.

use sqlparser::ast::{Ident, Join, JoinConstraint, JoinOperator, Spanned, TableAlias, TableFactor, TableWithJoins};

use super::scope::{Entry, Scope, is_named};
use super::term::Term;
use super::unnest::{grafted, is_from_one_row};
use super::{Binder, Input, Purpose};
use crate::sql::binding::typed::Result;
use crate::sql::logical::{self, Logical, Scalar};
use crate::sql::syntax::time_windows;
use crate::sql::{Problem, sqlstate};

/// For each side: whether its rows stay when they have no match.
type Preserved = [bool; 2];

const INNER: Preserved = [false, false];
const LEFT: Preserved = [true, false];
const RIGHT: Preserved = [false, true];

fn kind_of(join: &Join) -> Result<(Preserved, &JoinConstraint)> {
    use JoinOperator as J;
    let refusal = |what: &str, hint: &str| Err(Problem::unsupported(what, hint).at(join.relation.span()));
    let (preserved, constraint) = match &join.join_operator {
        J::CrossJoin(constraint @ JoinConstraint::None) => return Ok((INNER, constraint)),
        J::Join(constraint) | J::Inner(constraint) => (INNER, constraint),
        J::Left(constraint) | J::LeftOuter(constraint) => (LEFT, constraint),
        J::Right(constraint) | J::RightOuter(constraint) => (RIGHT, constraint),
        J::FullOuter(constraint) => ([true, true], constraint),
        _ => {
            return refusal(
                "this kind of `JOIN`",
                "use INNER, LEFT, RIGHT, FULL or CROSS JOIN, LATERAL, `IN` or `EXISTS`",
            );
        }
    };
    if *constraint == JoinConstraint::None {
        return refusal("a `JOIN` without ON", "write the equalities after ON, or write CROSS JOIN");
    }
    Ok((preserved, constraint))
}

fn is_function(factor: &TableFactor) -> bool {
    match factor {
        TableFactor::Table { name, args, .. } => args.is_some() && time_windows::named(name).is_none(),
        _ => matches!(factor, TableFactor::UNNEST { .. } | TableFactor::Function { .. }),
    }
}

fn is_always_true(constraint: &JoinConstraint) -> bool {
    matches!(constraint, JoinConstraint::On(condition) if condition.to_string().trim_matches(['(', ')']) == "true")
}

impl<'a> Binder<'a> {
    pub(super) fn tables(&mut self, from: &'a [TableWithJoins]) -> Result<Input> {
        let Some((first, others)) = from.split_first() else { return Ok(Input::default()) };
        let mut all = self.joined(first, &Scope::default())?;
        for item in others {
            let Input { plan, scope, .. } = self.joined(item, &all.scope)?;
            all.order.clear();
            all.scope = beside(&all.scope, &scope, &item.relation)?;
            all.plan = self.join(all.plan, plan, INNER, Vec::new(), is_function(&item.relation))?;
        }
        Ok(all)
    }

    /// What is `LATERAL` in it can name the columns of `earlier`.
    fn joined(&mut self, from: &'a TableWithJoins, earlier: &Scope) -> Result<Input> {
        let mut left = self.factor(&from.relation, earlier, false)?;
        for join in &from.joins {
            let (mut preserved, constraint) = kind_of(join)?;
            let pads_itself = preserved == LEFT && is_function(&join.relation) && is_always_true(constraint);
            let mut right = self.factor(&join.relation, &earlier.beside(&left.scope), pads_itself)?;
            for (side, is_padded) in [(&mut left, preserved[1]), (&mut right, preserved[0])] {
                side.scope.0.iter_mut().for_each(|entry| entry.is_padded |= is_padded);
            }
            let mut scope = beside(&left.scope, &right.scope, &join.relation)?;
            let mut merged = Vec::new();
            let conditions = match constraint {
                JoinConstraint::None => Vec::new(),
                _ if is_always_true(constraint) => Vec::new(),
                JoinConstraint::On(condition) => self.within(scope.clone(), "ON", |binder| {
                    let condition = binder.resolve(condition)?;
                    binder.conditions("ON", &condition)
                })?,
                JoinConstraint::Using(_) | JoinConstraint::Natural => {
                    let conditions;
                    (scope, conditions) = self
                        .using([left.scope, right.scope], constraint, preserved, &mut merged)
                        .map_err(|problem| problem.or_at(join.relation.span()))?;
                    conditions
                }
            };
            if pads_itself {
                preserved = INNER;
            }
            let plan = self.join(left.plan, right.plan, preserved, conditions, is_function(&join.relation));
            left = Input {
                plan: plan.map_err(|problem| problem.or_at(join.relation.span()))?.extended(merged),
                scope,
                order: Vec::new(),
            };
        }
        Ok(left)
    }

    fn join(
        &self,
        mut left: Logical,
        mut right: Logical,
        preserved: Preserved,
        conditions: Vec<Scalar>,
        is_function: bool,
    ) -> Result<Logical> {
        let outer = right.outer_variables();
        let is_lateral = !outer.is_empty() && left.columns().iter().any(|column| outer.contains(column));
        if is_lateral && preserved[1] {
            let problem = Problem::new(
                "the right side of a RIGHT or FULL JOIN cannot name the left's columns",
                "use a LEFT JOIN",
            );
            return Err(problem.with_code(sqlstate::BAD_COLUMN_REFERENCE));
        }
        // Rows that come of no table are made beside each left row, which needs no state.
        if preserved == INNER
            && is_from_one_row(&right)
            && (is_function || is_lateral || self.reads_only_streams(&mut left))
        {
            return Ok(grafted(right, left).filtered(conditions));
        }
        Ok(Logical::Join(Box::new(logical::Join { left, right, is_preserved: preserved, conditions, domain: None })))
    }

    fn reads_only_streams(&self, plan: &mut Logical) -> bool {
        match plan {
            Logical::Scan { table, .. } => self.catalog[table].is_stream,
            Logical::OneRow | Logical::Aggregate { .. } | Logical::Distinct(_) => false,
            _ => plan.parts().inputs.into_iter().all(|input| self.reads_only_streams(input)),
        }
    }

    /// Gives what the join shows, and its conditions. A full join's shared columns are computed, in `merged`.
    fn using(
        &mut self,
        mut sides: [Scope; 2],
        constraint: &JoinConstraint,
        preserved: Preserved,
        merged: &mut Vec<(logical::Variable, Scalar)>,
    ) -> Result<(Scope, Vec<Scalar>)> {
        let names: Vec<Ident> = match constraint {
            JoinConstraint::Using(names) => {
                names.iter().filter_map(|name| name.0.last()?.as_ident().cloned()).collect()
            }
            _ => {
                let [left, right] = sides.each_ref().map(|side| side.0.iter().filter(|entry| entry.is_in_star));
                let common = left.filter(|own| right.clone().any(|other| is_named(&own.name, &other.name)));
                common.map(|entry| Ident::new(&entry.name)).collect()
            }
        };
        // Views have always had `*` leave these columns where they are.
        let stays_in_place =
            self.purpose != Purpose::AdHoc && preserved == INNER && *constraint != JoinConstraint::Natural;
        let mut shared = Vec::new();
        let mut conditions = Vec::new();
        for name in &names {
            let [left, right] = &mut sides;
            let left = shared_entry(left, name, "left")?;
            let right = shared_entry(right, name, "right")?;
            let columns = [left.variable, right.variable].map(Term::column);
            conditions.extend(self.conditions("USING", &Term::call("=", columns.clone()))?);
            right.is_plain = false;
            if stays_in_place {
                let is_right_first = left.is_in_star
                    && right.table.as_ref().map(|table| table.to_lowercase())
                        < left.table.as_ref().map(|table| table.to_lowercase());
                left.is_in_star &= !is_right_first;
                right.is_in_star &= is_right_first;
                continue;
            }
            let variable = match preserved {
                INNER | LEFT => left.variable,
                RIGHT => right.variable,
                _ => {
                    let (variable, _) = *merged.push_mut(self.held(&Term::call("coalesce", columns))?);
                    self.variables.set_alias(variable, Some(left.name.clone()));
                    variable
                }
            };
            shared.push(Entry { is_in_row: false, ..Entry::new(&left.name, variable) });
            left.is_plain = false;
            for entry in
                sides.iter_mut().flat_map(|side| &mut side.0).filter(|entry| is_named(&entry.name, &name.value))
            {
                entry.is_in_star &= entry.is_plain;
            }
        }
        Ok((Scope(shared).beside(&sides[0]).beside(&sides[1]), conditions))
    }

    /// With `pads`, a function that has no rows gives one of NULLs.
    fn factor(&mut self, factor: &'a TableFactor, earlier: &Scope, pads: bool) -> Result<Input> {
        let (input, alias) = match factor {
            _ if is_function(factor) => {
                return self.within(earlier.clone(), "FROM", |binder| binder.table_function(factor, pads));
            }
            TableFactor::Table { name, args: Some(arguments), alias, .. } => {
                (self.time_window(name, &arguments.args)?, alias)
            }
            TableFactor::Table { name, alias, .. } => {
                let name = name.0.last().and_then(|part| part.as_ident()).expect("a table's name has been checked");
                (self.table(name)?, alias)
            }
            TableFactor::Derived { lateral, subquery, alias, .. } => {
                let visible = if *lateral { earlier.clone() } else { Scope::default() };
                let rows = self.within(visible, "FROM", |binder| binder.query(subquery))?;
                (self.table_of(rows)?, alias)
            }
            TableFactor::NestedJoin { table_with_joins, alias } => {
                let mut input = self.joined(table_with_joins, earlier)?;
                if alias.is_some() {
                    input.scope.0.retain(|entry| entry.is_in_star);
                    input.scope.0.iter_mut().for_each(|entry| (entry.is_plain, entry.is_in_row) = (true, true));
                    let columns = input.plan.columns();
                    input.plan = input.plan.narrowed(&columns);
                }
                (input, alias)
            }
            _ => unreachable!("any other table has been refused"),
        };
        match alias {
            Some(alias) => self.aliased(input, alias),
            None => Ok(input),
        }
    }

    pub(super) fn table(&mut self, name: &Ident) -> Result<Input> {
        self.count_part()?;
        if let Some(input) = self.cte(&name.value)? {
            return Ok(input);
        }
        let folded = name.value.to_lowercase();
        let Some(table) = self.catalog.get(&folded) else {
            return Err(Problem::new(format!("`{}` cannot be read here", name.value), "use only the record's columns")
                .at(name.span));
        };
        let columns = Vec::from_iter(table.columns.iter().map(|column| self.variables.add(column.ty.clone().into())));
        let entries = table.columns.iter().zip(&columns).enumerate().map(|(place, (column, &variable))| {
            let is_built_in = place >= columns.len() - table.built_in;
            if is_built_in { Entry::unlisted(&column.name, variable) } else { Entry::new(&column.name, variable) }
        });
        let scope = self.named(Scope(entries.collect()), &name.value);
        let key = table.key.iter().map(|&place| columns[place]).collect();
        Ok(Input { plan: Logical::Scan { table: folded, columns, key }, scope, order: Vec::new() })
    }

    pub(super) fn named(&mut self, mut scope: Scope, table: &str) -> Scope {
        for entry in &mut scope.0 {
            entry.table = Some(table.to_owned());
            self.variables.set_table(entry.variable, table);
        }
        scope
    }

    pub(super) fn aliased(
        &mut self,
        Input { mut plan, mut scope, mut order }: Input,
        alias: &TableAlias,
    ) -> Result<Input> {
        let listed = Vec::from_iter(scope.0.iter_mut().filter(|entry| entry.is_in_star));
        if alias.columns.len() > listed.len() {
            let message = format!(
                "`{}` is given {} names, and has {} columns",
                alias.name.value,
                alias.columns.len(),
                listed.len()
            );
            return Err(Problem::new(message, "name no more than it has")
                .with_code(sqlstate::BAD_COLUMN_REFERENCE)
                .at(alias.name.span));
        }
        let mut items = Vec::from_iter(plan.columns().into_iter().map(|column| (column, Scalar::from(column.expr()))));
        for (entry, column) in listed.into_iter().zip(&alias.columns) {
            let renamed = self.variables.like(entry.variable);
            self.variables.set_alias(renamed, Some(column.name.value.clone()));
            items.iter_mut().filter(|(own, _)| *own == entry.variable).for_each(|(own, _)| *own = renamed);
            for key in &mut order {
                key.expr = logical::substituted(std::mem::take(&mut key.expr), &|own| {
                    (own == entry.variable).then(|| renamed.expr())
                });
            }
            *entry = Entry::new(&column.name.value, renamed);
        }
        if !alias.columns.is_empty() {
            plan = plan.projected(items);
        }
        Ok(Input { plan, scope: self.named(scope, &alias.name.value), order })
    }
}

fn shared_entry<'s>(side: &'s mut Scope, name: &Ident, which: &str) -> Result<&'s mut Entry> {
    let missing = || {
        Problem::new(format!("the join's {which} side has no column `{}`", name.value), "write the equalities after ON")
            .with_code(sqlstate::UNKNOWN_COLUMN)
            .at(name.span)
    };
    let place = side.find(None, name)?.ok_or_else(missing)?;
    Ok(&mut side.0[place])
}

/// Two tables can share a name only if their columns tell them apart.
fn beside(left: &Scope, right: &Scope, written: &TableFactor) -> Result<Scope> {
    let mut tables = Vec::from_iter(right.0.iter().filter_map(|entry| entry.table.as_deref()));
    tables.dedup();
    for table in tables {
        let [own, other] = [left, right].map(|side| side.row_of(table));
        if own.iter().any(|own| other.iter().any(|other| own.name == other.name)) && table != "unnest" {
            let problem = Problem::new(format!("two tables go by `{table}`"), "give one an alias");
            return Err(problem.with_code(sqlstate::DUPLICATE_ALIAS).at(written.span()));
        }
    }
    Ok(left.beside(right))
}
