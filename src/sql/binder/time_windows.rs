//! `TUMBLE`, `HOP`, `CUMULATE` and `SESSION`.

use datafusion_common::ScalarValue;
use datafusion_expr::lit;
use sqlparser::ast::{Expr, FunctionArg, ObjectName, Spanned};

use super::scope::{Entry, is_named};
use super::typing::call;
use super::{Binder, Input};
use crate::row::{arrow_interval, interval_of};
use crate::sql::Problem;
use crate::sql::binding::sql_type::SqlType;
use crate::sql::binding::typed::{Result, Typed};
use crate::sql::functions::series;
use crate::sql::logical::{Logical, TimeWindow, WINDOW_COLUMNS, WindowShape, fixed_length};
use crate::sql::syntax::build::plain_arguments;
use crate::sql::syntax::time_windows::{self, Kind};
use crate::values::datetime::{DAY_MICROS, Interval};

/// Each record changes this many rows.
const MAX_WINDOWS: i64 = 10_000;
const MAX_MONTHS: i32 = 1200;
const WEEK_MICROS: i64 = 7 * DAY_MICROS;
/// From the first day of 1970.
const FIRST_MONDAY_MICROS: i64 = 4 * DAY_MICROS;

/// Whole months, or a fixed length.
fn length_of(value: &Typed) -> Option<Interval> {
    if let Some(micros) = fixed_length(&value.expr) {
        return (micros > 0).then_some(Interval {
            months: 0,
            days: (micros / DAY_MICROS) as i32,
            micros: micros % DAY_MICROS,
        });
    }
    let Some(&ScalarValue::IntervalMonthDayNano(Some(length))) = value.constant() else { return None };
    ((1..=MAX_MONTHS).contains(&length.months) && length.days == 0 && length.nanoseconds == 0)
        .then(|| interval_of(length))
}

/// What follows a window's time.
struct Settings {
    /// The slide, or the step.
    first: Interval,
    size: Interval,
    offset: Option<i64>,
    zone: Option<Typed>,
}

impl Settings {
    fn read(kind: Kind, mut given: Vec<Typed>) -> Result<Self> {
        let name = kind.name();
        let is_zone = |value: &mut Typed| kind != Kind::Session && matches!(value.ty, SqlType::Text | SqlType::Unknown);
        let zone = given.pop_if(is_zone).filter(|_| given.len() >= kind.lengths().len());
        let offset = (kind != Kind::Session && given.len() > kind.lengths().len()).then(|| given.pop()).flatten();
        let offset = offset.map(|offset| fixed_length(&offset.expr).ok_or_else(|| usage(kind))).transpose()?;
        if given.len() != kind.lengths().len() || zone.as_ref().is_some_and(|zone| zone.constant_text().is_none()) {
            return Err(usage(kind));
        }
        let lengths: Option<Vec<Interval>> = given.iter().map(length_of).collect();
        let Some(lengths) = lengths.filter(|lengths| kind != Kind::Session || lengths[0].months == 0) else {
            let allowed = if kind == Kind::Session { "a fixed length" } else { "a fixed length or whole months" };
            let message = format!("`{name}` takes positive intervals of {allowed}, up to a century");
            return Err(Problem::new(message, "write it like INTERVAL '5 minutes'"));
        };
        let first = lengths[0];
        let size = lengths[lengths.len() - 1];
        if (first.months > 0) != (size.months > 0) && (kind == Kind::Hop || first.months > 0) {
            return Err(Problem::new(
                format!("`{name}` cannot mix months with other lengths in this way"),
                "write both in months, or both in days",
            ));
        }
        if size.span() > first.span() * i128::from(MAX_WINDOWS) {
            let hint = "use a longer slide; for a window that ends at present, compare the time with now()";
            return Err(Problem::new(
                format!("`{name}` would put each record in more than {MAX_WINDOWS} windows"),
                hint,
            ));
        }
        Ok(Self { first, size, offset, zone })
    }

    /// For the functions that give the bounds.
    fn arguments(&self, kind: Kind, time: Typed) -> Result<Vec<Typed>> {
        let (slide, length) = if kind == Kind::Cumulate { (self.size, self.first) } else { (self.first, self.size) };
        let is_local_week = self.zone.is_some() && slide.months == 0 && slide.span() % i128::from(WEEK_MICROS) == 0;
        let offset = self.offset.unwrap_or(0) + if is_local_week { FIRST_MONDAY_MICROS } else { 0 };
        let interval = |length: Interval| {
            Typed::new(lit(ScalarValue::IntervalMonthDayNano(arrow_interval(length).ok())), SqlType::Interval)
        };
        let zone = self.zone.clone().unwrap_or_else(|| Typed::text("UTC")).cast(&SqlType::Text)?;
        Ok(vec![time, interval(slide), interval(length), Typed::integer(offset), zone])
    }

    /// A month can have 31 days, and a zone can have a day twice.
    fn longest(&self) -> i64 {
        let slack = i64::from(self.size.months) + i64::from(self.zone.is_some());
        let span = self.size.span() as i64;
        span + (slack * DAY_MICROS).min(span)
    }
}

fn usage(kind: Kind) -> Problem {
    let message = format!("`{}` takes (table, time, {})", kind.name(), kind.lengths().join(", "));
    let hint = if kind == Kind::Session {
        "give the gap as an interval"
    } else {
        "after those, it can take an offset of fixed length, and a zone's name"
    };
    Problem::new(message, hint)
}

impl<'a> Binder<'a> {
    pub(super) fn time_window(&mut self, name: &ObjectName, arguments: &'a [FunctionArg]) -> Result<Input> {
        let kind = time_windows::named(name).expect("any other function gives rows");
        self.windowed_table(kind, arguments).map_err(|problem| problem.or_at(name.span()))
    }

    fn windowed_table(&mut self, kind: Kind, arguments: &'a [FunctionArg]) -> Result<Input> {
        let arguments =
            plain_arguments(arguments).filter(|arguments| arguments.len() > 2).ok_or_else(|| usage(kind))?;
        let Input { mut plan, mut scope, .. } = match arguments[0] {
            Expr::Identifier(table) => self.table(table)?,
            Expr::Subquery(query) => self.query(query)?.into_input(),
            _ => return Err(usage(kind)),
        };
        let mut values = self.within(scope.clone(), "FROM", |binder| {
            let mut hoisted = Vec::new();
            let terms = binder.resolve_all(arguments[1..].iter().copied())?;
            let values = terms.iter().map(|term| binder.plain(term, &mut hoisted)).collect::<Result<Vec<_>>>()?;
            if hoisted.is_empty() { Ok(values) } else { Err(usage(kind)) }
        })?;
        let time = values.remove(0).stored()?;
        if !time.ty.is_timestamp() {
            let message = format!("`{}` takes a timestamp, and `{}` is {}", kind.name(), arguments[1], time.ty);
            return Err(Problem::new(message, "declare the column as `timestamp`, which also reads numbers"));
        }
        let settings = Settings::read(kind, values)?;
        let is_fixed = settings.size.months == 0 && settings.offset.is_none() && settings.zone.is_none();
        let [slide, size] = [settings.first, settings.size].map(|length| length.span() as i64);
        let shape = match kind {
            Kind::Session => WindowShape::Session { gap: size },
            Kind::Tumble | Kind::Hop if is_fixed => WindowShape::Fixed { size, slide },
            _ => {
                let arrays = series::window_bounds(&settings.arguments(kind, time.clone())?, kind == Kind::Cumulate)?;
                let bounds = if kind == Kind::Tumble {
                    let [starts, ends] = arrays.map(|array| call("[]", [array, Typed::integer(1)]));
                    [starts?.expr, ends?.expr]
                } else {
                    let bounds = WINDOW_COLUMNS.map(|name| self.variables.add_named(SqlType::Timestamp, name));
                    plan = plan.unnested(bounds.into_iter().zip(arrays.map(|array| array.expr)).collect());
                    bounds.map(|bound| bound.expr())
                };
                WindowShape::Given { bounds, longest: settings.longest(), has_distinct_starts: kind != Kind::Cumulate }
            }
        };
        // A window over windows replaces their bounds.
        scope.0.retain(|entry| !WINDOW_COLUMNS.iter().any(|name| is_named(name, &entry.name)));
        let mut kept = Vec::from_iter(scope.0.iter().map(|entry| entry.variable));
        let bounds = WINDOW_COLUMNS.map(|name| self.variables.add_named(SqlType::Timestamp, name));
        let table = scope.0.first().and_then(|entry| entry.table.clone());
        for (name, bound) in WINDOW_COLUMNS.into_iter().zip(bounds) {
            scope.0.push(Entry { table: table.clone(), ..Entry::new(name, bound) });
            kept.push(bound);
        }
        let window = Logical::TimeWindow(Box::new(TimeWindow { input: plan, time: time.expr, shape, bounds }));
        Ok(Input { plan: window.narrowed(&kept), scope, order: Vec::new() })
    }
}
