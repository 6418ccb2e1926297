//! Random queries, nested three deep, in SQL that SQLite reads too. Each has the columns `a` and `b`,
//! which are integers, and `c`, which is text.

use fastrand::Rng;

use super::suite::{Suite, View};

/// In each suite.
pub const QUERIES: usize = 10;

pub fn suite(seed: u64) -> Suite {
    let mut writer = Writer { dice: Rng::with_seed(seed), shared: Vec::new() };
    let mut views = Vec::new();
    // The first two are small, and the others can read them.
    for number in 0..2 {
        views.push(View::plain(&format!("part{number}"), &writer.query(1)));
        writer.shared.push(format!("SELECT a, b, c FROM part{number}"));
    }
    views.extend((0..QUERIES).map(|number| View::plain(&format!("q{number}"), &writer.query(3))));
    Suite::new(views)
}

struct Writer {
    dice: Rng,
    shared: Vec<String>,
}

impl Writer {
    fn pick<'a>(&mut self, choices: &[&'a str]) -> &'a str {
        choices[self.dice.usize(..choices.len())]
    }

    fn query(&mut self, depth: u32) -> String {
        if depth == 0 {
            let columns =
                self.pick(&["id AS a, v AS b, g AS c", "id AS a, v AS b, w AS c", "v AS a, id % 4 AS b, g AS c"]);
            let shared = self.dice.choice(&self.shared).filter(|_| self.dice.u8(..6) == 0).cloned();
            return shared.unwrap_or(format!("SELECT {columns} FROM {}", self.pick(&["s", "t", "t"])));
        }
        // Only one side is deep, so that joins stay small.
        let other_depth = self.dice.u32(..depth.min(2));
        let deep = self.query(depth - 1);
        let other = self.query(other_depth);
        match self.dice.u8(..17) {
            0..2 => self.join(&deep, &other),
            2..4 => self.join(&other, &deep),
            4 => self.subquery(&deep, &other),
            5 => self.subquery(&other, &deep),
            6..8 => self.aggregate(&deep),
            8..10 => self.ranking(&deep),
            10..12 => {
                let operator = self.pick(&["UNION ALL", "UNION ALL", "UNION", "INTERSECT", "EXCEPT"]);
                let columns = self.pick(&["b, a, c", "a, b, c"]);
                format!("SELECT a, b, c FROM ({deep}) x {operator} SELECT {columns} FROM ({other}) y")
            }
            12 => self.subquery_value(&deep, &other),
            13..16 => self.over(&deep),
            _ => format!(
                "SELECT {} FROM ({deep}) x WHERE {}",
                self.pick(&["DISTINCT a, b, c", "a, a - b AS b, c"]),
                self.condition("x")
            ),
        }
    }

    fn condition(&mut self, side: &str) -> String {
        self.pick(&["#.b > 0", "#.a <> 3", "#.c IS NOT NULL", "(#.b IS NULL OR #.c <> 'a')", "#.a % 2 = 0"])
            .replace('#', side)
    }

    fn matching(&mut self) -> String {
        let equality = self.pick(&[
            "x.a = y.a",
            "x.b = y.a",
            "x.a = y.b",
            "y.b = x.b",
            "x.c = y.c AND x.a % 2 = y.a % 2",
            "x.a + 1 = y.a",
        ]);
        let further = match self.dice.u8(..6) {
            0 => self.condition("x"),
            1 => self.condition("y"),
            2 => self.pick(&["x.b < y.b", "x.c <> y.c", "(x.a > y.b OR y.c IS NULL)"]).to_owned(),
            _ => return equality.to_owned(),
        };
        format!("{equality} AND {further}")
    }

    fn join(&mut self, left: &str, right: &str) -> String {
        let columns = self.pick(&[
            "x.a, y.b, y.c",
            "x.a, y.a AS b, x.c",
            "y.a, x.b, x.c",
            "coalesce(x.a, y.a) AS a, x.b + y.b AS b, y.c",
        ]);
        let kind = self.pick(&["INNER", "LEFT", "RIGHT", "FULL"]);
        let on = self.matching();
        let side = self.pick(&["x", "y"]);
        let filter = if self.dice.u8(..4) == 0 { format!(" WHERE {}", self.condition(side)) } else { String::new() };
        format!("SELECT {columns} FROM ({left}) x {kind} JOIN ({right}) y ON {on}{filter}")
    }

    fn subquery(&mut self, outer: &str, inner: &str) -> String {
        let not = self.pick(&["", "NOT "]);
        let test = match self.dice.u8(..4) {
            0 => format!("x.b {not}IN (SELECT y.a FROM ({inner}) y)"),
            1 => format!("x.b {not}IN (SELECT y.b FROM ({inner}) y WHERE y.c = x.c)"),
            _ => format!("{not}EXISTS (SELECT 1 FROM ({inner}) y WHERE {})", self.matching()),
        };
        format!("SELECT a, b, c FROM ({outer}) x WHERE {test}{}", self.pick(&["", "", " OR x.a = 1"]))
    }

    fn subquery_value(&mut self, outer: &str, inner: &str) -> String {
        let value = self.pick(&["count(*)", "sum(y.b)", "max(y.a)", "y.b"]);
        let first = if value == "y.b" { " ORDER BY y.b NULLS LAST LIMIT 1" } else { "" };
        let condition = if self.dice.u8(..4) == 0 { self.condition("y") } else { self.matching() };
        format!("SELECT a, (SELECT {value} FROM ({inner}) y WHERE {condition}{first}) AS b, c FROM ({outer}) x")
    }

    fn over(&mut self, input: &str) -> String {
        let first = format!("b {} NULLS {}", self.pick(&["ASC", "DESC"]), self.pick(&["FIRST", "LAST"]));
        // Only equal rows tie.
        let whole = format!("ORDER BY {first}, a NULLS LAST, c NULLS FIRST");
        let bounds = self.pick(&[
            "UNBOUNDED PRECEDING AND CURRENT ROW",
            "2 PRECEDING AND CURRENT ROW",
            "1 PRECEDING AND 2 FOLLOWING",
            "3 PRECEDING AND 1 PRECEDING",
            "CURRENT ROW AND UNBOUNDED FOLLOWING",
        ]);
        let aggregate = self.pick(&["sum(a)", "count(c)", "min(a)", "max(b)"]);
        let (call, order) = match self.dice.u8(..6) {
            0 => (self.pick(&["lag(a)", "lead(a)", "lag(a, 2, 0)", "row_number()", "ntile(3)"]), whole),
            1 => (self.pick(&["rank()", "dense_rank()"]), format!("ORDER BY {first}")),
            2 => (
                self.pick(&["first_value(a)", "last_value(a)", "nth_value(a, 2)"]),
                format!("{whole} ROWS BETWEEN {bounds}"),
            ),
            3 => (aggregate, format!("{whole} ROWS BETWEEN {bounds}")),
            4 => (aggregate, format!("ORDER BY {first} {} BETWEEN {bounds}", self.pick(&["RANGE", "GROUPS"]))),
            _ => (aggregate, String::new()),
        };
        let partition = self.pick(&["", "PARTITION BY a", "PARTITION BY c", "PARTITION BY c"]);
        format!("SELECT b AS a, {call} OVER ({partition} {order}) AS b, c FROM ({input}) x")
    }

    fn aggregate(&mut self, input: &str) -> String {
        let call = self.pick(&[
            "count(*)",
            "sum(b)",
            "min(b)",
            "max(a)",
            "count(DISTINCT b)",
            "count(*) FILTER (WHERE b > 0)",
        ]);
        let (columns, grouping) = match self.dice.u8(..7) {
            0 => ("count(c) AS a, # AS b, min(c) AS c", ""),
            1..3 => ("count(*) AS a, # AS b, c", " GROUP BY c"),
            3 => ("a, # AS b, c", " GROUP BY a, c"),
            4 => ("a, # AS b, max(c) AS c", " GROUP BY a HAVING count(*) > 1"),
            _ => ("a, # AS b, max(c) AS c", " GROUP BY a"),
        };
        format!("SELECT {} FROM ({input}) x{grouping}", columns.replace('#', call))
    }

    fn ranking(&mut self, input: &str) -> String {
        let first = format!("b {} NULLS {}", self.pick(&["ASC", "DESC"]), self.pick(&["FIRST", "LAST"]));
        // Where ties would matter, only equal rows tie.
        let whole = format!("{first}, a NULLS LAST, c NULLS FIRST");
        let limit = self.dice.u8(1..4);
        let (function, order) = match self.dice.u8(..4) {
            0 => {
                return format!(
                    "SELECT * FROM (SELECT a, b, c FROM ({input}) x ORDER BY {whole} LIMIT {} OFFSET {}) x",
                    2 * limit,
                    limit % 2
                );
            }
            1 => ("rank", first),
            _ => ("row_number", whole),
        };
        let partition = self.pick(&["", "PARTITION BY a", "PARTITION BY c"]);
        let columns = self.pick(&["a, b, c", "a, place AS b, c"]);
        let ranked =
            format!("SELECT a, b, c, {function}() OVER ({partition} ORDER BY {order}) AS place FROM ({input}) x");
        format!("SELECT {columns} FROM ({ranked}) x WHERE place <= {limit}")
    }
}
