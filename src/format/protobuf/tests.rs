//! Our reading of the encoding, beside `prost-reflect`'s.

use protox::prost_reflect::prost::Message;
use protox::prost_reflect::prost::encoding::encode_varint;
use protox::prost_reflect::{DynamicMessage, FieldDescriptor, Kind, MapKey, MessageDescriptor, ReflectMessage, Value};

use super::read::Messages;
use super::schema::compile;
use crate::format::datum::Datum;

const FIELDS: &str = "
    optional int32 a = 1; optional int64 b = 2; optional uint32 c = 3; optional uint64 d = 4; optional sint32 e = 5;
    optional sint64 f = 6; optional fixed32 g = 7; optional fixed64 h = 8; optional sfixed32 i = 9;
    optional sfixed64 j = 10; optional float k = 11; optional double l = 12; optional bool m = 13;
    optional string n = 14; optional bytes o = 15; optional Colour p = 16; optional M inner = 17;
    repeated sint32 numbers = 18 [packed = true]; repeated fixed64 wide = 19 [packed = false];
    repeated string texts = 20; repeated M children = 21; map<sint32, M> by_number = 22; map<string, int32> by_name = 23;
    oneof choice { int32 small = 24; M large = 25; }
    enum Colour { RED = 0; BLUE = 1; }";
const PROTO2: &str = "optional group Old = 40 { optional int32 x = 1; } optional sint32 usual = 41 [default = -7];";
const PROTO3: &str = "string plain = 40; Colour shade = 41; double real = 42;";

fn random_value(kind: &Kind, dice: &mut fastrand::Rng, depth: usize) -> Value {
    let bits = dice.i64(..) >> dice.u8(..64);
    match Value::default_value(kind) {
        Value::Bool(_) => Value::Bool(dice.bool()),
        Value::I32(_) => Value::I32(bits as i32),
        Value::I64(_) => Value::I64(bits),
        Value::U32(_) => Value::U32(bits as u32),
        Value::U64(_) => Value::U64(bits as u64),
        Value::F32(_) => Value::F32(dice.f32()),
        Value::F64(_) => Value::F64(dice.f64()),
        Value::String(_) => Value::String(format!("é{}", bits % 3)),
        Value::Bytes(_) => Value::Bytes(bits.to_be_bytes().to_vec().into()),
        Value::Message(message) => Value::Message(random_message(message.descriptor(), dice, depth + 1)),
        _ => Value::EnumNumber(dice.i32(-1..3)),
    }
}

fn random_message(descriptor: MessageDescriptor, dice: &mut fastrand::Rng, depth: usize) -> DynamicMessage {
    let mut message = DynamicMessage::new(descriptor.clone());
    for field in descriptor.fields() {
        if depth > 2 || dice.bool() {
            continue;
        }
        let count = 0..dice.u8(..3);
        let value = match field.kind() {
            Kind::Message(entry) if field.is_map() => {
                let mut pair = |_| {
                    let key = random_value(&entry.map_entry_key_field().kind(), dice, depth).into_map_key().unwrap();
                    (key, random_value(&entry.map_entry_value_field().kind(), dice, depth))
                };
                Value::Map(count.map(&mut pair).collect())
            }
            kind if field.is_list() => Value::List(count.map(|_| random_value(&kind, dice, depth)).collect()),
            kind => random_value(&kind, dice, depth),
        };
        message.set_field(&field, value);
    }
    message
}

fn is_same(ours: &Datum, theirs: &Value) -> bool {
    match (ours, theirs) {
        (Datum::Boolean(ours), Value::Bool(theirs)) => ours == theirs,
        (Datum::Integer(ours), Value::I32(theirs) | Value::EnumNumber(theirs)) => *ours == (*theirs).into(),
        (Datum::Integer(ours), Value::I64(theirs)) => *ours == (*theirs).into(),
        (Datum::Integer(ours), Value::U32(theirs)) => *ours == (*theirs).into(),
        (Datum::Integer(ours), Value::U64(theirs)) => *ours == (*theirs).into(),
        (Datum::Double(ours), Value::F32(theirs)) => *ours as f32 == *theirs || theirs.is_nan(),
        (Datum::Double(ours), Value::F64(theirs)) => ours == theirs || theirs.is_nan(),
        (Datum::Text(ours), Value::String(theirs)) => ours == theirs,
        (Datum::Bytes(ours), Value::Bytes(theirs)) => ours[..] == theirs[..],
        (Datum::Symbol(_, ours), Value::EnumNumber(theirs)) => ours == theirs,
        (Datum::Array(ours), Value::List(theirs)) => {
            ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(ours, theirs)| is_same(ours, theirs))
        }
        (Datum::Map(ours), Value::Map(theirs)) => {
            let mut keys = Vec::from_iter(theirs.keys());
            keys.sort();
            let text = |key: &MapKey| key.as_str().map_or_else(|| key.as_i32().unwrap().to_string(), str::to_owned);
            ours.len() == keys.len()
                && ours.iter().zip(keys).all(|((name, ours), key)| *name == text(key) && is_same(ours, &theirs[key]))
        }
        (Datum::Record(_, ours), Value::Message(theirs)) => {
            let is_field_same = |(ours, field): (&Datum, FieldDescriptor)| {
                let has_value = theirs.has_field(&field) || !field.supports_presence() || field.name() == "usual";
                if has_value { is_same(ours, &theirs.get_field(&field)) } else { matches!(ours, Datum::Null) }
            };
            ours.iter().zip(theirs.descriptor().fields()).all(is_field_same)
        }
        _ => false,
    }
}

#[test]
fn merged_and_damaged_messages_are_read_as_the_library_reads_them() {
    let mut dice = fastrand::Rng::with_seed(1);
    for (syntax, more) in [("proto2", PROTO2), ("proto3", PROTO3)] {
        let compiled = compile(&format!("syntax = \"{syntax}\"; message M {{ {FIELDS} {more} }}"), &[]).unwrap();
        let descriptor = compiled.file.messages().next().unwrap();
        let messages = Messages::new(compiled);
        let mut refused = 0;
        for _ in 0..1000 {
            let mut bytes = Vec::new();
            for _ in 0..dice.u8(1..4) {
                bytes.extend(random_message(descriptor.clone(), &mut dice, 1).encode_to_vec());
            }
            if dice.bool() {
                let place = dice.usize(..bytes.len());
                bytes[place] ^= 1 << dice.u8(..8);
            }
            match (messages.read(Some(&[0]), &bytes), DynamicMessage::decode(descriptor.clone(), &bytes[..])) {
                (Ok(ours), Ok(theirs)) => assert!(is_same(&ours, &Value::Message(theirs)), "{bytes:?}: {ours:?}"),
                (Err(_), Err(_)) => refused += 1,
                // We do not look into a message that a later choice of its `oneof` replaces.
                (Ok(_), Err(_)) if bytes.windows(2).any(|key| key == [0xCA, 1]) => {}
                // The library takes a map's entry with any wire type.
                (Err(error), Ok(_)) if error.0.contains("and not LengthDelimited") => {}
                (ours, theirs) => panic!("{bytes:?}: {:?} and {theirs:?}", ours.map_err(|error| error.0)),
            }
        }
        assert!(refused > 50, "{refused}");
    }
}

fn read(schema: &str, bytes: &[u8]) -> Result<String, String> {
    let messages = Messages::new(compile(&format!("syntax = \"proto3\"; {schema}"), &[]).unwrap());
    messages.read(Some(&[0]), bytes).and_then(|datum| Ok(datum.text()?.into_owned())).map_err(|error| error.0)
}

fn delimited(key: u8, body: &[u8]) -> Vec<u8> {
    let mut bytes = vec![key];
    encode_varint(body.len() as u64, &mut bytes);
    [&bytes, body].concat()
}

#[test]
fn a_maps_entry_may_name_its_fields_freely() {
    let schema =
        "message M { repeated E m = 1; message E { option map_entry = true; string value = 1; int32 v = 2; } }";
    assert_eq!(read(schema, &[0x0A, 5, 0x0A, 1, b'a', 0x10, 7]).unwrap(), r#"{"m":{"a":7}}"#);
}

#[test]
fn a_map_of_messages_is_one_level() {
    let nested = |levels| (0..levels).fold(Vec::new(), |inner, _| delimited(0x0A, &delimited(0x12, &inner)));
    let schema = "message M { map<string, M> m = 1; }";
    read(schema, &nested(90)).unwrap();
    assert!(read(schema, &nested(101)).unwrap_err().contains("nested more than 100 deep"));
}
