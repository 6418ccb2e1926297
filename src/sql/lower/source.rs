//! Lowers a source: its records, their event time, and for a table the latest of each key.

use super::output::stored_as_is;
use super::stores::Lifetime;
use super::{Computed, Lowering, Result};
use crate::format::{record_columns, slot};
use crate::plan::{Clock, Latest, Omissible, Op, Table, digest};
use crate::row::{Column, Type};
use crate::sql::Problem;
use crate::sql::binder::bind_expression;
use crate::sql::binding::physical;
use crate::sql::binding::typed::Typed;
use crate::sql::binding::unify::first_present;
use crate::sql::graph::flow::{EventTime, Flow};
use crate::sql::graph::{ColumnId, Draft, column_reference, ids_in, op_columns};
use crate::sql::logical::{Variable, substituted};
use crate::sql::syntax::{parse, simplify};
use crate::topology::{META_COLUMNS, Source, SourceKind};

#[derive(Default)]
pub struct LoweredSource {
    /// A table with no store has none.
    pub flow: Option<Flow>,
    pub table: Option<Table>,
    /// For a table: all its records.
    pub history: Option<Flow>,
    /// For a journal: the flow with `_version` in it.
    pub versioned: Option<Flow>,
    /// What is wrong with its `time`. It then has the default one, so that its views can still be checked.
    pub problems: Vec<Problem>,
}

impl Lowering<'_> {
    /// Unless it `is_stored`, a table or a journal is only its records.
    pub fn source(&mut self, source: &Source, is_stored: bool) -> Result<LoweredSource> {
        let ids: Vec<ColumnId> = record_columns(source).into_iter().map(|column| self.graph.column(column)).collect();
        let (declared, slots) = ids.split_at(source.columns.len());
        let named =
            ids[..declared.len() + META_COLUMNS.len()].iter().map(|&id| (id, self.graph.columns[id].name.clone()));
        let mut flow = Flow {
            columns: named.collect(),
            order: slot::LOG_ORDER.map(|slot| slots[slot]).into(),
            append_only: true,
            ..Flow::default()
        };
        flow.step = self.graph.add(Draft::Op(Op::Source), Vec::new(), ids.clone(), self.owner);
        let records = flow.step;
        // `time` is each row's event time, and `tracked` is what the watermark follows.
        let mut tracked = slots[slot::TIMESTAMP];
        let mut time = slots[slot::TIMESTAMP];
        let mut time_inputs = Vec::new();
        let mut problems = Vec::new();
        let mut computed = Computed::default();
        if let Some(written) = &source.time {
            match self.event_time(&written.text, &flow) {
                Err(found) => problems = found,
                Ok(expr) => {
                    time_inputs.extend(ids_in(&expr));
                    tracked = self.resolved_value(expr.clone(), &flow, &mut computed)?;
                    time = if source.kind == SourceKind::Table {
                        // A delete has no columns to take a time from. Its timestamp will do, but moves no watermark.
                        let or_timestamp = first_present([expr, column_reference(time)], &Type::Timestamp)?;
                        self.resolved_value(or_timestamp, &flow, &mut computed)?
                    } else {
                        tracked
                    };
                }
            }
        }
        self.compute_known(&mut flow, computed);
        let prior = self.graph.column(Column::new("_prior", Type::Timestamp));
        flow.step =
            self.add_timed(Draft::Op(Op::TrackEventTime(tracked.0)), vec![flow.step], vec![prior], Clock::Source, 0);
        flow.clock = flow.step;
        flow.times = vec![EventTime { column: time, prior: Some(prior), route: digest(source.name.to_lowercase()) }];
        if source.kind != SourceKind::Table {
            flow.record = Some([slots[slot::KEY], slots[slot::TIMESTAMP]]);
            let mut versioned = None;
            if source.kind == SourceKind::Journal {
                versioned = Some(self.journal(source, &ids, records, &flow, is_stored)?);
            }
            return Ok(LoweredSource { versioned, flow: Some(flow), problems, ..LoweredSource::default() });
        }
        let key: Vec<_> = source.key.iter().map(|&column| flow.columns[column].clone()).collect();
        let of_debezium = source.debezium.iter().flat_map(|_| declared.iter().zip(&source.columns).enumerate());
        let omissible = of_debezium.map(|(place, (&id, column))| Omissible {
            id,
            name: column.name.clone(),
            place,
            sets_time: time_inputs.contains(&id),
        });
        let history = Flow {
            keys: vec![key.iter().map(|(id, _)| *id).collect()],
            known: Vec::new(),
            deleted: Some(slots[slot::DELETED]),
            ttl: source.ttl.map(|ttl| ttl.as_micros() as i64),
            unchanged: source.debezium.map(|_| slots[slot::UNCHANGED]),
            omissible: omissible.collect(),
            ..flow
        };
        if !is_stored {
            return Ok(LoweredSource { history: Some(history), ..LoweredSource::default() });
        }
        let (flow, table) = self.latest(source, &ids, &key, time, &history)?;
        Ok(LoweredSource { flow: Some(flow), table: Some(table), history: Some(history), versioned: None, problems })
    }

    /// Stores the latest record of each key. `ids` are the columns of the source's records.
    fn latest(
        &mut self,
        source: &Source,
        ids: &[ColumnId],
        key: &[(ColumnId, String)],
        time: ColumnId,
        history: &Flow,
    ) -> Result<(Flow, Table)> {
        let (declared, slots) = ids.split_at(source.columns.len());
        let metadata = [slot::TIMESTAMP, slot::KEY, slot::HEADERS].map(|slot| slots[slot]);
        let stored = [&history.order[..], &[time], &metadata, declared].concat();
        let keyed = self.keyed(key, None, None)?;
        let ttl = match history.ttl {
            Some(ttl) => Some((ttl, self.store(Some(Lifetime::of_timers(ttl)))?)),
            None => None,
        };
        let decoded = (stored.len() - declared.len()..stored.len()).collect();
        let unchanged = history.unchanged.map(|id| id.0);
        let latest = Latest { keyed, stored: op_columns(&stored), deleted: slots[slot::DELETED].0, unchanged, ttl };
        let step = self.add_keyed(Op::Latest(latest), history, stored);
        let flow = Flow {
            step,
            clock: step,
            deleted: None,
            ttl: None,
            unchanged: None,
            omissible: Vec::new(),
            ..history.clone().retracting()
        };
        Ok((flow, stored_as_is(step, Some(source.key.clone()), decoded)))
    }

    /// A source's `time`, with its columns named by id.
    fn event_time(&self, text: &str, flow: &Flow) -> std::result::Result<datafusion_expr::Expr, Vec<Problem>> {
        let columns: Vec<Column> = flow.columns.iter().map(|(id, _)| self.graph.columns[*id].clone()).collect();
        let mut expr = parse::expression(text)?;

        simplify(&mut expr);
        let planned = || -> Result<_> {
            let Typed { expr, ty, .. } = bind_expression(&expr, &columns)?;
            if !ty.is_timestamp() {
                let hint = "declare the column as `timestamp`, which also reads numbers, in `timestamp_unit`";
                return Err(Problem::new("the event time must be a timestamp", hint));
            }
            let (expr, text) =
                self.formula(substituted(expr, &|Variable(place)| Some(column_reference(flow.columns[place].0))))?;
            physical::compile(expr.clone(), &text, self.graph.schema_for(&expr)?.as_arrow().clone(), &Type::Timestamp)?;
            Ok(expr)
        };
        planned().map_err(|problem| vec![problem])
    }
}
