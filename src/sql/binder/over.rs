//! Window functions. Each becomes an expression over a few kinds of calls, each with its frame.

use datafusion_expr::{Expr, SortExpr};
use sqlparser::ast::{Ident, NamedWindowExpr, WindowFrameBound, WindowFrameUnits, WindowSpec, WindowType};

use super::Binder;
use super::aggregates::{Parts, TypedCall};
use super::scope::is_named;
use super::term::{FrameBound, FunctionTerm, Term, WindowTerm};
use super::typing::{Hoisted, as_key, call};
use crate::plan::{Edge, Frame, FrameFunction, Function};
use crate::sql::binding::sql_type::SqlType;
use crate::sql::binding::typed::{Result, Typed, mismatch};
use crate::sql::binding::unify::{Scales, unified};
use crate::sql::functions::composed;
use crate::sql::logical::{AggregateCall, Logical, Variable, Variables, Window, WindowCall};
use crate::sql::{Problem, sqlstate};

fn invalid(message: impl Into<String>, hint: &str) -> Problem {
    Problem::new(message, hint).with_code(sqlstate::MISPLACED_WINDOW)
}

impl<'a> Binder<'a> {
    pub(super) fn window_function(&mut self, call: FunctionTerm, over: &'a WindowType) -> Result<Term> {
        let place = call.place.0;
        let clause = self.level().clause;
        if !["SELECT", "QUALIFY", "ORDER BY"].contains(&clause) {
            let message = format!("the window function `{}` cannot be used in {clause}", call.name);
            return Err(invalid(message, "put the condition in QUALIFY, or compute it in a subquery").at(place));
        }
        let specs = match over {
            WindowType::WindowSpec(spec) => self.with_named(Some(spec), spec.window_name.as_ref())?,
            WindowType::NamedWindow(name) => self.with_named(None, Some(name))?,
        };
        let partition = self.resolve_all(specs.iter().flat_map(|spec| &spec.partition_by))?;
        let order = specs.iter().map(|spec| &spec.order_by[..]).find(|order| !order.is_empty());
        let order = self.sort_terms(order.unwrap_or_default())?;
        let (units, bounds) = match specs.iter().find_map(|spec| spec.window_frame.as_ref()) {
            None => (WindowFrameUnits::Range, [FrameBound::Unbounded, FrameBound::Current]),
            Some(frame) => {
                let end = frame.end_bound.as_ref().unwrap_or(&WindowFrameBound::CurrentRow);
                if stage_of(&frame.start_bound) > stage_of(end).min(3) || stage_of(end) == 0 {
                    return Err(invalid("the frame ends before it starts", "put its earlier bound first").at(place));
                }
                (frame.units, [self.frame_bound(&frame.start_bound)?, self.frame_bound(end)?])
            }
        };
        let window = WindowTerm { call, partition, order, units, bounds };
        let windows = &mut self.level().windows;
        let index = windows.iter().position(|known| *known == window).unwrap_or_else(|| {
            windows.push(window);
            windows.len() - 1
        });
        Ok(Term::Window(index))
    }

    /// A window's own parts, and then those of the windows that it builds on.
    fn with_named(&mut self, own: Option<&'a WindowSpec>, mut base: Option<&'a Ident>) -> Result<Vec<&'a WindowSpec>> {
        let mut specs = Vec::from_iter(own);
        let mut earlier = self.level().named_windows;
        while let Some(name) = base {
            let Some(place) = earlier.iter().position(|window| is_named(&window.0.value, &name.value)) else {
                return Err(invalid(format!("there is no window `{name}`"), "define it in WINDOW").at(name.span));
            };
            base = match &earlier[place].1 {
                NamedWindowExpr::NamedWindow(other) => Some(other),
                NamedWindowExpr::WindowSpec(spec) => specs.push_mut(spec).window_name.as_ref(),
            };
            earlier = &earlier[..place];
            let [partitions, orders] =
                [|spec: &&WindowSpec| !spec.partition_by.is_empty(), |spec: &&WindowSpec| !spec.order_by.is_empty()]
                    .map(|has_it: fn(&&WindowSpec) -> bool| specs.iter().copied().filter(has_it).count());
            if partitions > 1 || orders > 1 {
                let message = format!("the PARTITION BY or ORDER BY of the window `{name}` cannot be replaced");
                return Err(invalid(message, "write the window out").at(name.span));
            }
        }
        Ok(specs)
    }

    fn frame_bound(&mut self, bound: &'a WindowFrameBound) -> Result<FrameBound> {
        Ok(match bound {
            WindowFrameBound::CurrentRow => FrameBound::Current,
            WindowFrameBound::Preceding(None) | WindowFrameBound::Following(None) => FrameBound::Unbounded,
            WindowFrameBound::Preceding(Some(distance)) | WindowFrameBound::Following(Some(distance)) => {
                FrameBound::Away {
                    distance: self.resolve(distance)?,
                    is_ahead: matches!(bound, WindowFrameBound::Following(_)),
                }
            }
        })
    }

    /// Computes the level's window functions over `plan`.
    pub(super) fn windowed(&mut self, plan: Logical) -> Result<Logical> {
        let mut hoisted = Hoisted::new();
        let mut layers = Layers::default();
        let mut values = Vec::new();
        for window in std::mem::take(&mut self.level().windows) {
            let value = self.window_value(&window, &mut layers, &mut hoisted);
            values.push(value.map_err(|problem| problem.or_at(window.call.place.0))?);
        }
        self.level().window_values = values;
        let layers = layers.of_edges.into_iter().chain(layers.of_calls).filter(|layer| !layer.calls.is_empty());
        Ok(layers.fold(plan.extended(hoisted), |input, layer| Logical::Window(Box::new(Window { input, ..layer }))))
    }

    fn window_value(&mut self, window: &WindowTerm, layers: &mut Layers, hoisted: &mut Hoisted) -> Result<Typed> {
        let written = self.typed_call(&window.call, hoisted)?;
        if !written.order.is_empty() || !written.within_group.is_empty() {
            let what = format!("`{}` with both OVER and an order of its own", written.name);
            return Err(Problem::unsupported(&what, "put the order in OVER; `median(x) OVER (...)` needs none"));
        }
        let partition = self.keys(&window.partition, hoisted)?;
        let mut order = self.sort_keys(&window.order, hoisted)?;
        let is_by_position = window.units == WindowFrameUnits::Rows
            || ["row_number", "lag", "lead", "ntile"].contains(&written.name.as_str());
        // A rank sees only its own order.
        if order.is_empty() && is_by_position && !written.name.contains("rank") && written.name != "cume_dist" {
            order.clone_from(&self.level().input_order);
        }
        let mut distances = Vec::new();
        for bound in &window.bounds {
            let FrameBound::Away { distance, .. } = bound else { continue };
            let (value, _) = self.typed(distance)?;
            // A prepared statement is first planned with NULL for each argument.
            let is_unset =
                matches!(distance, Term::Parameter(_)) && value.constant().is_some_and(|value| value.is_null());
            distances.push(if is_unset { Typed::text("0").cast(&value.ty)? } else { value });
        }
        let sorted_by = window.order.first().map(|key| self.plain(&key.term, hoisted)).transpose()?;
        let mut calls = WindowCalls { variables: &mut self.variables, layers, partition, order };
        let frame = match sorted_by {
            _ if window.units != WindowFrameUnits::Range || distances.is_empty() => {
                calls.counted_frame(window, distances)?
            }
            Some(value) if window.order.len() == 1 => calls.range_frame(window, value, distances)?,
            _ => return Err(invalid("`RANGE` with a distance needs exactly one value in ORDER BY", "use ROWS")),
        };
        calls.value(&written, frame)
    }
}

/// Bounds in their order, from `UNBOUNDED PRECEDING` to `UNBOUNDED FOLLOWING`.
fn stage_of(bound: &WindowFrameBound) -> u8 {
    match bound {
        WindowFrameBound::Preceding(distance) => u8::from(distance.is_some()),
        WindowFrameBound::CurrentRow => 2,
        WindowFrameBound::Following(distance) => 3 + u8::from(distance.is_none()),
    }
}

/// Operators with no input yet, one for each partitioning and order.
#[derive(Default)]
struct Layers {
    /// They come first, since they compute the edges of other calls' frames.
    of_edges: Vec<Window>,
    of_calls: Vec<Window>,
}

struct WindowCalls<'a> {
    variables: &'a mut Variables,
    layers: &'a mut Layers,
    partition: Vec<Expr>,
    order: Vec<SortExpr>,
}

/// `None` for NULL.
fn constant_count(value: Typed, what: &str) -> Result<Option<i64>> {
    let value = value.cast(&SqlType::BigInt)?;
    if value.constant().is_none() {
        return Err(Problem::unsupported(&format!("{what} that is not a constant"), "write a number"));
    }
    Ok(value.constant_integer())
}

fn bad_distance() -> Problem {
    Problem::new(
        "a frame's distance must be a constant, and not negative or NULL",
        "write PRECEDING or FOLLOWING for its direction",
    )
    .with_code(sqlstate::BAD_FRAME_DISTANCE)
}

impl WindowCalls<'_> {
    fn counted_frame(&self, window: &WindowTerm, mut distances: Vec<Typed>) -> Result<Frame<Expr>> {
        let mut edge = |bound: &FrameBound| -> Result<Edge<Expr>> {
            let distance = match bound {
                FrameBound::Unbounded => return Ok(Edge::Unbounded),
                FrameBound::Current => 0,
                FrameBound::Away { is_ahead, .. } => {
                    let count = constant_count(distances.remove(0), "a frame's distance")?;
                    count.filter(|count| *count >= 0).ok_or_else(bad_distance)? * if *is_ahead { 1 } else { -1 }
                }
            };
            Ok(match window.units {
                WindowFrameUnits::Rows => Edge::Rows(distance),
                // With no order, all rows are peers.
                _ if self.order.is_empty() && distance == 0 => Edge::Unbounded,
                _ => Edge::Groups(distance),
            })
        };
        Ok(Frame { start: edge(&window.bounds[0])?, end: edge(&window.bounds[1])? })
    }

    fn range_frame(&mut self, window: &WindowTerm, value: Typed, mut distances: Vec<Typed>) -> Result<Frame<Expr>> {
        let is_time = !value.ty.is_number();
        let mut values = vec![value.clone()];
        let mut has_months = false;
        for bound in &window.bounds {
            let FrameBound::Away { is_ahead, .. } = bound else { continue };
            let distance = distances.remove(0);
            let distance = if is_time {
                distance.cast(&SqlType::Interval).map_err(|_| mismatch("RANGE", std::slice::from_ref(&value)))?
            } else {
                distance
            };
            let zero = Typed::text("0").cast(&distance.ty)?;
            if value.ty == SqlType::Time || !is_true(&call(">=", [distance.clone(), zero])?) {
                return Err(bad_distance());
            }
            has_months |=
                value.ty.is_timestamp() && composed::interval_parts(&distance)?[0].constant_integer() != Some(0);
            let sign = if *is_ahead == self.order[0].asc { "+" } else { "-" };
            values.push(call(sign, [value.clone(), distance])?);
        }
        let mut values =
            unified("RANGE", values, Scales::Padded)?.into_iter().map(as_key).collect::<Result<Vec<_>>>()?;
        self.order[0].expr = values.remove(0).expr;
        let mut edge = |bound: &FrameBound| -> Result<Edge<Expr>> {
            Ok(match *bound {
                FrameBound::Unbounded => Edge::Unbounded,
                FrameBound::Current => Edge::Groups(0),
                FrameBound::Away { is_ahead, .. } if has_months => {
                    Edge::Value { value: self.never_back(values.remove(0))?, is_ahead }
                }
                FrameBound::Away { is_ahead, .. } => Edge::Value { value: values.remove(0).expr, is_ahead },
            })
        };
        Ok(Frame { start: edge(&window.bounds[0])?, end: edge(&window.bounds[1])? })
    }

    /// A month before 30 March at noon is later than a month before 31 March at dawn. As in PostgreSQL, an edge then waits.
    fn never_back(&mut self, edge: Typed) -> Result<Expr> {
        let function = if self.order[0].asc { Function::Max } else { Function::Min };
        let furthest = self.variables.add(edge.ty.clone());
        let aggregate = AggregateCall::new("edge", function, Some(edge.expr.clone()));
        let own =
            WindowCall { function: FrameFunction::Aggregate, call: aggregate, frame: Frame::up_to(Edge::Rows(0)) };
        layer(&mut self.layers.of_edges, &self.partition, &self.order).calls.push((furthest, own));
        Ok(call("CASE", [call("IS NULL", [edge.clone()])?, edge, self.variables.value(furthest)])?.expr)
    }

    /// `compose` is given the calls that have this frame.
    fn over(
        &mut self,
        function: FrameFunction,
        frame: Frame<Expr>,
        compose: impl FnOnce(&mut Parts) -> Result<Typed>,
    ) -> Result<Typed> {
        let own = &layer(&mut self.layers.of_calls, &self.partition, &self.order).calls;
        let alike = own.iter().filter(|(_, known)| known.function == function && known.frame == frame);
        let mut calls: Vec<(Variable, AggregateCall)> =
            alike.map(|(variable, known)| (*variable, known.call.clone())).collect();
        let known = calls.len();
        let value = compose(&mut Parts { variables: self.variables, calls: &mut calls, reuses_calls: true })?;
        for (variable, mut call) in calls.split_off(known) {
            // A frame's rows are in the window's order, or sorted if they are distinct.
            let own_order = std::mem::take(&mut call.order);
            let order = match frame == Frame::PARTITION {
                _ if own_order.is_empty() => &self.order,
                true => &own_order,
                false if call.distinct => &self.order,
                false => {
                    let what = format!("`{}` over a part of a partition", call.name);
                    return Err(Problem::unsupported(&what, "leave ORDER BY out of OVER, or use `first_value`"));
                }
            };
            layer(&mut self.layers.of_calls, &self.partition, order)
                .calls
                .push((variable, WindowCall { function, call, frame: frame.clone() }));
        }
        Ok(value)
    }

    fn count(&mut self, name: &str, function: FrameFunction, frame: Frame<Expr>, written: &TypedCall) -> Result<Typed> {
        let plain = TypedCall { name: name.to_owned(), ..written.clone() };
        self.over(function, frame, |parts| parts.add(Function::Count, None, &plain))
    }

    fn value(&mut self, written: &TypedCall, frame: Frame<Expr>) -> Result<Typed> {
        use FrameFunction::{Aggregate, DenseRank, Nth, Rank, RowNumber};
        let name = written.name.as_str();
        let double = |value: Typed| value.cast(&SqlType::Double);
        let up_to_own = Frame::up_to(Edge::Rows(0));
        let before_peers = Frame::up_to(Edge::Groups(-1));
        match (name, &written.arguments[..]) {
            ("row_number", []) => self.count(name, RowNumber, up_to_own, written),
            ("rank", []) => self.count(name, Rank, before_peers, written),
            ("dense_rank", []) => self.count(name, DenseRank, up_to_own, written),
            ("percent_rank", []) => {
                let earlier = call("-", [self.count("rank", Rank, before_peers, written)?, Typed::integer(1)])?;
                let others =
                    call("-", [self.count("count", Aggregate, Frame::PARTITION, written)?, Typed::integer(1)])?;
                call("/", [double(earlier)?, double(call("greatest", [others, Typed::integer(1)])?)?])
            }
            ("cume_dist", []) => {
                let no_later = self.count("count", Aggregate, Frame::up_to(Edge::Groups(0)), written)?;
                let all = self.count("count", Aggregate, Frame::PARTITION, written)?;
                call("/", [double(no_later)?, double(call("greatest", [all, Typed::integer(1)])?)?])
            }
            ("ntile", [groups]) if groups.expr.any_column_refs() => {
                Err(Problem::unsupported("`ntile` of a value that is not a constant", "write a number"))
            }
            ("ntile", [groups]) => composed::ntile(vec![
                self.count("row_number", RowNumber, up_to_own, written)?,
                self.count("count", Aggregate, Frame::PARTITION, written)?,
                groups.clone().cast(&SqlType::BigInt)?,
            ]),
            ("lag" | "lead", [_] | [_, _] | [_, _, _]) => self.neighbour(written),
            ("nth_value", [value, place]) => {
                match constant_count(place.clone(), "a place in `nth_value`")? {
                    None => Typed::null(value.clone().stored()?.ty),
                    Some(..1) => Err(Problem::new("`nth_value` counts from 1", "write 1 for the first")
                        .with_code(sqlstate::BAD_PLACE)),
                    Some(place) => {
                        self.over(Nth(place), frame, |parts| parts.add(Function::First, Some(value.clone()), written))
                    }
                }
            }
            _ => self.over(Aggregate, frame, |parts| parts.compose(written)),
        }
    }

    fn neighbour(&mut self, written: &TypedCall) -> Result<Typed> {
        let TypedCall { name, arguments, .. } = written;
        let fallback = arguments.get(2).cloned().map_or_else(|| Typed::null(SqlType::Unknown), Ok)?;
        let mut values = unified(name, vec![arguments[0].clone(), fallback], Scales::Padded)?;
        let value = values.remove(0).stored()?;
        let fallback = values.remove(0).stored()?;
        let distance = arguments.get(1).cloned().unwrap_or_else(|| Typed::integer(1));
        let Some(distance) = constant_count(distance, &format!("a distance in `{name}`"))? else {
            return Typed::null(value.ty);
        };
        let distance = if name == "lag" { distance.saturating_neg() } else { distance };
        let (function, frame) = match distance {
            _ if !written.ignores_nulls => {
                (Function::First, Frame { start: Edge::Rows(distance), end: Edge::Rows(distance) })
            }
            -1 => (Function::Last, Frame::up_to(Edge::Rows(-1))),
            1 => (Function::First, Frame { start: Edge::Rows(1), end: Edge::Unbounded }),
            _ => {
                return Err(Problem::unsupported(
                    &format!("`{name}` with IGNORE NULLS and a distance"),
                    "leave one of them out",
                ));
            }
        };
        let found =
            self.over(FrameFunction::Aggregate, frame.clone(), |parts| parts.add(function, Some(value), written))?;
        if fallback.constant().is_some_and(|value| value.is_null()) {
            return Ok(found);
        }
        if written.ignores_nulls {
            return call("coalesce", [found, fallback]);
        }
        let rows = self.count("count", FrameFunction::Aggregate, frame, written)?;
        call("CASE", [call("=", [rows, Typed::integer(0)])?, fallback, found])
    }
}

/// For a constant, or a comparison of two constant intervals, which is left as it is written.
fn is_true(condition: &Typed) -> bool {
    !condition.expr.any_column_refs() && condition.evaluated().is_ok_and(|value| value == true.into())
}

fn layer<'a>(layers: &'a mut Vec<Window>, partition: &[Expr], order: &[SortExpr]) -> &'a mut Window {
    match layers.iter().position(|layer| layer.partition == partition && layer.order == order) {
        Some(place) => &mut layers[place],
        None => layers.push_mut(Window {
            input: Logical::OneRow,
            partition: partition.to_vec(),
            order: order.to_vec(),
            calls: Vec::new(),
        }),
    }
}
