//! JSON as Kafka Connect writes it: with its schema beside it, or without one.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::format::datum::{Allowance, Datum, FieldName};
use crate::format::json::scan::{Name, invalid};
use crate::format::shape::{Meaning, Shape, Shapes};
use crate::format::{Malformed, json};
use crate::row::{Column, Type, find_name};
use crate::topology::Envelope;

type Result<T> = std::result::Result<T, Malformed>;

/// Keeps the last record's schema, since the next has nearly always the same.
#[derive(Default)]
pub struct Unwrapper {
    /// `None` if each record must show whether it has one.
    envelope: Option<Envelope>,
    columns: Vec<Column>,
    schema: String,
    shapes: Shapes,
}

impl Unwrapper {
    /// `columns` are those that the JSON is to fill.
    pub fn new(envelope: Option<Envelope>, columns: Vec<Column>) -> Self {
        Self { envelope, columns, ..Self::default() }
    }

    /// The payload, if `json` is in Kafka Connect's envelope; or else all of it.
    #[inline]
    pub fn open<'a>(&'a mut self, json: &'a str) -> Result<Datum<'a>> {
        match self.envelope {
            Some(Envelope::Connect) => unwrap(json, &mut self.schema, &mut self.shapes),
            None if starts_as_envelope(json) => self.open_by_columns(json),
            _ => Ok(Datum::Json(json)),
        }
    }

    /// Whether [`Self::open`] would give all of it.
    #[inline]
    pub fn passes_on(&self, json: &str) -> bool {
        self.envelope.map_or_else(|| !starts_as_envelope(json), |envelope| envelope != Envelope::Connect)
    }

    /// A column named `schema` or `payload` can mean the envelope's field, or one inside it.
    fn open_by_columns<'a>(&'a mut self, json: &'a str) -> Result<Datum<'a>> {
        let Self { columns, schema, shapes, .. } = self;
        let opened = unwrap(json, schema, shapes);
        if !columns.iter().any(|column| is_envelope_field(&column.name)) {
            return opened;
        }
        let Ok(payload) = opened else { return Ok(Datum::Json(json)) };
        let has_other_columns = columns.iter().any(|column| !is_envelope_field(&column.name));
        if has_other_columns && matches!(payload, Datum::Null) {
            return Ok(payload);
        }
        let names = columns.iter().map(|column| column.name.as_str());
        let places = payload.fields().filter_map(|(name, _)| find_name(names.clone(), name));
        let inside: Vec<&Column> = places.map(|place| &columns[place]).collect();
        let doubtful = if inside.iter().any(|column| !is_envelope_field(&column.name)) {
            match columns.iter().find(|column| column.name.eq_ignore_ascii_case("payload")) {
                Some(column) if !inside.iter().any(|other| other.name == column.name) => {
                    Some(column).filter(|column| !is_struct_of(&column.ty, &inside))
                }
                _ => return Ok(payload),
            }
        } else {
            inside.iter().copied().find(|column| !matches!(column.ty, Type::Struct(_)))
        };
        let is_envelope = || read_without_schema(json).is_ok_and(|document| has_envelope_fields(&document));
        match doubtful.filter(|_| is_envelope()) {
            Some(Column { name, .. }) => Err(Malformed(format!(
                "`{name}` could be the field of Kafka Connect's envelope, or one inside it; set `envelope` to `connect` or `none`"
            ))),
            None => Ok(Datum::Json(json)),
        }
    }
}

/// Whether `ty` is a struct with a field for each of `columns`.
fn is_struct_of(ty: &Type, columns: &[&Column]) -> bool {
    let Type::Struct(fields) = ty else { return false };
    columns.iter().all(|column| find_name(fields.iter().map(|field| field.name.as_str()), &column.name).is_some())
}

pub fn is_envelope_field(name: &str) -> bool {
    name.eq_ignore_ascii_case("schema") || name.eq_ignore_ascii_case("payload")
}

fn has_envelope_fields(document: &Datum) -> bool {
    let has_other_schema = matches!(document.field("schema"), Some(Datum::Json(schema)) if !schema.starts_with('{'));
    !has_other_schema && document.fields().map(|(name, _)| name).eq(["payload", "schema"])
}

/// Kafka Connect puts the schema first. A program that sorts the fields puts it last.
#[inline]
fn starts_as_envelope(json: &str) -> bool {
    let after = |field: &str| {
        let rest = json.trim_ascii_start().strip_prefix('{')?.trim_ascii_start().strip_prefix(field)?;
        Some(rest.trim_ascii_start().strip_prefix(':')?.trim_ascii_start())
    };
    after("\"schema\"").is_some_and(|rest| rest.starts_with(['{', 'n']))
        || after("\"payload\"").is_some_and(|rest| rest.contains("\"schema\""))
}

/// `last_schema` is the text of `shapes`.
fn unwrap<'a>(json: &'a str, last_schema: &mut String, shapes: &'a mut Shapes) -> Result<Datum<'a>> {
    json::scan::check_depth(json)?;
    let mut document = read_without_schema(json)?;
    if !has_envelope_fields(&document) {
        return Ok(document);
    }
    match (document.take("schema"), document.take("payload")) {
        (Datum::Json(schema), Datum::Json(payload)) => {
            if last_schema.as_str() != schema {
                *shapes = parse_schema(&serde_json::from_str(schema).map_err(invalid)?)?;
                schema.clone_into(last_schema);
            }
            let shapes: &'a Shapes = shapes;
            read_with_schema(payload, shapes, shapes.root, &mut Allowance::for_record())
        }
        (_, Datum::Json(payload)) => read_without_schema(payload),
        _ => Ok(Datum::Null),
    }
}

fn entries(json: &str) -> Result<BTreeMap<Name<'_>, &RawValue>> {
    serde_json::from_str(json).map_err(invalid)
}

/// An object is taken apart one level deep.
pub fn read_without_schema(json: &str) -> Result<Datum<'_>> {
    fn part(json: &RawValue) -> Datum<'_> {
        if json.get() == "null" { Datum::Null } else { Datum::Json(json.get()) }
    }
    if !json.trim_ascii_start().starts_with('{') {
        return Ok(part(serde_json::from_str(json).map_err(invalid)?));
    }
    let fields = entries(json)?.into_iter().map(|(Name(name), value)| (name, part(value)));
    Ok(Datum::Map(fields.collect()))
}

pub fn parse_schema(schema: &Value) -> Result<Shapes> {
    let mut shapes = Shapes::default();
    shapes.root = add_shape(schema, &mut shapes)?;
    Ok(shapes)
}

fn add_shape(schema: &Value, shapes: &mut Shapes) -> Result<usize> {
    let shape = match schema["type"].as_str().unwrap_or_default() {
        "boolean" => Shape::Boolean,
        "int8" | "int16" | "int32" => Shape::Int,
        "int64" => Shape::Long,
        "float" | "double" | "float32" | "float64" => Shape::Double,
        "string" => Shape::Text,
        "bytes" => Shape::Bytes,
        "array" => Shape::Array(add_shape(&schema["items"], shapes)?),
        "map" => Shape::Map(add_shape(&schema["values"], shapes)?),
        "struct" => {
            let fields = schema["fields"].as_array().map_or(&[][..], Vec::as_slice);
            let name = |field: &Value| FieldName {
                name: field["field"].as_str().unwrap_or_default().to_owned(),
                aliases: Vec::new(),
            };
            Shape::Record(
                fields.iter().map(name).collect(),
                fields.iter().map(|field| add_shape(field, shapes)).collect::<Result<_>>()?,
            )
        }
        other => return Err(Malformed(format!("its `schema` has the unknown type `{other:.40}`"))),
    };
    Ok(shapes.add(shape, Meaning::of(schema, &schema["name"], &schema["parameters"])))
}

/// A value that is not as its schema says is left for its column to judge.
fn read_with_schema<'a>(json: &'a str, shapes: &'a Shapes, id: usize, allowance: &mut Allowance) -> Result<Datum<'a>> {
    allowance.spend(0)?;
    let mut inner = |json: &'a RawValue, id: usize| read_with_schema(json.get(), shapes, id, allowance);
    let (shape, meaning) = &shapes.all[id];
    let datum = match (shape, json.as_bytes().first()) {
        _ if json == "null" => Datum::Null,
        (Shape::Int | Shape::Long, _) if let Ok(value) = json.parse() => Datum::Integer(value),
        (Shape::Text, _) if let Ok(Name(text)) = serde_json::from_str(json) => Datum::Text(text),
        (Shape::Bytes, _) if let Some(bytes) = from_base64(json) => Datum::Bytes(bytes.into()),
        (Shape::Array(element), Some(b'[')) => {
            let elements: Vec<&RawValue> = serde_json::from_str(json).map_err(invalid)?;
            Datum::Array(elements.into_iter().map(|json| inner(json, *element)).collect::<Result<_>>()?)
        }
        (Shape::Map(value), Some(b'{')) => {
            let mut pairs = Vec::new();
            for (Name(key), json) in entries(json)? {
                pairs.push((key, inner(json, *value)?));
            }
            Datum::Map(pairs)
        }
        (Shape::Record(names, fields), Some(b'{')) => {
            let shape_of = |place: usize, name: &str| match names.get(place) {
                Some(usual) if usual.name == name => Some(fields[place]),
                _ => names.iter().position(|field| field.name == name).map(|place| fields[place]),
            };
            let mut given = Vec::new();
            let mut values = Vec::new();
            json::scan::any_fields(json, |name, value| given.push((name, value)))?;
            for (place, (name, value)) in given.into_iter().enumerate() {
                let value = match shape_of(place, &name) {
                    Some(id) => inner(value, id)?,
                    None => Datum::Json(value.get()),
                };
                values.push((name, value));
            }
            Datum::Map(values)
        }
        _ => Datum::Json(json),
    };
    Ok(meaning.apply(datum))
}

pub fn from_base64(json: &str) -> Option<Vec<u8>> {
    STANDARD.decode(&*serde_json::from_str::<Name>(json).ok()?.0).ok()
}
