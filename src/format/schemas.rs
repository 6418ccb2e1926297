//! Writers' schemas, by the id that starts each record: a zero byte, then four more.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;

use super::datum::Datum;
use super::protobuf::Messages;
use super::registry::{self, Registered, Registry};
use super::shape::Shapes;
use super::{Malformed, avro_read, avro_schema, protobuf_schema};
use crate::change::Type;
use crate::topology::Format;

const MAX_REFERENCES: usize = 500;
/// Past this many, all are forgotten, and asked for again as they are needed.
const MAX_CACHED: usize = 1000;

/// A record's schema id, and the rest of it.
#[inline]
pub fn split_header(bytes: &[u8]) -> Option<(u32, &[u8])> {
    let (id, rest) = bytes.strip_prefix(&[0])?.split_first_chunk()?;
    Some((u32::from_be_bytes(*id), rest))
}

pub enum WriterSchema {
    Avro(Shapes),
    Protobuf(Messages),
    Json,
}

/// A schema, or why the records that name it cannot be read.
type Found = Result<Arc<WriterSchema>, String>;

impl WriterSchema {
    /// `imports` are the names and texts of what it refers to, each after those that it needs.
    pub fn compile(kind: &str, text: &str, imports: &[(String, String)]) -> Result<Self, String> {
        Ok(match kind {
            "AVRO" => Self::Avro(avro_schema::parse(imports.iter().map(|(_, text)| text.as_str()).chain([text]))?),
            "PROTOBUF" => Self::Protobuf(Messages::new(protobuf_schema::compile(text, imports)?)),
            "JSON" => Self::Json,
            other => return Err(format!("its type is {other:.40}")),
        })
    }

    pub fn format(&self) -> Format {
        match self {
            Self::Avro(_) => Format::Avro,
            Self::Protobuf(_) => Format::Protobuf,
            Self::Json => Format::Json,
        }
    }

    /// The type of a record whose header is followed by `body`. JSON is better judged by its values.
    pub fn column_type(&self, body: &[u8]) -> Option<Type> {
        match self {
            Self::Avro(shapes) => Some(shapes.column_type()),
            Self::Protobuf(messages) => messages.column_type(body).ok(),
            Self::Json => None,
        }
    }
}

/// The registry, and what it has said. An instance's tasks share it.
#[derive(Default)]
pub struct Schemas {
    pub registry: Option<Registry>,
    cache: Mutex<HashMap<u32, Found>>,
}

impl Schemas {
    pub fn new(registry: Option<Registry>) -> Self {
        Self { registry, cache: Mutex::default() }
    }

    pub fn remember(&self, id: u32, found: Found) {
        let mut cache = self.cache.lock();
        if cache.len() >= MAX_CACHED {
            cache.clear();
        }
        cache.insert(id, found);
    }

    /// That an id is unknown is not remembered, since it may yet be given out.
    pub fn fetch(&self, id: u32) -> registry::Result<Found> {
        if let Some(found) = self.cache.lock().get(&id) {
            return Ok(found.clone());
        }
        let Some(registry) = &self.registry else { return Ok(Err("there is no --schema-registry".to_owned())) };
        let Some(registered) = registry.by_id(id)? else { return Ok(Err(format!("the registry has no schema {id}"))) };
        let found = resolve(registry, registered)?.map_err(|why| format!("schema {id} cannot be used: {why:.300}"));
        self.remember(id, found.clone());
        Ok(found)
    }
}

/// Fetches what a schema refers to, and compiles it.
pub fn resolve(registry: &Registry, root: Registered) -> registry::Result<Found> {
    let (mut path, mut seen, mut imports) = (vec![(String::new(), root)], HashSet::new(), Vec::new());
    while let Some((name, mut schema)) = path.pop() {
        let Some(reference) = schema.references.as_mut().and_then(Vec::pop) else {
            if path.is_empty() {
                let kind = schema.kind.as_deref().unwrap_or("AVRO");
                return Ok(WriterSchema::compile(kind, &schema.schema, &imports).map(Arc::new));
            }
            imports.push((name, schema.schema));
            continue;
        };
        path.push((name, schema));
        if seen.len() == MAX_REFERENCES {
            break;
        }
        if seen.insert(reference.name.clone()) {
            let Some(found) = registry.by_subject(&reference.subject, &reference.version.to_string())? else {
                return Ok(Err(format!(
                    "it refers to version {} of {}, which is gone",
                    reference.version, reference.subject
                )));
            };
            path.push((reference.name, found));
        }
    }
    Ok(Err(format!("it refers to more than {MAX_REFERENCES} others")))
}

/// The schemas that one reader has at hand, so that reading a record neither locks nor waits.
#[derive(Default)]
pub struct SchemaBook(foldhash::HashMap<u32, Found>);

impl SchemaBook {
    /// Gets the schemas that these keys and values name. Unless it `may_ask` the registry, it can lack some, and says so.
    pub fn stock<'a>(
        &mut self,
        framed: impl Iterator<Item = &'a [u8]>,
        schemas: &Schemas,
        may_ask: bool,
    ) -> registry::Result<bool> {
        let is_full = self.0.len() > MAX_CACHED;
        self.0.retain(|_, found| found.is_ok() && !is_full);
        for (id, _) in framed.filter_map(split_header) {
            match self.0.entry(id) {
                Entry::Occupied(_) => {}
                Entry::Vacant(place) if may_ask || schemas.cache.lock().contains_key(&id) => {
                    _ = place.insert(schemas.fetch(id)?)
                }
                Entry::Vacant(_) => return Ok(false),
            }
        }
        Ok(true)
    }

    /// The schema must have been fetched.
    pub fn read<'a>(&'a self, bytes: &'a [u8], format: Format) -> Result<Datum<'a>, Malformed> {
        let name = format.name();
        let (id, body) = split_header(bytes).ok_or_else(|| {
            Malformed(format!("it is not {name}: it does not start with a zero byte and a schema's id"))
        })?;
        let schema = self.0.get(&id).ok_or_else(|| Malformed(format!("schema {id} has not been fetched")))?;
        match &**schema.as_ref().map_err(|why| Malformed(why.clone()))? {
            WriterSchema::Avro(shapes) if format == Format::Avro => avro_read::read(shapes, body),
            WriterSchema::Protobuf(messages) if format == Format::Protobuf => messages.read(body),
            other => return Err(Malformed(format!("its schema {id} is {}, not {name}", other.format().name()))),
        }
        .map_err(|error| error.within(format_args!("it does not fit its schema {id}")))
    }
}
