//! PostgreSQL's types and catalogs, by the oids that it gives them.

use crate::row::Type;

pub const CATALOG_OIDS: [(&str, i32); 10] = [
    ("pg_type", 1247),
    ("pg_attribute", 1249),
    ("pg_proc", 1255),
    ("pg_class", 1259),
    ("pg_database", 1262),
    ("pg_am", 2601),
    ("pg_constraint", 2606),
    ("pg_index", 2610),
    ("pg_namespace", 2615),
    ("pg_extension", 3079),
];

/// The oid, the array's oid, the name, the name in SQL, the length and the category.
type Scalar = (i64, i64, &'static str, &'static str, i32, &'static str);

const BOOL: Scalar = (16, 1000, "bool", "boolean", 1, "B");
const BYTEA: Scalar = (17, 1001, "bytea", "bytea", -1, "U");
const INT8: Scalar = (20, 1016, "int8", "bigint", 8, "N");
const INT4: Scalar = (23, 1007, "int4", "integer", 4, "N");
const TEXT: Scalar = (25, 1009, "text", "text", -1, "S");
const FLOAT8: Scalar = (701, 1022, "float8", "double precision", 8, "N");
const DATE: Scalar = (1082, 1182, "date", "date", 4, "D");
const TIME: Scalar = (1083, 1183, "time", "time without time zone", 8, "D");
const TIMESTAMPTZ: Scalar = (1184, 1185, "timestamptz", "timestamp with time zone", 8, "D");
const INTERVAL: Scalar = (1186, 1187, "interval", "interval", 16, "T");
const NUMERIC: Scalar = (1700, 1231, "numeric", "numeric", -1, "N");
const JSONB: Scalar = (3802, 3807, "jsonb", "jsonb", -1, "U");

const OF_COLUMNS: [Scalar; 12] =
    [BOOL, BYTEA, INT8, INT4, TEXT, FLOAT8, DATE, TIME, TIMESTAMPTZ, INTERVAL, NUMERIC, JSONB];

/// No column has one of these, but drivers look them up.
const OTHERS: [Scalar; 10] = [
    (18, 1002, "char", "\"char\"", 1, "Z"),
    (19, 1003, "name", "name", 64, "S"),
    (21, 1005, "int2", "smallint", 2, "N"),
    (26, 1028, "oid", "oid", 4, "N"),
    (114, 199, "json", "json", -1, "U"),
    (700, 1021, "float4", "real", 4, "N"),
    (1042, 1014, "bpchar", "character", -1, "S"),
    (1043, 1015, "varchar", "character varying", -1, "S"),
    (1114, 1115, "timestamp", "timestamp without time zone", 8, "D"),
    (2950, 2951, "uuid", "uuid", 16, "U"),
];

const DEFAULT_COLLATION: i64 = 100;

/// A row of `pg_type`.
pub struct PgType {
    pub oid: i64,
    pub name: String,
    pub sql_name: String,
    pub length: i32,
    pub category: &'static str,
    pub collation: i64,
    /// 0, unless it is an array.
    pub element: i64,
    /// 0, if it is an array.
    pub array: i64,
}

impl PgType {
    pub fn all() -> Vec<Self> {
        OF_COLUMNS.into_iter().chain(OTHERS).flat_map(|ty| [Self::scalar(ty), Self::array_of(ty)]).collect()
    }

    pub fn of(ty: &Type) -> Self {
        match ty {
            Type::Array(element) if scalar(element) != JSONB => Self::array_of(scalar(element)),
            _ => Self::scalar(scalar(ty)),
        }
    }

    pub fn is_array(&self) -> bool {
        self.element != 0
    }

    /// Plain or extended.
    pub fn storage(&self) -> &'static str {
        if self.length < 0 { "x" } else { "p" }
    }

    fn scalar((oid, array, name, sql_name, length, category): Scalar) -> Self {
        let collation = if category == "S" { DEFAULT_COLLATION } else { 0 };
        Self {
            oid,
            name: name.to_owned(),
            sql_name: sql_name.to_owned(),
            length,
            category,
            collation,
            element: 0,
            array,
        }
    }

    fn array_of(element: Scalar) -> Self {
        let Self { oid, name, sql_name, collation, array, .. } = Self::scalar(element);
        let name = format!("_{name}");
        let sql_name = format!("{sql_name}[]");
        Self { oid: array, name, sql_name, length: -1, category: "A", collation, element: oid, array: 0 }
    }
}

fn scalar(ty: &Type) -> Scalar {
    match ty {
        Type::Boolean => BOOL,
        Type::Int => INT4,
        Type::BigInt => INT8,
        Type::Double => FLOAT8,
        Type::Decimal { .. } => NUMERIC,
        Type::Text => TEXT,
        Type::Bytes => BYTEA,
        Type::Date => DATE,
        Type::Time => TIME,
        Type::Timestamp => TIMESTAMPTZ,
        Type::Interval => INTERVAL,
        Type::Json | Type::Array(_) | Type::Map(_) | Type::Struct(_) => JSONB,
    }
}

/// The `typmod`: a decimal's precision and scale in one number.
pub fn modifier(ty: &Type) -> i32 {
    match ty {
        Type::Decimal { precision, scale } => (i32::from(*precision) << 16) + i32::from(*scale) + 4,
        Type::Array(element) if matches!(**element, Type::Decimal { .. }) => modifier(element),
        _ => -1,
    }
}

/// A number's precision, the base that it is counted in, and its scale.
pub fn digits(ty: &Type) -> Option<(i32, i32, Option<i32>)> {
    match ty {
        Type::Int => Some((32, 2, Some(0))),
        Type::BigInt => Some((64, 2, Some(0))),
        Type::Double => Some((53, 2, None)),
        Type::Decimal { precision, scale } => Some((i32::from(*precision), 10, Some(i32::from(*scale)))),
        _ => None,
    }
}

/// The places of a time's seconds.
pub fn time_precision(ty: &Type) -> Option<i32> {
    match ty {
        Type::Date => Some(0),
        Type::Time | Type::Timestamp => Some(6),
        _ => None,
    }
}
