//! The columns that FROM shows. Names match in any letter case, and an exact match wins.

use sqlparser::ast::Ident;

use crate::sql::binding::typed::Result;
use crate::sql::logical::{Variable, VariableSet};
use crate::sql::{Problem, sqlstate};

#[derive(Clone)]
pub struct Entry {
    pub table: Option<String>,
    pub name: String,
    pub variable: Variable,
    /// Whether its name alone finds it. `USING` leaves that to one column of two.
    pub is_plain: bool,
    pub is_in_star: bool,
    /// Whether `table.*` has it.
    pub is_in_row: bool,
    /// Whether an outer join can make its table's whole row NULL.
    pub is_padded: bool,
}

impl Entry {
    pub fn new(name: &str, variable: Variable) -> Self {
        Self {
            table: None,
            name: name.to_owned(),
            variable,
            is_plain: true,
            is_in_star: true,
            is_in_row: true,
            is_padded: false,
        }
    }

    /// One that only its name finds.
    pub fn unlisted(name: &str, variable: Variable) -> Self {
        Self { is_in_star: false, is_in_row: false, ..Self::new(name, variable) }
    }

    fn is_of(&self, table: &str) -> bool {
        self.table.as_ref().is_some_and(|own| is_named(own, table))
    }
}

pub fn is_named(name: &str, other: &str) -> bool {
    name.chars().flat_map(char::to_lowercase).eq(other.chars().flat_map(char::to_lowercase))
}

/// The one of these, which have a name in some letter case, that it means. Several with one `meaning` count as one.
pub fn best_match<T, M: PartialEq>(
    mut found: Vec<T>,
    wanted: &Ident,
    spelling: impl Fn(&T) -> &str,
    meaning: impl Fn(&T) -> M,
) -> Result<Option<T>> {
    if found.iter().any(|candidate| spelling(candidate) == wanted.value) {
        found.retain(|candidate| spelling(candidate) == wanted.value);
    }
    if found.iter().any(|candidate| meaning(candidate) != meaning(&found[0])) {
        let problem = Problem::new(
            format!("`{}` is ambiguous, since several columns have that name", wanted.value),
            "put its table's name before it, or rename one with AS",
        );
        return Err(problem.with_code(sqlstate::AMBIGUOUS_COLUMN).at(wanted.span));
    }
    Ok(found.into_iter().next())
}

#[derive(Clone, Default)]
pub struct Scope(pub Vec<Entry>);

impl Scope {
    /// The entry's place.
    pub fn find(&self, table: Option<&str>, name: &Ident) -> Result<Option<usize>> {
        let is_candidate = |entry: &Entry| {
            table.map_or(entry.is_plain, |table| entry.is_of(table)) && is_named(&entry.name, &name.value)
        };
        let found = Vec::from_iter(self.0.iter().enumerate().filter(|(_, entry)| is_candidate(entry)));
        Ok(best_match(found, name, |(_, entry)| &entry.name, |(_, entry)| entry.variable)?.map(|(place, _)| place))
    }

    pub fn has_table(&self, table: &str) -> bool {
        self.0.iter().any(|entry| entry.is_of(table))
    }

    /// What `table.*` stands for.
    pub fn row_of(&self, table: &str) -> Vec<Entry> {
        self.0.iter().filter(|entry| entry.is_in_row && entry.is_of(table)).cloned().collect()
    }

    pub fn variables(&self) -> VariableSet {
        self.0.iter().map(|entry| entry.variable).collect()
    }

    pub fn beside(&self, other: &Self) -> Self {
        Self([&self.0[..], &other.0].concat())
    }
}
