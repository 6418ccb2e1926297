//! Who is answered: the bearer of a token; or, with no token, whoever asks for this server by a name of its own.
//!
//! A web page can point its own host name at a local address, and then read the answers. Only `Host` gives it away.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::Request;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode, header};

use super::problem::Problem;
use crate::read::Grant;
use crate::server::access::Tokens;

/// Kubernetes and Prometheus ask for these under any name, and they hold no rows.
const PROBES: [&str; 3] = ["/healthz", "/readyz", "/metrics"];
/// These routes apply no limits: the instance that asks has applied its client's.
const INTERNAL_ROUTES: &str = "/v1/internal/";

pub struct Access {
    pub tokens: Arc<Tokens>,
    /// Names. One that starts with `*` stands for all that end as it does.
    pub hosts: Vec<String>,
}

pub(super) fn needs_token(path: &str) -> bool {
    path.starts_with("/v1")
}

pub(super) fn is_probe(path: &str) -> bool {
    PROBES.contains(&path)
}

impl Access {
    /// Gives the request's grant, if its path needs one.
    pub(super) fn check(&self, request: &Request) -> Result<Option<Arc<Grant>>, Problem> {
        let path = request.uri().path();
        if !self.tokens.are_required() && !is_probe(path) && !self.is_for_this_host(request) {
            let detail = "the request is for another host; give `run` that name in --allowed-hosts, or a --token";
            return Err(Problem(StatusCode::FORBIDDEN, detail.to_owned()));
        }
        if !needs_token(path) {
            return Ok(None);
        }
        let grant = self.grant_of(bearer_token(request.headers()))?;
        if path.starts_with(INTERNAL_ROUTES) && !grant.is_unlimited() {
            return Err(Problem(StatusCode::FORBIDDEN, "this route is for instances, which bear --token".to_owned()));
        }
        Ok(Some(grant))
    }

    pub(super) fn grant_of(&self, token: &str) -> Result<Arc<Grant>, Problem> {
        let detail = "the token is missing or wrong; send it as `Authorization: Bearer ...`";
        self.tokens.grant_of(token).ok_or_else(|| Problem(StatusCode::UNAUTHORIZED, detail.to_owned()))
    }

    fn is_for_this_host(&self, request: &Request) -> bool {
        // Every browser sends one.
        let Some(given) = request.headers().get(header::HOST) else { return true };
        let Ok(authority) = Authority::try_from(given.as_bytes()) else { return false };
        let host = authority.host().trim_end_matches('.').to_ascii_lowercase();
        let matches = |allowed: &str| match allowed.strip_prefix('*') {
            Some(end) => host.ends_with(&end.to_ascii_lowercase()),
            None => allowed.trim_end_matches('.').eq_ignore_ascii_case(&host),
        };
        let is_ip_address = host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok();
        let mut allowed = ["localhost", "*.localhost"].into_iter().chain(self.hosts.iter().map(String::as_str));
        is_ip_address || allowed.any(matches)
    }
}

/// Empty if there is none. No token is empty.
pub(super) fn bearer_token(headers: &HeaderMap) -> &str {
    let credentials = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    match credentials {
        Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => token,
        _ => "",
    }
}
