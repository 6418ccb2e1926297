//! Takes connections, up to a limit. A new one displaces the one that has been idle longest, so idle ones keep nobody out.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::Request;
use axum::http::{HeaderValue, header};
use axum::middleware::{self, Next};
use axum::response::IntoResponse;
use axum::serve::Listener;
use http_body_util::BodyExt;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::oneshot;

use super::access::is_probe;
use super::handshake::shake_hands;
use super::limits::CLIENT_TIMEOUT;
use super::problem::Problem;
use crate::server::tls::Tls;

const MAX_CONNECTIONS: usize = 2048;
/// While all those are busy, so many more are held for one request: a probe, or one that is told why it is refused.
const MAX_BRIEF_CONNECTIONS: usize = 256;
const MAX_HEAD_BYTES: usize = 128 << 10;
/// Longer than clients keep a connection that they do not use.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);
const BRIEF_TIMEOUT: Duration = Duration::from_secs(1);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

pub async fn accept(mut listener: TcpListener, router: Router, tls: Option<Arc<Tls>>) {
    let only_probes = router.clone().layer(middleware::from_fn(async |request: Request, next: Next| {
        let mut response = if is_probe(request.uri().path()) {
            next.run(request).await
        } else {
            Problem::unavailable(format!("the instance has {MAX_CONNECTIONS} busy connections")).into_response()
        };
        response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
        response
    }));
    let usual = Pool::new(MAX_CONNECTIONS);
    let brief = Pool::new(MAX_BRIEF_CONNECTIONS);
    loop {
        let (connection, _) = Listener::accept(&mut listener).await;
        if let Some((admission, displaced)) = usual.admit() {
            tokio::spawn(serve(connection, tls.clone(), router.clone(), IDLE_TIMEOUT, admission, displaced));
        } else if let Some((admission, displaced)) = brief.admit() {
            tokio::spawn(serve(connection, tls.clone(), only_probes.clone(), BRIEF_TIMEOUT, admission, displaced));
        }
    }
}

async fn serve(
    connection: TcpStream,
    tls: Option<Arc<Tls>>,
    router: Router,
    idle_timeout: Duration,
    admission: Admission,
    displaced: oneshot::Receiver<()>,
) {
    _ = connection.set_nodelay(true);
    #[cfg(target_os = "linux")]
    let _ = socket2::SockRef::from(&connection).set_tcp_user_timeout(Some(CLIENT_TIMEOUT));
    // A connection counts as idle during its handshake, so one that never finishes can be displaced.
    let served = async move {
        let Some(tls) = tls else { return answer_requests(connection, router, idle_timeout, admission).await };
        let handshake = tokio::time::timeout(HANDSHAKE_TIMEOUT.min(idle_timeout), shake_hands(connection, &tls));
        match handshake.await {
            Ok(Ok(Some(secured))) => answer_requests(secured, router, idle_timeout, admission).await,
            Ok(Err(error)) => tracing::debug!("a TLS handshake failed: {error}"),
            Ok(Ok(None)) | Err(_) => {}
        }
    };
    tokio::select! {
        () = served => {}
        _ = displaced => {}
    }
}

async fn answer_requests<C>(connection: C, router: Router, idle_timeout: Duration, admission: Admission)
where
    C: AsyncRead + AsyncWrite + Unpin + Send + 'static,
{
    let router = TowerToHyperService::new(router);
    let admission = Arc::new(admission);
    let service = service_fn(move |request| {
        let busy = Busy::new(admission.clone());
        let response = router.call(request);
        async move { response.await.map(|response| response.map(|body| busy.until_sent(body))) }
    });
    let served = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(idle_timeout)
        .max_buf_size(MAX_HEAD_BYTES)
        .serve_connection(TokioIo::new(connection), service);
    _ = served.await;
}

#[derive(Clone)]
struct Pool(Arc<Mutex<Connections>>);

struct Connections {
    limit: usize,
    /// Numbers connections, and the moments at which they become idle.
    counter: u64,
    by_number: BTreeMap<u64, Connection>,
    /// The numbers of the idle ones, by when they became so.
    idle: BTreeMap<u64, u64>,
}

struct Connection {
    idle_since: Option<u64>,
    /// Dropping it closes the connection.
    _closer: oneshot::Sender<()>,
}

impl Connections {
    fn set_idle(&mut self, number: u64, is_idle: bool) {
        let Some(entry) = self.by_number.get_mut(&number) else { return };
        if let Some(since) = entry.idle_since.take() {
            self.idle.remove(&since);
        }
        if is_idle {
            self.counter += 1;
            entry.idle_since = Some(self.counter);
            self.idle.insert(self.counter, number);
        }
    }

    fn remove(&mut self, number: u64) {
        self.set_idle(number, false);
        self.by_number.remove(&number);
    }
}

impl Pool {
    fn new(limit: usize) -> Self {
        Self(Arc::new(Mutex::new(Connections { limit, counter: 0, by_number: BTreeMap::new(), idle: BTreeMap::new() })))
    }

    /// Also gives what ends when the connection is displaced. `None` if all are busy.
    fn admit(&self) -> Option<(Admission, oneshot::Receiver<()>)> {
        let mut connections = self.0.lock();
        if connections.by_number.len() >= connections.limit {
            let longest_idle = *connections.idle.values().next()?;
            connections.remove(longest_idle);
        }
        let (closer, displaced) = oneshot::channel();
        connections.counter += 1;
        let number = connections.counter;
        connections.by_number.insert(number, Connection { idle_since: None, _closer: closer });
        connections.set_idle(number, true);
        Some((Admission { pool: self.clone(), number }, displaced))
    }
}

struct Admission {
    pool: Pool,
    number: u64,
}

impl Drop for Admission {
    fn drop(&mut self) {
        self.pool.0.lock().remove(self.number);
    }
}

/// Keeps a connection from being displaced.
struct Busy(Arc<Admission>);

impl Busy {
    fn new(admission: Arc<Admission>) -> Self {
        admission.pool.0.lock().set_idle(admission.number, false);
        Self(admission)
    }

    fn until_sent(self, body: Body) -> Body {
        Body::new(body.map_err(move |error| {
            let _held_by_the_body = &self;
            error
        }))
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        self.0.pool.0.lock().set_idle(self.0.number, true);
    }
}
