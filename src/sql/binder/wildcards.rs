//! `*`, `table.*` and `struct.*`, with their options.

use sqlparser::ast::{
    ExcludeSelectItem, Ident, RenameSelectItem, SelectItemQualifiedWildcardKind, WildcardAdditionalOptions,
};

use super::Binder;
use super::scope::{Entry, is_named};
use super::select::Item;
use super::term::{Place, Term};
use crate::row::Type;
use crate::sql::binding::sql_type::SqlType;
use crate::sql::binding::typed::Result;
use crate::sql::{Problem, sqlstate};
use crate::topology::did_you_mean;

impl<'a> Binder<'a> {
    pub(super) fn wildcard(
        &mut self,
        owner: Option<&'a SelectItemQualifiedWildcardKind>,
        options: &'a WildcardAdditionalOptions,
    ) -> Result<Vec<Item>> {
        let span = options.wildcard_token.0.span;
        let of_entry = |entry: &Entry| Item {
            term: Term::Column(entry.variable, Place(span)),
            name: entry.name.clone(),
            is_aliased: false,
        };
        let mut items = match owner {
            None if self.level().scope.0.is_empty() => {
                return Err(Problem::new("`*` has no table", "add `FROM name`").with_code(sqlstate::SYNTAX).at(span));
            }
            None => self.level().scope.0.iter().filter(|entry| entry.is_in_star).map(of_entry).collect(),
            Some(SelectItemQualifiedWildcardKind::ObjectName(name)) => {
                let path = Vec::from_iter(name.0.iter().filter_map(|part| part.as_ident()));
                let mut rows = self.levels.iter().rev().map(|level| level.scope.row_of(&path[0].value));
                match rows.find(|row| path.len() == 1 && !row.is_empty()) {
                    Some(row) => row.iter().map(of_entry).collect(),
                    None => self.path(&path).and_then(|value| self.fields(&value))?,
                }
            }
            Some(SelectItemQualifiedWildcardKind::Expr(expr)) => {
                self.resolve(expr).and_then(|value| self.fields(&value))?
            }
        };
        if options.opt_ilike.is_some() || options.opt_alias.is_some() {
            return Err(Problem::unsupported("`*` with ILIKE or an alias", "name the columns").at(span));
        }
        let excluded = match &options.opt_exclude {
            Some(ExcludeSelectItem::Single(name)) => std::slice::from_ref(name),
            Some(ExcludeSelectItem::Multiple(names)) => names,
            None => &[],
        };
        let excepted = options
            .opt_except
            .iter()
            .flat_map(|list| [&list.first_element].into_iter().chain(&list.additional_elements));
        for name in excluded.iter().filter_map(|name| name.0.last()?.as_ident()).chain(excepted) {
            let is_unlisted =
                self.level().scope.0.iter().any(|entry| !entry.is_in_star && is_named(&entry.name, &name.value));
            match place_of(&items, name) {
                Ok(place) => _ = items.remove(place),
                Err(_) if is_unlisted => {}
                Err(problem) => return Err(problem),
            }
        }
        for replaced in options.opt_replace.iter().flat_map(|replace| &replace.items) {
            let place = place_of(&items, &replaced.column_name)?;
            items[place] = Item {
                term: self.resolve(&replaced.expr)?,
                name: replaced.column_name.value.clone(),
                is_aliased: true,
            };
        }
        let renamed = match &options.opt_rename {
            Some(RenameSelectItem::Single(pair)) => std::slice::from_ref(pair),
            Some(RenameSelectItem::Multiple(pairs)) => pairs,
            None => &[],
        };
        for pair in renamed {
            let place = place_of(&items, &pair.ident)?;
            items[place].name.clone_from(&pair.alias.value);
            items[place].is_aliased = true;
        }
        Ok(items)
    }

    fn fields(&mut self, value: &Term) -> Result<Vec<Item>> {
        let SqlType::Composite(Type::Struct(fields)) = self.typed(value)?.0.ty else {
            return Err(Problem::new("`.*` takes a table or a struct", "name the value itself").at(value.span()));
        };
        let item =
            |name: String| Item { term: Term::call("[]", [value.clone(), Term::text(&name)]), name, is_aliased: true };
        Ok(fields.into_iter().map(|field| item(field.name)).collect())
    }
}

fn place_of(items: &[Item], name: &Ident) -> Result<usize> {
    let names = items.iter().map(|item| item.name.as_str());
    crate::row::find_name(names.clone(), &name.value).ok_or_else(|| {
        let problem = Problem::new(format!("unknown column `{}`", name.value), did_you_mean(&name.value, names));
        problem.with_code(sqlstate::UNKNOWN_COLUMN).at(name.span)
    })
}
