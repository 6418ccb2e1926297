//! The HTTP API. Any instance answers any request, and only from committed state.

mod parameters;
mod problem;
mod rows;
mod status;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use axum::Router;
use axum::extract::{MatchedPath, Request, State};
use axum::http::{StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use subtle::ConstantTimeEq;

use self::problem::Problem;
use crate::runtime::Instance;

const PEER_CONNECT_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Server {
    /// Empty until Kafka has been reached. Probes are answered before that.
    pub instance: OnceLock<Arc<Instance>>,
    token: Option<String>,
    peers: reqwest::Client,
}

impl Server {
    pub fn new(token: Option<String>) -> reqwest::Result<Arc<Self>> {
        let peers = reqwest::Client::builder()
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(PEER_CONNECT_TIMEOUT);
        Ok(Arc::new(Self { instance: OnceLock::new(), token, peers: peers.build()? }))
    }

    fn instance(&self) -> Result<&Arc<Instance>, Problem> {
        self.instance.get().ok_or_else(|| Problem::unavailable("the instance is still connecting to Kafka"))
    }

    fn call_peer(&self, request: reqwest::RequestBuilder) -> reqwest::RequestBuilder {
        self.token.iter().fold(request, reqwest::RequestBuilder::bearer_auth)
    }

    pub fn router(self: Arc<Self>) -> Router {
        Router::new()
            .route("/v1/views", get(status::views))
            .route("/v1/views/{name}/rows", get(rows::list))
            .route("/v1/views/{name}/rows/", get(rows::one))
            .route("/v1/views/{name}/rows/{*key}", get(rows::one))
            .route("/v1/status", get(status::status))
            .route("/v1/internal/read", post(rows::for_peer))
            .route("/v1/internal/tasks", get(status::for_peer))
            .route("/healthz", get(status::health))
            .route("/readyz", get(status::readiness))
            .route("/metrics", get(status::metrics))
            .fallback(async || Problem(StatusCode::NOT_FOUND, "there is no such route; start at /v1/views".to_owned()))
            .method_not_allowed_fallback(async || {
                Problem(StatusCode::METHOD_NOT_ALLOWED, "the route does not take this method".to_owned())
            })
            .layer(middleware::from_fn_with_state(self.clone(), guard_and_measure))
            .with_state(self)
    }

    fn admits(&self, request: &Request) -> bool {
        let Some(token) = self.token.as_ref().filter(|_| request.uri().path().starts_with("/v1")) else { return true };
        let credentials =
            request.headers().get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        credentials.is_some_and(|(scheme, given)| {
            scheme.eq_ignore_ascii_case("bearer") && given.as_bytes().ct_eq(token.as_bytes()).into()
        })
    }
}

async fn guard_and_measure(State(server): State<Arc<Server>>, request: Request, next: Next) -> Response {
    let route = request.extensions().get::<MatchedPath>().cloned();
    let started = server.instance.get().map(|instance| (instance, instance.clock.uptime()));
    let response = if server.admits(&request) {
        next.run(request).await
    } else {
        Problem(StatusCode::UNAUTHORIZED, "send the token as `Authorization: Bearer ...`".to_owned()).into_response()
    };
    if let Some((instance, at)) = started {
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
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, Problem> {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(|_| Problem(StatusCode::INTERNAL_SERVER_ERROR, "the request failed; see the log".to_owned()))
}
