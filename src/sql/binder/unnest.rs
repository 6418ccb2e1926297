//! `UNNEST` and the other functions that give rows, in FROM and in SELECT.

use datafusion_expr::Expr;
use sqlparser::ast::{self, Spanned, TableFactor};

use super::scope::{Entry, Scope};
use super::term::{Place, Term};
use super::typing::{Hoisted, call};
use super::{Binder, Input};
use crate::row::Type;
use crate::sql::Problem;
use crate::sql::binding::sql_type::SqlType;
use crate::sql::binding::typed::{Result, Typed};
use crate::sql::functions::registry;
use crate::sql::logical::{Logical, Scalar, Unnest, Variable};
use crate::sql::syntax::build::{function_name, plain_arguments};

/// Whether a plan reads no table, and takes its one row through nothing that needs the others.
pub fn is_from_one_row(plan: &Logical) -> bool {
    match plan {
        Logical::OneRow => true,
        Logical::Project(input, _) | Logical::Filter(input, _) => is_from_one_row(input),
        Logical::Unnest(unnest) => is_from_one_row(&unnest.input),
        _ => false,
    }
}

/// Such a plan, run on each row of `base`, whose columns come first.
pub fn grafted(plan: Logical, base: Logical) -> Logical {
    match plan {
        Logical::Project(input, items) => {
            let carried = base.columns().into_iter().map(|column| (column, Scalar::from(column.expr())));
            let items = carried.chain(items).collect();
            grafted(*input, base).projected(items)
        }
        Logical::Filter(input, conditions) => grafted(*input, base).filtered(conditions),
        Logical::Unnest(unnest) => Logical::Unnest(Box::new(Unnest { input: grafted(unnest.input, base), ..*unnest })),
        _ => base,
    }
}

fn has_unnest(term: &Term) -> bool {
    term.has(|part| matches!(part, Term::Unnest(_)))
}

impl<'a> Binder<'a> {
    /// A variable for an array's elements, and the array.
    fn elements(&mut self, array: Typed, written: &Term) -> Result<(Variable, Expr)> {
        let is_untyped = array.is_untyped();
        let array = array.stored()?;
        let Some(element) = array.ty.element().cloned() else {
            let hint = match array.ty {
                SqlType::Json => "for JSON, write `json_array_elements(...)`",
                _ => "for a map, unnest `map_entries(...)`",
            };
            return Err(
                Problem::new(format!("`UNNEST` takes an array, and this is {}", array.ty), hint).at(written.span())
            );
        };
        let element = if is_untyped {
            self.variables.holding(Typed::null(SqlType::Unknown)?)?.0
        } else {
            self.variables.add(element)
        };
        Ok((element, array.expr))
    }

    /// Gives a row for each element of what the terms unnest, and makes them read that. Arrays go side by side.
    pub(super) fn with_unnests(&mut self, mut plan: Logical, terms: &mut [&mut Term]) -> Result<Logical> {
        if !terms.iter().any(|term| has_unnest(term)) {
            return Ok(plan);
        }
        // What does not depend on an element is computed once.
        let is_computed_once = |term: &Term| {
            matches!(term, Term::Call(..)) && !has_unnest(term) && !term.has(|part| matches!(part, Term::Output(_)))
        };
        let mut hoisted = Hoisted::new();
        for term in terms.iter_mut().filter(|term| is_computed_once(term)) {
            **term = Term::column(hoisted.push_mut(self.held(term)?).0);
        }
        while terms.iter().any(|term| has_unnest(term)) {
            let mut found: Vec<(Term, (Variable, Expr))> = Vec::new();
            let mut element_of = |part: &Term| {
                let Term::Unnest(array) = part else { return Ok(None) };
                if has_unnest(array) {
                    return Ok(None);
                }
                if let Some((_, (element, _))) = found.iter().find(|(known, _)| known == &**array) {
                    return Ok(Some(Term::column(*element)));
                }
                let value = self.plain(array, &mut hoisted)?;
                let (_, (element, _)) = found.push_mut((Term::clone(array), self.elements(value, array)?));
                Ok(Some(Term::column(*element)))
            };
            terms.iter_mut().try_for_each(|term| term.replace(&mut element_of))?;
            plan = plan
                .extended(std::mem::take(&mut hoisted))
                .unnested(found.into_iter().map(|(_, array)| array).collect());
        }
        Ok(plan)
    }

    pub(super) fn table_function(&mut self, factor: &'a TableFactor, pads: bool) -> Result<Input> {
        let unnamed = |arguments| {
            plain_arguments(arguments)
                .ok_or_else(|| Problem::unsupported("a named argument", "give it by its place").at(factor.span()))
        };
        let (name, arguments, alias, has_ordinal): (String, Vec<&ast::Expr>, _, _) = match factor {
            TableFactor::UNNEST { array_exprs, alias, with_ordinality, .. } => {
                ("unnest".to_owned(), array_exprs.iter().collect(), alias, *with_ordinality)
            }
            TableFactor::Function { name, args, alias, with_ordinality, .. } => {
                (function_name(name), unnamed(args)?, alias, *with_ordinality)
            }
            TableFactor::Table { name, args: Some(list), alias, with_ordinality, .. } => {
                (function_name(name), unnamed(&list.args)?, alias, *with_ordinality)
            }
            _ => unreachable!("it is a function"),
        };
        let arguments = self.resolve_all(arguments)?;
        let arrays = match name.as_str() {
            "unnest" => arguments
                .into_iter()
                .map(|array| if let Term::Unnest(series) = array { *series } else { array })
                .collect(),
            _ if registry::gives_rows(&name) => vec![Term::Call(name.clone(), arguments, Place(factor.span()))],
            _ => vec![Term::call("make_array", [Term::Call(name.clone(), arguments, Place(factor.span()))])],
        };
        let mut hoisted = Hoisted::new();
        let mut unnest = Unnest { input: Logical::OneRow, arrays: Vec::new(), ordinal: None };
        let mut lengths = Vec::new();
        for array in &arrays {
            let value = self.plain(array, &mut hoisted)?;
            unnest.arrays.push(self.elements(value.clone(), array)?);
            lengths.push(value);
        }
        let elements = Vec::from_iter(unnest.arrays.iter().map(|(element, _)| *element));
        if has_ordinal {
            let lengths = lengths.into_iter().map(|array| call("array_length", [array])).collect::<Result<Vec<_>>>()?;
            let numbers =
                call("range", [Typed::integer(1), call("+", [call("greatest", lengths)?, Typed::integer(1)])?])?;
            unnest.ordinal = Some(unnest.arrays.push_mut(self.elements(numbers, &arrays[0])?).0);
        }
        if pads {
            // Beside an array of one element, an empty one gives NULL.
            unnest.arrays.push(self.elements(call("make_array", [Typed::integer(0)])?, &arrays[0])?);
        }
        let ordinal = unnest.ordinal;
        unnest.input = Logical::OneRow.extended(hoisted);
        let names_given = alias.as_ref().map_or(0, |alias| alias.columns.len());
        let table = alias.as_ref().map_or(&name, |alias| &alias.name.value);
        let mut input = self.function_columns(
            Logical::Unnest(Box::new(unnest)),
            &elements,
            (&name, table),
            names_given > 1 + usize::from(has_ordinal),
        )?;
        if let Some(ordinal) = ordinal {
            self.variables.set_alias(ordinal, Some("ordinality".to_owned()));
            input.scope.0.push(Entry::new("ordinality", ordinal));
        }
        match alias {
            Some(alias) => self.aliased(input, alias),
            None => Ok(Input { scope: self.named(input.scope, &name), ..input }),
        }
    }

    /// A function's one column goes by its table's name. A struct's fields are columns, if they are given names.
    fn function_columns(
        &mut self,
        plan: Logical,
        elements: &[Variable],
        (function, table): (&str, &str),
        has_several_names: bool,
    ) -> Result<Input> {
        let [element] = *elements else {
            return Ok(Input {
                plan,
                scope: Scope(elements.iter().map(|&element| Entry::new(function, element)).collect()),
                order: Vec::new(),
            });
        };
        let mut entries = Vec::new();
        let mut computed = Vec::new();
        match self.variables.ty(element).clone() {
            SqlType::Composite(Type::Struct(fields)) if has_several_names || function.contains("_each") => {
                for field in fields {
                    let value = self.held(&Term::call("[]", [Term::column(element), Term::text(&field.name)]))?;
                    entries.push(Entry::new(&field.name, computed.push_mut(value).0));
                }
            }
            _ if function.contains("_array_elements") => {
                entries.extend([Entry::new("value", element), Entry::unlisted(table, element)])
            }
            _ => entries.push(Entry::new(table, element)),
        }
        for entry in entries.iter().filter(|entry| entry.is_in_star && entry.name != "unnest") {
            self.variables.set_alias(entry.variable, Some(entry.name.clone()));
        }
        Ok(Input { plan: plan.extended(computed), scope: Scope(entries), order: Vec::new() })
    }
}
