//! Which names are CTEs, and how many tables a query reads through them.

use sqlparser::ast::{Ident, Query};

/// The CTEs in scope during a walk of a query. One is in scope only after its own definition.
#[derive(Default)]
pub struct Ctes(Vec<Scope>);

struct Scope {
    names: Vec<String>,
    /// How many tables each of the CTEs defined so far reads.
    defined: Vec<usize>,
    /// How many tables the query's body reads.
    reads: usize,
}

impl Ctes {
    pub fn enter(&mut self, query: &Query) {
        let names = query.with.iter().flat_map(|with| &with.cte_tables).map(|cte| cte.alias.name.value.to_lowercase());
        self.0.push(Scope { names: names.collect(), defined: Vec::new(), reads: 0 });
    }

    pub fn leave(&mut self) {
        let reads = self.0.pop().map_or(0, |scope| scope.reads);
        // A query's first children are its CTEs, in order.
        match self.0.last_mut() {
            Some(scope) if scope.defined.len() < scope.names.len() => scope.defined.push(reads),
            Some(scope) => scope.reads += reads,
            None => {}
        }
    }

    pub fn contains(&self, name: &Ident) -> bool {
        self.reads_of(name).is_some()
    }

    fn reads_of(&self, name: &Ident) -> Option<usize> {
        let mut defined = self.0.iter().rev().flat_map(|scope| scope.names.iter().zip(&scope.defined));
        defined.find(|(known, _)| **known == name.value.to_lowercase()).map(|(_, reads)| *reads)
    }

    /// Counts a use of `name`, and gives how many tables the queries around it now read.
    pub fn count_read(&mut self, name: &Ident) -> usize {
        let reads = self.reads_of(name).unwrap_or(1);
        if let Some(scope) = self.0.last_mut() {
            scope.reads += reads;
        }
        self.0.iter().map(|scope| scope.reads).sum()
    }
}
