//! Conversions between types, with PostgreSQL's rounding and spellings.

use std::sync::Arc;

use arrow::array::{ArrayRef, new_null_array};
use arrow::datatypes::{Field, Schema};
use datafusion_common::{Column, DFSchema};
use datafusion_expr::{Expr, cast, lit};

use super::call::{Body, CAST, corrections_in};
use super::executable;
use super::kernel::{self, Invocation, Kernel, kernel};
use super::parameters::{
    BigInt, Boolean, Bytes, Date, Decimal, Double, Int, Interval, Json, Numeric, Text, TextArray, Time, Timestamp,
};
use super::placeholder::Placeholder;
use super::sql_type::{NumberKind, SqlType};
use super::typed::{Application, Result, Typed, apply};
use crate::plan::Effect::{self, Failures, Type as Retyped, Values};
use crate::row::{self, Type};
use crate::sql::Problem;
use crate::values::datetime::{self, DAY_MICROS};
use crate::values::numeric::{self, Rounding};
use crate::values::{json, text};

/// A column holds a `Numeric` with this many places, which leaves room for any `bigint` before them.
pub const STORED_SCALE: u8 = 18;
/// A double holds every number of this many digits.
const DOUBLE_DIGITS: u8 = 15;

/// Whether a value that cannot be converted is an error, or NULL.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OnFailure {
    Fail,
    GiveNull,
}

impl Typed {
    pub fn cast(self, to: &SqlType) -> Result<Self> {
        convert(self, to, OnFailure::Fail)
    }

    /// In a type that a column can hold, if there is one.
    pub fn stored(self) -> Result<Self> {
        match &self.ty {
            SqlType::Unknown => self.cast(&SqlType::Text),
            SqlType::Array(element) if **element == SqlType::Unknown => self.cast(&SqlType::array_of(SqlType::Text)),
            SqlType::Numeric if self.is_approximate => {
                Ok(self.cast(&SqlType::Double)?.with_kind(Some(NumberKind::Numeric)))
            }
            SqlType::Numeric => self.cast(&stored_type(&SqlType::Numeric)),
            _ => Ok(self),
        }
    }

    /// Whether it is NULL, or an array of nothing else, with no type of its own.
    pub fn is_untyped(&self) -> bool {
        *self.ty.element().unwrap_or(&self.ty) == SqlType::Unknown && self.constant_text().is_none()
    }

    fn is_column(&self) -> bool {
        matches!(self.expr, Expr::Column(_))
    }

    /// Under a cast that changes nothing. Keys and stores then tell it from the value itself.
    pub fn under_cast(self) -> Result<Self> {
        // A join sees a key's column through Arrow's cast.
        if self.is_column() {
            return Ok(Self { expr: cast(self.expr, self.ty.arrow()), ..self });
        }
        let call = Application::new(CAST, self.ty.clone(), Body::Identity).unfolded(vec![self.clone()])?;
        Ok(Self { expr: call.expr, ..self })
    }

    /// A `Numeric` with the places that a column keeps of it. Any other value stays as it is.
    pub fn rounded_as_stored(self) -> Result<Self> {
        if self.ty != SqlType::Numeric {
            return Ok(self);
        }
        let round = kernel!((value: Numeric, places: BigInt) -> Numeric, value.round(places, Rounding::HalfAway)?);
        apply("round", SqlType::Numeric, round).to(vec![self, Self::integer(STORED_SCALE.into())])
    }

    /// A `Numeric` as bytes that a column can hold, with all its digits and its scale.
    pub fn encoded(self) -> Result<Self> {
        apply(CAST, SqlType::Bytes, same_bytes).to(vec![self])
    }

    /// The inverse of [`Self::encoded`].
    pub fn decoded(self) -> Result<Self> {
        apply(CAST, SqlType::Numeric, same_bytes).to(vec![self])
    }

    /// As `concat` and an array's text spell it. Only a boolean differs from its cast.
    pub fn output_text(self) -> Result<Self> {
        if self.ty != SqlType::Boolean {
            return self.cast(&SqlType::Text);
        }
        let letter = kernel!((value: Boolean) -> Text, if value { "t" } else { "f" });
        apply("text", SqlType::Text, letter).changed(Values).to(vec![self])
    }

    /// Gives an array of what `mapping` makes of each element.
    pub fn map_elements(self, name: &'static str, mapping: impl FnOnce(Self) -> Result<Self>) -> Result<Self> {
        let element_type = self.ty.element().cloned().unwrap_or(SqlType::Unknown);
        if element_type == SqlType::Unknown {
            let ty = SqlType::array_of(mapping(Self::null(SqlType::Unknown)?)?.ty);
            // A column holds an array of no type as one of text.
            if self.is_column() && ty.element() == Some(&SqlType::Text) {
                return Ok(Self::new(self.expr, ty));
            }
            return Self::computed(cast(self.expr, ty.arrow()), ty);
        }
        let schema = Arc::new(Schema::new(vec![Field::new("element", element_type.arrow(), true)]));
        let mapped = mapping(Self::new(Expr::Column(Column::new_unqualified("element")), element_type))?;
        let ty = SqlType::array_of(mapped.ty);
        if matches!(mapped.expr, Expr::Column(_)) {
            return Ok(Self::new(self.expr, ty));
        }
        let effect = corrections_in(&mapped.expr).into_iter().map(|correction| correction.effect).max();
        let body = Body::EachElement(executable::create(mapped.expr, &DFSchema::try_from(schema)?)?);
        Application::new(name, ty, body).changed(effect).to(vec![self])
    }
}

/// Arrow holds a `Numeric` as its encoding, in another type of array than a column's bytes.
fn same_bytes(call: &Invocation) -> kernel::Result<ArrayRef> {
    arrow::compute::cast(&call.operands[0].array, &call.result.arrow()).map_err(|error| error.to_string())
}

pub fn stored_type(ty: &SqlType) -> SqlType {
    match ty {
        SqlType::Numeric => SqlType::Decimal { precision: Type::MAX_PRECISION, scale: STORED_SCALE },
        _ => ty.clone(),
    }
}

pub fn convert(value: Typed, to: &SqlType, on_failure: OnFailure) -> Result<Typed> {
    use SqlType as T;
    let from = value.ty.clone();
    let through = |value: Typed, between: &T| convert(convert(value, between, on_failure)?, to, on_failure);
    let is_lenient = on_failure == OnFailure::GiveNull;
    match (&from, to) {
        _ if from == *to || from.is_timestamp() && to.is_timestamp() => {
            Ok(Typed { is_approximate: value.is_approximate, ..Typed::new(value.expr, to.clone()) })
        }
        (T::Unknown, _) if let Some(placeholder) = Placeholder::of(&value.expr) => {
            placeholder.infer(to);
            null_column_as(value, to)
        }
        (T::Unknown, _) if value.is_column() => null_column_as(value, to),
        (T::Unknown, _) => literal_as(value, to, on_failure),
        (T::Int | T::BigInt, T::Double) if value.whole_double.as_ref().is_some_and(|double| double.can_differ()) => {
            Ok(Typed::new(value.as_whole_double().expr, T::Double))
        }
        (T::Int | T::BigInt, T::Text)
            if value.kind == Some(NumberKind::Double) && !value.as_whole_double().has_text_of_integer() =>
        {
            through(value, &T::Double)
        }
        _ if is_widening(&from, to) => Typed::computed(cast(value.expr, to.arrow()), to.clone()),
        (T::Array(_), T::Array(element)) => {
            value.map_elements(CAST, |value| convert(value, &stored_type(element), on_failure))
        }
        (T::Text, T::Array(element)) if **element != T::Text => through(value, &T::array_of(T::Text)),
        (T::Array(element), T::Text) if **element != T::Text && element.element().is_none() => {
            convert(value.map_elements("text", Typed::output_text)?, to, on_failure)
        }
        (T::Int | T::BigInt, T::Decimal { .. } | T::Numeric) => {
            through(value, &T::decimal(from.digits().map_or(0, |digits| digits.0), 0))
        }
        (T::Int, T::Boolean | T::Text) => through(value, &T::BigInt),
        (T::Boolean, T::BigInt | T::Double) | (T::Date, T::BigInt) | (T::BigInt, T::Date) => through(value, &T::Int),
        (T::Double, T::Int | T::BigInt) if value.kind == Some(NumberKind::Numeric) => through(value, &T::Numeric),
        // A `numeric` has no negative zero, and adding zero gives a double none.
        (T::Double, T::Text) if value.kind == Some(NumberKind::Numeric) => {
            let unsigned_zero = Typed::computed(value.expr + lit(0.0), T::Double)?;
            convert(Typed { is_approximate: value.is_approximate, ..unsigned_zero.with_kind(None) }, to, on_failure)
        }
        (T::Json, T::Int | T::BigInt | T::Double | T::Decimal { .. }) => through(value, &T::Numeric),
        (T::Decimal { .. } | T::Numeric | T::Double | T::Text, T::Int) => through(value, &T::BigInt),
        (T::Numeric, T::BigInt) => through(value, &T::decimal(Type::MAX_PRECISION, 0)),
        _ => match kernel_of(&from, to) {
            Some((kernel, effect)) => {
                apply(CAST, to.clone(), kernel).changed(effect).lenient(is_lenient).to(vec![value])
            }
            None => Err(refusal(&from, to)),
        },
    }
}

/// Whether Arrow's cast gives every value, exactly or as the nearest double.
fn is_widening(from: &SqlType, to: &SqlType) -> bool {
    use SqlType as T;
    match (from, to) {
        (T::Int, T::BigInt) | (T::Int | T::BigInt, T::Double) | (T::Boolean, T::Int) => true,
        (T::Date, T::Timestamp | T::LocalTimestamp) => true,
        (T::Composite(from), T::Composite(to)) => have_one_shape(from, to),
        (_, &T::Decimal { precision, scale }) => {
            from.digits().is_some_and(|(whole, places)| whole <= precision - scale && places <= scale)
        }
        _ => false,
    }
}

/// Arrow converts a struct by its fields' names, and needs at least one to match.
fn have_one_shape(from: &Type, to: &Type) -> bool {
    match (from, to) {
        (Type::Array(from), Type::Array(to)) | (Type::Map(from), Type::Map(to)) => have_one_shape(from, to),
        (Type::Struct(from), Type::Struct(to)) => {
            let shared = shared_fields(from, to);
            !shared.is_empty() && shared.into_iter().all(|(from, to)| have_one_shape(from, to))
        }
        (Type::Struct(_) | Type::Map(_), _) | (_, Type::Struct(_) | Type::Map(_)) => false,
        _ => true,
    }
}

/// The types of each field that two structs both have.
pub fn shared_fields<'a>(left: &'a [row::Column], right: &'a [row::Column]) -> Vec<(&'a Type, &'a Type)> {
    let pairs = left.iter().filter_map(|own| Some((&own.ty, &right.iter().find(|other| other.name == own.name)?.ty)));
    pairs.collect()
}

/// A column holds a NULL of no type as text. It is still read, since stores keep only the columns that are.
fn null_column_as(column: Typed, to: &SqlType) -> Result<Typed> {
    let text = Typed::new(column.expr, SqlType::Text);
    if *to == SqlType::Text {
        return Ok(text);
    }
    let nulls: Kernel = |call: &Invocation| Ok(new_null_array(&call.result.arrow(), call.rows));
    apply(CAST, to.clone(), nulls).to(vec![text])
}

fn literal_as(literal: Typed, to: &SqlType, on_failure: OnFailure) -> Result<Typed> {
    let Some(written) = literal.constant_text() else { return Typed::null(to.clone()) };
    let mut value = convert(Typed::text(written), to, on_failure)?;
    // The literal itself shows whether the last release, which read it by Arrow's cast, had another value.
    let Expr::Literal(constant, corrections) = &mut value.expr else { return Ok(value) };
    *corrections = None;
    let earlier = literal.constant().and_then(|text| text.cast_to(&to.arrow()).ok());
    if *to != SqlType::Numeric && earlier.is_some_and(|earlier| earlier != *constant) {
        return value.corrected(format!("a literal {to}"), Values);
    }
    Ok(value)
}

/// With how the last release's result differed.
fn kernel_of(from: &SqlType, to: &SqlType) -> Option<(Kernel, Option<Effect>)> {
    use SqlType as T;
    let (kernel, effect): (Kernel, Option<Effect>) = match (from, to) {
        (T::BigInt, T::Int) => (kernel!((value: BigInt) -> Int, narrow::<i32>(value.into(), "int")?), None),
        (T::Date, T::Int) => (kernel!((days: Date) -> Int, days), None),
        (T::Int, T::Date) => (kernel!((days: Int) -> Date, days), Some(Failures)),
        (T::Double, T::Boolean) => (kernel!((value: Double) -> Boolean, value != 0.0), None),
        (T::BigInt, T::Boolean) => (kernel!((value: BigInt) -> Boolean, value != 0), None),
        (T::Double, T::BigInt) => (kernel!((value: Double) -> BigInt, round_double(value)?), Some(Values)),
        (T::Double, T::Numeric) => (kernel!((value: Double) -> Numeric, Numeric::from_double(value)?), Some(Retyped)),
        (T::Double, T::Decimal { .. }) => (
            kernel!(call, (value: Double) -> Decimal, Numeric::from_double(value)?.to_decimal(scale_of(call.result))?),
            Some(Values),
        ),
        (&T::Decimal { scale, .. }, T::BigInt) => (
            kernel!((value: Decimal) -> BigInt, narrow::<i64>(rescale(value, 0)?, "bigint")?),
            (scale > 0).then_some(Values),
        ),
        (&T::Decimal { precision, .. }, T::Double) => (
            kernel!((value: Decimal) -> Double, decimal_to_double(value)?),
            (precision > DOUBLE_DIGITS).then_some(Failures),
        ),
        (T::Decimal { .. }, T::Decimal { .. }) => {
            (kernel!(call, (value: Decimal) -> Decimal, rescale(value, scale_of(call.result))?), None)
        }
        (T::Decimal { .. }, T::Numeric) => {
            (kernel!((value: Decimal) -> Numeric, Numeric::from_decimal(value.0, value.1)), None)
        }
        (T::Numeric, T::Decimal { .. }) => {
            (kernel!(call, (value: Numeric) -> Decimal, value.to_decimal(scale_of(call.result))?), None)
        }
        (T::Numeric, T::Double) => (kernel!((value: Numeric) -> Double, value.to_double()?), None),
        (T::Timestamp | T::LocalTimestamp, T::Date) => {
            (kernel!((at: Timestamp) -> Date, at.div_euclid(DAY_MICROS) as i32), None)
        }
        (T::Timestamp | T::LocalTimestamp, T::Time) => {
            (kernel!((at: Timestamp) -> Time, at.rem_euclid(DAY_MICROS)), None)
        }
        (T::Time, T::Interval) => (kernel!((micros: Time) -> Interval, Interval { months: 0, days: 0, micros }), None),
        (T::Interval, T::Time) => (kernel!((length: Interval) -> Time, length.add_to_time(0)), None),
        (T::Json, T::Numeric) => {
            (kernel!((json: Json) -> Numeric, scalar_of(json, "number")?.parse::<Numeric>()?), None)
        }
        (T::Json, T::Boolean) => (kernel!((json: Json) -> Boolean, scalar_of(json, "boolean")? == "true"), None),
        (T::Json, T::Text) => (kernel!((json: Json) -> Text, json), None),
        (T::Text, T::Json) => (kernel!((text: Text) -> Json, json::Json::parse(text)?.to_string().as_str()), None),
        (T::Text, _) => return kernel_from_text(to),
        (_, T::Text) => return kernel_to_text(from),
        _ => return None,
    };
    Some((kernel, effect))
}

fn kernel_from_text(to: &SqlType) -> Option<(Kernel, Option<Effect>)> {
    use SqlType as T;
    let (kernel, effect): (Kernel, Effect) = match to {
        T::Boolean => (kernel!((text: Text) -> Boolean, text::parse_boolean(text)?), Failures),
        T::BigInt => (kernel!((text: Text) -> BigInt, text::parse_integer(text)?), Failures),
        T::Double => (kernel!((text: Text) -> Double, numeric::parse_double(text)?), Failures),
        T::Numeric => (kernel!((text: Text) -> Numeric, text.parse::<Numeric>()?), Retyped),
        T::Decimal { .. } => (
            kernel!(call, (text: Text) -> Decimal, text.parse::<Numeric>()?.to_decimal(scale_of(call.result))?),
            Failures,
        ),
        T::Bytes => (kernel!((text: Text) -> Bytes, text::parse_bytes(text)?.as_slice()), Values),
        T::Date => (kernel!((text: Text) -> Date, datetime::parse_date(text)?), Values),
        T::Time => (kernel!((text: Text) -> Time, datetime::parse_time(text)?), Values),
        T::Timestamp | T::LocalTimestamp => {
            (kernel!((text: Text) -> Timestamp, datetime::parse_timestamp(text)?), Failures)
        }
        T::Interval => (kernel!((text: Text) -> Interval, Interval::parse(text, None, None)?), Values),
        T::Array(_) => (
            kernel!((text: Text) -> TextArray, Vec::from_iter(text::parse_array(text)?.iter().map(Option::as_deref))),
            Values,
        ),
        _ => return None,
    };
    Some((kernel, Some(effect)))
}

fn kernel_to_text(from: &SqlType) -> Option<(Kernel, Option<Effect>)> {
    use SqlType as T;
    let (kernel, effect): (Kernel, Option<Effect>) = match from {
        T::Boolean => (kernel!((value: Boolean) -> Text, if value { "true" } else { "false" }), None),
        T::BigInt => (kernel!((value: BigInt) -> Text, itoa::Buffer::new().format(value)), None),
        T::Double => (kernel!((value: Double) -> Text, numeric::double_text(value).as_str()), Some(Values)),
        T::Decimal { .. } => {
            (kernel!((value: Decimal) -> Text, Numeric::from_decimal(value.0, value.1).to_string().as_str()), None)
        }
        T::Numeric => (kernel!((value: Numeric) -> Text, value.to_string().as_str()), Some(Values)),
        T::Bytes => (kernel!((bytes: Bytes) -> Text, text::bytes_text(bytes).as_str()), Some(Values)),
        T::Date => (kernel!((day: Date) -> Text, datetime::date_text(day)?.as_str()), None),
        T::Time => (kernel!((time: Time) -> Text, datetime::time_text(time).as_str()), Some(Values)),
        T::Timestamp | T::LocalTimestamp => (
            kernel!((at: Timestamp) -> Text, datetime::timestamp_text(at)?.as_str()),
            (*from == T::LocalTimestamp).then_some(Values),
        ),
        T::Interval => (kernel!((length: Interval) -> Text, length.to_string().as_str()), Some(Values)),
        T::Array(element) if **element == T::Text => {
            (kernel!((texts: TextArray) -> Text, text::array_text(texts.into_iter()).as_str()), Some(Values))
        }
        _ => return None,
    };
    Some((kernel, effect))
}

fn refusal(from: &SqlType, to: &SqlType) -> Problem {
    let hint = match (from, to) {
        _ if from.is_number() && to.is_timestamp() => {
            "say what it counts: `to_timestamp(seconds)`, `to_timestamp_millis(n)` or `to_timestamp_micros(n)`"
        }
        (SqlType::Timestamp | SqlType::LocalTimestamp | SqlType::Time | SqlType::Interval, _) if to.is_number() => {
            "for seconds, write `extract(epoch FROM x)`"
        }
        (SqlType::Composite(_), SqlType::Composite(_)) => {
            "fields are matched by name; write `{'a': x.b}` to rename one"
        }
        (_, SqlType::Json) => "write `to_json(x)`",
        (SqlType::Boolean, _) if to.is_number() => "cast it to `int` first",
        (_, SqlType::Boolean) if from.is_number() => "write `x <> 0`",
        _ => "see docs/expressions.md for the casts",
    };
    Problem::new(format!("{from} cannot be cast to {to}"), hint)
}

fn scalar_of<'a>(document: &'a str, wanted: &str) -> kernel::Result<&'a str> {
    match json::type_name(document) {
        found if found == wanted => Ok(document),
        found => Err(format!("the JSON is of type {found}, and not {wanted}; `->>` gives text, which can be cast")),
    }
}

pub fn scale_of(ty: &SqlType) -> u8 {
    ty.digits().map_or(0, |(_, scale)| scale)
}

pub fn narrow<T: TryFrom<i128>>(value: i128, type_name: &str) -> kernel::Result<T> {
    T::try_from(value).map_err(|_| format!("the value overflows {type_name}"))
}

fn rescale((digits, scale): (i128, u8), places: u8) -> kernel::Result<i128> {
    numeric::round_decimal(digits, scale, places.into(), Rounding::HalfAway)
}

fn round_double(value: f64) -> kernel::Result<i64> {
    if value.is_nan() {
        return Err("NaN is not a whole number".to_owned());
    }
    narrow(value.round_ties_even() as i128, "bigint")
}

pub fn decimal_to_double((digits, scale): (i128, u8)) -> kernel::Result<f64> {
    // Both operands are then exact, so the quotient is the nearest double.
    if digits.unsigned_abs() < 1 << f64::MANTISSA_DIGITS && scale <= 22 {
        return Ok(digits as f64 / 10_i128.pow(scale.into()) as f64);
    }
    Numeric::from_decimal(digits, scale).to_double()
}
