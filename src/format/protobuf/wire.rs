//! Protobuf's binary encoding. `DynamicMessage` reads it too, but copies each string and keeps the fields in a tree.

use std::borrow::Cow;
use std::collections::BTreeMap;

use protox::prost_reflect::prost::DecodeError;
use protox::prost_reflect::prost::encoding::{self, DecodeContext, WireType};
use protox::prost_reflect::{Kind, Value};
use smallvec::{SmallVec, smallvec};

use super::layout::{Field, Layout, Layouts, Repetition};
use super::relax::written_name;
use super::well_known::well_known_value;
use crate::format::Malformed;
use crate::format::datum::{Allowance, Datum, cut_short, utf8};

type Result<T> = std::result::Result<T, Malformed>;

pub fn read<'a>(layouts: &'a Layouts, layout: &'a Layout, bytes: &'a [u8]) -> Result<Datum<'a>> {
    Reader { layouts, allowance: Allowance::for_record() }.message(layout, &[bytes], 0)
}

struct Reader<'a> {
    layouts: &'a Layouts,
    allowance: Allowance,
}

/// The occurrences of a field that is one message. Its value is the merger of them all.
type Parts<'a> = SmallVec<[&'a [u8]; 1]>;

impl<'a> Reader<'a> {
    fn message(&mut self, layout: &'a Layout, parts: &[&'a [u8]], depth: usize) -> Result<Datum<'a>> {
        let width = layout.fields.len();
        (0..width).try_for_each(|_| self.allowance.spend(depth))?;
        let mut values = Vec::with_capacity(width);
        values.resize_with(width, Datum::default);
        // By field. It stays empty if there is no message inside.
        let mut inner_parts = Vec::<Parts>::new();
        let mut chosen: SmallVec<[Option<usize>; 8]> = smallvec![None; layout.oneof_count];
        for mut rest in parts.iter().copied() {
            while !rest.is_empty() {
                let (number, wire_type) = encoding::decode_key(&mut rest).map_err(malformed)?;
                let Some(place) = layout.place_of(number) else {
                    skip(number, wire_type, &mut rest)?;
                    continue;
                };
                let field = &layout.fields[place];
                if let Some(earlier) = field.oneof.and_then(|oneof| chosen[oneof].replace(place))
                    && earlier != place
                {
                    values[earlier] = Datum::Null;
                    if let Some(parts) = inner_parts.get_mut(earlier) {
                        parts.clear();
                    }
                }
                let read = if field.repetition != Repetition::Single {
                    self.add_items(field, wire_type, &mut rest, &mut values[place], depth + 1)
                } else if field.layout.is_some() {
                    inner_parts.resize_with(width, Parts::new);
                    if !inner_parts[place].is_empty() {
                        self.allowance.spend(depth)?;
                    }
                    body(field, wire_type, &mut rest).map(|part| inner_parts[place].push(part))
                } else {
                    scalar(field, wire_type, &mut rest, &mut values[place])
                };
                read.map_err(|error| if depth == 0 { error.within(&layout.names[place].name) } else { error })?;
            }
        }
        for (place, (field, value)) in layout.fields.iter().zip(&mut values).enumerate() {
            match value {
                Datum::Null => *value = self.unread(field, inner_parts.get(place).map_or(&[], |it| it), depth + 1)?,
                Datum::Array(entries) if field.repetition == Repetition::Map => *value = map(std::mem::take(entries))?,
                _ => {}
            }
        }
        Ok(match layout.well_known {
            Some(kind) => well_known_value(kind, values),
            None => Datum::Record(&layout.names, values),
        })
    }

    /// Reads one occurrence of a list or a map into `list`, which is null before the first.
    fn add_items(
        &mut self,
        field: &'a Field,
        wire_type: WireType,
        rest: &mut &'a [u8],
        list: &mut Datum<'a>,
        depth: usize,
    ) -> Result<()> {
        let mut items = if let Datum::Array(items) = list { std::mem::take(items) } else { Vec::new() };
        if let Some(layout) = field.layout {
            // Towards the limits, a map's entry counts only as its key and its value.
            let is_entry = field.repetition == Repetition::Map;
            if !is_entry {
                self.allowance.spend(depth)?;
            }
            let part = body(field, wire_type, rest)?;
            items.push(self.message(&self.layouts.all[layout], &[part], depth - usize::from(is_entry))?);
        } else if wire_type == WireType::LengthDelimited && field.wire_type != wire_type {
            let mut packed = delimited(rest)?;
            while !packed.is_empty() {
                self.allowance.spend(depth)?;
                scalar(field, field.wire_type, &mut packed, items.push_mut(Datum::Null))?;
            }
        } else {
            self.allowance.spend(depth)?;
            scalar(field, wire_type, rest, items.push_mut(Datum::Null))?;
        }
        *list = Datum::Array(items);
        Ok(())
    }

    /// The value of a field that is one message, or that is not set.
    fn unread(&mut self, field: &'a Field, parts: &[&'a [u8]], depth: usize) -> Result<Datum<'a>> {
        let is_message = !parts.is_empty() || matches!(field.default, Some(Value::Message(_)));
        match field.layout {
            Some(layout) if is_message => self.message(&self.layouts.all[layout], parts, depth),
            _ => Ok(field.default.as_ref().map_or(Datum::Null, |value| default(&field.kind, value))),
        }
    }
}

/// A key's last value counts. The keys are put in order, so that the same map always gives the same JSON text.
fn map(entries: Vec<Datum<'_>>) -> Result<Datum<'_>> {
    let mut sorted = BTreeMap::<(Option<i128>, Cow<str>), Datum>::new();
    for entry in entries {
        // The key is the first field, and the value the second, whatever their names.
        let Datum::Record(_, fields) = entry else { continue };
        let mut fields = fields.into_iter();
        let key = match fields.next().unwrap_or_default() {
            Datum::Text(text) => (None, text),
            other => (other.as_integer(), other.text()?.into_owned().into()),
        };
        sorted.insert(key, fields.next().unwrap_or_default());
    }
    Ok(Datum::Map(sorted.into_iter().map(|((_, key), value)| (key, value)).collect()))
}

fn default<'a>(kind: &Kind, value: &'a Value) -> Datum<'a> {
    match *value {
        Value::Bool(value) => Datum::Boolean(value),
        Value::I32(value) => Datum::Integer(value.into()),
        Value::I64(value) => Datum::Integer(value.into()),
        Value::U32(value) => Datum::Integer(value.into()),
        Value::U64(value) => Datum::Integer(value.into()),
        Value::F32(value) => Datum::of_float(value),
        Value::F64(value) => Datum::Double(value),
        Value::String(ref text) => Datum::Text(text.into()),
        Value::Bytes(ref bytes) => Datum::Bytes(bytes[..].into()),
        Value::EnumNumber(number) => symbol(kind, number),
        Value::List(_) => Datum::Array(Vec::new()),
        Value::Map(_) => Datum::Map(Vec::new()),
        Value::Message(_) => Datum::Null,
    }
}

fn symbol<'a>(kind: &Kind, number: i32) -> Datum<'a> {
    match kind.as_enum().and_then(|symbols| symbols.get_value(number)) {
        Some(symbol) => Datum::Symbol(written_name(symbol.name()).to_owned(), number),
        None => Datum::Integer(number.into()),
    }
}

#[inline]
fn expect(field: &Field, wire_type: WireType) -> Result<()> {
    if wire_type == field.wire_type {
        return Ok(());
    }
    Err(Malformed(format!("its wire type is {wire_type:?}, and not {:?}", field.wire_type)))
}

/// The fields of a message or a group.
fn body<'a>(field: &Field, wire_type: WireType, rest: &mut &'a [u8]) -> Result<&'a [u8]> {
    expect(field, wire_type)?;
    if wire_type == WireType::StartGroup { group(field.number, rest) } else { delimited(rest) }
}

/// Writes the commonest types straight to their place. Returning them would cost more than reading them.
#[inline]
fn scalar<'a>(field: &Field, wire_type: WireType, rest: &mut &'a [u8], place: &mut Datum<'a>) -> Result<()> {
    expect(field, wire_type)?;
    match &field.kind {
        Kind::Int32 => *place = Datum::Integer((varint(rest)? as i32).into()),
        Kind::Int64 => *place = Datum::Integer((varint(rest)? as i64).into()),
        Kind::String => *place = Datum::Text(utf8(delimited(rest)?)?.into()),
        kind => *place = rare_scalar(kind, rest)?,
    }
    Ok(())
}

/// A varint that is too long for its field is cut, as in Protobuf's own libraries.
fn rare_scalar<'a>(kind: &Kind, rest: &mut &'a [u8]) -> Result<Datum<'a>> {
    let zigzag = |bits: u64| (bits >> 1) as i64 ^ -((bits & 1) as i64);
    Ok(match kind {
        Kind::Bool => Datum::Boolean(varint(rest)? != 0),
        Kind::Uint32 => Datum::Integer((varint(rest)? as u32).into()),
        Kind::Uint64 => Datum::Integer(varint(rest)?.into()),
        Kind::Sint32 => Datum::Integer(zigzag((varint(rest)? as u32).into()).into()),
        Kind::Sint64 => Datum::Integer(zigzag(varint(rest)?).into()),
        Kind::Fixed32 => Datum::Integer(u32::from_le_bytes(fixed(rest)?).into()),
        Kind::Fixed64 => Datum::Integer(u64::from_le_bytes(fixed(rest)?).into()),
        Kind::Sfixed32 => Datum::Integer(i32::from_le_bytes(fixed(rest)?).into()),
        Kind::Sfixed64 => Datum::Integer(i64::from_le_bytes(fixed(rest)?).into()),
        Kind::Float => Datum::of_float(f32::from_le_bytes(fixed(rest)?)),
        Kind::Double => Datum::Double(f64::from_le_bytes(fixed(rest)?)),
        Kind::Enum(_) => symbol(kind, varint(rest)? as i32),
        Kind::Bytes => Datum::Bytes(delimited(rest)?.into()),
        Kind::Int32 | Kind::Int64 | Kind::String | Kind::Message(_) => unreachable!("the callers read these"),
    })
}

fn malformed(error: DecodeError) -> Malformed {
    Malformed(format!("{:.200}", error.to_string()))
}

#[inline]
fn varint(rest: &mut &[u8]) -> Result<u64> {
    encoding::decode_varint(rest).map_err(malformed)
}

fn fixed<const N: usize>(rest: &mut &[u8]) -> Result<[u8; N]> {
    rest.split_off(..N).and_then(|bytes| bytes.try_into().ok()).ok_or_else(cut_short)
}

#[inline]
fn delimited<'a>(rest: &mut &'a [u8]) -> Result<&'a [u8]> {
    let length = usize::try_from(varint(rest)?).map_err(|_| cut_short())?;
    rest.split_off(..length).ok_or_else(cut_short)
}

fn skip(number: u32, wire_type: WireType, rest: &mut &[u8]) -> Result<()> {
    encoding::skip_field(wire_type, number, rest, DecodeContext::default()).map_err(malformed)
}

/// The fields up to the group's end.
fn group<'a>(number: u32, rest: &mut &'a [u8]) -> Result<&'a [u8]> {
    let start = *rest;
    loop {
        let body = &start[..start.len() - rest.len()];
        match encoding::decode_key(rest).map_err(malformed)? {
            (end, WireType::EndGroup) if end == number => return Ok(body),
            (inner, wire_type) => skip(inner, wire_type, rest)?,
        }
    }
}
