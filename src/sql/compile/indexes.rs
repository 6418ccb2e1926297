//! Gives tables their indexes.
//!
//! An index reads its table after the store, as a scan does, and only what is stored anyway. So it changes no other
//! step's stores or clocks.

use std::collections::BTreeSet;

use sha2::{Digest, Sha256};
use typed_index_collections::TiVec;

use crate::plan::{INDEX_INFIX, Index, Indexing, InternalTopics, Lineage, Op, Relation, RelationId, Table};
use crate::row::Column;
use crate::sql::Problem;
use crate::sql::graph::{Draft, Graph};
use crate::state::{Expiry, Namespace, TimeField};
use crate::topology::{IndexError, View, resolve_indexes};

/// Few, since a changelog's name must also hold the application's and the table's.
const SIGNATURE_BYTES: usize = 5;

/// An index that has no step yet.
pub struct DeclaredIndex<'a> {
    pub table: RelationId,
    /// It has the table's build.
    pub lineage: &'a Lineage,
    pub columns: Vec<usize>,
}

/// The places of each index's columns.
pub fn indexes_of_view(
    view: &View,
    columns: &[Column],
    table: Option<&Table>,
) -> Result<Vec<Vec<usize>>, Vec<Problem>> {
    let Some(first) = view.indexes.iter().flatten().next() else { return Ok(Vec::new()) };
    let problem = match table {
        None => Problem::new(
            "only a table can have indexes, and this view is a stream",
            "a stream's rows are not stored; remove `indexes`",
        ),
        // Its store passes on the changes of only one row of each key.
        Some(table) if table.key.is_some() && (table.may_collide || table.may_share_any_key) => Problem::new(
            "this view cannot have indexes, since rows of a FULL JOIN can share a key",
            "index the tables that it joins, or a view that groups its rows",
        ),
        Some(_) => {
            let to_problem = |IndexError { span, message, hint }| Problem::new(message, hint).in_file(&span);
            return resolve_indexes(&view.indexes, columns)
                .map_err(|errors| errors.into_iter().map(to_problem).collect());
        }
    };
    Err(vec![problem.in_file(&first.span)])
}

/// Call once every relation has its steps.
pub fn add_indexes(
    declared: &[DeclaredIndex],
    relations: &mut TiVec<RelationId, Relation>,
    graph: &mut Graph,
    topics: &mut InternalTopics,
) {
    let mut taken = BTreeSet::from_iter(relations.iter().map(|relation| relation.name.to_lowercase()));
    for DeclaredIndex { table: owner, lineage, columns } in declared {
        let relation = &mut relations[*owner];
        let table = relation.table.as_ref().expect("only a table's indexes are accepted");
        let input = *table.steps.last().unwrap_or(&table.stored_by);
        let stored_by = &mut graph.steps[table.stored_by];
        let (table_store, row_key) = stored_by.store_and_key().expect("a table's rows are in a keyed store");
        let expiry = stored_by.expiries.iter().find(|expiry| expiry.store == table_store).copied();

        let names = Vec::from_iter(columns.iter().map(|&column| relation.columns[column].name.as_str()));
        let signature = signature_of(&names);
        let (epoch, needs_backfill) = lineage.index_start(&relation.name, &signature);
        let mut id = format!("{}{INDEX_INFIX}{signature}", lineage.name_in(&relation.name, epoch));
        if epoch > 0 {
            id += &format!(".e{epoch}");
        }
        let namespace = if expiry.is_some() { Namespace::expiring(&id) } else { Namespace::of(&id) };
        let store = namespace.store(0);
        topics.add_changelog(*owner, &id, expiry.is_some());
        // An entry expires with its row: by the same column, and by the same step's watermark.
        if let Some(expiry) = expiry {
            let TimeField::Key(place) = expiry.place else { unreachable!("a table's rows expire by their key") };
            stored_by.expiries.push(Expiry { store, place: TimeField::Key(columns.len() + place), ..expiry });
        }

        let name = unused_name(&format!("{}_{}_idx", relation.name, names.join("_")), &mut taken);
        let index = Index { name, columns: columns.clone(), store, signature, id, needs_backfill };
        let entry = columns.iter().map(|&column| relation.usage.columns[column].0).chain(row_key).collect();
        relation.indexes.push(index.clone());
        graph.add(Draft::Op(Op::Index(Indexing { index, entry })), vec![input], Vec::new(), *owner);
    }
}

/// By names, since a source's columns move when it gains others.
fn signature_of(columns: &[&str]) -> String {
    let list = serde_json::to_vec(columns).expect("names are plain data");
    hex::encode(&Sha256::digest(list)[..SIGNATURE_BYTES])
}

/// Adds a number if it must. `taken` is in lower case.
fn unused_name(wanted: &str, taken: &mut BTreeSet<String>) -> String {
    let mut name = wanted.to_owned();
    let mut number = 0;
    while !taken.insert(name.to_lowercase()) {
        number += 1;
        name = format!("{wanted}{number}");
    }
    name
}
