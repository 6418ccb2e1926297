//! Every type through every format, as a record's key and as its value.

use std::sync::Arc;

use fastrand::Rng;
use serde_json::{Value, json};
use uuid::Uuid;

use super::codec::{put_random, random_type};
use super::writers::{connect_schema, connect_value, fits_protobuf, proto_bytes, proto_message};
use crate::broker::{Headers, Placed, ProducerRecord};
use crate::format::{
    AvroWriter, KeyWriter, Lookup, Part, RecordDecoder, RowWriter, SchemaId, Schemas, Skipped, ValueWriter,
    WriterSchema,
};
use crate::row::{Column, Type, packed};
use crate::topology;
use crate::topology::{Diagnostics, KeyFormat, Source};

pub const FORMATS: [&str; 7] =
    ["json", "text", "avro", "protobuf", "debezium-avro", "debezium-json", "debezium-json with schema"];

/// A table's record, the row that it should give, and the schemas that it names: 1 for its key, 2 for its value.
#[derive(Clone)]
pub struct Specimen {
    pub source: Source,
    pub record: ProducerRecord,
    pub schemas: Vec<(&'static str, String)>,
    pub row: Vec<u8>,
}

fn nested(values: &[&[u8]]) -> Vec<u8> {
    let mut out = Vec::new();
    packed::put_nested(&mut out, |out| out.extend(values.concat()));
    out
}

fn source(settings: &str, [key, value]: &[Column; 2]) -> Source {
    let text = format!(
        "{{application: a, sources: {{s: {{kind: table, key: k, {settings}, columns: {{k: '{}', v: '{}'}}}}}}}}",
        key.ty, value.ty
    );
    topology::read(&text, &|_| None, &mut Diagnostics::default()).sources.remove(0)
}

impl Specimen {
    pub fn random(format: &str, dice: &mut Rng) -> Self {
        std::iter::repeat_with(|| Self::attempt(format, dice)).flatten().next().unwrap()
    }

    fn attempt(format: &str, dice: &mut Rng) -> Option<Self> {
        let columns = [Column::new("k", random_type(dice, 1)), Column::new("v", random_type(dice, 3))];
        let [k, v] = columns.each_ref().map(|column| {
            let mut value = Vec::new();
            put_random(dice, &column.ty, &mut value);
            value
        });
        let row = [&*k, &v].concat();
        let mut key = Vec::new();
        let mut value = Vec::new();
        let mut schemas = Vec::new();
        let [key_type, row_type] = [&columns[..1], &columns].map(|columns| Type::Struct(columns.to_vec()));
        let event_columns = [Column::new("op", Type::Text), Column::new("after", row_type.clone())];
        let mut event = Vec::new();
        packed::put_bytes(&mut event, b"c");
        event.extend(nested(&[&row]));
        let settings = match format {
            "json" => {
                KeyWriter::new(columns[..1].to_vec(), KeyFormat::Json).write(&k, &mut key).unwrap();
                RowWriter::new(&columns).write(&row, &mut value).unwrap();
                "key_format: json".to_owned()
            }
            "text" => {
                KeyWriter::write_text(&columns[0].ty, &k, &mut key).unwrap();
                ValueWriter::Text(1, columns[1].ty.clone()).write(&row, &mut value).unwrap();
                (columns[1].ty != Type::Bytes && !key.starts_with(&[0, 0]))
                    .then(|| "format: text, key_format: text".to_owned())?
            }
            "avro" | "debezium-avro" => {
                let (value_columns, packed) =
                    if format == "avro" { (&columns, &row) } else { (&event_columns, &event) };
                for (id, (columns, packed, out)) in
                    (1..).zip([(&columns[..1], &k, &mut key), (value_columns, packed, &mut value)])
                {
                    let writer = AvroWriter::new("R", columns).unwrap();
                    writer.id.set(id).unwrap();
                    writer.write(packed, out).unwrap();
                    schemas.push(("AVRO", writer.schema));
                }
                format!("format: {format}, key_format: avro")
            }
            "protobuf" => {
                for (id, (ty, packed, out)) in (1..).zip([(&key_type, &k, &mut key), (&row_type, &row, &mut value)]) {
                    let mut messages = Vec::new();
                    proto_message(Some(ty).filter(|ty| fits_protobuf(ty))?, &mut messages);
                    out.extend(
                        [0, 0, 0, 0, id, 2, 2 * (messages.len() as u8 - 1)]
                            .into_iter()
                            .chain(proto_bytes(ty, &nested(&[packed]))?),
                    );
                    let files = [
                        "google/protobuf/wrappers",
                        "google/protobuf/timestamp",
                        "google/type/date",
                        "google/type/timeofday",
                        "confluent/type/decimal",
                    ];
                    let imports = files.map(|file| format!("import \"{file}.proto\";")).concat();
                    schemas.push(("PROTOBUF", format!("syntax = \"proto3\"; {imports} {}", messages.concat())));
                }
                "format: protobuf, key_format: protobuf".to_owned()
            }
            _ => {
                let has_schema = format.ends_with("with schema");
                for (ty, packed, out) in
                    [(key_type, &k, &mut key), (Type::Struct(event_columns.to_vec()), &event, &mut value)]
                {
                    let payload = connect_value(&ty, &nested(&[packed]));
                    let whole =
                        if has_schema { json!({"schema": connect_schema(&ty), "payload": payload}) } else { payload };
                    out.extend(whole.to_string().bytes());
                }
                format!(
                    "format: debezium-json{}",
                    if has_schema { "" } else { ", decimal_encoding: base64, timestamp_unit: micros" }
                )
            }
        };
        Some(Self {
            source: source(&settings, &columns),
            record: ProducerRecord::new(Some(key), Some(value)),
            schemas,
            row,
        })
    }

    pub fn decoder(&self) -> RecordDecoder {
        let schemas = Schemas::default();
        let mut decoder = RecordDecoder::new(&self.source, &[]);
        for (id, (kind, text)) in (1..).zip(&self.schemas) {
            let schema = WriterSchema::compile(kind, text, &[]);
            schema.iter().for_each(|schema| _ = schema.column_type(&[0]));
            let schema = schema.map(Arc::new);
            for part in [Part::Key, Part::Value] {
                schemas.remember(&part.subject(&self.source.topic), SchemaId::Number(id), schema.clone());
            }
        }
        let lookup = Lookup { schemas: &schemas, may_ask: true, settled_offset: i64::MAX };
        decoder.get_schemas(&[&Placed { offset: 0, record: &self.record }], &lookup);
        decoder
    }
}

pub fn decode(decoder: &mut RecordDecoder, record: &ProducerRecord) -> Result<Vec<u8>, Skipped> {
    let mut row = Vec::new();
    decoder.decode(&Placed { offset: 0, record }, 0, 0, &mut row).map(|()| row)
}

#[test]
fn every_type_survives_every_format() {
    let mut dice = Rng::with_seed(1);
    for format in FORMATS {
        for _ in 0..if format == "protobuf" { 150 } else { 1000 } {
            let specimen = Specimen::random(format, &mut dice);
            let row = decode(&mut specimen.decoder(), &specimen.record).map_err(|skipped| format!("{skipped:?}"));
            assert_eq!(row, Ok(specimen.row), "{format}: {:?} in {:?}", specimen.source.columns, specimen.record);
        }
    }
}

#[test]
fn a_small_record_cannot_ask_for_unbounded_work() {
    let nulls =
        json!({"type": "record", "name": "R", "fields": [{"name": "v", "type": {"type": "array", "items": "null"}}]});
    let endless = json!({"type": "record", "name": "R", "fields": [{"name": "v", "type": "R"}]});
    let chain = (0..200).fold(Vec::new(), |inner, _| {
        [&[0x0A, inner.len() as u8 | 0x80, (inner.len() >> 7) as u8][..], &inner].concat()
    });
    let deep = format!("{{\"other\": {}{}}}", "[".repeat(1000), "]".repeat(1000));
    let braces = format!("syntax = \"proto3\"; {}", "message M {".repeat(100_000));
    for (format, schema, body, refusal) in [
        ("avro", nulls.to_string(), vec![0xFE, 0xFF, 0xFF, 0xFF, 0xFF, 0x7F], "more than 1000000 values"),
        ("avro", endless.to_string(), Vec::new(), "nested more than 100 deep"),
        (
            "protobuf",
            "syntax = \"proto3\"; message M { M v = 1; }".to_owned(),
            [vec![0], chain].concat(),
            "nested more than 100 deep",
        ),
        ("protobuf", braces, vec![0], "nested more than 64 deep"),
        ("json", "{}".to_owned(), deep.into_bytes(), "nested more than 1000 deep"),
    ] {
        let specimen = Specimen {
            source: source(&format!("format: {format}"), &["k", "v"].map(|name| Column::new(name, Type::Text))),
            record: ProducerRecord::new(Some(b"k".to_vec()), Some([vec![0, 0, 0, 0, 1], body].concat())),
            schemas: vec![(if format == "avro" { "AVRO" } else { "PROTOBUF" }, schema)],
            row: Vec::new(),
        };
        let outcome = format!("{:?}", decode(&mut specimen.decoder(), &specimen.record));
        assert!(outcome.contains(refusal), "{outcome}");
    }
}

#[test]
fn a_proto_file_may_have_confluents_options_and_spelled_out_maps() {
    let schema = r#"syntax = "proto3"; import "confluent/meta.proto"; import "google/protobuf/struct.proto";
        message Row {
          repeated VEntry v = 1 [(confluent.field_meta) = {params: [{key: "connect.type", value: "int16"}]}];
          message VEntry { option map_entry = true; int32 key = 1; google.protobuf.Value value = 2; }
        }"#;
    let specimen = Specimen {
        source: source("format: protobuf", &["k", "v"].map(|name| Column::new(name, Type::Text))),
        record: ProducerRecord::new(Some(b"k".to_vec()), Some(vec![0, 0, 0, 0, 1, 0, 0x0A, 6, 8, 7, 0x12, 2, 0x20, 1])),
        schemas: vec![("PROTOBUF", schema.to_owned())],
        row: Vec::new(),
    };
    let row = decode(&mut specimen.decoder(), &specimen.record).unwrap();
    assert_eq!(RowWriter::new(&specimen.source.columns).text(&row).unwrap(), r#"{"k":"k","v":"{\"7\":true}"}"#);
}

const GUID: [u8; 16] = [7; 16];

/// Reads a value's field `v` as text. Its schema has both the number 1 and [`GUID`].
fn read_v(
    format: &str,
    schema: &str,
    imports: &[(&str, &str)],
    value: &[u8],
    headers: Headers,
) -> Result<Value, String> {
    let source = source(&format!("format: {format}"), &["k", "v"].map(|name| Column::new(name, Type::Text)));
    let imports: Vec<(String, String)> = imports.iter().map(|&(name, text)| (name.into(), text.into())).collect();
    let compiled = Arc::new(WriterSchema::compile(&format.to_uppercase(), schema, &imports)?);
    let schemas = Schemas::default();
    for id in [SchemaId::Number(1), SchemaId::Guid(Uuid::from_bytes(GUID))] {
        schemas.remember(&Part::Value.subject(&source.topic), id, Ok(compiled.clone()));
    }
    let record = ProducerRecord { headers, ..ProducerRecord::new(Some(b"k".to_vec()), Some(value.to_vec())) };
    let mut decoder = RecordDecoder::new(&source, &[]);
    let lookup = Lookup { schemas: &schemas, may_ask: true, settled_offset: i64::MAX };
    decoder.get_schemas(&[&Placed { offset: 0, record: &record }], &lookup);
    let row = decode(&mut decoder, &record).map_err(|skipped| format!("{skipped:?}"))?;
    let row: Value = serde_json::from_str(&RowWriter::new(&source.columns).text(&row).unwrap()).unwrap();
    Ok(row["v"].clone())
}

fn prefixed(body: &[u8]) -> Vec<u8> {
    [[0, 0, 0, 0, 1].as_slice(), body].concat()
}

fn read_proto3(schema: &str, body: &[u8]) -> Result<Value, String> {
    read_v("protobuf", &format!("syntax = \"proto3\"; {schema}"), &[], &prefixed(body), Vec::new())
}

#[test]
fn a_proto_file_need_not_satisfy_protoc() {
    let cases: [(&str, &[u8], &str); 5] = [
        (
            r#"message M { int32 v = 1 [(confluent.field_meta) = { params: [{ key: "connect.type", value: "int16" }] }]; }"#,
            &[0, 8, 7],
            "7",
        ),
        (
            r#"import "validate/validate.proto"; import "confluent/meta.proto"; option (unknown) = 1; option newer = true;
            message M { option (confluent.message_meta) = { rules: [{ name: "a" }] }; oneof o { option (x) = 1; E v = 1 [(validate.rules).enum.const = 1]; } }
            enum E { option (y) = "z"; A = 0 [(w) = 2]; B = 1; }
            service S { rpc Get(Elsewhere) returns (M); }"#,
            &[0, 8, 1],
            "B",
        ),
        (
            "message M { N v = 1; } message N { int32 a_b = 1; int32 aB = 2; }",
            &[0, 0x0A, 4, 8, 1, 16, 2],
            r#"{"a_b":1,"aB":2}"#,
        ),
        ("message M { B v = 1; } enum A { NONE = 0; } enum B { NONE = 0; }", &[0], "NONE"),
        (
            "message M { repeated E v = 1; message E { option map_entry = true; int32 key = 1; } }",
            &[0, 0x0A, 2, 8, 1],
            r#"[{"key":1}]"#,
        ),
    ];
    for (schema, body, expected) in cases {
        assert_eq!(read_proto3(schema, body), Ok(json!(expected)), "{schema}");
    }
    let refusal = read_proto3(r#"import "absent.proto"; message M { Absent v = 1; }"#, &[0]).unwrap_err();
    assert!(refusal.contains("no reference for the import `absent.proto`"), "{refusal}");
}

#[test]
fn confluents_and_googles_types_need_no_reference() {
    let google = "calendar_period:CalendarPeriod color:Color date:Date datetime:DateTime dayofweek:DayOfWeek decimal:Decimal \
        expr:Expr fraction:Fraction interval:Interval latlng:LatLng localized_text:LocalizedText money:Money month:Month \
        phone_number:PhoneNumber postal_address:PostalAddress quaternion:Quaternion timeofday:TimeOfDay";
    for (folder, types) in
        [("google/type", google), ("confluent/type", "decimal:Decimal variant:Variant"), ("confluent", "meta:Rule")]
    {
        let package = folder.replace('/', ".");
        for (file, name) in types.split(' ').map(|pair| pair.split_once(':').unwrap()) {
            let schema =
                format!(r#"import "{folder}/{file}.proto"; message M {{ int32 v = 1; {package}.{name} other = 2; }}"#);
            assert_eq!(read_proto3(&schema, &[0, 8, 7]), Ok(json!("7")), "{schema}");
        }
    }
}

#[test]
fn public_imports_are_followed() {
    let imports = [
        ("c.proto", r#"syntax = "proto3"; message C { int32 v = 1; }"#),
        ("b.proto", r#"syntax = "proto3"; import public "c.proto";"#),
        ("a.proto", r#"syntax = "proto3"; import public "b.proto";"#),
    ];
    let read = |schema: &str, body: &[u8]| read_v("protobuf", schema, &imports, &prefixed(body), Vec::new());
    assert_eq!(read(r#"syntax = "proto3"; import public "c.proto";"#, &[0, 8, 7]), Ok(json!("7")));
    let user = r#"syntax = "proto3"; import "a.proto"; message M { C v = 1; }"#;
    assert_eq!(read(user, &[0, 0x0A, 2, 8, 7]), Ok(json!(r#"{"v":7}"#)));
}

#[test]
fn a_message_index_counts_the_messages_in_the_text() {
    let implied = "map<string, int32> m = 1;";
    let spelled_out =
        "repeated MEntry m = 1; message MEntry { option map_entry = true; string key = 1; int32 value = 2; }";
    // The same bytes are 3 to the first message, and -2 to the second.
    for (map, index, expected) in [
        (implied, 0_u8, "3"),
        (implied, 1, "-2"),
        (spelled_out, 1, "3"),
        (spelled_out, 2, "-2"),
        // As Python counts, and as Java does if it normalizes.
        (implied, 2, "-2"),
        (spelled_out, 0, "3"),
    ] {
        let schema = format!(
            "package p; message Outer {{ {map} message First {{ int32 v = 1; }} message Second {{ sint32 v = 1; }} }}"
        );
        assert_eq!(read_proto3(&schema, &[4, 0, 2 * index, 8, 3]), Ok(json!(expected)), "{index} in {schema}");
    }
}

#[test]
fn avro_schemas_that_java_accepts_are_read() {
    let read = |fields: &str, body: &[u8]| {
        let schema = format!(r#"{{"type": "record", "name": "R", "namespace": "n", "fields": [{fields}]}}"#);
        read_v("avro", &schema, &[], &prefixed(body), Vec::new())
    };
    let big_decimal = r#"{"name": "v", "type": {"type": "bytes", "logicalType": "big-decimal"}}"#;
    let cases: [(&str, &[u8], &str); 6] = [
        // As Java's BigDecimalConversion writes them.
        (big_decimal, &[8, 4, 0xFB, 0x1E, 4], "-12.50"),
        (big_decimal, &[6, 2, 1, 5], "1e3"),
        ("/* \" */ {\"name\": \"v\", \"doc\": \"\\\" // /*\", // note\n \"type\": \"int\"}", &[14], "7"),
        (
            r#"{"name": "v", "type": "E"}, {"name": "w", "type": {"type": "enum", "name": "E", "symbols": ["A", "B"]}}"#,
            &[2, 0],
            "B",
        ),
        (
            r#"{"name": "w", "type": {"type": "enum", "name": ".E", "symbols": ["A", "B"]}}, {"name": "v", "type": "E"}"#,
            &[0, 2],
            "B",
        ),
        (
            r#"{"name": "w", "type": {"type": "enum", "name": "map", "symbols": ["A", "B"]}}, {"name": "v", "type": "map"}"#,
            &[0, 2],
            "B",
        ),
    ];
    for (fields, body, expected) in cases {
        assert_eq!(read(fields, body), Ok(json!(expected)), "{fields}");
    }
    assert!(read(big_decimal, &[4, 4, 1]).unwrap_err().contains("big-decimal"));
    assert_eq!(read(r#"{"name": "v", "type": "E"}"#, &[]).unwrap_err(), "the type `n.E` is not defined");
}

#[test]
fn a_schemas_id_can_be_a_guid_and_can_be_in_a_header() {
    let header = |value: Option<&[u8]>| ("__value_schema_id".to_owned(), value.map(<[u8]>::to_vec));
    let avro = r#"{"type": "record", "name": "R", "fields": [{"name": "zero", "type": "int"}, {"name": "v", "type": "string"}]}"#;
    let proto = r#"syntax = "proto3"; message Other {} message M { string v = 1; }"#;
    // The Avro body starts as a prefix does.
    let cases: [(&str, &str, &[u8], &[u8]); 3] = [
        ("avro", avro, &[], b"\x00\x08Oslo"),
        ("protobuf", proto, &[2, 2], b"\x0A\x04Oslo"),
        ("json", "{}", &[], br#"{"v": "Oslo"}"#),
    ];
    for (format, schema, indexes, body) in cases {
        for id in [prefixed(indexes), [[1].as_slice(), GUID.as_slice(), indexes].concat()] {
            let with_prefix = [id.as_slice(), body].concat();
            for (value, headers) in [
                (body, vec![header(Some(id.as_slice()))]),
                (body, vec![header(Some(b"earlier".as_slice())), header(Some(id.as_slice()))]),
                (with_prefix.as_slice(), Vec::new()),
                (with_prefix.as_slice(), vec![header(None)]),
            ] {
                assert_eq!(read_v(format, schema, &[], value, headers), Ok(json!("Oslo")), "{format}: {value:?}");
            }
        }
    }
    let refusal = read_v("avro", avro, &[], b"\x00\x08Oslo", vec![header(Some(b"1".as_slice()))]).unwrap_err();
    assert!(refusal.contains("neither a number nor a GUID"), "{refusal}");
}
