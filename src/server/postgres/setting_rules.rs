//! The settings that exist, and the values that each can take.

use std::time::Duration;

use super::messages::with_hint;
use crate::read::sql::SqlError;

pub const FRESH: &str = "viewstream.fresh";
pub const AFTER: &str = "viewstream.after";
pub const STATEMENT_TIMEOUT: &str = "statement_timeout";
pub const IDLE_TIMEOUT: &str = "idle_in_transaction_session_timeout";
pub const ISOLATION: &str = "transaction_isolation";
pub const DEFAULT_ISOLATION: &str = "default_transaction_isolation";
pub const SESSION_USER: &str = "session_authorization";
pub const TIME_ZONE: &str = "timezone";

/// Those that a ParameterStatus message keeps the client told of.
pub const REPORTED: [&str; 13] = [
    "application_name",
    "client_encoding",
    "datestyle",
    "default_transaction_read_only",
    "in_hot_standby",
    "integer_datetimes",
    "intervalstyle",
    "is_superuser",
    "server_encoding",
    "server_version",
    SESSION_USER,
    "standard_conforming_strings",
    TIME_ZONE,
];

pub const ISOLATION_LEVELS: [&str; 4] = ["read uncommitted", "read committed", "repeatable read", "serializable"];
const MESSAGE_LEVELS: [&str; 11] =
    ["debug5", "debug4", "debug3", "debug2", "debug1", "debug", "log", "info", "notice", "warning", "error"];
const UTC_NAMES: [&str; 7] = ["utc", "uct", "gmt", "z", "zulu", "universal", "greenwich"];
/// With their milliseconds, from the longest.
const TIME_UNITS: [(&str, u32); 5] = [("d", 86_400_000), ("h", 3_600_000), ("min", 60_000), ("s", 1000), ("ms", 1)];

#[derive(Clone, Copy)]
pub enum Rule {
    Fixed,
    /// Any value is kept and shown, and has no other effect.
    Text,
    Boolean,
    /// Drivers ask for read-write transactions that then only read, so `off` is taken and changes nothing.
    AlwaysOn,
    OneOf(&'static [&'static str]),
    /// The only value that we can honour.
    Only(&'static str),
    Milliseconds,
    Encoding,
    DateStyle,
    TimeZone,
    FloatDigits,
    Positions,
}

/// Each setting's name in lower case, its first value, and its rule.
pub const DEFINITIONS: &[(&str, &str, Rule)] = &[
    (FRESH, "off", Rule::Boolean),
    (AFTER, "", Rule::Positions),
    (STATEMENT_TIMEOUT, "0", Rule::Milliseconds),
    (IDLE_TIMEOUT, "0", Rule::Milliseconds),
    (ISOLATION, "read committed", Rule::OneOf(&ISOLATION_LEVELS)),
    (DEFAULT_ISOLATION, "read committed", Rule::OneOf(&ISOLATION_LEVELS)),
    ("transaction_read_only", "on", Rule::AlwaysOn),
    ("default_transaction_read_only", "on", Rule::AlwaysOn),
    ("transaction_deferrable", "off", Rule::Boolean),
    ("default_transaction_deferrable", "off", Rule::Boolean),
    (TIME_ZONE, "UTC", Rule::TimeZone),
    ("client_encoding", "UTF8", Rule::Encoding),
    ("datestyle", "ISO, MDY", Rule::DateStyle),
    ("extra_float_digits", "1", Rule::FloatDigits),
    ("intervalstyle", "postgres", Rule::Only("postgres")),
    ("bytea_output", "hex", Rule::Only("hex")),
    ("standard_conforming_strings", "on", Rule::Only("on")),
    ("array_nulls", "on", Rule::Only("on")),
    ("transform_null_equals", "off", Rule::Only("off")),
    ("role", "none", Rule::Only("none")),
    ("application_name", "", Rule::Text),
    ("search_path", "\"$user\", public", Rule::Text),
    ("client_min_messages", "notice", Rule::OneOf(&MESSAGE_LEVELS)),
    ("lock_timeout", "0", Rule::Milliseconds),
    ("check_function_bodies", "on", Rule::Boolean),
    ("enable_seqscan", "on", Rule::Boolean),
    ("escape_string_warning", "on", Rule::Boolean),
    ("jit", "off", Rule::Boolean),
    ("row_security", "on", Rule::Boolean),
    ("synchronize_seqscans", "on", Rule::Boolean),
    ("default_table_access_method", "heap", Rule::Text),
    ("default_tablespace", "", Rule::Text),
    ("geqo", "on", Rule::Text),
    ("lc_messages", "C", Rule::Text),
    ("lc_monetary", "C", Rule::Text),
    ("lc_numeric", "C", Rule::Text),
    ("lc_time", "C", Rule::Text),
    ("plan_cache_mode", "auto", Rule::Text),
    ("synchronous_commit", "on", Rule::Text),
    ("work_mem", "4MB", Rule::Text),
    ("in_hot_standby", "off", Rule::Fixed),
    ("integer_datetimes", "on", Rule::Fixed),
    ("is_superuser", "off", Rule::Fixed),
    ("lc_collate", "C", Rule::Fixed),
    ("lc_ctype", "C", Rule::Fixed),
    ("max_identifier_length", "63", Rule::Fixed),
    ("max_index_keys", "32", Rule::Fixed),
    ("server_encoding", "UTF8", Rule::Fixed),
    ("server_version", concat!("15.0 (viewstream ", env!("CARGO_PKG_VERSION"), ")"), Rule::Fixed),
    ("server_version_num", "150000", Rule::Fixed),
    (SESSION_USER, "", Rule::Fixed),
];

/// The name under which a setting is kept.
pub fn key_of(name: &str) -> String {
    if name.eq_ignore_ascii_case("fresh") { FRESH.to_owned() } else { name.to_lowercase() }
}

/// As PostgreSQL spells it. Some drivers look for it in that letter case.
pub fn display_name(key: &str) -> &str {
    match key {
        "datestyle" => "DateStyle",
        "intervalstyle" => "IntervalStyle",
        TIME_ZONE => "TimeZone",
        _ => key,
    }
}

pub fn unrecognized(key: &str) -> SqlError {
    let error = SqlError::new("42704", format!("unrecognized configuration parameter \"{key:.100}\""));
    with_hint(error, "SHOW ALL lists the settings")
}

pub fn rule_of(key: &str) -> Result<Rule, SqlError> {
    match DEFINITIONS.iter().find(|(name, ..)| *name == key) {
        Some(&(.., rule)) => Ok(rule),
        // As in PostgreSQL, an application may keep its own values under names with a dot.
        None if key.contains('.') && !key.starts_with("viewstream.") => Ok(Rule::Text),
        None => Err(unrecognized(key)),
    }
}

/// The value as SHOW will give it.
pub fn checked(key: &str, value: &str) -> Result<String, SqlError> {
    let name = display_name(key);
    let refused = |code: &'static str, hint: &str| {
        with_hint(SqlError::new(code, format!("invalid value for parameter \"{name}\": \"{value:.100}\"")), hint)
    };
    let invalid = |hint: &str| refused("22023", hint);
    let unsupported = |hint: &str| refused("0A000", hint);
    let lower = value.trim().to_lowercase();
    let switch = on_or_off(&lower);
    let shown: &str = match rule_of(key)? {
        Rule::Fixed => return Err(SqlError::new("55P02", format!("parameter \"{name}\" cannot be changed"))),
        _ if value.contains('\0') => return Err(invalid("it cannot hold a NUL")),
        Rule::Text => value,
        Rule::Boolean => switch.ok_or_else(|| invalid("it must be on or off"))?,
        Rule::AlwaysOn => switch.and(Some("on")).ok_or_else(|| invalid("it must be on or off"))?,
        Rule::OneOf(choices) if choices.contains(&lower.as_str()) => &lower,
        Rule::OneOf(choices) => return Err(invalid(&format!("it must be one of: {}", choices.join(", ")))),
        Rule::Only(only) if switch.unwrap_or(&lower) == only => only,
        Rule::Only(only) => return Err(unsupported(&format!("only `{only}` is supported"))),
        Rule::Milliseconds => {
            let millis = milliseconds(&lower).ok_or_else(|| invalid("give milliseconds, or a time such as '30s'"))?;
            return Ok(duration_text(millis));
        }
        Rule::Encoding => match lower.replace(|character: char| !character.is_alphanumeric(), "").as_str() {
            "utf8" | "unicode" => "UTF8",
            "sqlascii" => "SQL_ASCII",
            _ => return Err(unsupported("text is always sent as UTF8")),
        },
        Rule::DateStyle => date_style(&lower).ok_or_else(|| unsupported("dates are always in the ISO style"))?,
        Rule::TimeZone if is_utc(&lower) => "UTC",
        Rule::TimeZone => return Err(unsupported("a session is always in UTC; use AT TIME ZONE in the query")),
        Rule::FloatDigits if matches!(lower.as_str(), "1" | "2" | "3") => &lower,
        Rule::FloatDigits => return Err(unsupported("a double is never rounded, so it must be 1, 2 or 3")),
        Rule::Positions if positions(value).is_some() => value,
        Rule::Positions => return Err(invalid("give 'topic:partition:offset', or several with commas between")),
    };
    Ok(shown.to_owned())
}

fn on_or_off(value: &str) -> Option<&'static str> {
    match value {
        "on" | "true" | "t" | "yes" | "y" | "1" => Some("on"),
        "off" | "false" | "f" | "no" | "n" | "0" => Some("off"),
        _ => None,
    }
}

fn milliseconds(value: &str) -> Option<u32> {
    let number = value.trim_end_matches(char::is_alphabetic);
    let unit = match &value[number.len()..] {
        "" => 1,
        given => TIME_UNITS.iter().find(|(name, _)| *name == given)?.1,
    };
    let millis = number.trim().parse::<f64>().ok()? * f64::from(unit);
    (0.0..=f64::from(i32::MAX)).contains(&millis).then_some(millis.round() as u32)
}

fn duration_text(millis: u32) -> String {
    match TIME_UNITS.iter().find(|(_, unit)| millis.is_multiple_of(*unit)) {
        Some((name, unit)) if millis > 0 => format!("{}{name}", millis / unit),
        _ => "0".to_owned(),
    }
}

/// Zero means that there is none.
pub fn timeout(value: &str) -> Option<Duration> {
    milliseconds(value).filter(|&millis| millis > 0).map(|millis| Duration::from_millis(millis.into()))
}

/// The order of day and month only matters to forms of dates that we refuse.
fn date_style(value: &str) -> Option<&'static str> {
    let mut style = "ISO, MDY";
    for part in value.split(',') {
        match part.trim() {
            "iso" | "mdy" | "us" | "noneuro" | "noneuropean" => {}
            "dmy" | "euro" | "european" => style = "ISO, DMY",
            "ymd" => style = "ISO, YMD",
            _ => return None,
        }
    }
    Some(style)
}

/// `zone` is in lower case.
fn is_utc(zone: &str) -> bool {
    let zone = zone.strip_prefix("etc/").unwrap_or(zone);
    match zone.trim_end_matches(['0', ':', '+', '-']) {
        "" => zone.contains('0'),
        name => UTC_NAMES.contains(&name),
    }
}

/// Topics, partitions and offsets.
pub fn positions(value: &str) -> Option<Vec<(String, i32, i64)>> {
    let position = |text: &str| {
        let (topic, rest) = text.split_once(':')?;
        let (partition, offset) = rest.split_once(':')?;
        let partition = partition.parse::<i32>().ok().filter(|partition| *partition >= 0)?;
        Some((topic.to_owned(), partition, offset.parse::<i64>().ok()?))
    };
    value.split(',').map(str::trim).filter(|text| !text.is_empty()).map(position).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_checked_and_shown_as_in_postgresql() {
        let cases = [
            ("Fresh", "TRUE", Ok("on")),
            ("fresh", "maybe", Err("22023")),
            ("viewstream.after", "a:0:5, b:1:7", Ok("a:0:5, b:1:7")),
            ("viewstream.after", "a:0", Err("22023")),
            ("viewstream.frehs", "on", Err("42704")),
            ("shop.tenant", "Seven", Ok("Seven")),
            ("application_name", "a\0", Err("22023")),
            ("statement_timeout", "60000", Ok("1min")),
            ("statement_timeout", "1.5 s", Ok("1500ms")),
            ("statement_timeout", "0", Ok("0")),
            ("statement_timeout", "-1", Err("22023")),
            ("statement_timeout", "nan", Err("22023")),
            ("client_encoding", "'utf-8'", Ok("UTF8")),
            ("client_encoding", "LATIN1", Err("0A000")),
            ("DateStyle", "ISO", Ok("ISO, MDY")),
            ("DateStyle", "German", Err("0A000")),
            ("TimeZone", "Etc/UTC", Ok("UTC")),
            ("TimeZone", "+00:00", Ok("UTC")),
            ("TimeZone", "GMT+10", Err("0A000")),
            ("TimeZone", "Europe/Paris", Err("0A000")),
            ("standard_conforming_strings", "true", Ok("on")),
            ("standard_conforming_strings", "off", Err("0A000")),
            ("default_transaction_read_only", "off", Ok("on")),
            ("server_version", "16", Err("55P02")),
        ];
        for (name, value, expected) in cases {
            let outcome = checked(&key_of(name), value).map_err(|error| error.code);
            assert_eq!(outcome, expected.map(str::to_owned), "{name} = {value}");
        }
    }
}
