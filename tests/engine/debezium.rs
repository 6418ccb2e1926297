//! What real Debezium wrote for one PostgreSQL table, as `scripts/debezium` captured it, and MongoDB's keys.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::formats::decode;
use super::plan;
use crate::broker::{Broker, Partition, ProduceBatch, ProducerRecord};
use crate::format::{Part, RecordDecoder, RowWriter, SchemaId, WriterSchema};
use crate::read::{QueryError, read_all};
use crate::runtime::{Embedded, moment_at};
use crate::topology::{self, Diagnostics};

const TOPOLOGY: &str = include_str!("../interop/debezium.yaml");

fn digests(format: &str, capture: &str, records_per_commit: usize) -> Vec<Value> {
    let (capture, plan): (Value, _) = (
        serde_json::from_str(capture).unwrap(),
        plan(&TOPOLOGY.replace("${PREFIX}", "db").replace("debezium-json", format)),
    );
    let mut engine = Embedded::start(&plan, 2, moment_at(0)).unwrap();
    for (id, texts) in capture["schemas"].as_object().unwrap() {
        let mut texts: Vec<_> =
            texts.as_array().unwrap().iter().map(|text| (String::new(), text.as_str().unwrap().to_owned())).collect();
        let schema = WriterSchema::compile("AVRO", &texts.pop().unwrap().1, &texts);
        let schema = schema.map(Arc::new);
        for part in [Part::Key, Part::Value] {
            let id = SchemaId::Number(id.parse().unwrap());
            engine.instance.settings.schemas.remember(&part.subject("db.public.kinds"), id, schema.clone());
        }
    }
    let bytes = |part: &Value| {
        part.as_str().map(|text| if format == "debezium-avro" { STANDARD.decode(text).unwrap() } else { text.into() })
    };
    for records in capture["records"].as_array().unwrap().chunks(records_per_commit) {
        let records = records.iter().map(|record| ProducerRecord::new(bytes(&record[0]), bytes(&record[1]))).collect();
        engine.broker.append(ProduceBatch::to(Partition::new(&"db.public.kinds".into(), 0), records)).unwrap();
        engine.settle().unwrap();
    }
    assert!(engine.broker.committed(&plan.topics.dead_letters).is_empty());
    let mut rows = Vec::new();
    read_all(&engine.instance, "digests", |row| Ok::<_, QueryError>(_ = rows.push_mut(row))).unwrap();
    rows.iter().map(|row| serde_json::from_str(row).unwrap()).collect()
}

#[test]
fn each_of_its_formats_gives_the_rows_that_postgresql_had() {
    let large = "e56e12605a3fe2aece8e27e95b77dd87";
    let first = json!({
        "id": 1.5, "price": 99_999_999.99, "ratio": 1e-10, "day": "1969-12-31", "clock": "10:30:00.000001", "at": "2026-01-31T10:00:00.123456Z",
        "coarse": "2026-01-31T10:00:00.123Z", "zoned": "2026-01-31T04:30:00Z", "flag": false, "weight": 0.1, "body": large, "blob": large,
        "sizes": [1, null], "detail": {"a": 1}
    });
    for (format, capture) in [
        ("debezium-json", include_str!("../fixtures/debezium/wrapped.json")),
        ("debezium-json", include_str!("../fixtures/debezium/bare.json")),
        ("debezium-avro", include_str!("../fixtures/debezium/avro.json")),
    ] {
        for records_per_commit in [1, 2, 100] {
            let rows = digests(format, capture, records_per_commit);
            assert!(
                matches!(&*rows, [one, moved] if *one == first && moved["id"] == 4.0 && moved["price"] == 1.0),
                "{format}: {rows:?}"
            );
        }
    }
}

/// A tombstone can be the first record that a decoder sees.
#[test]
fn a_mongodb_key_gives_the_documents_id() {
    for (is_flattened, key, id) in [
        (false, json!({"id": "7"}), "7"),
        (false, json!({"id": "\"seven\""}), "seven"),
        (false, json!({"id": "{\"$oid\": \"0123456789abcdef01234567\"}"}), "0123456789abcdef01234567"),
        (true, json!({"id": 7}), "7"),
        (true, json!({"id": "\"seven\""}), "\"seven\""),
    ] {
        let settings = format!("format: debezium-json, flattened: {is_flattened}, key: _id, columns: {{_id: text}}");
        let text = format!("{{application: a, sources: {{s: {{{settings}}}}}}}");
        let source = topology::read(&text, &|_| None, &mut Diagnostics::default()).sources.remove(0);
        let tombstone = ProducerRecord::new(Some(key.to_string().into_bytes()), None);
        let row = decode(&mut RecordDecoder::new(&source, &[]), &tombstone).unwrap();
        assert_eq!(RowWriter::new(&source.columns).text(&row).unwrap(), json!({"_id": id}).to_string());
    }
}
