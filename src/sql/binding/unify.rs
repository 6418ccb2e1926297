//! Brings several values to one type: the branches of a `CASE`, or the sides of a comparison.

use arrow::array::Array;
use arrow::datatypes::{DECIMAL256_MAX_PRECISION, DataType};
use datafusion_common::ScalarValue;
use datafusion_expr::binary::type_union_coercion;
use datafusion_expr::{Expr, cast};

use super::call::{Body, COALESCE, NVL, SORTABLE};
use super::casts::shared_fields;
use super::kernel::{Invocation, kernel};
use super::parameters::{Bytes, Decimal, Interval, Json, Numeric, Packed};
use super::sql_type::{NumberKind, SqlType};
use super::typed::{Application, Result, Typed, apply, mismatch, signature, types};
use crate::plan::Effect;
use crate::row::{Type, with_normal_doubles};
use crate::values::json;

/// What becomes of decimals with different scales.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scales {
    /// All get the greatest, which keeps them quick.
    Padded,
    /// Each keeps its own, since the result is to be shown as text.
    Kept,
}

pub fn common_type(left: &SqlType, right: &SqlType) -> Option<SqlType> {
    use SqlType as T;
    Some(match (left, right) {
        _ if left == right => left.clone(),
        (T::Unknown, known) | (known, T::Unknown) => known.clone(),
        (T::Double, other) | (other, T::Double) if other.is_number() => T::Double,
        (T::Numeric, other) | (other, T::Numeric) if other.is_number() => T::Numeric,
        _ if left.is_integer() && right.is_integer() => T::BigInt,
        _ if let Some((left, right)) = left.digits().zip(right.digits()) => {
            T::decimal(left.0.max(right.0), left.1.max(right.1))
        }
        (T::Timestamp, T::Date | T::LocalTimestamp) | (T::Date | T::LocalTimestamp, T::Timestamp) => T::Timestamp,
        (T::LocalTimestamp, T::Date) | (T::Date, T::LocalTimestamp) => T::LocalTimestamp,
        (T::Time, T::Interval) | (T::Interval, T::Time) => T::Interval,
        (T::Array(left), T::Array(right)) => T::array_of(common_type(left, right)?),
        (T::Composite(_), T::Composite(_)) => T::holding(&type_union_coercion(&left.arrow(), &right.arrow())?)?,
        _ => return None,
    })
}

fn common_type_of(name: &str, values: &[Typed]) -> Result<SqlType> {
    let mut common = SqlType::Unknown;
    let mut first_typed = None;
    for value in values.iter().filter(|value| value.ty != SqlType::Unknown) {
        let first = *first_typed.get_or_insert(value);
        common = common_type(&common, &value.ty).ok_or_else(|| mismatch(name, &[first.clone(), value.clone()]))?;
    }
    Ok(common)
}

/// A quoted number that meets a decimal keeps all its places.
pub fn literal_beside(literal: Typed, other: &SqlType) -> Result<Typed> {
    let SqlType::Decimal { .. } = other else { return literal.cast(other) };
    let Some(Ok(number)) = literal.constant_text().map(str::parse::<Numeric>) else { return literal.cast(other) };
    let whole_digits = number.abs().to_string().split('.').next().map_or(0, str::len);
    let scale = number.scale() as usize;
    if whole_digits + scale > Type::MAX_PRECISION.into() {
        return literal.cast(&SqlType::Numeric);
    }
    literal.cast(&SqlType::decimal(whole_digits as u8, scale as u8))
}

fn with_typed_literals(name: &str, values: Vec<Typed>) -> Result<Vec<Typed>> {
    let common = match common_type_of(name, &values)? {
        SqlType::Unknown => SqlType::Text,
        common => common,
    };
    // A literal is of no wider kind than what it stands beside.
    let kind = values.iter().filter_map(|value| value.kind).max();
    let typed = values.into_iter().map(|value| match value.ty {
        SqlType::Unknown => Ok(literal_beside(value, &common)?.with_kind(kind)),
        _ => Ok(value),
    });
    typed.collect()
}

/// PostgreSQL refuses text beside another type. Either the text is read as that type, or all become text.
fn without_mixed_text(name: &str, mut values: Vec<Typed>) -> Result<Vec<Typed>> {
    use SqlType as T;
    let has_text = types(&values).any(|ty| *ty == T::Text);
    let others = types(&values).filter(|ty| **ty != T::Text).try_fold(T::Unknown, |all, ty| common_type(&all, ty));
    match others {
        Some(ty @ (T::Date | T::Time | T::Timestamp | T::LocalTimestamp | T::Bytes)) if is_choice(name) && has_text => {
            return all_as(values, &ty);
        }
        _ if is_choice(name) && has_text => return all_as(values, &T::Text),
        Some(ty) if is_choice(name) && ty.is_number() && values.iter().any(|value| is_unreadable(value, &ty)) => {
            return all_as(values, &T::Text);
        }
        _ if name == NVL && is_text_for_nvl(&values) => return all_as(values, &T::Text),
        _ => read_text_as_the_others(&mut values)?,
    }
    Ok(values)
}

fn is_choice(name: &str) -> bool {
    matches!(name, "CASE" | "UNION")
}

fn all_as(values: Vec<Typed>, ty: &SqlType) -> Result<Vec<Typed>> {
    values.into_iter().map(|value| value.cast(ty)).collect()
}

fn is_quoted(value: &Typed) -> bool {
    value.ty == SqlType::Unknown && value.constant_text().is_some()
}

fn is_unreadable(value: &Typed, ty: &SqlType) -> bool {
    is_quoted(value) && literal_beside(value.clone(), ty).is_err()
}

/// `nvl` follows DataFusion, where text wins over all but a decimal or a timestamp, and joins booleans to numbers.
fn is_text_for_nvl(values: &[Typed]) -> bool {
    use SqlType as T;
    let yields_to_text =
        |ty: &T| matches!(ty, T::Unknown | T::Text | T::Boolean | T::Int | T::BigInt | T::Double | T::Date | T::Time);
    let has_text = values.iter().any(|value| value.ty == T::Text || is_quoted(value));
    let is_mixed = types(values).any(|ty| *ty == T::Boolean) && types(values).any(T::is_number);
    types(values).all(yields_to_text) && (has_text || is_mixed)
}

/// Whether a struct that is written out has a plain NULL at this place. It holds that as text.
fn has_null_field(written: &Expr, place: usize) -> bool {
    let field = match written {
        Expr::Alias(alias) => return has_null_field(&alias.expr, place),
        Expr::Literal(ScalarValue::Struct(value), _) => {
            let field = value.columns().get(place).filter(|_| value.is_valid(0));
            return field.is_some_and(|field| *field.data_type() == DataType::Utf8 && field.is_null(0));
        }
        Expr::ScalarFunction(call) if call.name() == "named_struct" => call.args.get(2 * place + 1),
        Expr::ScalarFunction(call) if call.name() == "struct" => call.args.get(place),
        _ => None,
    };
    matches!(field, Some(Expr::Literal(ScalarValue::Utf8(None), _)))
}

/// Gives each NULL in a struct the type of that field in the other structs. `written` is what makes each value.
pub fn with_typed_null_fields(values: Vec<Typed>, written: &[Expr]) -> Result<Vec<Typed>> {
    let mut typed_fields = Vec::new();
    for ty in types(&values) {
        if let SqlType::Composite(Type::Struct(fields)) = ty {
            typed_fields.extend(fields.iter().filter(|field| field.ty != Type::Text).cloned());
        }
    }
    let mut converted = Vec::new();
    for (value, written) in values.into_iter().zip(written) {
        let SqlType::Composite(Type::Struct(mut fields)) = value.ty.clone() else {
            converted.push(value);
            continue;
        };
        for (place, field) in fields.iter_mut().enumerate() {
            if has_null_field(written, place)
                && let Some(typed) = typed_fields.iter().find(|typed| typed.name == field.name)
            {
                field.ty = typed.ty.clone();
            }
        }
        converted.push(value.cast(&SqlType::Composite(Type::Struct(fields)))?);
    }
    Ok(converted)
}

/// Whether a field or an element that is not text becomes text.
fn becomes_text(from: &Type, to: &Type) -> bool {
    match (from, to) {
        (Type::Array(from), Type::Array(to)) | (Type::Map(from), Type::Map(to)) => becomes_text(from, to),
        (Type::Struct(from), Type::Struct(to)) => {
            shared_fields(from, to).into_iter().any(|(from, to)| becomes_text(from, to))
        }
        _ => *from != Type::Text && *to == Type::Text,
    }
}

/// Structs get the order of fields that DataFusion gives them: the `ELSE`'s, or that of the last element or argument.
fn with_ordered_fields(name: &str, values: &[Typed], common: SqlType) -> SqlType {
    let leading = match name {
        "CASE" => types(values).last(),
        "ARRAY" | COALESCE | NVL => types(values).filter(|ty| **ty != SqlType::Unknown).last(),
        _ => None,
    };
    leading.and_then(|leading| common_type(leading, &common)).unwrap_or(common)
}

/// The values in one type, and of one kind.
pub fn unified(name: &str, values: Vec<Typed>, scales: Scales) -> Result<Vec<Typed>> {
    let written = signature(name, types(&values).take(2));
    let has_quoted = values.iter().any(is_quoted);
    let exprs: Vec<Expr> = values.iter().map(|value| value.expr.clone()).collect();
    let values = without_mixed_text(name, with_typed_null_fields(values, &exprs)?)?;
    let before_literals = with_ordered_fields(name, &values, common_type_of(name, &values)?);
    let values = with_typed_literals(name, values)?;
    let mut common = common_type_of(name, &values)?;
    common = common_type(&before_literals, &common).unwrap_or(common);
    // The last release made text of numbers that met a quoted literal in a choice. Elsewhere it rounded the literal.
    let was_text = is_choice(name) && (common.is_number() || common == SqlType::Boolean);
    let was_rounded = before_literals.is_number() && common != before_literals;
    // A field of text may have been a NULL, which in the last release took the type of the others.
    let has_new_text = common
        .column_type()
        .is_some_and(|common| types(&values).filter_map(SqlType::column_type).any(|ty| becomes_text(&ty, &common)));
    let mut effect = (has_quoted && (was_text || was_rounded) || has_new_text).then_some(Effect::Type);
    // A whole field from `date_part` is held as an integer.
    let has_double = values.iter().any(|value| value.kind == Some(NumberKind::Double));
    if has_double && matches!(common, SqlType::Decimal { .. } | SqlType::Numeric) {
        common = SqlType::Double;
        effect = Some(Effect::Type);
    }
    let scale_of = |ty: &SqlType| ty.digits().map(|(_, scale)| scale);
    if scales == Scales::Kept
        && matches!(common, SqlType::Decimal { .. })
        && types(&values).any(|ty| scale_of(ty) != scale_of(&common))
    {
        common = SqlType::Numeric;
        effect = Some(Effect::Type);
    }
    let kind = match common {
        SqlType::Decimal { .. } | SqlType::Numeric => Some(NumberKind::Numeric),
        _ => values.iter().filter_map(|value| value.kind).max(),
    };
    let is_approximate = values.iter().any(|value| value.is_approximate) && common == SqlType::Numeric;
    let mut converted = Vec::new();
    for value in values {
        let mut value = Typed { kind, is_approximate, whole_double: None, ..value.cast(&common)? };
        if let Some(effect) = effect.take() {
            value = value.corrected(written.clone(), effect)?;
        }
        converted.push(value);
    }
    Ok(converted)
}

/// Expressions of one Arrow type that compare as the values do.
pub fn comparable(name: &str, mut values: Vec<Typed>) -> Result<Vec<Expr>> {
    read_text_as_the_others(&mut values)?;
    let values = with_typed_literals(name, values)?;
    let mut common = common_type_of(name, &values)?;
    let fits_int = |value: &Typed| value.constant_integer().is_some_and(|number| i32::try_from(number).is_ok());
    // It spares converting a column for the sake of a literal.
    if types(&values).any(|ty| *ty == SqlType::Int)
        && values.iter().all(|value| value.ty == SqlType::Int || fits_int(value))
    {
        common = SqlType::Int;
    }
    if let SqlType::Decimal { precision, scale } = common
        && types(&values).any(|ty| ty.digits().is_some_and(|(whole, _)| whole > precision - scale))
    {
        let wide = DataType::Decimal256(DECIMAL256_MAX_PRECISION, scale as i8);
        return Ok(values.into_iter().map(|value| cast(value.expr, wide.clone())).collect());
    }
    values.into_iter().map(|value| Ok(sortable(value.cast(&common)?)?.expr)).collect()
}

/// PostgreSQL refuses to compare text with another type. We read it as that type, and never round it.
fn read_text_as_the_others(values: &mut [Typed]) -> Result<()> {
    let is_other = |ty: &&SqlType| ty.is_number() || ty.is_timestamp() || matches!(ty, SqlType::Date | SqlType::Time);
    let Some(other) = types(values).find(is_other).cloned() else { return Ok(()) };
    let other = if matches!(other, SqlType::Decimal { .. }) { SqlType::Numeric } else { other };
    for value in values.iter_mut().filter(|value| value.ty == SqlType::Text) {
        *value = value.clone().cast(&other)?;
    }
    Ok(())
}

pub fn sortable(value: Typed) -> Result<Typed> {
    match value.ty {
        // Columns have one zero and one NaN already.
        SqlType::Double if !matches!(value.expr, Expr::Column(_) | Expr::Cast(_)) => {
            let normal = |call: &Invocation| Ok(with_normal_doubles(call.operands[0].array.clone()));
            apply(SORTABLE, SqlType::Double, normal).to(vec![value])
        }
        SqlType::Numeric => {
            let key = kernel!((value: Numeric) -> Bytes, sort_key(&value).as_slice());
            apply(SORTABLE, SqlType::Bytes, key).changed(Effect::Type).to(vec![value])
        }
        // It stays a call even for a constant, so that the lowering can read a join's bounds from it.
        SqlType::Interval => {
            let span = kernel!((length: Interval) -> Decimal, length.span());
            apply(SORTABLE, SqlType::decimal(Type::MAX_PRECISION, 0), span)
                .changed(Effect::Values)
                .unfolded(vec![value])
        }
        SqlType::Json => {
            let key = kernel!((document: Json) -> Bytes, json::Json::parse(document)?.sort_key().as_slice());
            apply(SORTABLE, SqlType::Bytes, key).to(vec![value])
        }
        _ => Ok(value),
    }
}

/// Arrow puts NULL elements first, and PostgreSQL last.
pub fn in_packed_order(value: Typed) -> Result<Typed> {
    let bytes = kernel!((value: Packed) -> Bytes, value);
    apply(SORTABLE, SqlType::Bytes, bytes).changed(Effect::Values).to(vec![value.stored()?])
}

fn sort_key(value: &Numeric) -> Vec<u8> {
    let mut key = Vec::new();
    value.put_sort_key(&mut key);
    key
}

pub fn coalesce(values: Vec<Typed>, scales: Scales) -> Result<Typed> {
    first_not_null(COALESCE, values, scales)
}

/// `name` is `COALESCE` or `NVL`. Only the first can be the key of a full join.
pub fn first_not_null(name: &'static str, values: Vec<Typed>, scales: Scales) -> Result<Typed> {
    let values = unified(name, values, scales)?;
    let Some(Typed { ty, kind, .. }) = values.first().cloned() else { return Err(mismatch(name, &[])) };
    // The lowering makes the same call from the types of columns, which do not tell whether a timestamp has a zone.
    let held = ty.column_type().map_or_else(|| ty.clone(), SqlType::from);
    let values = values.into_iter().map(|value| Typed { ty: held.clone(), ..value }).collect();
    Ok(Typed { ty, kind, ..Application::new(name, held, Body::Coalesce).to(values)? })
}

/// `coalesce` of two expressions of one type. It equals what a query's own call is bound to.
pub fn first_present(exprs: [Expr; 2], ty: &Type) -> Result<Expr> {
    Ok(coalesce(exprs.map(|expr| Typed::new(expr, ty.clone().into())).into(), Scales::Padded)?.expr)
}
