//! Percentiles, covariances, regressions and estimates.

use datafusion_common::ScalarValue;

use super::aggregates::{Parts, TypedCall};
use super::typing::{as_key, call};
use crate::plan::{Function, Percentile};
use crate::sql::binding::sql_type::SqlType;
use crate::sql::binding::typed::{Result, Typed, mismatch};
use crate::sql::functions::composed;
use crate::sql::{Problem, sqlstate};

const POPULATION_VARIANCE: Function = Function::Variance { sample: false };
/// Each keeps a copy of the values.
const MAX_FRACTIONS: usize = 100;

fn double(value: f64) -> Typed {
    Typed::new(datafusion_expr::lit(value), SqlType::Double)
}

fn unless_zero(value: Typed) -> Result<Typed> {
    call("nullif", [value, double(0.0)])
}

impl Parts<'_> {
    pub(super) fn statistic(&mut self, written: &TypedCall) -> Result<Typed> {
        let name = written.name.as_str();
        if written.distinct {
            return Err(Problem::unsupported(
                &format!("`{name}` with DISTINCT"),
                "select the distinct rows in a subquery",
            ));
        }
        match (name, &written.arguments[..], &written.within_group[..]) {
            ("mode", [value], []) => self.add(Function::Mode { descending: false }, Some(value.clone()), written),
            ("mode", [], [(value, is_ascending)]) => {
                self.add(Function::Mode { descending: !is_ascending }, Some(value.clone()), written)
            }
            ("median", [value], []) => self.percentile(value, &double(0.5), false, written),
            ("percentile_cont" | "percentile_disc", [fraction], [(value, is_ascending)]) => {
                self.percentiles(value, fraction, !is_ascending, written)
            }
            ("percentile_cont" | "percentile_disc", ..) => {
                let hint = format!("write `{name}(0.5) WITHIN GROUP (ORDER BY x)`");
                Err(Problem::new(format!("`{name}` takes a fraction, and one value in WITHIN GROUP"), hint))
            }
            ("approx_percentile", [value, fraction], []) if value.ty.is_number() => {
                self.percentiles(&composed::coarse(value.clone())?, fraction, false, written)
            }
            ("approx_count_distinct" | "approx_distinct", [value], []) => {
                let cell = composed::sketch_cell(as_key(value.clone())?)?;
                composed::sketch_estimate(self.add(
                    Function::Count,
                    Some(cell),
                    &TypedCall { distinct: true, ..written.clone() },
                )?)
            }
            (_, [y, x], []) if [x, y].iter().all(|value| value.ty.is_number() || value.ty == SqlType::Unknown) => {
                self.of_pairs(y.clone().cast(&SqlType::Double)?, x.clone().cast(&SqlType::Double)?, written)
            }
            _ => Err(mismatch(name, &written.arguments)),
        }
    }

    /// With an array of fractions, it gives an array.
    fn percentiles(&mut self, value: &Typed, fraction: &Typed, descending: bool, written: &TypedCall) -> Result<Typed> {
        if fraction.ty.element().is_none() {
            return self.percentile(value, fraction, descending, written);
        }
        let count = call("cardinality", [fraction.clone()])?.constant_integer();
        let count = count.filter(|count| (1..=MAX_FRACTIONS as i64).contains(count)).ok_or_else(|| {
            Problem::new(format!("`{}` takes 1 to {MAX_FRACTIONS} constant fractions", written.name), "write them out")
        })?;
        let mut results = Vec::new();
        for place in 1..=count {
            results.push(self.percentile(
                value,
                &call("[]", [fraction.clone(), Typed::integer(place)])?,
                descending,
                written,
            )?);
        }
        let has_rows = call(">", [self.add(Function::Count, Some(value.clone()), written)?, Typed::integer(0)])?;
        call("CASE", [has_rows, call("make_array", results)?, Typed::null(SqlType::Unknown)?])
    }

    fn percentile(&mut self, value: &Typed, fraction: &Typed, descending: bool, written: &TypedCall) -> Result<Typed> {
        let is_continuous = matches!(written.name.as_str(), "median" | "percentile_cont");
        if is_continuous && value.ty == SqlType::Interval {
            let seconds = self.percentile(
                &call("EXTRACT", [Typed::text("epoch"), value.clone()])?,
                fraction,
                descending,
                written,
            )?;
            let second = Typed::text("1 second").cast(&SqlType::Interval)?;
            return call("justify_hours", [call("*", [second, seconds])?]);
        }
        if is_continuous && !value.ty.is_number() {
            return Err(mismatch(&written.name, std::slice::from_ref(value)));
        }
        let value = if is_continuous { value.clone().cast(&SqlType::Double)? } else { value.clone() };
        let fraction = match fraction.clone().cast(&SqlType::Double)?.constant() {
            Some(ScalarValue::Float64(None)) => return Typed::null(value.stored()?.ty),
            Some(&ScalarValue::Float64(Some(fraction @ 0.0..=1.0))) => fraction.to_bits(),
            _ => {
                let problem = Problem::new(
                    format!("`{}` takes a constant fraction from 0 to 1", written.name),
                    "write it like 0.95",
                );
                return Err(problem.with_code(sqlstate::OUT_OF_RANGE));
            }
        };
        self.add(Function::Percentile(Percentile { fraction, is_continuous, descending }), Some(value), written)
    }

    /// Only the rows that have both numbers count.
    fn of_pairs(&mut self, y: Typed, x: Typed, written: &TypedCall) -> Result<Typed> {
        let paired = written.where_present(&[&y, &x]);
        let pair = call("make_array", [y.clone(), x.clone()])?;
        let mut add = |function: Function, value: &Typed| self.add(function, Some(value.clone()), &paired);
        let covariance = Function::Covariance { sample: false };
        match written.name.as_str() {
            "covar_pop" => add(covariance, &pair),
            "covar_samp" => add(Function::Covariance { sample: true }, &pair),
            "regr_count" => add(Function::Count, &x),
            "regr_avgx" => add(Function::Avg, &x),
            "regr_avgy" => add(Function::Avg, &y),
            "regr_sxx" => call("*", [add(POPULATION_VARIANCE, &x)?, add(Function::Count, &x)?]),
            "regr_syy" => call("*", [add(POPULATION_VARIANCE, &y)?, add(Function::Count, &x)?]),
            "regr_sxy" => call("*", [add(covariance, &pair)?, add(Function::Count, &x)?]),
            name @ ("regr_slope" | "regr_intercept") => {
                let slope = call("/", [add(covariance, &pair)?, unless_zero(add(POPULATION_VARIANCE, &x)?)?])?;
                if name == "regr_slope" {
                    return Ok(slope);
                }
                call("-", [add(Function::Avg, &y)?, call("*", [slope, add(Function::Avg, &x)?])?])
            }
            name @ ("corr" | "regr_r2") => {
                let [of_x, of_y] = [add(POPULATION_VARIANCE, &x)?, add(POPULATION_VARIANCE, &y)?];
                let spread = unless_zero(call("sqrt", [call("*", [of_x.clone(), of_y.clone()])?])?)?;
                let correlation = call("/", [add(covariance, &pair)?, spread])?;
                if name == "corr" {
                    return Ok(correlation);
                }
                let is_level = call("AND", [call("<>", [of_x, double(0.0)])?, call("=", [of_y, double(0.0)])?])?;
                call("CASE", [is_level, double(1.0), call("*", [correlation.clone(), correlation])?])
            }
            name => Err(mismatch(name, &written.arguments)),
        }
    }
}
