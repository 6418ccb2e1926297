//! Makes JSON of SQL's values.

use std::collections::BTreeMap;

use super::arrays;
use crate::format::text;
use crate::row::Type;
use crate::row::packed::{self, Value};
use crate::sql::Problem;
use crate::sql::binding::kernel::Invocation;
use crate::sql::binding::kernel::{self, kernel};
use crate::sql::binding::parameters::{Json, Packed};
use crate::sql::binding::sql_type::SqlType;
use crate::sql::binding::typed::{Result, Typed, apply};
use crate::values::datetime::time_text;
use crate::values::json::{self, Json as Document, Key};
use crate::values::numeric::double_text;
use crate::values::text::bytes_text;

pub fn of_value(value: Typed) -> Result<Typed> {
    match value.ty {
        SqlType::Json => Ok(value),
        // A column would round it.
        SqlType::Numeric => value.cast(&SqlType::Text)?.cast(&SqlType::Json),
        _ => {
            let kernel =
                kernel!(call, (value: Packed) -> Json, &*document(&type_of_operand(call), &mut { value })?.to_string());
            apply("to_json", SqlType::Json, kernel).to(vec![value.stored()?])
        }
    }
}

fn type_of_operand(call: &Invocation) -> Type {
    Type::holding(call.operands[0].array.data_type()).unwrap_or(Type::Text)
}

pub fn array(elements: Vec<Typed>) -> Result<Typed> {
    if elements.is_empty() {
        return Typed::text("[]").cast(&SqlType::Json);
    }
    of_value(arrays::make_array(elements.into_iter().map(of_value).collect::<Result<_>>()?)?)
}

pub fn object(keys_and_values: Vec<Typed>) -> Result<Typed> {
    if !keys_and_values.len().is_multiple_of(2) {
        return Err(Problem::new("`json_build_object` has a key with no value", "give keys and values in turn"));
    }
    object_of_pairs(array(keys_and_values)?)
}

/// From a JSON array that has keys and values in turn.
pub fn object_of_pairs(array: Typed) -> Result<Typed> {
    apply("json_object", SqlType::Json, kernel!((array: Json) -> Json, &*paired(array)?.to_string())).to(vec![array])
}

fn paired(array: &str) -> kernel::Result<Document> {
    let mut members = BTreeMap::new();
    for [key, value] in json::elements(array).unwrap_or_default().as_chunks().0 {
        let key = json::as_text(key).filter(|_| !key.starts_with(['{', '[']));
        members
            .insert(Key(key.ok_or("a JSON key must be a single value, and not NULL")?.into()), Document::parse(value)?);
    }
    Ok(Document::Object(members))
}

/// Of the next value of `input`.
fn document(ty: &Type, input: &mut &[u8]) -> kernel::Result<Document> {
    let value = packed::take(input).map_err(|error| error.to_string())?;
    Ok(match (ty, value) {
        (_, Value::Null) => Document::Null,
        (Type::Array(element), Value::Nested(mut rest)) => {
            let elements = std::iter::from_fn(|| (!rest.is_empty()).then(|| document(element, &mut rest)));
            Document::Array(elements.collect::<kernel::Result<_>>()?)
        }
        (Type::Map(ty), Value::Nested(mut rest)) => {
            let mut members = BTreeMap::new();
            while let Ok(Value::Bytes(key)) = packed::take(&mut rest) {
                members.insert(Key(String::from_utf8_lossy(&key).into()), document(ty, &mut rest)?);
            }
            Document::Object(members)
        }
        (Type::Struct(fields), Value::Nested(mut rest)) => {
            let members = fields.iter().map(|field| Ok((Key(field.name.clone()), document(&field.ty, &mut rest)?)));
            Document::Object(members.collect::<kernel::Result<_>>()?)
        }
        (Type::Bytes, Value::Bytes(bytes)) => Document::String(bytes_text(&bytes)),
        (Type::Time, Value::Integer(micros)) => Document::String(time_text(micros as i64)),
        (_, Value::Double(number)) if number.is_finite() => Document::parse(&double_text(number))?,
        (_, scalar) => {
            let mut bytes = Vec::new();
            text::write(ty, &scalar, &mut bytes).map_err(|error| error.to_string())?;
            let text = String::from_utf8_lossy(&bytes);
            let is_bare = matches!(ty, Type::Json | Type::Boolean | Type::Int | Type::BigInt | Type::Decimal { .. });
            if is_bare { Document::parse(&text)? } else { Document::String(text.into()) }
        }
    })
}
