//! The columns that a view's table is made with, and which other types hold their values unchanged.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::plan::Relation;
use crate::row::Type;
use crate::server::postgres::values::{PgType, Scalar};
use crate::sql::SqlType;

const JSON_OID: u32 = 114;
const FULL_TIME_PRECISION: i32 = 6;

/// A table as a sink would create it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Definition {
    /// Each name, with its type in SQL.
    pub columns: Vec<(String, String)>,
    /// Places among them.
    pub key: Vec<usize>,
}

impl Definition {
    pub fn of(view: &Relation) -> Self {
        let columns = view.columns.iter().map(|column| (column.name.clone(), type_name(&column.ty))).collect();
        Self { columns, key: view.table.as_ref().and_then(|table| table.key.clone()).unwrap_or_default() }
    }

    pub fn key_columns(&self) -> Vec<&(String, String)> {
        self.key.iter().map(|&place| &self.columns[place]).collect()
    }
}

fn pg_type(ty: &Type) -> PgType {
    PgType::of(&SqlType::from(ty.clone()))
}

fn type_name(ty: &Type) -> String {
    let name = match ty {
        Type::Decimal { precision, scale } => return format!("numeric({precision},{scale})"),
        Type::Array(element) if matches!(pg_type(ty), PgType::Array(_)) => return type_name(element) + "[]",
        Type::Boolean => "boolean",
        Type::Int => "integer",
        Type::BigInt => "bigint",
        Type::Double => "double precision",
        Type::Text => "text",
        Type::Bytes => "bytea",
        Type::Date => "date",
        Type::Time => "time",
        Type::Timestamp => "timestamptz",
        Type::Interval => "interval",
        Type::Json | Type::Array(_) | Type::Map(_) | Type::Struct(_) => "jsonb",
    };
    name.to_owned()
}

/// A column's type, as PostgreSQL's catalog has it.
#[derive(Clone, Copy)]
pub struct FoundType {
    pub oid: u32,
    /// -1 if it has none.
    pub modifier: i32,
    pub is_enum: bool,
}

impl FoundType {
    /// Whether each value is either stored as it is or refused. A type that would round one does not hold it.
    pub fn holds(self, ty: &Type) -> bool {
        match (PgType::with_oid(self.oid), ty, pg_type(ty)) {
            (Some(PgType::Array(found)), Type::Array(element), PgType::Array(_)) => {
                self.scalar_holds(found, element) && !matches!(found, Scalar::Varchar | Scalar::Uuid)
            }
            (Some(PgType::Scalar(found)), _, PgType::Scalar(_)) => self.scalar_holds(found, ty),
            (None, Type::Text, _) => self.is_enum,
            (None, _, PgType::Scalar(Scalar::Jsonb)) => self.oid == JSON_OID,
            _ => false,
        }
    }

    /// Why a text that PostgreSQL would take must not be written. It would cut blanks off, or make two keys one.
    pub fn misfit_of(self, text: &str, is_key: bool) -> Option<String> {
        // A `varchar`'s modifier is 4 more than its length.
        let length = usize::try_from(self.modifier - 4).unwrap_or(usize::MAX);
        let is_usual_uuid =
            || Uuid::try_parse(text).is_ok_and(|id| id.hyphenated().encode_lower(&mut Uuid::encode_buffer()) == text);
        match self.oid {
            oid if oid == PgType::Scalar(Scalar::Varchar).oid() && text.chars().count() > length => {
                Some(format!("has over {length} characters"))
            }
            oid if oid == PgType::Scalar(Scalar::Uuid).oid() && is_key && !is_usual_uuid() => {
                Some("is not a UUID in lower case, with hyphens".to_owned())
            }
            _ => None,
        }
    }

    fn scalar_holds(self, found: Scalar, ty: &Type) -> bool {
        match (ty, found) {
            (Type::Int | Type::BigInt, Scalar::Int2 | Scalar::Int4 | Scalar::Int8) => true,
            (Type::Int | Type::BigInt, Scalar::Numeric) => self.has_places(0),
            (Type::Decimal { scale, .. }, Scalar::Numeric) => self.has_places((*scale).into()),
            (Type::Text, Scalar::Varchar | Scalar::Uuid) => true,
            (Type::Time, Scalar::Time) | (Type::Timestamp, Scalar::Timestamptz) => {
                matches!(self.modifier, -1 | FULL_TIME_PRECISION)
            }
            _ => pg_type(ty) == PgType::Scalar(found) && self.modifier == -1,
        }
    }

    fn has_places(self, places: i32) -> bool {
        // A numeric's modifier, less 4, has its scale in the lowest 11 bits, with a sign.
        let scale = ((self.modifier - 4) << 21) >> 21;
        self.modifier == -1 || scale >= places
    }
}
