//! The OpenAPI document, made from the table of routes and the types of their bodies.

use std::sync::LazyLock;

use axum::http::header;
use axum::response::IntoResponse;
use schemars::SchemaGenerator;
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use super::access::{is_probe, needs_token};
use super::dead_letters;
use super::need::Need;
use super::parameters::{DEFAULT_LIMIT, MAX_LIMIT, Parameter};
use super::problem::ProblemDocument;
use super::routes;
use super::routes::{Answer, Route};
use crate::read::service::DEFAULT_TIMEOUT;

const EVENTS: &str = "Server-sent events. The data of `insert`, `update` and `delete` is a row. `ready` ends a table's \
    first rows or what a client has missed, `step` ends a consistent step, and `closed` has a problem document that says why the subscription ends.";
const TOKEN: &str = "Needed if `run` was given `--token`: that one, or one from the `--access` file.";

pub async fn document() -> impl IntoResponse {
    static TEXT: LazyLock<String> = LazyLock::new(|| format!("{:#}\n", describe_all()));
    ([(header::CONTENT_TYPE, "application/json")], TEXT.as_str())
}

fn describe_all() -> Value {
    let settings =
        SchemaSettings::draft2020_12().with(|settings| settings.definitions_path = "/components/schemas".into());
    // A request may leave out a field that an answer always has, as null.
    let mut requests = settings.clone().for_deserialize().into_generator();
    let mut answers = settings.for_serialize().into_generator();
    let mut paths = json!({});
    for route in routes::public() {
        paths[route.path][route.method] = describe_route(&route, &mut requests, &mut answers);
    }
    let mut schemas = requests.take_definitions(true);
    schemas.extend(answers.take_definitions(true));
    json!({
        "openapi": "3.1.0",
        "info": {
            "title": "viewstream",
            "version": env!("CARGO_PKG_VERSION"),
            "description": "Any instance answers any request, and only from committed state.",
            "license": {"name": "Apache 2.0", "identifier": env!("CARGO_PKG_LICENSE")},
        },
        "paths": paths,
        "components": {
            "schemas": schemas,
            "securitySchemes": {
                "token": {"type": "http", "scheme": "bearer", "description": TOKEN},
            },
        },
    })
}

fn describe_route(
    Route { path, need, operation, .. }: &Route,
    requests: &mut SchemaGenerator,
    answers: &mut SchemaGenerator,
) -> Value {
    let in_path = path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}')).map(path_parameter);
    let (status, mut answer) = describe_answer(&operation.answer, answers);
    if operation.query.contains(&Parameter::Stale) {
        let meaning = "If a copy that is not current answered: how long ago it last held everything.";
        let as_of = "Names the state that answered, for `at_least`.";
        answer["headers"] = json!({
            "viewstream-behind-ms": {"description": meaning, "schema": {"type": "integer"}},
            "viewstream-as-of": {"description": as_of, "schema": {"type": "string"}},
        });
    }
    let mut described = json!({
        "operationId": operation.id,
        "tags": [operation.tag],
        "summary": operation.summary,
        "parameters": in_path.chain(operation.query.iter().copied().map(query_parameter)).collect::<Value>(),
        "responses": {status: answer},
    });
    let mut problems = operation.problems.to_vec();
    if needs_token(path) {
        problems.extend([400, 401, 500, 503]);
        described["security"] = json!([{"token": []}]);
    }
    if !is_probe(path) {
        problems.push(403);
    }
    problems.sort_unstable();
    for status in problems {
        described["responses"][status.to_string()] = describe_problem(status, *need, answers);
    }
    if let Some(schema) = operation.body {
        described["requestBody"] =
            json!({"required": true, "content": {"application/json": {"schema": schema(requests)}}});
    }
    described
}

fn response(description: &str, media_type: &str, schema: Value) -> Value {
    json!({"description": description, "content": {media_type: {"schema": schema}}})
}

fn describe_answer(answer: &Answer, generator: &mut SchemaGenerator) -> (&'static str, Value) {
    let text = json!({"type": "string"});
    match answer {
        Answer::Json(schema) => ("200", response("Success.", "application/json", schema(generator).into())),
        Answer::Created(schema) => {
            ("201", response("Kafka has committed it.", "application/json", schema(generator).into()))
        }
        Answer::Events => ("200", response(EVENTS, "text/event-stream", text)),
        Answer::Html => ("200", response("A page for a browser.", "text/html", text)),
        Answer::Text => ("200", response("Success.", "text/plain", text)),
    }
}

fn describe_refusal(need: Need) -> &'static str {
    match need {
        Need::Nothing | Need::AnyToken => "There is no token, and the request is for a host name that is not allowed.",
        Need::Read => "The token may not read this name. With no token: the host name is not allowed.",
        Need::Append => "The token may not append to this name. With no token: the host name is not allowed.",
        Need::DeadLetters => "The token may not see dead letters. With no token: the host name is not allowed.",
    }
}

fn describe_problem(status: u16, need: Need, generator: &mut SchemaGenerator) -> Value {
    let (meaning, header) = match status {
        400 => ("A parameter, the key or the body is wrong, or the view cannot be read in this way.", None),
        401 => ("The token is missing or wrong.", Some("WWW-Authenticate")),
        403 => (describe_refusal(need), None),
        404 => ("There is no such view, journal or row.", None),
        409 => ("The entity is not at the expected version, or an id belongs to another append.", None),
        410 => ("What came after that id is no longer known.", None),
        413 => ("The body, an event, the key or an id is too large.", None),
        415 => ("The body is not `application/json`.", None),
        422 => ("A view with `on_error: fail`, or the journal's topic, could not take the events.", None),
        503 => ("Something that the request needs is starting, restoring or out of reach.", Some("Retry-After")),
        504 => ("`timeout` has passed.", None),
        _ => ("The request failed; the instance's log says why.", None),
    };
    let mut described =
        response(meaning, "application/problem+json", generator.subschema_for::<ProblemDocument>().into());
    if let Some(header) = header {
        described["headers"] = json!({header: {"required": true, "schema": {"type": "string"}}});
    }
    described
}

fn path_parameter(name: &str) -> Value {
    let meaning = match name {
        "key" => "The key in text form. A key of several columns takes a path segment for each, in key order.",
        _ => "The name in the topology, in any letter case.",
    };
    json!({"name": name, "in": "path", "required": true, "description": meaning, "schema": {"type": "string"}})
}

fn query_parameter(parameter: Parameter) -> Value {
    let text = json!({"type": "string"});
    let flag = json!({"type": "boolean", "default": false});
    let flag_that_is_on = json!({"type": "boolean", "default": true});
    let limit =
        |default: usize, most: usize| json!({"type": "integer", "minimum": 1, "maximum": most, "default": default});
    let (meaning, schema) = match parameter {
        Parameter::Where => ("A condition in SQL, which compares columns with literals.", text),
        Parameter::Limit => {
            ("The most to give. A page can also end early for its size.", limit(DEFAULT_LIMIT, MAX_LIMIT))
        }
        Parameter::DeadLetterLimit => {
            ("The most to give.", limit(dead_letters::DEFAULT_LIMIT, dead_letters::MAX_LIMIT))
        }
        Parameter::Source => ("Only those of this source's records.", text),
        Parameter::View => ("Only those that this view has rejected.", text),
        Parameter::Cursor => ("The `next` of the page before.", text),
        Parameter::EventCursor => {
            ("The `id` of the last event that came. The header `Last-Event-ID` does the same, and counts first.", text)
        }
        Parameter::Snapshot => ("Begins with a table's rows.", flag_that_is_on),
        Parameter::Steps => ("Sends `step` wherever the changes so far give a consistent state.", flag),
        Parameter::Resumable => ("Has the view's changes recorded, so that the client can resume.", flag_that_is_on),
        Parameter::From => ("The first version to give.", json!({"type": "integer", "minimum": 0, "default": 1})),
        Parameter::Stale => ("Lets a standby answer for an owner that cannot.", flag),
        Parameter::Fresh => ("Waits for all that the sources held when the request came.", flag),
        Parameter::After => ("Waits for the records at `topic:partition:offset`, separated by commas.", text),
        Parameter::AtLeast => {
            ("Waits for a state no older than the `viewstream-as-of` header of an earlier answer.", text)
        }
        Parameter::Timeout => (
            "How long the request may take, up to `1h`. The default holds only for `fresh` and `after`.",
            json!({"type": "string", "default": humantime::format_duration(DEFAULT_TIMEOUT).to_string()}),
        ),
    };
    json!({"name": parameter.name(), "in": "query", "description": meaning, "schema": schema})
}
