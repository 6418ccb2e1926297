//! `CAST(x AS type)`: the types' names, and their lengths and precisions.

use sqlparser::ast::{ArrayElemTypeDef, CharacterLength, DataType, ExactNumberInfo, TimezoneInfo};
use sqlparser::dialect::GenericDialect;
use sqlparser::parser::Parser;

use crate::plan::Effect;
use crate::row::{Column, Type};
use crate::sql::Problem;
use crate::sql::binding::call::CAST;
use crate::sql::binding::casts::{OnFailure, convert, narrow};
use crate::sql::binding::kernel::{self, Kernel, kernel};
use crate::sql::binding::parameters::{BigInt, Int, Text, Time, Timestamp};
use crate::sql::binding::sql_type::SqlType;
use crate::sql::binding::typed::{Result, Typed, apply};
use crate::sql::binding::unify::literal_beside;
use crate::values::datetime::{DAY_MICROS, round_micros};
use crate::values::text;

const MICROSECOND_PLACES: u64 = 6;

pub fn bind(value: Typed, type_name: &str, on_failure: OnFailure) -> Result<Typed> {
    let parsed = Parser::new(&GenericDialect).try_with_sql(type_name).and_then(|mut parser| parser.parse_data_type());
    cast(value, &parsed.map_err(|_| unknown(type_name))?, on_failure)
}

fn unknown(type_name: &str) -> Problem {
    Problem::new(format!("a value cannot be cast to `{type_name}`"), "see docs/expressions.md for the types")
}

fn cast(value: Typed, written: &DataType, on_failure: OnFailure) -> Result<Typed> {
    use DataType as D;
    let to = |value: Typed, ty: SqlType| convert(value, &ty, on_failure);
    let limited = |value: Typed, name: &'static str, limit: u64, kernel: Kernel| {
        let call = apply(name, value.ty.clone(), kernel).lenient(on_failure == OnFailure::GiveNull);
        call.changed(Effect::Values).to(vec![value, Typed::integer(limit.min(i32::MAX as u64) as i64)])
    };
    match written {
        D::Bool | D::Boolean => to(value, SqlType::Boolean),
        D::Int(_) | D::Integer(_) | D::Int4(_) | D::Int32 => to(value, SqlType::Int),
        D::BigInt(_) | D::Int8(_) | D::Int64 => to(value, SqlType::BigInt),
        D::SmallInt(_) | D::Int2(_) | D::TinyInt(_) => {
            let kernel = kernel!((value: Int) -> Int, i32::from(narrow::<i16>(value.into(), "smallint")?));
            apply("smallint", SqlType::Int, kernel)
                .lenient(on_failure == OnFailure::GiveNull)
                .to(vec![to(value, SqlType::Int)?])
        }
        D::Double(_) | D::DoublePrecision | D::Float8 | D::Float64 | D::Float(_) | D::Float4 | D::Real => {
            to(value, SqlType::Double)
        }
        D::Numeric(digits) | D::Decimal(digits) | D::Dec(digits) => match *digits {
            ExactNumberInfo::None => to_numeric(value, on_failure),
            ExactNumberInfo::Precision(precision) => to(value, decimal(precision, 0)?),
            ExactNumberInfo::PrecisionAndScale(precision, scale) => to(value, decimal(precision, scale)?),
        },
        D::Text | D::String(None) | D::Varchar(None | Some(CharacterLength::Max)) | D::CharacterVarying(None) => {
            to(value, SqlType::Text)
        }
        &D::Varchar(Some(CharacterLength::IntegerLength { length, .. }))
        | &D::CharacterVarying(Some(CharacterLength::IntegerLength { length, .. })) => limited(
            to(value, SqlType::Text)?,
            "left",
            length,
            kernel!((text: Text, count: BigInt) -> Text, text::left(text, count)),
        ),
        D::Char(_) | D::Character(_) => Err(Problem::new(
            "`char` pads text with spaces that comparisons then ignore, and we have no such type",
            "cast to `text`, or to `varchar(n)` to cut it; `rpad` pads",
        )),
        D::Bytea | D::Bytes(_) | D::Blob(_) | D::Binary(_) | D::Varbinary(_) => to(value, SqlType::Bytes),
        D::Date => to(value, SqlType::Date),
        D::JSON | D::JSONB => to(value, SqlType::Json),
        &D::Time(places, TimezoneInfo::None | TimezoneInfo::WithoutTimeZone) => {
            let time = to(value, SqlType::Time)?;
            let Some(places) = places.filter(|places| *places < MICROSECOND_PLACES) else { return Ok(time) };
            limited(time, "round", places, kernel!((time: Time, places: BigInt) -> Time, round_time(time, places)?))
        }
        &D::Timestamp(places, _) | &D::Datetime(places) => {
            let has_zone = matches!(written, D::Timestamp(_, TimezoneInfo::Tz | TimezoneInfo::WithTimeZone));
            let at = to(value, if has_zone { SqlType::Timestamp } else { SqlType::LocalTimestamp })?;
            let Some(places) = places.filter(|places| *places < MICROSECOND_PLACES) else { return Ok(at) };
            limited(
                at,
                "round",
                places,
                kernel!((at: Timestamp, places: BigInt) -> Timestamp, round_micros(at, places as u32)),
            )
        }
        D::Interval { fields: None, precision: None } => to(value, SqlType::Interval),
        D::Array(ArrayElemTypeDef::AngleBracket(element) | ArrayElemTypeDef::SquareBracket(element, _)) => {
            let array = if value.ty.element().is_some() { value } else { to(value, SqlType::array_of(SqlType::Text))? };
            array.map_elements(CAST, |value| cast(value, element, on_failure)?.stored())
        }
        D::Struct(fields, _) if on_failure == OnFailure::Fail => {
            let mut columns = Vec::new();
            for (place, field) in fields.iter().enumerate() {
                let name = field.field_name.as_ref().map_or_else(|| format!("c{place}"), |name| name.value.clone());
                let ty = cast(Typed::null(SqlType::Unknown)?, &field.field_type, on_failure)?.stored()?.ty;
                columns.push(Column::new(name, ty.column_type().ok_or_else(|| unknown(&written.to_string()))?));
            }
            to(value, SqlType::Composite(Type::Struct(columns)))
        }
        _ => Err(unknown(&written.to_string().to_lowercase())),
    }
}

fn decimal(precision: u64, scale: i64) -> Result<SqlType> {
    if !(1..=Type::MAX_PRECISION.into()).contains(&precision) || !(0..=precision as i64).contains(&scale) {
        let message = format!("a decimal has from 1 to {} digits, and no more places than digits", Type::MAX_PRECISION);
        return Err(Problem::new(message, "write `numeric` for any number of digits"));
    }
    Ok(SqlType::Decimal { precision: precision as u8, scale: scale as u8 })
}

/// With no precision, a value keeps the places that it has. The last release gave it ten.
fn to_numeric(value: Typed, on_failure: OnFailure) -> Result<Typed> {
    let function = format!("cast({} as numeric)", value.ty);
    let number = match value.ty.digits() {
        Some((whole_digits, scale)) => value.cast(&SqlType::decimal(whole_digits, scale))?,
        None if value.ty == SqlType::Unknown && on_failure == OnFailure::Fail => {
            literal_beside(value, &SqlType::decimal(1, 0))?
        }
        None => convert(value, &SqlType::Numeric, on_failure)?,
    };
    number.corrected(function, Effect::Type)
}

fn round_time(time: i64, places: i64) -> kernel::Result<i64> {
    let unit = 10_i64.pow((MICROSECOND_PLACES as i64 - places) as u32);
    let rounded = (time + unit / 2) / unit * unit;
    if rounded < DAY_MICROS { Ok(rounded) } else { Err("the time rounds to 24:00".to_owned()) }
}
