//! Lowers windows in time, and `emit: final`.

use datafusion_common::ScalarValue;
use datafusion_expr::{Expr, lit};

use super::{Computed, Lowering, Result};
use crate::plan::{Clock, Lateness, NodeId, Op, Shape, Windowing};
use crate::row::{Column, Type};
use crate::sql::Problem;
use crate::sql::binding::call::Call;
use crate::sql::graph::flow::{EventTime, Flow, Window};
use crate::sql::graph::{ColumnId, Draft, column_id, column_reference};
use crate::sql::logical::{TimeWindow, WINDOW_COLUMNS, WindowShape};
use crate::values::datetime::{DAY_MICROS, Unit};

const SECOND_MICROS: i64 = 1_000_000;

/// A length that leads from the start of one such unit into the next, whatever the clocks do meanwhile.
fn into_next(unit: Unit) -> Option<i64> {
    Some(match unit {
        Unit::Second => SECOND_MICROS,
        Unit::Minute => 60 * SECOND_MICROS,
        Unit::Hour => 3600 * SECOND_MICROS,
        Unit::Day => DAY_MICROS * 3 / 2,
        Unit::Week => 9 * DAY_MICROS,
        Unit::Month => 33 * DAY_MICROS,
        Unit::Quarter => 94 * DAY_MICROS,
        Unit::Year => 368 * DAY_MICROS,
        _ => return None,
    })
}

/// For `date_trunc` of an event time: the length that leads into its next unit, and that time.
fn truncation(key: &Expr, flow: &Flow) -> Option<(i64, ColumnId)> {
    let (Call { name: "date_trunc", .. }, [Expr::Literal(unit, _), time, ..]) = Call::of(key)? else { return None };
    into_next(unit.try_as_str()??.parse().ok()?).zip(column_id(time).filter(|&time| flow.time(time).is_some()))
}

impl Lowering<'_> {
    pub fn window(&mut self, window: &TimeWindow) -> Result<Flow> {
        let mut flow = self.lower(&window.input)?;
        let scope = window.input.columns();
        let mut computed = Computed::default();
        let (time, _) = self.value(&window.time, &flow, &scope, &mut computed)?;
        let mut given = None;
        let shape = match window.shape {
            WindowShape::Fixed { size, slide } => {
                if slide > size {
                    let message = "`HOP` has a slide longer than its size, so some records are in no window";
                    self.warnings.push(Problem::new(message, "the slide comes first, and then the size"));
                }
                Shape::Fixed { size, slide, is_spread: true }
            }
            WindowShape::Session { gap } => Shape::Session { gap },
            WindowShape::Given { ref bounds, longest, has_distinct_starts } => {
                let [start, end] = bounds.each_ref().map(|bound| self.value(bound, &flow, &scope, &mut computed));
                given = Some([start?.0, end?.0]);
                Shape::Given { longest, has_distinct_starts }
            }
        };
        self.compute(&mut flow, computed);
        let bounds = self.add_windows(&mut flow, time, shape, given)?;
        flow.columns.extend(bounds.into_iter().zip(WINDOW_COLUMNS.map(str::to_owned)));
        if matches!(shape, Shape::Fixed { size, slide, .. } if size > slide) {
            // A row is in several windows.
            for key in &mut flow.keys {
                key.push(bounds[0]);
            }
        }
        Ok(flow)
    }

    fn add_windows(
        &mut self,
        flow: &mut Flow,
        time: ColumnId,
        shape: Shape,
        given: Option<[ColumnId; 2]>,
    ) -> Result<[ColumnId; 2]> {
        let [start, end] = self.add_window_step(flow, time, shape, Some(vec![flow.clock]))?;
        if let Draft::Op(Op::Window(windowing)) = &mut self.graph.steps[flow.step].draft {
            windowing.given = given.map(|bounds| bounds.map(|id| id.0));
        }
        let closes_after = match shape {
            Shape::Session { gap } => {
                self.open_sessions += 1;
                self.grace.map(|grace| gap + grace + 1)
            }
            _ => self.grace,
        };
        flow.window = Some(Window { start, end, shape, closes_after, made_by: Some(flow.step) });
        Ok([start, end])
    }

    /// With `grace`, the finest of the keys that are `date_trunc` of the event time is a window's start.
    pub fn window_by_truncation(&mut self, flow: &mut Flow, keys: Vec<Expr>) -> Result<()> {
        let can_close =
            self.grace.is_some() && self.query.join_orders.is_some() && flow.append_only && flow.window.is_none();
        let truncations = keys.into_iter().filter_map(|key| Some((truncation(&key, flow)?, key)));
        let Some(((longest, time), key)) = truncations.min_by_key(|((longest, _), _)| *longest).filter(|_| can_close)
        else {
            return Ok(());
        };
        let mut computed = Computed::default();
        let start = self.resolved_value(key.clone(), flow, &mut computed)?;
        self.compute(flow, computed);
        let mut end = column_reference(start) + lit(ScalarValue::DurationMicrosecond(Some(longest)));
        // Shorter units have one length, also where the clocks change by half an hour.
        if longest > DAY_MICROS
            && let Expr::ScalarFunction(mut call) = key.clone()
        {
            call.args[1] = end;
            end = Expr::ScalarFunction(call);
        }
        let mut computed = Computed::default();
        let end = self.add_formula(
            (end, "the window's end".to_owned()),
            Column::new(WINDOW_COLUMNS[1], Type::Timestamp),
            &mut computed,
        );
        self.compute(flow, computed);
        let shape = Shape::Given { longest, has_distinct_starts: true };
        let [start, _] = self.add_windows(flow, time, shape, Some([start, end]))?;
        flow.known.insert(0, (key, start));
        Ok(())
    }

    /// Adds the step that drops late rows, and gives its window's bounds. Without `clocks`, nothing closes,
    /// and only a row's own partition can make it late.
    pub fn add_window_step(
        &mut self,
        flow: &mut Flow,
        time: ColumnId,
        shape: Shape,
        clocks: Option<Vec<NodeId>>,
    ) -> Result<[ColumnId; 2]> {
        let mut lateness = None;
        if let Some(grace) = self.grace {
            let Some(EventTime { prior, route, .. }) = flow.time(time).filter(|_| flow.append_only) else {
                return Err(self.not_event_time(flow, time));
            };
            lateness = Some(Lateness { grace, prior: prior.map(|id| id.0), closes: clocks.is_some(), route });
            self.used.grace = true;
        }
        let bounds = WINDOW_COLUMNS.map(|name| self.graph.column(Column::new(name, Type::Timestamp)));
        let draft = Draft::Op(Op::Window(Windowing { time: time.0, shape, given: None, lateness }));
        let clock = Clock::Local(clocks.unwrap_or(vec![flow.clock]));
        flow.step = self.add_timed(draft, vec![flow.step], bounds.into(), clock, 0);
        flow.clock = flow.step;
        Ok(bounds)
    }

    fn not_event_time(&self, flow: &Flow, time: ColumnId) -> Problem {
        let name = &self.graph.columns[time].name;
        if !flow.append_only {
            let message = format!("`grace` needs rows that are only ever added, and those with `{name}` can change");
            return Problem::new(message, "remove `grace`, or read a stream");
        }
        let hint = match flow.times.first() {
            Some(time) => {
                format!("use `{}`, or name this column in the source's `time`", self.graph.columns[time.column].name)
            }
            None => "a join passes event time on only if it has `grace`, or is a PROCTIME() lookup".to_owned(),
        };
        Problem::new(format!("`grace` needs a source's event time, and `{name}` is not one"), hint)
    }

    /// Holds each row back until its window has closed. Gives `None` if the rows have no such window.
    pub fn when_closed(&mut self, flow: &Flow) -> Result<Option<Flow>> {
        let Some(window @ Window { closes_after: Some(closes_after), .. }) = flow.window else {
            return Ok(None);
        };
        let mut flow = Flow { times: Vec::new(), ..flow.clone() };
        flow.step = self.delay(&flow, window.end, closes_after, true, Clock::Local(vec![flow.clock]))?;
        Ok(Some(Flow { clock: flow.step, append_only: true, ..flow }))
    }
}
