//! PostgreSQL's types, their oids, and the formats that a client can ask for.

use crate::read::sql::SqlError;
use crate::sql::SqlType;

const UNKNOWN_OID: u32 = 705;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scalar {
    Bool,
    Int2,
    Int4,
    Int8,
    Oid,
    Float4,
    Float8,
    Numeric,
    Text,
    Varchar,
    Bpchar,
    Name,
    Uuid,
    Bytea,
    Date,
    Time,
    Timestamp,
    Timestamptz,
    Interval,
    Jsonb,
}

/// Each type's oid, its array's oid, and its size, which is -1 if it varies. They are in the order of [`Scalar`].
const TYPES: [(Scalar, u32, u32, i16); 20] = [
    (Scalar::Bool, 16, 1000, 1),
    (Scalar::Int2, 21, 1005, 2),
    (Scalar::Int4, 23, 1007, 4),
    (Scalar::Int8, 20, 1016, 8),
    (Scalar::Oid, 26, 1028, 4),
    (Scalar::Float4, 700, 1021, 4),
    (Scalar::Float8, 701, 1022, 8),
    (Scalar::Numeric, 1700, 1231, -1),
    (Scalar::Text, 25, 1009, -1),
    (Scalar::Varchar, 1043, 1015, -1),
    (Scalar::Bpchar, 1042, 1014, -1),
    (Scalar::Name, 19, 1003, 64),
    (Scalar::Uuid, 2950, 2951, 16),
    (Scalar::Bytea, 17, 1001, -1),
    (Scalar::Date, 1082, 1182, 4),
    (Scalar::Time, 1083, 1183, 8),
    (Scalar::Timestamp, 1114, 1115, 8),
    (Scalar::Timestamptz, 1184, 1185, 8),
    (Scalar::Interval, 1186, 1187, 16),
    (Scalar::Jsonb, 3802, 3807, -1),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PgType {
    Scalar(Scalar),
    Array(Scalar),
}

impl PgType {
    pub fn of(ty: &SqlType) -> Self {
        Self::Scalar(match ty {
            SqlType::Boolean => Scalar::Bool,
            SqlType::Int => Scalar::Int4,
            SqlType::BigInt => Scalar::Int8,
            SqlType::Double => Scalar::Float8,
            SqlType::Decimal { .. } | SqlType::Numeric => Scalar::Numeric,
            SqlType::Text | SqlType::Unknown => Scalar::Text,
            SqlType::Bytes => Scalar::Bytea,
            SqlType::Date => Scalar::Date,
            SqlType::Time => Scalar::Time,
            SqlType::Timestamp => Scalar::Timestamptz,
            SqlType::LocalTimestamp => Scalar::Timestamp,
            SqlType::Interval => Scalar::Interval,
            SqlType::Json | SqlType::Composite(_) => Scalar::Jsonb,
            SqlType::Array(element) => match Self::of(element) {
                Self::Scalar(Scalar::Jsonb) | Self::Array(_) => Scalar::Jsonb,
                Self::Scalar(scalar) => return Self::Array(scalar),
            },
        })
    }

    pub fn with_oid(oid: u32) -> Option<Self> {
        let &(scalar, scalar_oid, ..) = TYPES.iter().find(|row| row.1 == oid || row.2 == oid)?;
        Some(if oid == scalar_oid { Self::Scalar(scalar) } else { Self::Array(scalar) })
    }

    /// The type that a client gave a parameter, or `None` if it left that to us.
    pub fn declared(oid: u32) -> Result<Option<Self>, SqlError> {
        if oid == 0 || oid == UNKNOWN_OID {
            return Ok(None);
        }
        let unsupported = || SqlError::new("0A000", format!("a parameter cannot have the type with oid {oid}"));
        Self::with_oid(oid).map(Some).ok_or_else(unsupported)
    }

    pub fn oid(self) -> u32 {
        match self {
            Self::Scalar(scalar) => TYPES[scalar as usize].1,
            Self::Array(scalar) => TYPES[scalar as usize].2,
        }
    }

    pub fn size(self) -> i16 {
        match self {
            Self::Scalar(scalar) => TYPES[scalar as usize].3,
            Self::Array(_) => -1,
        }
    }

    /// The type that holds its values. JSON stands for many types, so the query has to say which.
    pub fn sql_type(self) -> Option<SqlType> {
        Some(match self {
            Self::Array(element) => SqlType::array_of(Self::Scalar(element).sql_type()?),
            Self::Scalar(scalar) => match scalar {
                Scalar::Bool => SqlType::Boolean,
                Scalar::Int2 | Scalar::Int4 => SqlType::Int,
                Scalar::Int8 | Scalar::Oid => SqlType::BigInt,
                Scalar::Float4 | Scalar::Float8 => SqlType::Double,
                Scalar::Numeric => SqlType::Numeric,
                Scalar::Text | Scalar::Varchar | Scalar::Bpchar | Scalar::Name | Scalar::Uuid => SqlType::Text,
                Scalar::Bytea => SqlType::Bytes,
                Scalar::Date => SqlType::Date,
                Scalar::Time => SqlType::Time,
                Scalar::Timestamp => SqlType::LocalTimestamp,
                Scalar::Timestamptz => SqlType::Timestamp,
                Scalar::Interval => SqlType::Interval,
                Scalar::Jsonb => return None,
            },
        })
    }
}

pub fn type_modifier(ty: &SqlType) -> i32 {
    match *ty.element().unwrap_or(ty) {
        SqlType::Decimal { precision, scale } => (i32::from(precision) << 16) + i32::from(scale) + 4,
        _ => -1,
    }
}

/// Which values are binary, as a Bind message says it: no code means text, and a single code is for all.
#[derive(Clone, Default)]
pub struct Formats(Vec<i16>);

impl Formats {
    pub fn new(codes: Vec<i16>) -> Result<Self, SqlError> {
        match codes.iter().find(|code| !matches!(code, 0 | 1)) {
            Some(code) => Err(SqlError::new("22023", format!("unsupported format code: {code}"))),
            None => Ok(Self(codes)),
        }
    }

    pub fn binary() -> Self {
        Self(vec![1])
    }

    /// Checks that they can be the formats of `count` values, which are `what`.
    pub fn check_count(&self, count: usize, what: &str) -> Result<(), SqlError> {
        let given = self.0.len();
        if given > 1 && given != count {
            return Err(SqlError::new("08P01", format!("bind message has {given} formats for {count} {what}")));
        }
        Ok(())
    }

    pub fn is_binary(&self, index: usize) -> bool {
        let index = if self.0.len() == 1 { 0 } else { index };
        self.0.get(index) == Some(&1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_type_is_found_by_its_oid() {
        for (scalar, ..) in TYPES {
            for ty in [PgType::Scalar(scalar), PgType::Array(scalar)] {
                assert_eq!(PgType::with_oid(ty.oid()), Some(ty));
            }
        }
    }

    #[test]
    fn only_an_array_of_scalars_is_an_array() {
        let prices = SqlType::array_of(SqlType::Decimal { precision: 12, scale: 2 });
        assert_eq!((PgType::of(&prices).oid(), type_modifier(&prices)), (1231, 786_438));
        let nested = SqlType::array_of(prices);
        assert_eq!((PgType::of(&nested).oid(), type_modifier(&nested)), (3802, -1));
    }
}
