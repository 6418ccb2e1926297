//! The HTTP API. Any instance answers any request, and only from committed state.

mod changes;
mod console;
mod dead_letters;
mod gather;
mod graph;
mod journals;
mod limits;
mod openapi;
mod parameters;
mod problem;
mod routes;
mod rows;
mod schemas;
mod status;

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{DefaultBodyLimit, MatchedPath, Request, State};
use axum::http::{StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use parking_lot::RwLock;
use serde::Serialize;
use serde::de::DeserializeOwned;
use subtle::ConstantTimeEq;
use tokio::sync::Semaphore;

pub use self::changes::read_notices;
use self::gather::{Routed, for_peer};
pub use self::limits::accept;
pub use self::problem::Problem;
use crate::query::{AppendRequest, EntityRead, Follow, LogRead, QueryError, Read};
use crate::runtime::{Instance, Seat};

const PEER_CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const PEER_STATUS_TIMEOUT: Duration = Duration::from_secs(1);
/// Bounds the reads that run at once, and so their memory.
const MAX_READS: usize = 16;
/// Each takes a thread.
const MAX_FOLLOWERS: usize = 256;
/// How many threads the runtime must allow for work that blocks.
pub const BLOCKING_THREADS: usize = MAX_READS + MAX_FOLLOWERS;

pub struct Server {
    /// Empty until Kafka has been reached. Probes are answered before that.
    pub instance: RwLock<Option<Arc<Instance>>>,
    token: Option<String>,
    peers: reqwest::Client,
    followers: Arc<Semaphore>,
}

impl Server {
    pub fn new(token: Option<String>) -> reqwest::Result<Arc<Self>> {
        let peers = reqwest::Client::builder()
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(PEER_CONNECT_TIMEOUT)
            .read_timeout(gather::PEER_TIMEOUT);
        Ok(Arc::new(Self {
            instance: RwLock::default(),
            token,
            peers: peers.build()?,
            followers: Arc::new(Semaphore::new(MAX_FOLLOWERS)),
        }))
    }

    fn instance(&self) -> Result<Arc<Instance>, Problem> {
        let instance = self.instance.read().clone();
        // Until it has joined, it cannot tell whether a view of its own topology is about to exist.
        let instance = instance.filter(|instance| instance.assignment.lock().is_some() || instance.runs_own_topology());
        instance
            .ok_or_else(|| Problem::unavailable("the instance is still connecting to Kafka, or changing its topology"))
    }

    fn call_peer(&self, request: reqwest::RequestBuilder) -> reqwest::RequestBuilder {
        self.token.iter().fold(request, reqwest::RequestBuilder::bearer_auth)
    }

    /// For what a status page can do without.
    async fn get_from_peer<T: DeserializeOwned>(&self, seat: &Seat, route: &str) -> reqwest::Result<T> {
        let request = self.call_peer(self.peers.get(format!("{}{route}", seat.address)));
        request.timeout(PEER_STATUS_TIMEOUT).send().await?.error_for_status()?.json().await
    }

    /// Gives the answer if it is a success. Whatever else went wrong there is worth trying again here.
    async fn post_to_peer(
        &self,
        seat: &Seat,
        route: &str,
        body: &impl Serialize,
        timeout: Option<Duration>,
    ) -> Result<reqwest::Response, Problem> {
        let request = self.call_peer(self.peers.post(format!("{}{route}", seat.address))).json(body);
        let response = timeout.into_iter().fold(request, reqwest::RequestBuilder::timeout).send().await;
        let response = response.map_err(|error| Problem::from_peer(seat, error))?;
        let Err(error) = response.error_for_status_ref() else { return Ok(response) };
        Err(match Problem::detail_of(&response.text().await.unwrap_or_default()) {
            Some(detail) => Problem::unavailable(format!("at {}, {detail}", seat.address)),
            None => Problem::from_peer(seat, error),
        })
    }

    pub fn router(self: Arc<Self>) -> Router {
        let forwarded = post(journals::append_for_peer).layer(DefaultBodyLimit::max(limits::MAX_BODY_BYTES));
        routes::public()
            .into_iter()
            .fold(Router::new(), |router, route| route.add_to(router))
            .route("/console/{file}", get(console::file))
            .route(Read::ROUTE, post(for_peer::<Read>))
            .route(EntityRead::ROUTE, post(for_peer::<EntityRead>))
            .route(LogRead::ROUTE, post(for_peer::<LogRead>))
            .route(AppendRequest::ROUTE, forwarded)
            .route(Follow::ROUTE, post(changes::for_peer))
            .route(status::PEER_ROUTE, get(status::for_peer))
            .route(graph::PEER_ROUTE, get(graph::for_peer))
            .fallback(async || Problem(StatusCode::NOT_FOUND, "there is no such route; start at /v1/views".to_owned()))
            .method_not_allowed_fallback(async || {
                Problem(StatusCode::METHOD_NOT_ALLOWED, "the route does not take this method".to_owned())
            })
            .layer(middleware::from_fn_with_state(self.clone(), guard_and_measure))
            .with_state(self)
    }

    fn admits(&self, request: &Request) -> bool {
        let Some(token) = self.token.as_ref().filter(|_| needs_token(request.uri().path())) else { return true };
        let credentials =
            request.headers().get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        credentials.is_some_and(|(scheme, given)| {
            scheme.eq_ignore_ascii_case("bearer") && given.as_bytes().ct_eq(token.as_bytes()).into()
        })
    }
}

fn needs_token(path: &str) -> bool {
    path.starts_with("/v1")
}

async fn guard_and_measure(State(server): State<Arc<Server>>, request: Request, next: Next) -> Response {
    let route = request.extensions().get::<MatchedPath>().cloned();
    let started = server.instance.read().clone().map(|instance| (instance.clock.uptime(), instance));
    let response = if server.admits(&request) {
        limits::budget_body(request, next).await
    } else {
        Problem(StatusCode::UNAUTHORIZED, "send the token as `Authorization: Bearer ...`".to_owned()).into_response()
    };
    if let Some((at, instance)) = started {
        let (route, status) = (route.as_ref().map_or("other", MatchedPath::as_str), response.status());
        instance
            .metrics
            .http_duration
            .with_label_values(&[route, status.as_str()])
            .observe((instance.clock.uptime() - at).as_secs_f64());
    }
    response
}

/// Runs work that reads the disk, or waits for the broker, off the threads that serve connections.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, QueryError> {
    static READS: Semaphore = Semaphore::const_new(MAX_READS);
    let permit = READS.acquire().await;
    let outcome = tokio::task::spawn_blocking(move || (work(), drop(permit)).0).await;
    let stopping = || QueryError::Unavailable("the instance is stopping".to_owned());
    outcome.map_err(|error| if error.is_panic() { QueryError::Failed } else { stopping() })
}
