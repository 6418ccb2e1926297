//! Avro's schemas. The crates that parse them drop `connect.name`, which is all that says what Debezium's numbers count.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::format::datum::FieldName;
use crate::format::shape::{Meaning, Shape, Shapes};

/// Each schema may name the types of those before it. The last is the records' own.
pub fn parse<'a>(schemas: impl IntoIterator<Item = &'a str>) -> Result<Shapes, String> {
    let mut parser = Parser::default();
    for text in schemas {
        let schema: Value = serde_json::from_str(&without_comments(text)).map_err(|error| error.to_string())?;
        parser.shapes.root = parser.shape(&schema, "")?;
    }
    match parser.undefined.keys().next() {
        Some(name) => Err(format!("the type `{name:.100}` is not defined")),
        None => Ok(parser.shapes),
    }
}

/// Java's parser allows them, and some registries keep a schema as it came.
fn without_comments(text: &str) -> Cow<'_, str> {
    static STRING_OR_COMMENT: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"(?s)("(?:[^"\\]|\\.)*")|//[^\r\n]*|/\*.*?\*/"#).expect("the pattern is valid"));
    STRING_OR_COMMENT.replace_all(text, "${1}")
}

#[derive(Default)]
struct Parser {
    shapes: Shapes,
    named: HashMap<String, usize>,
    /// The types that have been named ahead of their definitions, with the ids kept for them.
    undefined: BTreeMap<String, usize>,
}

fn full_name(name: &str, namespace: &str) -> String {
    match name.strip_prefix('.') {
        Some(without_namespace) => without_namespace.to_owned(),
        None if name.contains('.') || namespace.is_empty() => name.to_owned(),
        None => format!("{namespace}.{name}"),
    }
}

fn strings(list: &Value) -> Vec<String> {
    list.as_array().into_iter().flatten().map(|item| item.as_str().unwrap_or_default().to_owned()).collect()
}

impl Parser {
    fn shape(&mut self, schema: &Value, namespace: &str) -> Result<usize, String> {
        let kind = match schema {
            Value::String(kind) => kind,
            Value::Array(branches) => {
                let branches = branches.iter().map(|branch| self.shape(branch, namespace)).collect::<Result<_, _>>()?;
                return Ok(self.shapes.add(Shape::Union(branches), Meaning::Plain));
            }
            _ => match schema.get("type").ok_or("a type is missing")? {
                Value::String(kind) => kind,
                inner => return self.shape(inner, namespace),
            },
        };
        let meaning = Meaning::of(schema, &schema["connect.name"], &schema["connect.parameters"]);
        let shape = match kind.as_str() {
            "null" => Shape::Null,
            "boolean" => Shape::Boolean,
            "int" => Shape::Int,
            "long" => Shape::Long,
            "float" => Shape::Float,
            "double" => Shape::Double,
            "string" => Shape::Text,
            "bytes" if schema["logicalType"] == "big-decimal" => {
                return Ok(self.shapes.add(Shape::Bytes, Meaning::ScaledDecimal));
            }
            "bytes" => Shape::Bytes,
            "array" if schema.is_object() => Shape::Array(self.shape(&schema["items"], namespace)?),
            "map" if schema.is_object() => Shape::Map(self.shape(&schema["values"], namespace)?),
            "record" | "error" | "enum" | "fixed" if schema.is_object() => {
                return self.define(kind, schema, meaning, namespace);
            }
            name => return Ok(self.refer(name, namespace)),
        };
        Ok(self.shapes.add(shape, meaning))
    }

    fn refer(&mut self, name: &str, namespace: &str) -> usize {
        let full_name = full_name(name, namespace);
        if let Some(&id) = self.named.get(&full_name).or(self.named.get(name)) {
            return id;
        }
        *self.undefined.entry(full_name).or_insert_with(|| self.shapes.add(Shape::Null, Meaning::Plain))
    }

    fn define(&mut self, kind: &str, schema: &Value, meaning: Meaning, namespace: &str) -> Result<usize, String> {
        let name = full_name(
            schema["name"].as_str().ok_or("a type has no name")?,
            schema["namespace"].as_str().unwrap_or(namespace),
        );
        // It gets its id before its fields are parsed, since they may name it.
        let id = self.undefined.remove(&name).unwrap_or_else(|| self.shapes.add(Shape::Null, meaning));
        self.shapes.all[id].1 = meaning;
        self.named.insert(name.clone(), id);
        self.shapes.all[id].0 = match kind {
            "enum" => Shape::Enum(strings(&schema["symbols"])),
            "fixed" => Shape::Fixed(schema["size"].as_u64().ok_or("a `fixed` has no size")? as usize),
            _ => {
                let namespace = name.rsplit_once('.').unwrap_or_default().0;
                let mut names = Vec::new();
                let mut shapes = Vec::new();
                for field in schema["fields"].as_array().ok_or("a record has no fields")? {
                    let name = field["name"].as_str().ok_or("a field has no name")?.to_owned();
                    names.push(FieldName { name, aliases: strings(&field["aliases"]) });
                    shapes.push(self.shape(&field["type"], namespace)?);
                }
                Shape::Record(names.into(), shapes)
            }
        };
        Ok(id)
    }
}
