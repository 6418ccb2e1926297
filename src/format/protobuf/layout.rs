//! What reading needs of each message's descriptor, worked out once for a schema.

use std::sync::Arc;

use foldhash::HashMap;
use protox::prost_reflect::prost::encoding::WireType;
use protox::prost_reflect::{DescriptorPool, FieldDescriptor, Kind, MessageDescriptor, Value};

use super::relax::written_name;
use super::well_known::{WellKnown, well_known};
use crate::format::datum::FieldName;

pub struct Layouts {
    pub all: Vec<Layout>,
    /// By the message's full name.
    places: HashMap<String, usize>,
}

pub struct Layout {
    /// In the order of their numbers.
    pub fields: Vec<Field>,
    /// Those of the fields. A field also answers to its name in JSON.
    pub names: Arc<[FieldName]>,
    pub oneof_count: usize,
    pub well_known: Option<WellKnown>,
    /// Whether each field is one value of a common type, and no field takes another's place.
    pub is_flat: bool,
}

pub struct Field {
    pub number: u32,
    pub kind: Kind,
    /// That of one value.
    pub wire_type: WireType,
    pub repetition: Repetition,
    /// For a message or a map, the place of its layout.
    pub layout: Option<usize>,
    /// The place of its `oneof` among the message's.
    pub oneof: Option<usize>,
    /// `None` if the field is null when it is not set.
    pub default: Option<Value>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Repetition {
    Single,
    List,
    Map,
}

impl Layouts {
    pub fn new(pool: &DescriptorPool) -> Self {
        let names = pool.all_messages().map(|message| message.full_name().to_owned());
        let places: HashMap<String, usize> = names.zip(0..).collect();
        let all = pool.all_messages().map(|message| Layout::new(&message, &places)).collect();
        Self { all, places }
    }

    pub fn place_of(&self, message: &MessageDescriptor) -> usize {
        self.places[message.full_name()]
    }
}

impl Layout {
    #[inline]
    pub fn place_of(&self, number: u32) -> Option<usize> {
        // Fields are mostly numbered from 1, with no gaps.
        let usual = (number as usize).wrapping_sub(1);
        if self.fields.get(usual).is_some_and(|field| field.number == number) {
            return Some(usual);
        }
        self.fields.binary_search_by_key(&number, |field| field.number).ok()
    }

    fn new(message: &MessageDescriptor, places: &HashMap<String, usize>) -> Self {
        let oneofs: HashMap<String, usize> = message.oneofs().map(|oneof| oneof.name().to_owned()).zip(0..).collect();
        let field = |field: FieldDescriptor| {
            let kind = field.kind();
            let has_default = message.is_map_entry()
                || !field.supports_presence()
                || field.field_descriptor_proto().default_value.is_some();
            Field {
                number: field.number(),
                wire_type: if field.is_group() { WireType::StartGroup } else { kind.wire_type() },
                repetition: repetition(&field),
                layout: kind.as_message().map(|inner| places[inner.full_name()]),
                oneof: field.containing_oneof().map(|oneof| oneofs[oneof.name()]),
                default: has_default.then(|| Value::default_value_for_field(&field)),
                kind,
            }
        };
        let is_single = |field: FieldDescriptor| {
            repetition(&field) == Repetition::Single
                && matches!(field.kind(), Kind::Int32 | Kind::Int64 | Kind::String | Kind::Bool | Kind::Double)
                && field.containing_oneof().is_none_or(|oneof| oneof.fields().len() == 1)
        };
        Self {
            is_flat: well_known(message).is_none() && message.fields().all(is_single),
            fields: message.fields().map(field).collect(),
            names: message.fields().map(|field| field_name(&field)).collect(),
            oneof_count: message.oneofs().len(),
            well_known: well_known(message),
        }
    }
}

fn repetition(field: &FieldDescriptor) -> Repetition {
    // An entry is no level of nesting, so one must not lie directly in another.
    if field.is_map() && !field.parent_message().is_map_entry() {
        Repetition::Map
    } else if field.is_list() || field.is_map() {
        Repetition::List
    } else {
        Repetition::Single
    }
}

fn field_name(field: &FieldDescriptor) -> FieldName {
    let name = written_name(field.name());
    let json_name = written_name(field.json_name());
    let mut aliases = Vec::new();
    if !json_name.eq_ignore_ascii_case(name) {
        aliases.push(json_name.to_owned());
    }
    FieldName { name: name.to_owned(), aliases }
}
