//! Functions with fixed parameters, and the choice among those of one name.

use super::casts::OnFailure;
use super::kernel::Kernel;
use super::library;
use super::sql_type::{NumberKind, SqlType};
use super::typed::{Result, Typed, apply, mismatch, signature};
use crate::plan::Effect;

/// The cost of what PostgreSQL would refuse. It is chosen only if nothing else fits.
const LAST_RESORT: u32 = 20;

pub struct Overload {
    pub name: &'static str,
    parameters: Vec<SqlType>,
    /// With the result's type. Without one, it is DataFusion's function of this name.
    kernel: Option<(Kernel, SqlType)>,
    effect: Option<Effect>,
    kind: Option<NumberKind>,
    is_approximate: bool,
    extra_cost: u32,
}

/// As `kernel!`, after the function's name.
macro_rules! overload {
    ($function:expr, ($($name:ident: $parameter:ty),*) -> $output:ty, $body:expr) => {
        $crate::sql::binding::overloads::Overload::new(
            $function,
            vec![$(<$parameter as $crate::sql::binding::kernel::Parameter>::sql_type()),*],
            Some((
                $crate::sql::binding::kernel::kernel!(($($name: $parameter),*) -> $output, $body),
                <$output as $crate::sql::binding::kernel::Output>::sql_type(),
            )),
        )
    };
}
pub(crate) use overload;

impl Overload {
    pub fn new(name: &'static str, parameters: Vec<SqlType>, kernel: Option<(Kernel, SqlType)>) -> Self {
        Self { name, parameters, kernel, effect: None, kind: None, is_approximate: false, extra_cost: 0 }
    }

    pub fn of_library(name: &'static str, parameters: &[SqlType]) -> Self {
        Self::new(name, parameters.to_vec(), None)
    }

    /// How the last release's result differed.
    pub fn changed(self, effect: Effect) -> Self {
        Self { effect: Some(effect), ..self }
    }

    /// The type that PostgreSQL gives the result, where it is held in another.
    pub fn of_kind(self, kind: NumberKind) -> Self {
        Self { kind: Some(kind), ..self }
    }

    pub fn approximate(self) -> Self {
        Self { is_approximate: true, ..self }
    }

    /// For one that PostgreSQL lacks, so that it never takes the place of one that PostgreSQL has.
    pub fn last_resort(self) -> Self {
        Self { extra_cost: LAST_RESORT, ..self }
    }

    fn cost(&self, arguments: &[Typed]) -> Option<u32> {
        if arguments.len() != self.parameters.len() {
            return None;
        }
        let is_operator = !self.name.starts_with(char::is_alphabetic);
        let mut total = self.extra_cost;
        for (argument, parameter) in arguments.iter().zip(&self.parameters) {
            total += conversion_cost(argument, parameter).filter(|cost| *cost < LAST_RESORT || !is_operator)?;
        }
        Some(total)
    }

    fn bind(&self, arguments: Vec<Typed>, on_failure: OnFailure) -> Result<Typed> {
        let converted =
            arguments.into_iter().zip(&self.parameters).map(|(argument, parameter)| argument.cast(parameter));
        let converted = converted.collect::<Result<_>>()?;
        let mut value = match &self.kernel {
            Some((kernel, result)) => apply(self.name, result.clone(), *kernel)
                .changed(self.effect)
                .lenient(on_failure == OnFailure::GiveNull)
                .to(converted)?,
            None => library::call(self.name, converted)?,
        };
        value.kind = self.kind.or(value.kind);
        value.is_approximate |= self.is_approximate;
        Ok(value)
    }
}

/// Ranks implicit conversions as PostgreSQL does: toward text, double and a timestamp with a zone.
fn conversion_cost(argument: &Typed, to: &SqlType) -> Option<u32> {
    use SqlType as T;
    Some(match (&argument.ty, to) {
        (T::BigInt, T::Int) if argument.kind == Some(NumberKind::Int) => 0,
        (T::BigInt, T::BigInt) if argument.kind == Some(NumberKind::Int) => 1,
        (T::Int | T::BigInt, T::Numeric) if argument.kind == Some(NumberKind::Numeric) => 1,
        (from, _) if from == to => 0,
        (T::Unknown, T::Text) => 1,
        (T::Unknown, T::Double | T::Timestamp | T::Interval) => 2,
        (T::Unknown, _) => 3,
        (T::Array(element), T::Array(_)) if **element == T::Unknown => 1,
        (T::Int, T::BigInt) | (T::Decimal { .. }, T::Numeric) => 1,
        (T::Int | T::BigInt, T::Double) => 2,
        (T::Int | T::BigInt, T::Numeric) => 3,
        (T::Decimal { .. } | T::Numeric, T::Double) => 4,
        (T::Date | T::LocalTimestamp, T::Timestamp) => 1,
        (T::Date, T::LocalTimestamp) | (T::Time, T::Interval) => 2,
        (T::Int | T::BigInt, T::Text) | (T::Text, T::Timestamp) => LAST_RESORT,
        _ => return None,
    })
}

/// Binds the overload that needs the least conversion. Among equals, that is the one that converts the fewest arguments, or the first.
pub fn resolve(name: &str, overloads: &[Overload], arguments: Vec<Typed>, on_failure: OnFailure) -> Result<Typed> {
    let costs = overloads.iter().filter_map(|overload| Some((overload.cost(&arguments)?, overload)));
    let converted = |overload: &Overload| {
        arguments
            .iter()
            .zip(&overload.parameters)
            .filter(|(argument, ty)| conversion_cost(argument, ty) != Some(0))
            .count()
    };
    if let Some((_, best)) = costs.min_by_key(|(cost, overload)| (*cost, converted(overload))) {
        return best.bind(arguments, on_failure);
    }
    let mut problem = mismatch(name, &arguments);
    if name.starts_with(char::is_alphabetic) && !overloads.is_empty() {
        let mut forms: Vec<String> = overloads.iter().map(|overload| signature(name, &overload.parameters)).collect();
        forms.dedup();
        problem.hint = format!("write {}", forms.join(", or "));
    }
    Err(problem)
}
