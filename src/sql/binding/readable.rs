//! A bound expression as SQL, for `explain` and for dead letters.

use datafusion_common::ScalarValue;
use datafusion_expr::{Expr, Operator};

use super::call::{Body, CAST, Call, SORTABLE};
use super::parameters::Numeric;
use super::sql_type::SqlType;
use crate::row::{Type, interval_of};
use crate::values::datetime::{time_text, timestamp_text};

/// `name_of` gives a column's name. Conversions between exact numbers that lose nothing are left out.
pub fn readable(expr: &Expr, name_of: &dyn Fn(&Expr) -> Option<String>) -> String {
    Writer { name_of }.write(expr).0
}

/// How tightly an expression binds, from `Operator::precedence`.
type Precedence = u8;
const ATOM: Precedence = u8::MAX;

struct Writer<'a> {
    name_of: &'a dyn Fn(&Expr) -> Option<String>,
}

impl Writer<'_> {
    fn write(&self, expr: &Expr) -> (String, Precedence) {
        if let Some(name) = (self.name_of)(expr) {
            return (name, ATOM);
        }
        if let Some((call, arguments)) = Call::of(expr) {
            return self.call(call, arguments);
        }
        let comparison = Operator::Eq.precedence();
        let operand = |operand: &Expr| self.operand(operand, comparison + 1);
        let not = |is_negated: bool| if is_negated { "NOT " } else { "" };
        let text = match expr {
            Expr::Alias(alias) => return self.write(&alias.expr),
            Expr::Cast(cast)
                if let Some(ty @ (Type::Double | Type::Timestamp)) = Type::holding(cast.field.data_type()) =>
            {
                return (format!("CAST({} AS {ty})", self.write(&cast.expr).0), ATOM);
            }
            Expr::Cast(cast) => return self.write(&cast.expr),
            Expr::Literal(value, _) => return (literal(value), ATOM),
            Expr::BinaryExpr(binary) => {
                return self.infix(&binary.left, &binary.op.to_string(), &binary.right, binary.op.precedence());
            }
            Expr::ScalarFunction(call)
                if let ("get_field", [value, Expr::Literal(ScalarValue::Utf8(Some(name)), _)]) =
                    (call.name(), call.args.as_slice()) =>
            {
                return (self.field(value, name), ATOM);
            }
            Expr::ScalarFunction(call) => return (format!("{}({})", call.name(), self.list(&call.args)), ATOM),
            Expr::Negative(inner) => return (format!("-{}", self.operand(inner, ATOM)), ATOM),
            Expr::Case(case) => return (self.case(case), ATOM),
            Expr::Not(inner) => format!("NOT {}", operand(inner)),
            Expr::IsNull(inner) => format!("{} IS NULL", operand(inner)),
            Expr::IsNotNull(inner) => format!("{} IS NOT NULL", operand(inner)),
            Expr::IsTrue(inner) => format!("{} IS TRUE", operand(inner)),
            Expr::IsNotTrue(inner) => format!("{} IS NOT TRUE", operand(inner)),
            Expr::IsFalse(inner) => format!("{} IS FALSE", operand(inner)),
            Expr::IsNotFalse(inner) => format!("{} IS NOT FALSE", operand(inner)),
            Expr::Between(between) => {
                let [value, low, high] = [&between.expr, &between.low, &between.high].map(|part| operand(part));
                format!("{value} {}BETWEEN {low} AND {high}", not(between.negated))
            }
            Expr::InList(list) => {
                format!("{} {}IN ({})", operand(&list.expr), not(list.negated), self.list(&list.list))
            }
            Expr::Like(like) => {
                let word = if like.case_insensitive { "ILIKE" } else { "LIKE" };
                format!("{} {}{word} {}", operand(&like.expr), not(like.negated), operand(&like.pattern))
            }
            other => other.to_string(),
        };
        (text, comparison)
    }

    fn call(&self, call: &Call, arguments: &[Expr]) -> (String, Precedence) {
        let text = match (call.name, arguments) {
            (_, [only]) if matches!(call.body, Body::Identity) || call.name == SORTABLE => return self.write(only),
            (CAST, [only]) if call.operands[0] == SqlType::Numeric || call.result == SqlType::Numeric => {
                return self.write(only);
            }
            // A cast to `int` goes through `bigint`.
            (CAST, [only])
                if call.result == SqlType::Int
                    && let Some((inner, [value])) = Call::of(only)
                    && inner.name == CAST
                    && inner.result == SqlType::BigInt =>
            {
                format!("CAST({} AS int)", self.write(value).0)
            }
            (CAST, [only]) => format!("CAST({} AS {})", self.write(only).0, call.result),
            (name, [left, right]) if !name.starts_with(char::is_alphabetic) => {
                let like = if matches!(name, "*" | "/" | "%" | "^") { Operator::Multiply } else { Operator::Plus };
                return self.infix(left, name, right, like.precedence());
            }
            (name, _) => format!("{name}({})", self.list(arguments)),
        };
        (text, ATOM)
    }

    /// Of a struct or a map. Either spelling reads both.
    fn field(&self, value: &Expr, name: &str) -> String {
        let value = self.operand(value, ATOM);
        let is_word = name.starts_with(char::is_alphabetic) && name.chars().all(|c| c.is_alphanumeric() || c == '_');
        if is_word { format!("{value}.{name}") } else { format!("{value}['{}']", name.replace('\'', "''")) }
    }

    fn infix(&self, left: &Expr, operator: &str, right: &Expr, precedence: Precedence) -> (String, Precedence) {
        (format!("{} {operator} {}", self.operand(left, precedence), self.operand(right, precedence + 1)), precedence)
    }

    fn operand(&self, expr: &Expr, least: Precedence) -> String {
        let (text, precedence) = self.write(expr);
        if precedence < least { format!("({text})") } else { text }
    }

    fn list(&self, exprs: &[Expr]) -> String {
        Vec::from_iter(exprs.iter().map(|expr| self.write(expr).0)).join(", ")
    }

    fn case(&self, case: &datafusion_expr::Case) -> String {
        let mut words = vec!["CASE".to_owned()];
        words.extend(case.expr.iter().map(|operand| self.write(operand).0));
        for (when, then) in &case.when_then_expr {
            words.push(format!("WHEN {} THEN {}", self.write(when).0, self.write(then).0));
        }
        words.extend(case.else_expr.iter().map(|otherwise| format!("ELSE {}", self.write(otherwise).0)));
        words.join(" ") + " END"
    }
}

fn literal(value: &ScalarValue) -> String {
    match *value {
        _ if value.is_null() => "NULL".to_owned(),
        ScalarValue::Utf8(Some(ref text)) | ScalarValue::LargeUtf8(Some(ref text)) => {
            format!("'{:.200}'", text.replace('\'', "''"))
        }
        ScalarValue::Decimal128(Some(digits), _, scale) => Numeric::from_decimal(digits, scale as u8).to_string(),
        ScalarValue::LargeBinary(Some(ref bytes)) => Numeric::decode(bytes).to_string(),
        ScalarValue::IntervalMonthDayNano(Some(length)) => format!("INTERVAL '{}'", interval_of(length)),
        ScalarValue::TimestampMicrosecond(Some(at), _) => format!("'{}'", timestamp_text(at).unwrap_or_default()),
        ScalarValue::Date32(_) => format!("'{value}'"),
        ScalarValue::Time64Microsecond(Some(time)) => format!("'{}'", time_text(time)),
        _ => format!("{:.200}", value.to_string()),
    }
}
