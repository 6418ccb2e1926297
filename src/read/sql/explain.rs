//! `EXPLAIN`: a line for each operator, with how each scan finds its rows. It reads none.

use super::path::{Direction, Path, likely_domains};
use super::point::Point;
use crate::plan::Plan;
use crate::sql::adhoc::{Node, Op, Scalar, Scan};

pub struct Explainer<'a> {
    pub plan: &'a Plan,
    /// It tells which indexes are built. A query that reads no table has none.
    pub point: Option<&'a Point>,
    pub lines: Vec<String>,
}

impl Explainer<'_> {
    fn line(&mut self, depth: usize, text: &str) {
        self.lines.push(format!("{}{text}", "  ".repeat(depth)));
    }

    pub fn node(&mut self, node: &Node, depth: usize) {
        let (title, inputs, scalars): (&str, Vec<&Node>, &[Scalar]) = match &node.op {
            Op::Scan(scan) => return self.scan(scan, depth),
            Op::Constant(..) => ("Values", Vec::new(), &[]),
            Op::Compute(input, scalars) => ("Compute", vec![input], scalars),
            Op::Filter(input, conditions) => ("Filter", vec![input], conditions),
            Op::Join(join) => {
                let title = match (join.is_preserved, join.keys[0].is_empty()) {
                    ([false, false], false) => "Hash join",
                    ([_, false], false) => "Left hash join",
                    (_, false) => "Full hash join",
                    (_, true) => "Join of every pair of rows",
                };
                (title, vec![&join.sides[0], &join.sides[1]], &join.conditions)
            }
            Op::Lateral(join) => {
                ("Join, running the second for each row of the first", vec![&join.left, &join.right], &join.conditions)
            }
            Op::Lookup(lookup) => ("Hash lookup, built once", vec![&lookup.input], &lookup.values),
            Op::Aggregate { input, .. } => ("Aggregate", vec![input], &[]),
            Op::Distinct(input, _) => ("Distinct", vec![input], &[]),
            Op::Sort { input, bound: None, .. } => ("Sort", vec![input], &[]),
            Op::Sort { input, .. } => ("Sort, keeping the first rows", vec![input], &[]),
            Op::Limit(input, _) => ("Limit", vec![input], &[]),
            Op::Union(inputs) => ("Union", inputs.iter().map(AsRef::as_ref).collect(), &[]),
            Op::Unnest { input, .. } => ("Unnest", vec![input], &[]),
            Op::Window(input, _) => ("Window", vec![input], &[]),
        };
        self.line(depth, title);
        for input in inputs {
            self.node(input, depth + 1);
        }
        self.subqueries(scalars, depth + 1);
    }

    fn subqueries(&mut self, scalars: &[Scalar], depth: usize) {
        for scalar in scalars {
            let Scalar::Computed(computation) = scalar else { continue };
            for call in &computation.subqueries {
                self.line(
                    depth,
                    if call.subquery.outer_slots.is_empty() {
                        "Subquery, run once"
                    } else {
                        "Subquery, run for each row"
                    },
                );
                self.node(&call.subquery.root, depth + 1);
                self.subqueries(call.sought.as_slice(), depth);
            }
        }
    }

    fn scan(&mut self, scan: &Scan, mut depth: usize) {
        let relation = &self.plan.relations[scan.relation];
        let names = |columns: &[usize]| {
            Vec::from_iter(columns.iter().map(|&column| relation.columns[column].name.as_str())).join(", ")
        };
        let path = |has_join_keys: bool| {
            let domains = likely_domains(scan, has_join_keys);
            let is_built = |index: &_| self.point.is_some_and(|point| point.has_built(index));
            Path::by_key(relation, &domains, &scan.order).or_index(self.plan, scan, &domains, is_built)
        };
        let described = |path: &Path| match path.index {
            Some(index) if path.narrowed_by.is_empty() && path.direction.is_none() => {
                format!("all rows by index ({})", names(&index.columns))
            }
            Some(index) => format!("by index ({})", names(&index.columns)),
            None if path.is_by_key => format!("by key ({})", names(&path.narrowed_by)),
            None if path.narrowed_by.is_empty() => "all rows".to_owned(),
            None => format!("by key range ({})", names(&path.narrowed_by)),
        };
        let with_keys = path(true);
        let usual = path(false);
        let mut how = described(&usual);
        if described(&with_keys) != how {
            how = format!("{} if the join's first side has few rows, else {how}", described(&with_keys));
        }
        match usual.direction {
            Some(Direction::Forward) => how.push_str(", in order"),
            Some(Direction::Backward) => how.push_str(", in reverse order"),
            None if scan.order.is_empty() => {}
            None => {
                self.line(depth, if scan.bound.is_some() { "Sort, keeping the first rows" } else { "Sort" });
                depth += 1;
            }
        }
        if scan.bound.is_some() && (usual.direction.is_some() || scan.order.is_empty()) {
            how.push_str(", up to the limit");
        }
        if usual.is_index_only {
            how.push_str(", reading only the index");
        }
        self.line(depth, &format!("Scan {}: {how}", relation.name));
        self.line(
            depth + 1,
            &format!("Columns: {}", if scan.columns.is_empty() { "none".to_owned() } else { names(&scan.columns) }),
        );
        self.subqueries(&scan.filters, depth + 1);
    }
}
