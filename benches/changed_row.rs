//! What one changed row costs a view. It should be about the same at ten times the data.
//!
//! Changes to one group share their work in a commit. So that they do that as often at both sizes, the larger tables are
//! ten of the smaller, with their keys interleaved, and the changes go to one of the ten.

use std::time::Duration;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::harness::{App, Instance};
use crate::statistics::median;

/// In each of the runs.
const CHANGES: u64 = 5000;
const RUNS: usize = 3;
const MOST_GROWTH: f64 = 2.0;
const LINES_PER_ORDER: u64 = 4;
const ORDERS_PER_CUSTOMER: u64 = 10;
const LINES_PER_PART: u64 = 30;

/// The columns of TPC-H's tables that the views read.
const SOURCES: &str = "
application: APP
sources:
  customers: {kind: table, topic: APP-customers, key: id, columns: {id: bigint, segment: int}}
  parts: {kind: table, topic: APP-parts, key: id, columns: {id: bigint, brand: int}}
  orders: {kind: table, topic: APP-orders, key: id, columns: {id: bigint, customer: bigint, day: date, is_special: boolean}}
  lines:
    kind: table
    topic: APP-lines
    key: id
    columns: {id: bigint, order_id: bigint, part: bigint, quantity: int, price: 'decimal(12,2)', shipped: date}
views:
";

/// Each with the table that changes. The first two have all its rows in one group, and in one partition.
const VIEWS: [(&str, &str, &str); 5] = [
    ("percentile", "lines", "SELECT percentile_cont(0.95) WITHIN GROUP (ORDER BY price) AS high FROM lines"),
    ("lag", "lines", "SELECT id, price - lag(price) OVER (ORDER BY shipped, id) AS step FROM lines"),
    (
        "TPC-H 3",
        "lines",
        "SELECT o.id, o.day, sum(l.price) AS due FROM customers c, orders o, lines l \
      WHERE c.segment = 1 AND o.customer = c.id AND l.order_id = o.id AND o.day < '1973-06-01' AND l.shipped > '1973-06-01' \
      GROUP BY o.id, o.day ORDER BY due DESC, o.day LIMIT 10",
    ),
    (
        "TPC-H 13",
        "orders",
        "SELECT placed, count(*) AS customers FROM (SELECT c.id, count(o.id) AS placed \
      FROM customers c LEFT JOIN orders o ON o.customer = c.id AND NOT o.is_special GROUP BY c.id) GROUP BY placed",
    ),
    (
        "TPC-H 17",
        "lines",
        "SELECT sum(l.price) / 7 AS yearly FROM lines l, parts p WHERE p.id = l.part AND p.brand = 1 \
      AND l.quantity < (SELECT avg(quantity) / 5 FROM lines WHERE part = p.id)",
    ),
];

/// `size` is the smaller number of lines.
pub fn run(size: u64) {
    println!("CPU-microseconds per change  {size:>9}  {:>9}  ratio", 10 * size);
    let ratios = VIEWS.map(|(name, changed, sql)| {
        let [small, large] = [1, 10].map(|copies| measure(&Tables { lines: size, copies }, changed, sql));
        println!("{name:27}  {small:9.0}  {large:9.0}  {:5.2}", large / small);
        large / small
    });
    assert!(ratios.iter().all(|ratio| *ratio <= MOST_GROWTH), "the goal is at most {MOST_GROWTH} times the cost");
}

struct Tables {
    /// In each copy.
    lines: u64,
    copies: u64,
}

impl Tables {
    /// In each copy.
    fn count(&self, table: &str) -> u64 {
        match table {
            "lines" => self.lines,
            "orders" => self.lines / LINES_PER_ORDER,
            "customers" => self.lines / LINES_PER_ORDER / ORDERS_PER_CUSTOMER,
            _ => self.lines / LINES_PER_PART,
        }
    }

    fn record(&self, table: &str, copy: u64, number: u64, dice: &mut Rng) -> (Option<String>, Option<String>) {
        let id = |number: u64| number * self.copies + copy;
        let day = dice.u16(..2500);
        let row = match table {
            "lines" => json!({
                "order_id": id(number / LINES_PER_ORDER), "part": id(dice.u64(..self.count("parts"))),
                "quantity": dice.u8(1..=50),
                "price": format!("{}.{:02}", dice.u32(..100_000), dice.u8(..100)), "shipped": day,
            }),
            "orders" => {
                json!({"customer": id(dice.u64(..self.count("customers"))), "day": day, "is_special": dice.u8(..20) == 0})
            }
            "customers" => json!({"segment": dice.u8(..5)}),
            _ => json!({"brand": dice.u8(..25)}),
        };
        (Some(id(number).to_string()), Some(row.to_string()))
    }
}

/// Gives the median of the runs.
fn measure(tables: &Tables, changed: &str, sql: &str) -> f64 {
    let app = App::new(&format!("{SOURCES}  out: {}\n", json!(sql)));
    let mut dice = Rng::with_seed(1);
    for table in ["customers", "parts", "orders", "lines"] {
        app.create_topic(table, 1);
        let ids = 0..tables.count(table) * tables.copies;
        app.send(table, ids.map(|id| tables.record(table, id % tables.copies, id / tables.copies, &mut dice)));
    }
    let instance = app.start("state", &["--threads", "1", "--query-memory", "4GiB"]);
    let costs = [(); RUNS].map(|()| {
        let before = cpu_seconds_when_idle(&instance);
        app.send(
            changed,
            (0..CHANGES).map(|_| tables.record(changed, 0, dice.u64(..tables.count(changed)), &mut dice)),
        );
        catch_up(&instance);
        (instance.cpu_seconds() - before) * 1e6 / CHANGES as f64
    });
    check(&instance, sql);
    median(costs)
}

fn catch_up(instance: &Instance) {
    assert_eq!(instance.get("/v1/status?fresh=true&timeout=10m").0, 200);
}

/// What earlier input has left to compact must not count.
fn cpu_seconds_when_idle(instance: &Instance) -> f64 {
    catch_up(instance);
    while instance.load_over(Duration::from_millis(500)) > 0.05 {}
    instance.cpu_seconds()
}

/// Against the same query, computed from the tables.
fn check(instance: &Instance, sql: &str) {
    let digest = |rows: &str| {
        let sql = format!("SELECT count(*) AS n, sum(ascii(md5(to_json(x)::text))) AS digest FROM ({rows}) x");
        let (status, answer): (u16, Value) = instance.post("/v1/sql", &json!({"sql": sql, "fresh": true}));
        assert_eq!(status, 200, "{answer}");
        answer["rows"].clone()
    };
    assert_eq!(digest("SELECT * FROM out"), digest(sql), "the view is wrong");
}
