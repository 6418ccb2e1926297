//! Calls to the other instances. During an upgrade they run other versions, so these routes and bodies must stay.

use std::error::Error;
use std::net::IpAddr;
use std::time::Duration;

use parking_lot::RwLock;
use reqwest::{Certificate, Client, ClientBuilder, Method, RequestBuilder, StatusCode, Url};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::read::follow::Follow;
use crate::read::{AppendRequest, CursorSearch, EntityRead, LogRead, OfferSearch, QueryError, Read};
use crate::runtime::MemberAssignment;

pub const PEER_TIMEOUT: Duration = Duration::from_secs(10);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const STATUS_TIMEOUT: Duration = Duration::from_secs(1);

pub const TASKS_ROUTE: &str = "/v1/internal/tasks";
pub const DISK_ROUTE: &str = "/v1/internal/disk";
pub const COSTS_ROUTE: &str = "/v1/internal/costs";
pub const SINKS_ROUTE: &str = "/v1/internal/sinks";
pub const COUNTERS_ROUTE: &str = "/v1/internal/counters";

/// The route at which other instances take their share.
pub trait Routed {
    const ROUTE: &str;
}

impl Routed for Read {
    const ROUTE: &str = "/v1/internal/read";
}

impl Routed for CursorSearch {
    const ROUTE: &str = "/v1/internal/cursor";
}

impl Routed for OfferSearch {
    const ROUTE: &str = "/v1/internal/offers";
}

impl Routed for EntityRead {
    const ROUTE: &str = "/v1/internal/entity";
}

impl Routed for LogRead {
    const ROUTE: &str = "/v1/internal/log";
}

impl Routed for AppendRequest {
    const ROUTE: &str = "/v1/internal/append";
}

impl Routed for Follow {
    const ROUTE: &str = "/v1/internal/follow";
}

pub struct Peers {
    client: RwLock<Client>,
    token: Option<String>,
    /// Whether this instance has TLS, and so lets nothing cross a network without it.
    requires_tls: bool,
}

/// What an instance's problem document says is wrong.
pub fn detail_of(document: &str) -> Option<String> {
    #[derive(Deserialize)]
    struct Document {
        detail: String,
    }
    serde_json::from_str::<Document>(document).ok().map(|document| document.detail)
}

/// What went wrong with a request. Only the causes say whether it was the network or a certificate.
pub fn with_causes(error: reqwest::Error) -> String {
    let error = error.without_url();
    let mut text = error.to_string();
    let mut source = error.source();
    while let Some(cause) = source {
        let words = cause.to_string();
        if !text.contains(&words) {
            text = format!("{text}: {words}");
        }
        source = cause.source();
    }
    text
}

fn no_answer(peer: &MemberAssignment, error: reqwest::Error) -> QueryError {
    QueryError::unavailable(format!("the instance at {} cannot answer: {}", peer.address, with_causes(error)))
}

fn client_builder() -> ClientBuilder {
    Client::builder()
        .no_proxy()
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(CONNECT_TIMEOUT)
        .read_timeout(PEER_TIMEOUT)
}

fn is_loopback(address: &str) -> bool {
    let Ok(url) = Url::parse(address) else { return false };
    let host = url.host_str().unwrap_or_default();
    host == "localhost" || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback())
}

impl Peers {
    /// `token` is what the other instances ask for. It begins by trusting the system's authorities.
    pub fn new(token: Option<String>, requires_tls: bool) -> reqwest::Result<Self> {
        Ok(Self { client: RwLock::new(client_builder().build()?), token, requires_tls })
    }

    /// Later requests use new connections, whose certificates one of these must have signed.
    pub fn trust_only(&self, authorities: Vec<Certificate>) -> reqwest::Result<()> {
        let client = client_builder().tls_certs_only(authorities).build()?;
        *self.client.write() = client;
        Ok(())
    }

    /// For what a status page can do without.
    pub async fn get<T: DeserializeOwned>(&self, peer: &MemberAssignment, route: &str) -> Result<T, QueryError> {
        let request = self.request(Method::GET, peer, route)?.timeout(STATUS_TIMEOUT);
        send(peer, request).await?.json().await.map_err(|error| no_answer(peer, error))
    }

    pub async fn ask<T: DeserializeOwned>(
        &self,
        peer: &MemberAssignment,
        route: &str,
        body: &impl Serialize,
    ) -> Result<T, QueryError> {
        let request = self.request(Method::POST, peer, route)?.json(body).timeout(PEER_TIMEOUT);
        send(peer, request).await?.json().await.map_err(|error| no_answer(peer, error))
    }

    /// For an answer that goes on for as long as it is read.
    pub async fn open_stream(
        &self,
        peer: &MemberAssignment,
        route: &str,
        body: &impl Serialize,
    ) -> Result<reqwest::Response, QueryError> {
        let request = self.request(Method::POST, peer, route)?.json(body);
        send(peer, request).await
    }

    fn request(&self, method: Method, peer: &MemberAssignment, route: &str) -> Result<RequestBuilder, QueryError> {
        let address = &peer.address;
        if self.requires_tls && !address.starts_with("https://") && !is_loopback(address) {
            return Err(QueryError::unavailable(format!(
                "the instance at {address} has no TLS, so this one will not ask it; give it --tls-cert and --tls-key"
            )));
        }
        let request = self.client.read().request(method, format!("{address}{route}"));
        Ok(match &self.token {
            Some(token) => request.bearer_auth(token),
            None => request,
        })
    }
}

/// Gives the answer if it is a success. Whatever else went wrong there is worth trying again here.
async fn send(peer: &MemberAssignment, request: RequestBuilder) -> Result<reqwest::Response, QueryError> {
    let response = request.send().await.map_err(|error| no_answer(peer, error))?;
    let Err(error) = response.error_for_status_ref() else { return Ok(response) };
    // Its own words would suggest other names, which the client may not be allowed to know.
    if response.status() == StatusCode::NOT_FOUND {
        let reason = format!("the instance at {} has another topology or version for now", peer.address);
        return Err(QueryError::unavailable(reason));
    }
    if response.status() == StatusCode::TOO_EARLY {
        return Err(QueryError::Unrecorded);
    }
    let is_gone = response.status() == StatusCode::GONE;
    Err(match detail_of(&response.text().await.unwrap_or_default()) {
        Some(detail) if is_gone => QueryError::Gone(detail),
        Some(detail) => QueryError::unavailable(format!("at {}, {detail}", peer.address)),
        None => no_answer(peer, error),
    })
}
