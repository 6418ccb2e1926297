//! Protobuf messages, read by the writer's schema.

use std::collections::HashSet;

use protox::prost_reflect::{FieldDescriptor, FileDescriptor, Kind, MessageDescriptor};

use super::layout::Layouts;
use super::relax::written_name;
use super::schema::Compiled;
use super::well_known::{WellKnown, well_known};
use super::{flat, wire};
use crate::format::datum::Datum;
use crate::format::flat::{FieldNames, FlatFields};
use crate::format::shape::{ANY_DECIMAL, Expansion};
use crate::format::{Malformed, avro};
use crate::row::{Column, Type};

type Result<T> = std::result::Result<T, Malformed>;

pub struct Messages {
    file: FileDescriptor,
    implied_entries: HashSet<String>,
    layouts: Layouts,
    /// That of the file's first message, which most records have.
    first_layout: Option<usize>,
}

impl Messages {
    pub fn new(Compiled { file, implied_entries }: Compiled) -> Self {
        let layouts = Layouts::new(file.parent_pool());
        let first_layout = file.messages().next().map(|first| layouts.place_of(&first));
        Self { layouts, first_layout, file, implied_entries }
    }

    /// Confluent's deserializers count the messages that the registered text spells out, which may include map entries.
    /// Where that finds nothing, the serializer has counted in a text of its own: Python's counts every entry, and Java's
    /// counts none if it normalizes.
    fn nested_message(&self, outer: &MessageDescriptor, index: usize) -> Option<MessageDescriptor> {
        let is_plain = |inner: &MessageDescriptor| !inner.is_map_entry();
        let is_written =
            |inner: &MessageDescriptor| is_plain(inner) || !self.implied_entries.contains(inner.full_name());
        let among_written = outer.child_messages().filter(is_written).nth(index).filter(is_plain);
        let among_all = || outer.child_messages().nth(index).filter(is_plain);
        let among_plain = || outer.child_messages().filter(is_plain).nth(index);
        among_written.or_else(among_all).or_else(among_plain)
    }

    /// The message indexes are the path to a message in the file. An empty path means the first.
    fn message(&self, bytes: &mut &[u8]) -> Result<MessageDescriptor> {
        let missing = || Malformed("it names a message that the schema lacks".to_owned());
        let mut found: Option<MessageDescriptor> = None;
        let path_length = u64::try_from(avro::read::long(bytes)?).map_err(|_| missing())?;
        for _ in 0..path_length {
            let index = usize::try_from(avro::read::long(bytes)?).map_err(|_| missing())?;
            let next = match &found {
                None => self.file.messages().nth(index),
                Some(outer) => self.nested_message(outer, index),
            };
            found = Some(next.ok_or_else(missing)?);
        }
        found.or_else(|| self.file.messages().next()).ok_or_else(missing)
    }

    /// Unless they come from a header, the message indexes start `bytes`.
    pub fn read<'a>(&'a self, message_indexes: Option<&[u8]>, mut bytes: &'a [u8]) -> Result<Datum<'a>> {
        let layout = self.layout(message_indexes, &mut bytes)?;
        wire::read(&self.layouts, &self.layouts.all[layout], bytes)
    }

    /// As [`Self::read`], by [the quick way](crate::format::flat).
    #[inline]
    pub fn read_flat<'a>(
        &'a self,
        message_indexes: Option<&[u8]>,
        mut bytes: &'a [u8],
        values: &mut FlatFields<'a>,
    ) -> Option<&'a FieldNames> {
        let layout = self.layout(message_indexes, &mut bytes).ok()?;
        flat::read(&self.layouts.all[layout], bytes, values)
    }

    #[inline]
    fn layout(&self, message_indexes: Option<&[u8]>, bytes: &mut &[u8]) -> Result<usize> {
        match message_indexes {
            Some(mut indexes) => self.take_layout(&mut indexes),
            None => self.take_layout(bytes),
        }
    }

    #[inline]
    fn take_layout(&self, bytes: &mut &[u8]) -> Result<usize> {
        if let (Some(first), [0, rest @ ..]) = (self.first_layout, *bytes) {
            *bytes = rest;
            return Ok(first);
        }
        Ok(self.layouts.place_of(&self.message(bytes)?))
    }

    /// The type of the message that `bytes` hold.
    pub fn column_type(&self, mut bytes: &[u8]) -> Result<Type> {
        Ok(type_of(&Kind::Message(self.message(&mut bytes)?), &mut Expansion::new()))
    }
}

fn type_of(kind: &Kind, expansion: &mut Expansion<MessageDescriptor>) -> Type {
    match kind {
        Kind::Bool => Type::Boolean,
        Kind::Int32 | Kind::Sint32 | Kind::Sfixed32 => Type::Int,
        Kind::Int64 | Kind::Sint64 | Kind::Sfixed64 | Kind::Uint32 | Kind::Fixed32 => Type::BigInt,
        Kind::Uint64 | Kind::Fixed64 => Type::Decimal { precision: 20, scale: 0 },
        Kind::Float | Kind::Double => Type::Double,
        Kind::String | Kind::Enum(_) => Type::Text,
        Kind::Bytes => Type::Bytes,
        Kind::Message(entry) if entry.is_map_entry() => {
            Type::Map(Box::new(type_of(&entry.map_entry_value_field().kind(), expansion)))
        }
        Kind::Message(message) => match well_known(message) {
            Some(WellKnown::Timestamp) => Type::Timestamp,
            Some(WellKnown::Duration) => Type::Decimal { precision: 21, scale: 9 },
            Some(WellKnown::Date) => Type::Date,
            Some(WellKnown::Time) => Type::Time,
            Some(WellKnown::Decimal) => ANY_DECIMAL,
            Some(WellKnown::Json) => Type::Text,
            Some(WellKnown::Wrapper) => {
                message.fields().next().map_or(Type::Text, |field| type_of(&field.kind(), expansion))
            }
            None => expansion.record(message.clone(), |expansion| {
                let column = |field: FieldDescriptor| {
                    let ty = type_of(&field.kind(), expansion);
                    let ty = if field.is_list() { Type::Array(Box::new(ty)) } else { ty };
                    Column::new(written_name(field.name()), ty)
                };
                message.fields().map(column).collect()
            }),
        },
    }
}
