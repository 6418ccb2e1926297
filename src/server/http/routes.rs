//! The table of public routes. The router and the OpenAPI document are both made from it.

use std::sync::Arc;

use axum::Router;
use axum::extract::{DefaultBodyLimit, Request};
use axum::handler::Handler;
use axum::middleware::{self, Next};
use axum::routing::{MethodRouter, get, post};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde_json::{Map, Value};

use super::bodies::{Appended, Entity, EventPage, RowPage};
use super::limits::SQL_ROUTE;
use super::need::Need;
use super::parameters::Parameter;
use super::{Server, changes, console, dead_letters, journals, openapi, rows, sql, status};
use crate::read::{AppendBody, DeadLetters, Graph, MAX_APPEND_BYTES, Row, Status, Usage, ViewDetails, Views};

/// Adds a body's type to the document, and gives a reference to it.
pub type SchemaOf = fn(&mut SchemaGenerator) -> Schema;

pub fn schema<T: JsonSchema>(generator: &mut SchemaGenerator) -> Schema {
    generator.subschema_for::<T>()
}

pub struct Route {
    pub method: &'static str,
    /// A final `{key}` stands for a segment for each key column.
    pub path: &'static str,
    pub need: Need,
    handler: MethodRouter<Arc<Server>>,
    pub operation: Operation,
}

#[derive(Default)]
pub struct Operation {
    pub id: &'static str,
    pub tag: &'static str,
    pub summary: &'static str,
    pub query: &'static [Parameter],
    pub body: Option<SchemaOf>,
    pub answer: Answer,
    /// The statuses of its problem documents, besides those that any route under `/v1` can give.
    pub problems: &'static [u16],
}

#[derive(Default)]
pub enum Answer {
    Json(SchemaOf),
    Created(SchemaOf),
    Events,
    Html,
    #[default]
    Text,
}

impl Route {
    fn get<H: Handler<T, Arc<Server>>, T: 'static>(
        path: &'static str,
        need: Need,
        handler: H,
        operation: Operation,
    ) -> Self {
        Self { method: "get", path, need, handler: get(handler), operation }
    }

    fn post<H: Handler<T, Arc<Server>>, T: 'static>(
        path: &'static str,
        need: Need,
        handler: H,
        operation: Operation,
    ) -> Self {
        Self {
            method: "post",
            path,
            need,
            handler: post(handler).layer(DefaultBodyLimit::max(MAX_APPEND_BYTES)),
            operation,
        }
    }

    pub fn add_to(mut self, router: Router<Arc<Server>>) -> Router<Arc<Server>> {
        if self.need != Need::Nothing {
            let need = self.need;
            let taken = self.operation.query;
            let guard = move |request: Request, next: Next| need.guard(taken, request, next);
            self.handler = self.handler.route_layer(middleware::from_fn(guard));
        }
        match self.path.strip_suffix("{key}") {
            // A wildcard does not match the empty key.
            Some(stem) => router.route(stem, self.handler.clone()).route(&format!("{stem}{{*key}}"), self.handler),
            None => router.route(self.path, self.handler),
        }
    }
}

pub fn public() -> Vec<Route> {
    [of_views(), of_journals(), of_the_application(), of_the_instance()].into_iter().flatten().collect()
}

fn of_views() -> Vec<Route> {
    use Parameter::{
        After, AtLeast, Cursor, EventCursor, Fresh, Limit, Resumable, Snapshot, Stale, Steps, Timeout, Where,
    };
    let named = |id, summary| Operation { id, tag: "Views", summary, ..Operation::default() };
    vec![
        Route::get(
            "/v1/views",
            Need::AnyToken,
            status::views,
            Operation {
                answer: Answer::Json(schema::<Views>),
                ..named("listViews", "The views, table sources and journals")
            },
        ),
        Route::get(
            "/v1/views/{name}",
            Need::Read,
            status::view,
            Operation {
                answer: Answer::Json(schema::<ViewDetails>),
                problems: &[400, 404],
                ..named("getView", "A view or source, with its SQL, plan, size, cost and sink")
            },
        ),
        Route::get(
            "/v1/views/{name}/rows",
            Need::Read,
            rows::list,
            Operation {
                query: &[Where, Limit, Cursor, Stale, Fresh, After, AtLeast, Timeout],
                answer: Answer::Json(schema::<RowPage>),
                problems: &[400, 404, 504],
                ..named("listRows", "A page of a table's rows, in key order")
            },
        ),
        Route::get(
            "/v1/views/{name}/rows/{key}",
            Need::Read,
            rows::one,
            Operation {
                query: &[Where, Stale, Fresh, After, AtLeast, Timeout],
                answer: Answer::Json(schema::<Row>),
                problems: &[400, 404, 504],
                ..named("getRow", "The row with this key, if it meets `where`")
            },
        ),
        Route::get(
            "/v1/views/{name}/changes",
            Need::Read,
            changes::follow,
            Operation {
                query: &[Where, EventCursor, Snapshot, Steps, Resumable, Fresh, After, AtLeast, Timeout],
                answer: Answer::Events,
                problems: &[400, 404, 410, 504],
                ..named("followView", "A table's rows and then its changes, or a stream's new rows")
            },
        ),
        Route::post(
            SQL_ROUTE,
            Need::AnyToken,
            sql::query,
            Operation {
                query: &[Fresh, After, AtLeast, Timeout],
                body: Some(schema::<sql::SqlRequest>),
                answer: Answer::Json(schema::<sql::SqlResult>),
                problems: &[400, 403, 413, 415, 504],
                ..named("runQuery", "An ad hoc query over the tables, at one consistent point")
            },
        ),
    ]
}

fn of_journals() -> Vec<Route> {
    use Parameter::{After, AtLeast, Cursor, Fresh, From, Limit, Stale, Timeout};
    let named = |id, summary| Operation { id, tag: "Journals", summary, ..Operation::default() };
    vec![
        Route::get(
            "/v1/journals/{name}/streams/{key}",
            Need::Read,
            journals::entity,
            Operation {
                query: &[From, Limit, Stale, Fresh, After, AtLeast, Timeout],
                answer: Answer::Json(schema::<Entity>),
                problems: &[400, 404, 504],
                ..named("getEntity", "One entity's events, in order")
            },
        ),
        Route::post(
            "/v1/journals/{name}/streams/{key}",
            Need::Append,
            journals::append,
            Operation {
                body: Some(schema::<AppendBody>),
                answer: Answer::Created(schema::<Appended>),
                problems: &[400, 404, 409, 413, 415, 422],
                ..named("appendEvents", "Appends events to an entity: all or none. After a 503, send them again.")
            },
        ),
        Route::get(
            "/v1/journals/{name}/events",
            Need::Read,
            journals::log,
            Operation {
                query: &[Cursor, Limit, Stale, Fresh, After, AtLeast, Timeout],
                answer: Answer::Json(schema::<EventPage>),
                problems: &[400, 404, 504],
                ..named("listEvents", "Every entity's events, in log order within each partition")
            },
        ),
    ]
}

fn of_the_application() -> Vec<Route> {
    use Parameter::{After, Cursor, DeadLetterLimit, Fresh, Source, Timeout, View};
    let named = |id, summary| Operation { id, tag: "Application", summary, ..Operation::default() };
    vec![
        Route::get(
            "/v1/status",
            Need::AnyToken,
            status::status,
            Operation {
                query: &[Fresh, After, Timeout],
                answer: Answer::Json(schema::<Status>),
                problems: &[400, 504],
                ..named("getStatus", "Instances, tasks, lag and restore progress")
            },
        ),
        Route::get(
            "/v1/graph",
            Need::AnyToken,
            status::graph,
            Operation {
                answer: Answer::Json(schema::<Graph>),
                ..named("getGraph", "What each view reads and costs, and every instance's counters")
            },
        ),
        Route::get(
            "/v1/usage",
            Need::AnyToken,
            status::usage,
            Operation {
                answer: Answer::Json(schema::<Usage>),
                problems: &[403],
                ..named("getUsage", "The topics and the disk that each view and leftover takes")
            },
        ),
        Route::get(
            "/v1/dead-letters",
            Need::DeadLetters,
            dead_letters::list,
            Operation {
                query: &[DeadLetterLimit, Source, View, Cursor],
                answer: Answer::Json(schema::<DeadLetters>),
                problems: &[400],
                ..named("listDeadLetters", "The most recent dead letters. Without Read on their topic, it gives 503.")
            },
        ),
    ]
}

fn of_the_instance() -> Vec<Route> {
    let named = |id, summary| Operation { id, tag: "Instance", summary, ..Operation::default() };
    vec![
        Route::get(
            "/healthz",
            Need::Nothing,
            status::health,
            Operation { problems: &[503], ..named("getHealth", "Succeeds unless a restart would help") },
        ),
        Route::get(
            "/readyz",
            Need::Nothing,
            status::readiness,
            Operation {
                problems: &[503],
                ..named("getReadiness", "Succeeds from when the instance's own tasks first run")
            },
        ),
        Route::get(
            "/metrics",
            Need::Nothing,
            status::metrics,
            Operation { problems: &[503], ..named("getMetrics", "This instance's metrics, for Prometheus") },
        ),
        Route::get(
            "/openapi.json",
            Need::Nothing,
            openapi::document,
            Operation { answer: Answer::Json(schema::<Map<String, Value>>), ..named("getOpenApi", "This document") },
        ),
        Route::get(
            "/",
            Need::Nothing,
            console::page,
            Operation { answer: Answer::Html, ..named("getConsole", "The console") },
        ),
    ]
}
