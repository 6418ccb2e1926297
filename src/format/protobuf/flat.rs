//! A message whose fields are all single values. See [`flat`](crate::format::flat).

use protox::prost_reflect::{Kind, Value};

use super::layout::{Field, Layout};
use crate::format::flat::{FieldNames, FlatField, FlatFields, take_varint};
use crate::format::shape::Meaning;

/// A tag has the field's number above its wire type.
const WIRE_TYPE_BITS: u32 = 3;

#[inline]
pub fn read<'a>(layout: &'a Layout, mut rest: &'a [u8], values: &mut FlatFields<'a>) -> Option<&'a FieldNames> {
    if !layout.is_flat {
        return None;
    }
    values.extend(layout.fields.iter().map(default));
    let values = values.as_mut_slice();
    while !rest.is_empty() {
        let tag = u32::try_from(take_varint(&mut rest)?).ok()?;
        let place = layout.place_of(tag >> WIRE_TYPE_BITS)?;
        let field = &layout.fields[place];
        if tag % (1 << WIRE_TYPE_BITS) != field.wire_type as u32 {
            return None;
        }
        values[place] = match field.kind {
            Kind::Int64 => integer(take_varint(&mut rest)? as i64),
            Kind::Int32 => integer((take_varint(&mut rest)? as i32).into()),
            Kind::String => {
                let length = usize::try_from(take_varint(&mut rest)?).ok()?;
                FlatField::text(rest.split_off(..length)?)?
            }
            Kind::Bool => FlatField::Boolean(take_varint(&mut rest)? != 0),
            Kind::Double => FlatField::Double(f64::from_le_bytes(rest.split_off(..size_of::<f64>())?.try_into().ok()?)),
            _ => return None,
        };
    }
    Some(&layout.names)
}

fn integer(value: i64) -> FlatField<'static> {
    FlatField::Integer(value, &Meaning::Plain)
}

#[inline]
fn default(field: &Field) -> FlatField<'_> {
    match &field.default {
        Some(Value::I64(value)) => integer(*value),
        Some(Value::I32(value)) => integer((*value).into()),
        Some(Value::String(text)) => FlatField::Text(text.as_bytes()),
        Some(Value::Bool(value)) => FlatField::Boolean(*value),
        Some(Value::F64(value)) => FlatField::Double(*value),
        _ => FlatField::Null,
    }
}
