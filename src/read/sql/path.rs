//! Chooses how a scan finds its rows: by key, by a range of keys, through an index, or by reading them all.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::index_only::IndexOnly;
use crate::plan::{Index, Plan, Relation, SortKey};
use crate::row::packed::{self, AFTER, NULL};
use crate::sql::adhoc::{Scalar, Scan, Test};

/// Past this, a further column's values no longer multiply the ranges.
const MAX_RANGES: usize = 10_000;

/// The packed values that a column can have in the rows that are needed.
#[derive(Clone)]
pub struct Domain {
    /// In order, each once.
    values: Option<Vec<Vec<u8>>>,
    range: Range<Vec<u8>>,
}

impl Default for Domain {
    fn default() -> Self {
        Self { values: None, range: Vec::new()..vec![AFTER] }
    }
}

impl Domain {
    pub fn only(&mut self, mut values: Vec<Vec<u8>>) {
        values.sort_unstable();
        values.dedup();
        values.retain(|value| self.has(value));
        self.values = Some(values);
    }

    pub fn within(&mut self, range: Range<Vec<u8>>) {
        let own = std::mem::take(&mut self.range);
        self.range = own.start.max(range.start)..own.end.min(range.end);
        if let Some(values) = &mut self.values {
            values.retain(|value| self.range.contains(value));
        }
    }

    fn has(&self, value: &Vec<u8>) -> bool {
        self.range.contains(value) && self.values.as_ref().is_none_or(|values| values.binary_search(value).is_ok())
    }

    fn is_single(&self) -> bool {
        self.values.as_ref().is_some_and(|values| values.len() <= 1)
    }

    /// Whether it leaves out more than NULL.
    fn is_narrow(&self) -> bool {
        !self.range.start.is_empty() || self.range.end.as_slice() < [NULL].as_slice()
    }
}

/// By the relation's columns.
pub type Domains = BTreeMap<usize, Domain>;

/// Values that stand for a constraint's own, which may not be known until the query runs.
pub fn likely_domains(scan: &Scan, has_join_keys: bool) -> Domains {
    let mut domains = Domains::new();
    let [one, two] = [1, 2].map(packed::integer);
    for constraint in &scan.constraints {
        let domain = domains.entry(constraint.column).or_default();
        match &constraint.test {
            Test::JoinKey(_) if !has_join_keys => {}
            Test::OneOf(values) if values.len() == 1 => domain.only(vec![one.clone()]),
            Test::IsNull => domain.only(vec![vec![NULL]]),
            Test::OneOf(_) | Test::ElementOf(_) | Test::InSubquery(_) | Test::JoinKey(_) => {
                domain.only(vec![one.clone(), two.clone()])
            }
            Test::Like(Scalar::Constant(pattern)) if pattern.to_string().starts_with(['%', '_', '\\']) => {}
            Test::Above { .. } | Test::Below { .. } | Test::Like(_) => domain.within(one.clone()..vec![NULL]),
            Test::IsNotNull => domain.within(Vec::new()..vec![NULL]),
        }
    }
    domains
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Direction {
    Forward,
    Backward,
}

pub struct Path<'a> {
    pub index: Option<&'a Index>,
    /// Of the index's entries, or of the table's keys. They are in order, and do not overlap.
    pub ranges: Vec<Range<Vec<u8>>>,
    /// The columns that narrow it.
    pub narrowed_by: Vec<usize>,
    /// How many of those have their values listed.
    listed: usize,
    /// Whether each range is one whole key of the table.
    pub is_by_key: bool,
    /// Whether it reads nothing but the index.
    pub is_index_only: bool,
    /// The way to read it for the order that is wanted, if it has that order.
    pub direction: Option<Direction>,
}

pub fn after(prefix: &[u8]) -> Vec<u8> {
    [prefix, &[AFTER]].concat()
}

impl<'a> Path<'a> {
    /// The path by the table's own key.
    pub fn by_key(relation: &'a Relation, domains: &Domains, order: &[SortKey]) -> Self {
        Self::new(relation, None, domains, order)
    }

    /// This one, unless a built index narrows the scan more, or as much and has its order, or else all its columns.
    pub fn or_index(self, plan: &'a Plan, scan: &Scan, domains: &Domains, is_built: impl Fn(&Index) -> bool) -> Self {
        if self.is_by_key {
            return self;
        }
        let relation = &plan.relations[scan.relation];
        let merit = |path: &Self| (path.listed, path.narrowed_by.len(), path.direction.is_some(), path.is_index_only);
        let paths = relation.indexes.iter().filter(|index| is_built(index)).map(|index| Self {
            is_index_only: IndexOnly::new(plan, relation, index, &scan.columns).is_some(),
            ..Self::new(relation, Some(index), domains, &scan.order)
        });
        paths.fold(self, |best, path| if merit(&path) > merit(&best) { path } else { best })
    }

    /// That of its index, among the relation's.
    pub fn index_place(&self, relation: &Relation) -> Option<usize> {
        let index = self.index?;
        relation.indexes.iter().position(|own| own.store == index.store)
    }

    fn new(relation: &Relation, index: Option<&'a Index>, domains: &Domains, order: &[SortKey]) -> Self {
        let table = relation.table.as_ref().expect("only tables are scanned");
        let indexed = index.map_or(&[][..], |index| &index.columns);
        let columns = [indexed, table.key.as_deref().unwrap_or_default()].concat();
        let mut prefixes = vec![Vec::new()];
        let mut narrowed_by = Vec::new();
        let mut last = Domain::default().range;
        let mut listed = 0;
        for (column, domain) in columns.iter().map_while(|column| Some((*column, domains.get(column)?))) {
            let Some(values) = domain.values.as_ref().filter(|values| prefixes.len() * values.len() <= MAX_RANGES)
            else {
                last = domain.range.clone();
                narrowed_by.extend(domain.is_narrow().then_some(column));
                break;
            };
            prefixes = prefixes
                .iter()
                .flat_map(|prefix| values.iter().map(move |value| [&prefix[..], value].concat()))
                .collect();
            narrowed_by.push(column);
            listed += 1;
        }
        let range = |prefix: Vec<u8>| [&prefix[..], &last.start].concat()..[&prefix[..], &last.end].concat();
        Self {
            index,
            ranges: prefixes.into_iter().map(range).filter(|range| range.start < range.end).collect(),
            narrowed_by,
            listed,
            is_by_key: index.is_none() && table.key.is_some() && listed == columns.len(),
            is_index_only: false,
            direction: direction(&columns, table.has_unique_key(), domains, order),
        }
    }
}

/// How to read entries that are sorted by `columns`, so that they are in `order`.
fn direction(columns: &[usize], is_unique: bool, domains: &Domains, order: &[SortKey]) -> Option<Direction> {
    let mut settled =
        Vec::from_iter(domains.iter().filter(|(_, domain)| domain.is_single()).map(|(column, _)| *column));
    let mut is_descending = None;
    for key in order {
        if settled.contains(&key.column) {
            continue;
        }
        let Some(&next) = columns.iter().find(|column| !settled.contains(column)) else {
            if is_unique {
                break;
            }
            return None;
        };
        // NULL is packed as the greatest value.
        let has_null = domains.get(&key.column).is_none_or(|domain| domain.has(&vec![NULL]));
        let places_null = key.nulls_first == key.descending || !has_null;
        if next != key.column || !places_null || *is_descending.get_or_insert(key.descending) != key.descending {
            return None;
        }
        settled.push(next);
    }
    (!order.is_empty()).then_some(if is_descending == Some(true) { Direction::Backward } else { Direction::Forward })
}
