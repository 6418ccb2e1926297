//! Ad hoc queries. A large result streams, with a line for each row.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::RecordBatch;

use async_stream::stream;
use axum::Extension;
use axum::body::Body;
use axum::extract::State;
use axum::extract::rejection::StringRejection;
use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::Server;
use super::bodies::{json_body, with_origin};
use super::parameters::{Waiting, pairs_of};
use super::problem::Problem;
use crate::format::RowWriter;
use crate::read::Grant;
use crate::read::sql::{Client, Options, ResultColumn, Rows, SqlError, Transaction};
use crate::row::{Column, RowPacker, Type};
use crate::sql::{Session, SqlType, sqlstate};

/// A result is held back until it has this much, so that most failures still get a status of their own.
const HELD_BYTES: usize = 1 << 20;

/// The last four can be in the URL instead, as for any read.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SqlRequest {
    /// One query.
    pub sql: String,
    /// For `$1`, `$2` and so on.
    #[serde(default)]
    #[schemars(with = "Vec<Value>")]
    pub parameters: Vec<Box<RawValue>>,
    pub fresh: Option<bool>,
    pub after: Option<Positions>,
    pub at_least: Option<String>,
    pub timeout: Option<String>,
}

/// Each is `topic:partition:offset`.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Positions {
    One(String),
    Several(Vec<String>),
}

#[derive(Serialize, JsonSchema)]
pub struct SqlResult {
    columns: Vec<SqlColumn>,
    /// A field for each column.
    rows: Vec<Map<String, Value>>,
}

#[derive(Serialize, JsonSchema)]
struct SqlColumn {
    /// One that an earlier column has gets a number, as in `id_2`.
    name: String,
    /// As in a topology, or `interval`.
    #[serde(rename = "type")]
    ty: String,
}

impl From<SqlError> for Problem {
    fn from(error: SqlError) -> Self {
        let status = match error.code {
            sqlstate::FORBIDDEN => StatusCode::FORBIDDEN,
            sqlstate::CANCELLED => StatusCode::GATEWAY_TIMEOUT,
            sqlstate::UNAVAILABLE | sqlstate::SERIALIZATION_FAILURE => StatusCode::SERVICE_UNAVAILABLE,
            sqlstate::INTERNAL => StatusCode::INTERNAL_SERVER_ERROR,
            _ => StatusCode::BAD_REQUEST,
        };
        let place = error.position.map(|position| format!(", at character {position}")).unwrap_or_default();
        let hint = error.hint.map(|hint| format!("; {hint}")).unwrap_or_default();
        Self(status, format!("{}{place}{hint} (SQLSTATE {})", error.message, error.code))
    }
}

impl SqlRequest {
    fn options(&self, uri: &Uri) -> Result<Options, Problem> {
        let after = self.after.as_ref().map(|after| match after {
            Positions::One(position) => position.clone(),
            Positions::Several(positions) => positions.join(","),
        });
        let fresh = self.fresh.map(|fresh| fresh.to_string());
        let own = [
            ("fresh", fresh),
            ("after", after),
            ("at_least", self.at_least.clone()),
            ("timeout", self.timeout.clone()),
        ];
        let own = own.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?)));
        let mut waiting = Waiting::default();
        for (name, value) in pairs_of(uri)?.into_iter().chain(own).filter(|(_, value)| !value.is_empty()) {
            waiting.set(&name, &value)?;
        }
        Ok(Options { goal: waiting.goal, at_least: waiting.at_least, timeout: waiting.timeout, may_block: false })
    }
}

/// A number or a boolean has its type. Text takes the one that its place asks for, as a quoted literal does.
fn declared_type(json: &RawValue) -> Option<SqlType> {
    match json.get().as_bytes()[0] {
        b't' | b'f' => Some(SqlType::Boolean),
        b'-' | b'0'..=b'9' => Some(if json.get().parse::<i64>().is_ok() { SqlType::BigInt } else { SqlType::Numeric }),
        _ => None,
    }
}

/// In PostgreSQL's text form. A number keeps its digits.
fn argument(json: &RawValue) -> Result<Option<String>, Problem> {
    let invalid = |error| Problem::invalid(format!("a parameter is not valid: {error}"));
    Ok(match json.get().as_bytes()[0] {
        b'n' => None,
        b'"' => Some(serde_json::from_str(json.get()).map_err(invalid)?),
        b'{' => return Err(Problem::invalid("a parameter cannot be an object")),
        b'[' => {
            let mut elements = Vec::new();
            for element in serde_json::from_str::<Vec<&RawValue>>(json.get()).map_err(invalid)? {
                if element.get().starts_with('[') {
                    return Err(Problem::invalid("a parameter cannot be an array of arrays"));
                }
                let quoted = |text: String| format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""));
                elements.push(argument(element)?.map_or_else(|| "NULL".to_owned(), quoted));
            }
            Some(format!("{{{}}}", elements.join(",")))
        }
        _ => Some(json.get().to_owned()),
    })
}

pub async fn query(
    State(server): State<Arc<Server>>,
    Extension(grant): Extension<Arc<Grant>>,
    uri: Uri,
    headers: HeaderMap,
    body: Result<String, StringRejection>,
) -> Result<Response, Problem> {
    let request = serde_json::from_str::<SqlRequest>(&json_body(&headers, body)?);
    let request = request.map_err(|error| Problem::invalid(format!("the body is not valid: {error}")))?;
    let options = request.options(&uri)?;
    let arguments = request.parameters.iter().map(|json| argument(json)).collect::<Result<_, _>>()?;
    let declared = request.parameters.iter().map(|json| declared_type(json)).collect();
    let application = server.reads.next_instance().await?.plan.application.clone();
    let client = Client { grant, session: Arc::new(Session { database: application, ..Session::default() }) };
    let statement = server.reads.prepare(&request.sql, declared, &client).await?;
    let named = statement.named_parameters();
    let given = request.parameters.len();
    if named != given {
        return Err(Problem::invalid(format!("the query has {named} parameters, and `parameters` has {given}")));
    }
    let rows = server.reads.execute(&statement, arguments, &client, options, &mut Transaction::new(false)).await?;
    let mut writer = ResultWriter::new(rows);
    let has_more = writer.fill(HELD_BYTES).await?;
    let as_of = writer.rows.as_of().cloned();
    let body = if has_more { streamed(writer, &server)? } else { Body::from(writer.text) };
    let response = ([(header::CONTENT_TYPE, "application/json")], body).into_response();
    Ok(match as_of {
        Some(as_of) => with_origin(None, &as_of, response),
        None => response,
    })
}

/// After a failure the JSON is left open and the answer broken off, so that no client takes it for a whole result.
fn streamed(mut writer: ResultWriter, server: &Server) -> Result<Body, Problem> {
    let share = server.responses.take(2 * writer.text.len())?;
    Ok(Body::from_stream(stream! {
        let _held_until_all_is_sent = share;
        let mut filled = Ok(true);
        while let Ok(has_more) = filled {
            yield Ok(std::mem::take(&mut writer.text));
            if !has_more {
                return;
            }
            filled = writer.fill(1).await;
        }
        if let Err(error) = filled {
            yield Ok(format!("\n],\"error\":{}\n", Problem::from(error.clone()).document(None)).into_bytes());
            // What has been written is sent only once there is nothing more at hand.
            tokio::task::yield_now().await;
            yield Err(error);
        }
    }))
}

struct ResultWriter {
    rows: Rows,
    writer: RowWriter,
    text: Vec<u8>,
    has_rows: bool,
}

impl ResultWriter {
    fn new(rows: Rows) -> Self {
        let mut taken = HashSet::new();
        let mut described = Vec::new();
        let mut columns = Vec::new();
        for ResultColumn { name, ty } in rows.columns() {
            let names = [name.clone()].into_iter().chain((2..).map(|number| format!("{name}_{number}")));
            let name = names.into_iter().find(|name| taken.insert(name.clone())).unwrap_or_default();
            columns.push(Column::new(&name, ty.column_type().unwrap_or(Type::Text)));
            described.push(SqlColumn { name, ty: ty.to_string() });
        }
        let described = serde_json::to_string(&described).expect("columns are plain data");
        let text = format!("{{\"columns\":{described},\"rows\":[").into_bytes();
        Self { rows, writer: RowWriter::new(&columns), text, has_rows: false }
    }

    /// Writes until it has this many bytes, or the result has ended. Says whether there may be more.
    async fn fill(&mut self, bytes: usize) -> Result<bool, SqlError> {
        while self.text.len() < bytes {
            let Some(batch) = self.rows.next().await? else {
                self.text.extend_from_slice(b"\n]}\n");
                return Ok(false);
            };
            self.write(&batch)?;
        }
        Ok(true)
    }

    fn write(&mut self, batch: &RecordBatch) -> Result<(), SqlError> {
        let packer = RowPacker::new(batch.columns());
        let mut buffer = Vec::new();
        for row in 0..batch.num_rows() {
            self.text.extend_from_slice(if self.has_rows { b",\n" } else { b"\n" });
            self.has_rows = true;
            self.writer.write(packer.pack(row, &mut buffer), &mut self.text)?;
        }
        Ok(())
    }
}
