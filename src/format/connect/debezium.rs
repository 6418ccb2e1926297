//! Debezium's change events.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::json;

use super::mongodb;
use super::schemaless::{Connector, DELETED_FIELD};
use crate::format::datum::Datum;
use crate::format::json::scan;
use crate::format::{Malformed, Skipped, ValueReader};
use crate::row::Type;
use crate::topology::TimestampUnit;

/// Stands for a large value that an update left as it was, and that the database therefore did not send.
pub const PLACEHOLDER: &str = "__debezium_unavailable_value";
/// What an array of UUIDs holds in its place.
const UUID_PLACEHOLDER: &str = "b68a35a7-17ad-35b3-af2a-ae46edb4545a";

/// A row as it was, and as it is. Either can be null.
#[derive(Default)]
pub struct Change<'a> {
    pub before: Datum<'a>,
    pub after: Datum<'a>,
    /// `None` if the value gives no sign of it, as a tombstone does not.
    pub connector: Option<Connector>,
    /// Whether a null array in `after` can stand for an unchanged one. Some kinds of array get no placeholder.
    pub may_omit_arrays: bool,
}

/// For a value that ExtractNewRecordState has reduced to its row.
pub fn open_flattened(row: Datum) -> Change {
    let operation = row.field("__op").and_then(Datum::as_str);
    if row.field(DELETED_FIELD).is_some_and(Datum::is_true) || operation == Some("d") {
        return Change { before: row, ..Change::default() };
    }
    let may_omit_arrays = matches!(operation, None | Some("u"));
    Change { after: row, may_omit_arrays, ..Change::default() }
}

pub fn open(mut event: Datum) -> Result<Change, Skipped> {
    if matches!(event, Datum::Null) {
        return Ok(Change::default());
    }
    let mut before = event.take("before");
    let mut after = event.take("after");
    let operation = event.take("op");
    let connector = if after.as_str().is_some() { Connector::MongoDb } else { connector_of(&event.take("source")) };
    if connector == Connector::MongoDb {
        before = mongodb::document(before).map_err(|error| error.within("`before`"))?;
        after = mongodb::document(after).map_err(|error| error.within("`after`"))?;
    }
    let has_no_row = matches!((&before, &after), (Datum::Null, Datum::Null));
    let connector = Some(connector).filter(|&connector| connector != Connector::Unknown || !has_no_row);
    let why = match operation.as_str().map(str::to_ascii_lowercase).as_deref() {
        Some("u") if connector == Some(Connector::MongoDb) && matches!(after, Datum::Null) => {
            "the change event has no `after`; check that the connector's `capture.mode` gives full documents".to_owned()
        }
        Some("r" | "c" | "u") if matches!(after, Datum::Null) => "the change event has no `after`".to_owned(),
        Some("r" | "c") => return Ok(Change { before, after, connector, may_omit_arrays: false }),
        Some("u") => {
            // With `REPLICA IDENTITY FULL` there is a `before`, and nothing is left out.
            let may_omit_arrays = connector == Some(Connector::Postgres) && matches!(before, Datum::Null);
            return Ok(Change { before, after, connector, may_omit_arrays });
        }
        Some("d") => return Ok(Change { before, connector, ..Change::default() }),
        Some("t") => return Err(Skipped::Truncate),
        Some("m") => return Err(Skipped::NoRow),
        Some(other) => format!("the change event has the unknown `op` `{other:.20}`"),
        None => "the value has no `op`, so it is not a change event; if it is only the row, set `flattened: true`"
            .to_owned(),
    };
    Err(Malformed(why).into())
}

/// From a change event's `source`.
fn connector_of(source: &Datum) -> Connector {
    let mut name = source.field("connector").and_then(Datum::as_str);
    if let Datum::Json(json) = source {
        scan::fields(json, |field, value| {
            if field == "connector" {
                name = Some(json[value].trim_matches('"'));
            }
        });
    }
    name.map_or(Connector::Unknown, Connector::named)
}

/// The packed values that the placeholder becomes in a column of this type.
pub fn placeholders(ty: &Type) -> Vec<Vec<u8>> {
    // Any object reads as a struct, of NULLs.
    if matches!(ty, Type::Struct(_)) {
        return Vec::new();
    }
    let encoded = STANDARD.encode(PLACEHOLDER);
    let hstore = json!({PLACEHOLDER: PLACEHOLDER});
    let forms = [
        json!(PLACEHOLDER),
        json!(encoded),
        json!([PLACEHOLDER]),
        json!([encoded]),
        json!([UUID_PLACEHOLDER]),
        json!(PLACEHOLDER.as_bytes()),
        hstore,
    ];
    let mut reader = ValueReader::new(ty, TimestampUnit::Millis);
    let mut packed = Vec::new();
    for form in forms {
        let mut out = Vec::new();
        if reader.read_document(&form.to_string(), &mut out).is_ok() {
            packed.push(out);
        }
    }
    packed
}
