//! The tables that the catalog's views and functions read.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Int32Array, Int64Array, ListArray, StringArray, new_empty_array};
use arrow::datatypes::Int32Type;

use super::classes::{Class, Kind};
use super::definitions::CATALOG;
use super::names::SCHEMAS;
use super::quoting::quoted;
use super::types::{self, CATALOG_OIDS, PgType};
use crate::plan::{Relation, RelationId};
use crate::row::{Column, Type};

const HEAP_OID: i64 = 2;
const BTREE_OID: i64 = 403;

type Contents = (Vec<Column>, Vec<ArrayRef>);

/// A table that the catalog's views read. `relations` are the tables that the client may read; each has its place in
/// the plan, for a steady oid.
pub fn base_table(name: &str, relations: &[(RelationId, &Relation)]) -> Option<(Vec<Column>, Vec<ArrayRef>)> {
    let name = name.strip_prefix('(')?.strip_suffix(')')?;
    if let Some(columns) = CATALOG.empty_tables.get(name) {
        return Some((columns.clone(), columns.iter().map(|column| new_empty_array(&column.ty.arrow())).collect()));
    }
    let all: Vec<Class> = relations.iter().flat_map(|&(id, relation)| Class::all_of(id, relation)).collect();
    match name {
        "classes" => Some(classes(&all)),
        "attributes" => Some(attributes(&all)),
        "indexes" => Some(indexes(&all)),
        "types" => Some(pg_types()),
        "objects" => Some(objects(&all)),
        _ => None,
    }
}

fn classes(all: &[Class]) -> Contents {
    Builder::new(all)
        .bigint("oid", |class| class.oid)
        .text("relname", |class| class.name.clone())
        .text("relkind", |class| class.relkind().to_owned())
        .bigint("relam", |class| if class.kind == Kind::Table { HEAP_OID } else { BTREE_OID })
        .int("relnatts", |class| Some(class.positions.len() as i32))
        .boolean("relhasindex", |class| class.has_index())
        .contents
}

struct Attribute<'a> {
    class: &'a Class<'a>,
    /// From 1.
    number: i32,
    column: &'a Column,
    ty: PgType,
}

fn attributes(all: &[Class]) -> Contents {
    let mut rows = Vec::new();
    for class in all {
        for (number, column) in (1..).zip(class.columns()) {
            rows.push(Attribute { class, number, column, ty: PgType::of(&column.ty) });
        }
    }
    Builder::new(&rows)
        .bigint("attrelid", |row| row.class.oid)
        .text("relname", |row| row.class.name.clone())
        .text("relkind", |row| row.class.relkind().to_owned())
        .text("attname", |row| row.column.name.clone())
        .int("attnum", |row| Some(row.number))
        .bigint("atttypid", |row| row.ty.oid)
        .int("atttypmod", |row| Some(types::modifier(&row.column.ty)))
        .int("attlen", |row| Some(row.ty.length))
        .int("attndims", |row| Some(i32::from(row.ty.is_array())))
        .text("attstorage", |row| row.ty.storage().to_owned())
        .bigint("attcollation", |row| row.ty.collation)
        .text("udt_name", |row| row.ty.name.clone())
        .text("data_type", |row| if row.ty.is_array() { "ARRAY".to_owned() } else { row.ty.sql_name.clone() })
        .int("numeric_precision", |row| types::digits(&row.column.ty).map(|(precision, _, _)| precision))
        .int("numeric_precision_radix", |row| types::digits(&row.column.ty).map(|(_, radix, _)| radix))
        .int("numeric_scale", |row| types::digits(&row.column.ty).and_then(|(_, _, scale)| scale))
        .int("datetime_precision", |row| types::time_precision(&row.column.ty))
        .contents
}

fn indexes(all: &[Class]) -> Contents {
    let rows: Vec<&Class> = all.iter().filter(|class| class.kind != Kind::Table).collect();
    Builder::new(&rows)
        .bigint("indexrelid", |index| index.oid)
        .text("indexname", |index| index.name.clone())
        .bigint("indrelid", |index| index.table_oid)
        .text("tablename", |index| index.table.name.clone())
        .boolean("indisprimary", |index| index.kind == Kind::PrimaryKey)
        .int("indnatts", |index| Some(index.positions.len() as i32))
        .ints("indkey", |index| index.positions.iter().map(|&position| position as i32 + 1).collect())
        .ints("zeros", |index| vec![0; index.positions.len()])
        .text("indexdef", |index| index.index_definition())
        .contents
}

fn pg_types() -> Contents {
    let rows = PgType::all();
    Builder::new(&rows)
        .bigint("oid", |ty| ty.oid)
        .text("typname", |ty| ty.name.clone())
        .int("typlen", |ty| Some(ty.length))
        .text("typcategory", |ty| ty.category.to_owned())
        .bigint("typelem", |ty| ty.element)
        .bigint("typarray", |ty| ty.array)
        .text("typinput", |ty| if ty.is_array() { "array_in".to_owned() } else { format!("{}in", ty.name) })
        .text("typstorage", |ty| ty.storage().to_owned())
        .bigint("typcollation", |ty| ty.collation)
        .contents
}

/// What a function finds by a kind and a key.
struct Object {
    kind: &'static str,
    /// An oid, or a name in lower case and without quotes.
    key: String,
    oid: i64,
    text: String,
}

fn objects(all: &[Class]) -> Contents {
    let mut rows: Vec<Object> = Vec::new();
    let mut named = |kind: &'static str, oid: i64, names: &[&str], text: &str| {
        let keys = names.iter().map(|name| name.to_lowercase().replace('"', "")).chain([oid.to_string()]);
        rows.extend(keys.map(|key| Object { kind, key, oid, text: text.to_owned() }));
    };
    for (name, oid) in SCHEMAS {
        named("schema", oid, &[name], name);
    }
    for (name, oid) in CATALOG_OIDS {
        named("class", i64::from(oid), &[name], name);
    }
    for class in all {
        named("class", class.oid, &[class.name.as_str()], &quoted(&class.name));
    }
    for ty in PgType::all() {
        let name = if ty.is_array() { format!("{}[]", &ty.name[1..]) } else { ty.name.clone() };
        named("type", ty.oid, &[ty.name.as_str(), name.as_str(), ty.sql_name.as_str()], &ty.sql_name);
    }
    rows.extend(all.iter().filter(|class| class.kind != Kind::Table).flat_map(definitions));
    Builder::new(&rows)
        .text("(kind)", |object| object.kind.to_owned())
        .text("(key)", |object| object.key.clone())
        .bigint("(oid)", |object| object.oid)
        .text("(text)", |object| object.text.clone())
        .contents
}

/// An index has a key for each of its columns, such as `16386 1`. Column 0 is the whole definition.
fn definitions(index: &Class) -> Vec<Object> {
    let oid = index.oid;
    let mut texts = vec![index.index_definition()];
    texts.extend(index.columns().into_iter().map(|column| quoted(&column.name)));
    let mut rows = Vec::new();
    for (place, text) in texts.into_iter().enumerate() {
        rows.push(Object { kind: "index", key: format!("{oid} {place}"), oid, text });
    }
    if index.kind == Kind::PrimaryKey {
        let text = format!("PRIMARY KEY ({})", index.column_list());
        rows.push(Object { kind: "constraint", key: oid.to_string(), oid, text });
    }
    rows
}

struct Builder<'a, R> {
    rows: &'a [R],
    contents: Contents,
}

impl<'a, R> Builder<'a, R> {
    fn new(rows: &'a [R]) -> Self {
        Self { rows, contents: (Vec::new(), Vec::new()) }
    }

    fn with(mut self, name: &str, ty: Type, values: ArrayRef) -> Self {
        self.contents.0.push(Column::new(name, ty));
        self.contents.1.push(values);
        self
    }

    fn boolean(self, name: &str, value: impl Fn(&R) -> bool) -> Self {
        let values: Vec<bool> = self.rows.iter().map(value).collect();
        self.with(name, Type::Boolean, Arc::new(BooleanArray::from(values)))
    }

    fn int(self, name: &str, value: impl Fn(&R) -> Option<i32>) -> Self {
        let values: Int32Array = self.rows.iter().map(value).collect();
        self.with(name, Type::Int, Arc::new(values))
    }

    fn bigint(self, name: &str, value: impl Fn(&R) -> i64) -> Self {
        let values = Int64Array::from_iter_values(self.rows.iter().map(value));
        self.with(name, Type::BigInt, Arc::new(values))
    }

    fn text(self, name: &str, value: impl Fn(&R) -> String) -> Self {
        let values = StringArray::from_iter_values(self.rows.iter().map(value));
        self.with(name, Type::Text, Arc::new(values))
    }

    fn ints(self, name: &str, value: impl Fn(&R) -> Vec<i32>) -> Self {
        let lists = self.rows.iter().map(|row| Some(value(row).into_iter().map(Some)));
        let values = ListArray::from_iter_primitive::<Int32Type, _, _>(lists);
        self.with(name, Type::Array(Box::new(Type::Int)), Arc::new(values))
    }
}
