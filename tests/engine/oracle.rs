//! Random input, and SQLite's batch answer to the views in `views.sql`.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use fastrand::Rng;
use rusqlite::types::ValueRef;
use serde_json::{Value, json};

use super::{plan, seeds};
use crate::broker::memory::MemoryBroker;
use crate::broker::{Broker, Outgoing, Parcel, Partition, partition_for};
use crate::plan::Plan;
use crate::query::{QueryError, read_all};
use crate::runtime::{Embedded, moment_at};

/// Name, SQL, and SQLite's SQL.
pub static VIEWS: LazyLock<Vec<[String; 3]>> = LazyLock::new(|| {
    let paragraphs = include_str!("views.sql")
        .split("\n\n")
        .map(|text| text.lines().filter(|line| !line.starts_with("--")).collect::<Vec<_>>());
    let over_each = |lines: Vec<&str>| {
        let inputs = if lines[0].contains("{r}") { &["s", "t"][..] } else { &[""] };
        inputs
            .iter()
            .map(|input| [lines[0], lines[1], lines[lines.len() - 1]].map(|line| line.replace("{r}", input)))
            .collect::<Vec<_>>()
    };
    paragraphs.filter(|lines| !lines.is_empty()).flat_map(over_each).collect()
});

pub static PLAN: LazyLock<Arc<Plan>> = LazyLock::new(|| {
    let columns = "key: id, columns: {id: int, g: text, w: text, v: int, d: double}";
    let again = "again: {kind: table, topic: totals_t, key: g, columns: {g: text, n: bigint, total: bigint}}";
    let view = |[name, sql, _]: &[String; 3]| {
        format!(
            "  {name}: {{sql: {}{}}}\n",
            json!(sql),
            if name == "keyless" { String::new() } else { format!(", topic: {name}") }
        )
    };
    let views: String = VIEWS.iter().map(view).collect();
    plan(&format!(
        "application: app\nsources: {{s: {{{columns}}}, t: {{kind: table, {columns}}}, {again}}}\nviews:\n{views}"
    ))
});

#[derive(Default)]
pub struct Oracle {
    /// By log order: the source, the key, and the row unless it is a tombstone.
    log: BTreeMap<(i64, i32, u64), (&'static str, u32, Option<Value>)>,
    log_times: BTreeMap<Partition, i64>,
    pub malformed: usize,
    sent: u64,
}

impl Oracle {
    /// Sends a random insert, update, delete or bad record, out of time order, and often to the wrong partition.
    pub fn send(&mut self, broker: &MemoryBroker, dice: &mut Rng) {
        let (source, id) = (if dice.bool() { "s" } else { "t" }, dice.u32(..12));
        let partitions = broker.describe_topics(&[source.into()]).unwrap()[0].as_ref().unwrap().partitions;
        let index =
            if dice.bool() { partition_for(id.to_string().as_bytes(), partitions) } else { dice.u32(..partitions) };
        let texts = [json!(null), json!("a"), json!("b"), json!(""), json!("a\u{1}")];
        let v = (dice.u8(..6) > 0).then(|| dice.i32(-5..6));
        let row = json!({"id": id, "g": dice.choice(&texts), "w": dice.choice(&texts), "v": v, "d": f64::from(dice.i32(-8..8)) / 4.0});
        let (row, is_malformed) = ((dice.u8(..5) > 0).then_some(row), dice.u8(..25) == 0);
        let value = if is_malformed { Some("{\"v\": 1.5}".to_owned()) } else { row.as_ref().map(Value::to_string) };

        self.sent += 1;
        // The two sources never share a timestamp, so log order has no ties between them.
        let (partition, timestamp) =
            (Partition::new(&source.into(), index), 2 * (self.sent as i64 + dice.i64(0..8)) + i64::from(source == "s"));
        let log_time = self.log_times.entry(partition.clone()).or_default();
        *log_time = timestamp.max(*log_time);
        self.malformed += usize::from(is_malformed);
        self.log.extend((!is_malformed).then_some(((*log_time, partition.index, self.sent), (source, id, row))));
        let record = Outgoing {
            timestamp: Some(timestamp),
            ..Outgoing::new(Some(id.to_string().into()), value.map(String::into_bytes))
        };
        broker.append(Parcel::to(partition, vec![record])).unwrap();
    }

    /// Each view's rows, as [`comparable`] gives them.
    pub fn answers(&self) -> BTreeMap<&'static str, Vec<String>> {
        let db = rusqlite::Connection::open_in_memory().unwrap();
        db.execute_batch("CREATE TABLE s(seq, id, g, w, v, d); CREATE TABLE t(seq, id, g, w, v, d)").unwrap();
        for (seq, (source, id, row)) in (0_i64..).zip(self.log.values()) {
            db.execute("DELETE FROM t WHERE id = ?1 AND ?2 = 't'", (id, source)).unwrap();
            let insert =
                format!("INSERT INTO {source} SELECT ?1, ?2 ->> 'id', ?2 ->> 'g', ?2 ->> 'w', ?2 ->> 'v', ?2 ->> 'd'");
            row.iter().for_each(|row| _ = db.execute(&insert, (seq, row.to_string())).unwrap());
        }
        let answer = |[name, _, batch]: &'static [String; 3]| {
            db.execute_batch(&format!("CREATE VIEW {name} AS {batch}")).unwrap();
            let mut query = db.prepare(&format!("SELECT * FROM {name}")).unwrap();
            let names: Vec<String> = query.column_names().into_iter().map(str::to_owned).collect();
            let rows = query.query_map((), |row| {
                let value = |name: &String| match row.get_ref_unwrap(name.as_str()) {
                    ValueRef::Integer(number) => json!(number),
                    ValueRef::Real(number) => json!(number),
                    ValueRef::Text(text) => {
                        serde_json::from_slice(text).unwrap_or_else(|_| json!(String::from_utf8_lossy(text)))
                    }
                    _ => Value::Null,
                };
                Ok(names.iter().map(|name| (name.clone(), value(name))).collect::<Value>().to_string())
            });
            (name.as_str(), comparable(rows.unwrap().map(Result::unwrap)))
        };
        VIEWS.iter().map(answer).collect()
    }
}

/// JSON rows in order, with numbers rounded, and booleans as SQLite has them.
pub fn comparable(rows: impl IntoIterator<Item = String>) -> Vec<String> {
    let plain = |value: &Value| match value.as_f64().or(value.as_bool().map(f64::from)) {
        Some(number) => json!((number * 1e6 + 0.123).round() / 1e6 + 0.0),
        None => value.clone(),
    };
    let rows = rows.into_iter().map(|row| serde_json::from_str::<BTreeMap<String, Value>>(&row).unwrap());
    let mut rows: Vec<String> =
        rows.map(|row| row.iter().map(|(name, value)| (name, plain(value))).collect::<Value>().to_string()).collect();
    rows.sort();
    rows
}

/// A view's topic as its consumers see it. A table's must have no record that changes nothing.
pub fn published(broker: &MemoryBroker, view: &str) -> Vec<String> {
    let (records, mut table) = (broker.committed(view), BTreeMap::new());
    let values = records.iter().map(|stored| stored.record.value.clone().map(|json| String::from_utf8(json).unwrap()));
    if view == "rows_s" {
        return comparable(values.flatten());
    }
    for (stored, value) in records.iter().zip(values) {
        assert_ne!(
            table.insert(stored.record.key.clone().unwrap(), value.clone()).flatten(),
            value,
            "{view} repeats itself"
        );
    }
    comparable(table.into_values().flatten())
}

#[test]
fn views_equal_the_batch_answer_whatever_the_batches_partitions_and_restarts() {
    for seed in seeds(12) {
        let (mut dice, mut oracle) = (Rng::with_seed(seed), Oracle::default());
        let mut engine = Embedded::start(&PLAN, dice.u32(1..5), moment_at(0)).unwrap();
        for round in 0..12 {
            for (view, expected) in oracle.answers() {
                if view != "rows_s" {
                    let mut rows = Vec::new();
                    read_all(&engine.instance, view, |row| Ok::<_, QueryError>(rows.extend([row]))).unwrap();
                    assert_eq!(comparable(rows), expected, "{view}, seed {seed}, round {round}");
                }
                if view != "keyless" {
                    assert_eq!(
                        published(&engine.broker, view),
                        expected,
                        "the topic of {view}, seed {seed}, round {round}"
                    );
                }
            }
            engine.broker.set_poll_limit(1 << dice.u8(..6));
            (0..dice.u8(..30)).for_each(|_| oracle.send(&engine.broker, &mut dice));
            engine.settle().unwrap();
            if dice.u8(..5) == 0 {
                engine = engine.restart().unwrap();
            }
        }
    }
}
