//! Writers' schemas, by the ids that records name.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;

use super::client::{self, Registered, Registry, RegistryError};
use super::id::{Framed, Part, SchemaId};
use crate::broker::Record;
use crate::format::datum::Datum;
use crate::format::flat::{FieldNames, FlatFields};
use crate::format::protobuf::read::Messages;
use crate::format::shape::Shapes;
use crate::format::{Malformed, avro, protobuf};
use crate::row::Type;
use crate::topology::Format;

const MAX_REFERENCES: usize = 500;
/// Past this many, all are forgotten, and asked for again as they are needed.
const MAX_CACHED: usize = 1000;
/// How many other ids are tried, to see whether a subject may be read.
const MAX_PROBES: usize = 4;

pub enum WriterSchema {
    Avro(Shapes),
    Protobuf(Messages),
    Json,
}

/// A schema, or why the records that name it cannot be read.
pub type ResolvedSchema = Result<Arc<WriterSchema>, String>;

impl WriterSchema {
    /// `imports` are the names and texts of what it refers to, each after those that it needs.
    pub fn compile(kind: &str, text: &str, imports: &[(String, String)]) -> Result<Self, String> {
        Ok(match kind {
            "AVRO" => Self::Avro(avro::schema::parse(imports.iter().map(|(_, text)| text.as_str()).chain([text]))?),
            "PROTOBUF" => Self::Protobuf(Messages::new(protobuf::schema::compile(text, imports)?)),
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

    /// The type of a record whose id is followed by `body`. JSON is better judged by its values.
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
    /// By subject too, since a number means another schema in another subject's context.
    cache: Mutex<HashMap<(String, SchemaId), ResolvedSchema>>,
    /// By subject: an id that its records have named, and that the registry has given.
    readable_ids: Mutex<HashMap<String, SchemaId>>,
}

impl Schemas {
    pub fn new(registry: Option<Registry>) -> Self {
        Self { registry, ..Self::default() }
    }

    pub fn remember(&self, subject: &str, id: SchemaId, found: ResolvedSchema) {
        let mut cache = self.cache.lock();
        if cache.len() >= MAX_CACHED {
            cache.clear();
        }
        cache.insert((subject.to_owned(), id), found);
    }

    fn cached(&self, subject: &str, id: SchemaId) -> Option<ResolvedSchema> {
        self.cache.lock().get(&(subject.to_owned(), id)).cloned()
    }

    /// That an id is unknown is not remembered, since it may yet be given out.
    pub fn fetch(&self, subject: &str, id: SchemaId) -> client::Result<ResolvedSchema> {
        if let Some(found) = self.cached(subject, id) {
            return Ok(found);
        }
        let Some(registry) = &self.registry else { return Ok(Err("there is no --schema-registry".to_owned())) };
        let unknown = || RegistryError::Unknown(format!("the registry has no schema {id}"));
        let registered = registry.by_id(id, subject)?.ok_or_else(unknown)?;
        // The id is known by now, so a 403 is for want of a right.
        let resolved = resolve(registry, registered).map_err(|error| match error {
            RegistryError::Forbidden(reason) => RegistryError::Unavailable(reason),
            error => error,
        });
        let found = resolved?.map_err(|why| format!("schema {id} cannot be used: {why:.300}"));
        self.remember(subject, id, found.clone());
        Ok(found)
    }

    /// Whether the registry gives a subject's schemas now. If so, a 403 for an id in its records is not for want of a right.
    fn may_read(&self, subject: &str, other_ids: impl Iterator<Item = SchemaId>) -> bool {
        let Some(registry) = &self.registry else { return false };
        let readable = self.readable_ids.lock().get(subject).copied();
        let mut tried = HashSet::new();
        for id in readable.into_iter().chain(other_ids) {
            let is_new = tried.insert(id);
            if is_new && matches!(registry.by_id(id, subject), Ok(Some(_))) {
                return true;
            }
            if tried.len() == MAX_PROBES {
                break;
            }
        }
        matches!(registry.by_subject(subject, "latest"), Ok(Some(_)))
    }
}

/// How to get the schemas for some records.
pub struct Lookup<'a> {
    pub schemas: &'a Schemas,
    pub may_ask: bool,
    /// The registry has had time to learn the schemas of the records before this offset.
    pub settled_offset: i64,
}

/// A record that must wait for its schema.
#[derive(Debug)]
pub struct MissingSchema {
    pub offset: i64,
    /// `None` if the registry was not asked.
    pub error: Option<RegistryError>,
}

/// A reference that names no context is in that of the schema that has it.
fn in_context_of(referrer: Option<&str>, subject: &str) -> String {
    let context = referrer.and_then(|referrer| referrer.strip_prefix(":.")?.split_once(':'));
    match context {
        Some((context, _)) if !subject.starts_with(":.") => format!(":.{context}:{subject}"),
        _ => subject.to_owned(),
    }
}

/// Fetches what a schema refers to, and compiles it.
pub fn resolve(registry: &Registry, root: Registered) -> client::Result<ResolvedSchema> {
    // Depth first, so that each import comes after those that it needs.
    let mut path = vec![(String::new(), root)];
    let mut seen = HashSet::new();
    let mut imports = Vec::new();
    while let Some((name, mut schema)) = path.pop() {
        let Some(reference) = schema.references.as_mut().and_then(Vec::pop) else {
            if path.is_empty() {
                let kind = schema.kind.as_deref().unwrap_or("AVRO");
                return Ok(WriterSchema::compile(kind, &schema.schema, &imports).map(Arc::new));
            }
            imports.push((name, schema.schema));
            continue;
        };
        let subject = in_context_of(schema.subject.as_deref(), &reference.subject);
        path.push((name, schema));
        if seen.len() == MAX_REFERENCES {
            break;
        }
        if seen.insert(reference.name.clone()) {
            let Some(mut found) = registry.by_subject(&subject, &reference.version.to_string())? else {
                return Err(RegistryError::Unknown(format!(
                    "its schema refers to version {} of {subject}, which the registry does not have",
                    reference.version
                )));
            };
            found.subject = found.subject.or(Some(subject));
            path.push((reference.name, found));
        }
    }
    Ok(Err(format!("it refers to more than {MAX_REFERENCES} others")))
}

/// The schemas that one reader has at hand, so that reading a record neither locks nor waits.
#[derive(Default)]
pub struct LocalSchemas {
    /// One for each [`Part`].
    by_part: [foldhash::HashMap<SchemaId, ResolvedSchema>; 2],
}

impl LocalSchemas {
    /// Call before each batch of records. An id that was unknown may have been given out since.
    pub fn forget_failures(&mut self) {
        for at_hand in &mut self.by_part {
            let is_full = at_hand.len() > MAX_CACHED;
            at_hand.retain(|_, found| found.is_ok() && !is_full);
        }
    }

    /// Gets the schemas that a topic's keys or values name, up to the first that is missing.
    pub fn fetch_all(
        &mut self,
        topic: &str,
        part: Part,
        records: &[&dyn Record],
        lookup: &Lookup,
    ) -> Option<MissingSchema> {
        let schemas = lookup.schemas;
        let subject = part.subject(topic);
        let at_hand = &mut self.by_part[part as usize];
        let ids = records.iter().filter_map(|&record| {
            let bytes = part.bytes(record)?;
            Some((record.offset(), Framed::new(part.header(record), bytes)?.id))
        });
        let mut last_id = None;
        for (offset, id) in ids.clone() {
            if last_id.replace(id) == Some(id) || at_hand.contains_key(&id) {
                continue;
            }
            if !lookup.may_ask && schemas.cached(&subject, id).is_none() {
                return Some(MissingSchema { offset, error: None });
            }
            let others = ids.clone().map(|(_, other)| other).filter(|&other| other != id);
            let fetched = schemas.fetch(&subject, id).map_err(|error| match error {
                RegistryError::Forbidden(_) if schemas.may_read(&subject, others) => {
                    RegistryError::Unknown(format!("the registry has no schema {id}, or none that may be read"))
                }
                error => error,
            });
            let resolved = match fetched {
                Ok(found) => {
                    schemas.readable_ids.lock().insert(subject.clone(), id);
                    found
                }
                Err(RegistryError::Unknown(reason)) if offset < lookup.settled_offset => Err(reason),
                Err(error) => return Some(MissingSchema { offset, error: Some(error) }),
            };
            at_hand.insert(id, resolved);
        }
        None
    }

    /// It does not look at the record yet, so that formats without a schema pay nothing.
    #[inline]
    pub fn of<'a>(&'a self, part: Part, record: &'a dyn Record) -> RecordSchema<'a> {
        RecordSchema { schemas: self, part, record }
    }
}

/// Finds the schema of one record's key or value.
#[derive(Clone, Copy)]
pub struct RecordSchema<'a> {
    schemas: &'a LocalSchemas,
    part: Part,
    record: &'a dyn Record,
}

impl<'a> RecordSchema<'a> {
    /// As [`Self::read`], by [the quick way](crate::format::flat).
    #[inline]
    pub(in crate::format) fn read_flat(
        self,
        bytes: &'a [u8],
        format: Format,
        values: &mut FlatFields<'a>,
    ) -> Option<&'a FieldNames> {
        let Framed { id, message_indexes, body } = Framed::new(self.part.header(self.record), bytes)?;
        match (&**self.schemas.by_part[self.part as usize].get(&id)?.as_ref().ok()?, format) {
            (WriterSchema::Avro(shapes), Format::Avro) => avro::read::read_flat(shapes, body, values),
            (WriterSchema::Protobuf(messages), Format::Protobuf) => messages.read_flat(message_indexes, body, values),
            _ => None,
        }
    }

    /// The schema must have been fetched.
    pub fn read(self, bytes: &'a [u8], format: Format) -> Result<Datum<'a>, Malformed> {
        let name = format.name();
        let header = self.part.header(self.record);
        let Some(Framed { id, message_indexes, body }) = Framed::new(header, bytes) else {
            return Err(Malformed(match header {
                Some(_) => "the header for its schema's id holds neither a number nor a GUID".to_owned(),
                None => format!("it is not {name}: it does not start with a schema's id, and no header has one"),
            }));
        };
        let schema = self.schemas.by_part[self.part as usize].get(&id);
        let schema = schema.ok_or_else(|| Malformed(format!("schema {id} has not been fetched")))?;
        match &**schema.as_ref().map_err(|why| Malformed(why.clone()))? {
            WriterSchema::Avro(shapes) if format == Format::Avro => avro::read::read(shapes, body),
            WriterSchema::Protobuf(messages) if format == Format::Protobuf => messages.read(message_indexes, body),
            other => return Err(Malformed(format!("its schema {id} is {}, not {name}", other.format().name()))),
        }
        .map_err(|error| error.within(format_args!("it does not fit its schema {id}")))
    }
}
