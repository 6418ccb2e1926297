//! Puts the routes together, behind what guards and measures every request.

use std::sync::Arc;

use axum::Router;
use axum::extract::{MatchedPath, Request, State};
use axum::http::StatusCode;
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::get;

use super::problem::Problem;
use super::{Server, console, internal, limits, routes};

impl Server {
    pub fn router(self: Arc<Self>) -> Router {
        let mut router = internal::router();
        for route in routes::public() {
            router = route.add_to(router);
        }
        router
            .route("/console/{*file}", get(console::file))
            .fallback(async || Problem(StatusCode::NOT_FOUND, "there is no such route; start at /v1/views".to_owned()))
            .method_not_allowed_fallback(async || {
                Problem(StatusCode::METHOD_NOT_ALLOWED, "the route does not take this method".to_owned())
            })
            .layer(middleware::from_fn_with_state(self.clone(), guard_and_measure))
            .with_state(self)
    }
}

/// Puts the request's `Arc<Grant>` in its extensions, if its path needs one.
fn admit(server: &Server, request: &mut Request) -> Result<(), Problem> {
    let Some(grant) = server.access.check(request)? else { return Ok(()) };
    match server.waiting() {
        Some(reason) if grant.is_unlimited() => return Err(Problem::unavailable(reason)),
        Some(_) => return Err(Problem::unavailable("the instance is waiting for those of another version to stop")),
        None => {}
    }
    request.extensions_mut().insert(grant);
    Ok(())
}

async fn guard_and_measure(State(server): State<Arc<Server>>, mut request: Request, next: Next) -> Response {
    let route = request.extensions().get::<MatchedPath>().cloned();
    let started = server.reads.any_instance().map(|instance| (instance.clock.uptime(), instance));
    let admission = admit(&server, &mut request);
    let response = match admission {
        Ok(()) => {
            let response = limits::budget_body(request, next).await;
            server.responses.charge(response).await
        }
        Err(problem) => problem.into_response(),
    };
    if let Some((at, instance)) = started {
        let route = route.as_ref().map_or("other", MatchedPath::as_str);
        let status = response.status();
        let histogram = instance.monitoring.metrics.http_duration.with_label_values(&[route, status.as_str()]);
        histogram.observe((instance.clock.uptime() - at).as_secs_f64());
    }
    response
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::server::access::Tokens;
    use crate::server::http::Access;
    use crate::tests::{plan, read_service};

    #[test]
    fn a_limited_token_is_not_told_which_views_hold_up_an_upgrade() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "tokens: {shop: {token: limited}}").unwrap();
        let tokens = Tokens::new(Some("root"));
        assert!(tokens.watch(file.path(), plan("{application: app, sources: {s: {columns: {n: int}}}}")).is_ok());
        let server = Server::new(Arc::new(read_service()), Access { tokens, hosts: Vec::new() }, 1 << 20);
        server.set_waiting(Some("`wages` is computed differently".to_owned()));
        let is_told = |token: &str| {
            let request = Request::get("/v1/status").header("Authorization", format!("Bearer {token}"));
            let Problem(status, detail) = admit(&server, &mut request.body(().into()).unwrap()).err().unwrap();
            assert_eq!(status, StatusCode::SERVICE_UNAVAILABLE);
            detail.contains("wages")
        };
        assert_eq!(["root", "limited"].map(is_told), [true, false]);
    }
}
