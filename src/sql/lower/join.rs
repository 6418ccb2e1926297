//! Lowers joins.

use datafusion_common::ScalarValue;
use datafusion_expr::utils::{conjunction, split_conjunction};
use datafusion_expr::{Expr, cast, lit};

use super::join_condition::{Conditions, JoinKeyRules, column_behind};
use super::stores::Lifetime;
use super::{Computed, Lowering, Result};
use crate::plan::{
    Clock, Grace, Join, LEFT, Method, NodeId, RIGHT, Shape, Side, UnchangedCheck, digest, matching_time,
};
use crate::row::{Column, Type};
use crate::sql::Problem;
use crate::sql::binding::unify::first_present;
use crate::sql::graph::flow::{EventTime, Flow, Window};
use crate::sql::graph::{ColumnId, Draft, column_id, column_reference, op_columns};
use crate::sql::logical::{self, Logical, Scalar, markers, variables_in};
use crate::state::TimeField;

pub enum Kind {
    Plain,
    /// `IN` and `EXISTS`: each left row is marked with whether it has a match.
    Mark,
    Lookup,
    /// With the left side's time.
    AsOf(Expr),
}

/// A join that is being made.
struct JoinDraft {
    sides: [Flow; 2],
    preserved: [bool; 2],
    conditions: Conditions,
    keys: [Vec<ColumnId>; 2],
    times: [Option<ColumnId>; 2],
}

/// How it runs, and what can be said of its result but for its columns and keys.
struct Strategy {
    method: Method,
    lifetimes: [Option<Lifetime>; 2],
    lag: i64,
    output: Flow,
}

fn reads_only(condition: &Expr, side: &Logical) -> bool {
    variables_in(condition).is_subset(&side.columns().into_iter().collect())
}

/// Whether a condition of a WHERE can go before a plain join instead.
pub fn can_go_before(join: &logical::Join, condition: &Scalar) -> bool {
    let fits = |side: &Logical, is_padded: bool| !is_padded && reads_only(&condition.expr, side);
    !join.is_as_of()
        && condition.subqueries.is_empty()
        && (fits(&join.left, join.is_preserved[RIGHT]) || fits(&join.right, join.is_preserved[LEFT]))
}

impl Lowering<'_> {
    /// Takes over what it can of the conditions of a WHERE, and gives the others back.
    pub fn join(&mut self, join: &logical::Join, mut after: Vec<Expr>) -> Result<(Flow, Vec<Expr>)> {
        let preserved = join.is_preserved;
        let mut on =
            Vec::from_iter(join.conditions.iter().flat_map(|condition| split_conjunction(&condition.expr)).cloned());
        let as_of = on.extract_if(.., |condition| markers::arguments(condition, markers::AS_OF).is_some()).next();
        let as_of = as_of.as_ref().and_then(|marker| markers::arguments(marker, markers::AS_OF));
        if preserved == [false; 2] {
            on.append(&mut after);
        }
        let mut inputs = Vec::new();
        for (side, input) in [&join.left, &join.right].into_iter().enumerate() {
            if side == RIGHT && matches!(as_of, Some([_])) {
                inputs.push(self.history(input)?);
                continue;
            }
            // A condition on one side goes before the join, where that leaves out the same rows.
            let mut own: Vec<Expr> = Vec::new();
            if !preserved[side] {
                own.extend(on.extract_if(.., |condition| reads_only(condition, input)));
            }
            if !preserved[1 - side] {
                own.extend(after.extract_if(.., |condition| reads_only(condition, input)));
            }
            let flow = self.filtered(input, own.into_iter().map(Scalar::from).collect())?;
            if side == LEFT {
                self.add_domain(join.domain.as_ref(), &flow, &input.columns())?;
            }
            inputs.push(flow);
        }
        let mut right = inputs.remove(RIGHT);
        let left = inputs.remove(LEFT);
        if right.shares_columns_with(&left) {
            right = self.renamed(right);
        }
        let both = Flow { columns: [&left.columns[..], &right.columns].concat(), ..Flow::default() };
        let scope = [join.left.columns(), join.right.columns()].concat();
        let mut on = Vec::from_iter(on.iter().map(|condition| self.resolve(condition, &both, &scope)));
        let kind = match as_of {
            None => Kind::Plain,
            Some([time]) if reads_only(time, &join.left) => Kind::AsOf(self.resolve(time, &both, &scope)),
            Some([]) => Kind::Lookup,
            Some(_) => {
                return Err(Problem::new("`AS OF` takes a time of the left side", "use its event time, or PROCTIME()")
                    .at_words("AS OF"));
            }
        };
        if let (Kind::AsOf(time), Some(ttl)) = (&kind, right.ttl) {
            let deleted_at = column_reference(right.times[0].column) + lit(ScalarValue::DurationMicrosecond(Some(ttl)));
            on.push(cast(time.clone(), Type::Timestamp.arrow()).lt(deleted_at));
        }
        let (flow, _) = self.connect([left, right], preserved, &kind, on)?;
        Ok((flow, after))
    }

    /// Every record of the table source that `plan` reads.
    fn history(&self, plan: &Logical) -> Result<Flow> {
        match plan {
            Logical::Scan { table, .. } if let Some(flow) = self.tables.histories.get(table) => {
                Ok(self.scanned(flow, table))
            }
            _ => Err(Problem::new(
                "`AS OF` an event time needs a source of `kind: table`, since only its records have versions",
                "use PROCTIME(), or publish the view to a topic and read that as a table",
            )
            .at_words("AS OF")),
        }
    }

    /// Joins two flows that share no column. Also gives the column that tells whether a row matched.
    pub fn connect(
        &mut self,
        sides: [Flow; 2],
        preserved: [bool; 2],
        kind: &Kind,
        on: Vec<Expr>,
    ) -> Result<(Flow, ColumnId)> {
        let is_enriching = matches!(kind, Kind::Lookup | Kind::AsOf(_));
        let is_mark = matches!(kind, Kind::Mark);
        let is_full = preserved == [true; 2];
        let reading = JoinKeyRules {
            finds_bounds: !is_enriching,
            matches_nulls: !is_enriching && self.query.join_orders.is_some(),
        };
        let conditions = Conditions::new(on, &sides, self.graph, reading)?;
        let mut join = JoinDraft { sides, preserved, conditions, keys: Default::default(), times: [None; 2] };
        if is_enriching {
            self.keep_to_the_tables_key(&mut join)?;
        } else if self.query.join_orders.is_some() {
            join.conditions.follow_key_of(&join.sides[RIGHT], self.graph);
        }
        let row_keys = match kind {
            Kind::Plain => join.conditions.keys(&join.sides, preserved, self.graph),
            Kind::Mark | Kind::Lookup | Kind::AsOf(_) => join.sides[LEFT].keys.clone(),
        };
        self.compute_keys_and_times(&mut join, kind)?;
        let Strategy { method, lifetimes, lag, output } = match kind {
            Kind::Lookup => lookup(&join)?,
            Kind::AsOf(_) => self.as_of(&mut join)?,
            Kind::Plain | Kind::Mark => self.symmetric(&mut join, is_mark)?,
        };
        let [left, right] = &join.sides;
        let are_single_rows = join.sides.iter().all(|side| side.keys.iter().any(Vec::is_empty));
        let mut flow = Flow {
            columns: if is_mark { left.columns.clone() } else { [&left.columns[..], &right.columns].concat() },
            keys: row_keys,
            may_collide: left.may_collide || right.may_collide || is_full,
            may_share_any_key: left.may_share_any_key || right.may_share_any_key || (is_full && are_single_rows),
            // A table's order changes with each record, and would make it join again even if nothing else had.
            order: if left.append_only { left.order.clone() } else { Vec::new() },
            known: if preserved[RIGHT] { Vec::new() } else { left.known.clone() },
            ..output
        };
        let key: Vec<_> = join.keys[LEFT].iter().map(|&id| (id, self.graph.columns[id].name.clone())).collect();
        let keyed = self.keyed(&key, left.window, lifetimes[LEFT])?;
        let stores = [keyed.store, self.store(lifetimes[RIGHT])?];
        let rows = [left.carried(), right.carried()];
        let sides = [LEFT, RIGHT].map(|side| Side {
            store: stores[side],
            key: op_columns(&join.keys[side]),
            time: join.times[side].map(|id| id.0),
            row: op_columns(&rows[side]),
            is_preserved: preserved[side],
            is_unique: false,
        });
        let clock = self.join_clock(kind, left, right);
        // An outer join must test the other conditions itself, to know which rows to pad. An inner one is filtered.
        let mut rest = std::mem::take(&mut join.conditions.rest);
        let mut condition = None;
        if preserved.contains(&true) {
            let all = conjunction(std::mem::take(&mut rest));
            condition = all.map(|all| self.formula(all)).transpose()?;
        }
        // Two rows with one key that fail a further condition are both unmatched, and would collide.
        let is_by_keys_alone = condition.is_none() && join.conditions.bounds.is_none();
        let backlog = self.store(None)?;
        let plan = Join {
            keyed,
            sides,
            null_safe: join.conditions.null_safe,
            is_mark,
            condition: None,
            method,
            backlog,
            shared: None,
        };
        let matched = self.graph.column(Column::new("_matched", Type::Boolean));
        let makes = [&rows[LEFT][..], &rows[RIGHT], &[matched]].concat();
        flow.step =
            self.add_timed(Draft::Join(Box::new(plan), condition), vec![left.step, right.step], makes, clock, lag);
        flow.clock = flow.step;
        self.filter_resolved(&mut flow, rest)?;
        if is_full && is_by_keys_alone {
            self.key_by_either_side(&join, &mut flow)?;
        }
        Ok((flow, matched))
    }

    /// Gives each side columns for its key, and for the time that it is joined by.
    fn compute_keys_and_times(&mut self, join: &mut JoinDraft, kind: &Kind) -> Result<()> {
        for (side, flow) in join.sides.iter_mut().enumerate() {
            let mut computed = Computed::default();
            for pair in &join.conditions.equalities {
                let column = self.resolved_value(pair[side].clone(), flow, &mut computed)?;
                join.keys[side].push(column);
            }
            let time = match kind {
                Kind::AsOf(time) if side == LEFT => Some(time.clone()),
                Kind::AsOf(_) => Some(column_reference(flow.times[0].column)),
                _ => join.conditions.bounds.as_ref().map(|(times, _)| times[side].clone()),
            };
            if let Some(time) = time {
                join.times[side] = Some(self.resolved_value(time, flow, &mut computed)?);
            }
            self.compute(flow, computed);
        }
        if join.times.iter().flatten().any(|&time| self.graph.columns[time].ty != Type::Timestamp) {
            return Err(Problem::new("`AS OF` takes a timestamp", "use the left side's event time, or PROCTIME()")
                .at_words("AS OF"));
        }
        Ok(())
    }

    fn join_clock(&self, kind: &Kind, left: &Flow, right: &Flow) -> Clock {
        match kind {
            Kind::Lookup => Clock::Exchanged { inputs: vec![left.clock], table: Some(right.clock) },
            // The step that drops the left side's late rows has the watermark of both sides.
            Kind::AsOf(_) if self.grace.is_some() => Clock::Exchanged { inputs: vec![left.clock], table: None },
            _ => Clock::Exchanged { inputs: vec![left.clock, right.clock], table: None },
        }
    }

    /// An enrichment finds one row. Equalities that are not part of that row's key become plain conditions.
    fn keep_to_the_tables_key(&self, join: &mut JoinDraft) -> Result<()> {
        let table = &join.sides[RIGHT];
        let conditions = &mut join.conditions;
        let Some(key) = conditions.whole_key(RIGHT, table, self.graph) else {
            let hint = match table.keys.first() {
                Some(key) => {
                    let names: Vec<&str> = key.iter().map(|&id| self.graph.columns[id].name.as_str()).collect();
                    format!("add an equality for each of ({}), or use a plain JOIN", names.join(", "))
                }
                None => "the right side has no key; declare it with `kind: table`".to_owned(),
            };
            return Err(Problem::new("`FOR SYSTEM_TIME AS OF` must join on the table's whole key", hint)
                .at_words("FOR SYSTEM_TIME AS OF"));
        };
        let mut others = std::mem::take(&mut conditions.equalities);
        for id in key {
            if let Some(at) = others.iter().position(|pair| column_behind(&pair[RIGHT], self.graph) == Some(id)) {
                conditions.equalities.push(others.remove(at));
            }
        }
        conditions.rest.extend(others.into_iter().map(|[left, right]| left.eq(right)));
        Ok(())
    }

    fn symmetric(&mut self, join: &mut JoinDraft, is_mark: bool) -> Result<Strategy> {
        let bounds = join.conditions.bounds.as_ref().map(|(_, bounds)| *bounds);
        let are_streams = join.sides.iter().all(|side| side.append_only);
        let mut output = Flow { append_only: are_streams && join.preserved == [false; 2], ..Flow::default() };
        let mut lifetimes = [None; 2];
        let mut lag = 0;
        let mut grace = None;
        if are_streams
            && !is_mark
            && let Some(length) = self.grace
            && let Some(bounds) = bounds
        {
            let clocks: Vec<NodeId> = join.sides.iter().map(|side| side.clock).collect();
            for (side, (flow, time)) in join.sides.iter_mut().zip(join.times.into_iter().flatten()).enumerate() {
                self.add_window_step(flow, time, Shape::Instant, Some(clocks.clone()))?;
                output
                    .times
                    .extend(flow.time(time).map(|time| EventTime { route: digest((time.route, side)), ..time }));
                let after = matching_time(side, bounds, length);
                lifetimes[side] = Some(Lifetime::of_records(TimeField::Key(join.keys[side].len()), after));
                lag = lag.max(after);
            }
            grace = Some(Grace { length, timers: self.store(Some(Lifetime::of_timers(lag)))? });
            output.append_only = true;
        } else if let Some(window) = shared_window(join) {
            lifetimes = [self.window_lifetime(&join.keys[LEFT], Some(window)); 2];
            if !join.preserved[RIGHT] {
                output.window = Some(window);
            }
        }
        if output.append_only && join.sides[RIGHT].is_stream() {
            output.record = join.sides[LEFT].record;
        }
        if lifetimes[LEFT].is_none() && join.sides.iter().any(Flow::is_stream) {
            let hint = match (are_streams, bounds) {
                (true, Some(_)) if !is_mark => "add `grace` to the view",
                (true, _) => "bound it, as in `b.at BETWEEN a.at AND a.at + INTERVAL '1 hour'`, and add `grace`",
                (false, _) => "to enrich each event once, write `JOIN t FOR SYSTEM_TIME AS OF PROCTIME() ON ...`",
            };
            self.warnings.push(Problem::new("this view's join keeps every record of a stream, for ever", hint));
        }
        // An empty key means that a side has at most one row.
        let has_single_row_side = join.sides.iter().any(|side| side.keys.iter().any(Vec::is_empty));
        if join.keys[LEFT].is_empty() && !is_mark && !has_single_row_side {
            let message = "this view's join has no equality, so one task compares every row with every other";
            self.warnings.push(Problem::new(message, "add an equality between the two sides to ON"));
        }
        Ok(Strategy { method: Method::Symmetric { bounds, grace }, lifetimes, lag, output })
    }

    fn as_of(&mut self, join: &mut JoinDraft) -> Result<Strategy> {
        let versions = &join.sides[RIGHT];
        let header = versions.order.iter().copied().chain(versions.deleted).map(|id| id.0).collect();
        let unchanged =
            versions.unchanged.map(|mask| UnchangedCheck { mask: mask.0, needed: versions.omissible.clone() });
        let Some(length) = self.grace else {
            if join.sides[LEFT].is_stream() {
                let message =
                    "this view's `AS OF` keeps every event and every version, for ever, so as to revise its rows";
                self.warnings.push(Problem::new(message, "add `grace`, which also makes the view a stream"));
            }
            let method = Method::AsOf { header, unchanged, history: self.store(None)?, grace: None };
            return Ok(Strategy { method, lifetimes: [None; 2], lag: 0, output: Flow::default() });
        };
        // A version is never refused for coming after its time has closed: later events still need it.
        let clocks = [Some(join.sides.iter().map(|side| side.clock).collect()), None];
        for ((flow, time), clocks) in join.sides.iter_mut().zip(join.times.into_iter().flatten()).zip(clocks) {
            self.add_window_step(flow, time, Shape::Instant, clocks)?;
        }
        let left = &join.sides[LEFT];
        let lag = length + 1;
        let history = self.store(Some(Lifetime::of_records(TimeField::Key(join.keys[RIGHT].len()), lag)))?;
        let grace = Some(Grace { length, timers: self.store(Some(Lifetime::of_timers(lag)))? });
        let times = join.times[LEFT].and_then(|time| left.time(time)).into_iter().collect();
        let output = Flow { append_only: true, record: left.record, times, ..Flow::default() };
        Ok(Strategy { method: Method::AsOf { header, unchanged, history, grace }, lifetimes: [None; 2], lag, output })
    }

    /// A full join on both sides' whole keys is keyed by `coalesce` of the two.
    fn key_by_either_side(&mut self, join: &JoinDraft, flow: &mut Flow) -> Result<()> {
        let equalities = join.conditions.equalities.iter();
        let pairs: Option<Vec<_>> =
            equalities.map(|[left, right]| Some([column_id(left)?, column_id(right)?])).collect();
        let Some(pairs) = pairs else { return Ok(()) };
        let joins_on_whole_key = |side: usize| {
            let joined = &join.keys[side];
            join.sides[side]
                .keys
                .iter()
                .any(|key| key.len() == joined.len() && key.iter().all(|id| joined.contains(id)))
        };
        if !joins_on_whole_key(LEFT) || !joins_on_whole_key(RIGHT) {
            return Ok(());
        }
        let mut computed = Computed::default();
        let mut key = Vec::new();
        for pair in pairs {
            let ty = self.graph.columns[pair[LEFT]].ty.clone();
            let [left, right] = pair.map(column_reference);
            let id = self.resolved_value(first_present([left.clone(), right.clone()], &ty)?, flow, &mut computed)?;
            key.push(id);
            flow.known.push((first_present([right, left], &ty)?, id));
        }
        self.compute_known(flow, computed);
        flow.keys.insert(0, key);
        Ok(())
    }
}

fn lookup(join: &JoinDraft) -> Result<Strategy> {
    let left = &join.sides[LEFT];
    if !left.append_only {
        let message = "`AS OF PROCTIME()` never revises a row, so its left side must be a stream";
        return Err(Problem::new(message, "for a table, use a plain JOIN"));
    }
    Ok(Strategy { method: Method::Lookup, lifetimes: [None; 2], lag: 0, output: left.clone() })
}

/// The left side's window, if the join pairs only rows of one window. It closes when both sides' have.
fn shared_window(join: &JoinDraft) -> Option<Window> {
    let left = join.sides[LEFT].window?;
    let right = join.sides[RIGHT].window?;
    let mut pairs = join.keys[LEFT].iter().copied().zip(join.keys[RIGHT].iter().copied());
    let is_same = match (left.size(), right.size()) {
        (Some(size), Some(other)) => {
            size == other && pairs.any(|pair| pair == (left.start, right.start) || pair == (left.end, right.end))
        }
        // Calendar windows with one start can end apart.
        _ => left.longest().and(right.longest()).is_some() && pairs.any(|pair| pair == (left.end, right.end)),
    };
    let closes_after = left.closes_after.zip(right.closes_after).map(|(left, right)| left.max(right));
    is_same.then_some(Window { closes_after, made_by: None, ..left })
}
