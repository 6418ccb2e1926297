//! Takes connections, and gives each a task.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use axum::serve::Listener;
use socket2::{SockRef, TcpKeepalive};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::connection::Connection;
use super::limits::{MAX_STARTING_CONNECTIONS, STARTUP_TIMEOUT};
use super::shared::Server;
use super::startup::{Admitted, admit};
use super::wire::Wire;

/// Frees the place of a client whose machine has gone.
const KEEPALIVE: TcpKeepalive =
    TcpKeepalive::new().with_time(Duration::from_secs(60)).with_interval(Duration::from_secs(10));

pub async fn accept(mut listener: TcpListener, server: Arc<Server>) {
    // The connections that have not signed in, oldest first. Dropping a sender closes its connection.
    let mut starting: VecDeque<oneshot::Sender<()>> = VecDeque::new();
    loop {
        // Unlike the listener's own method, this waits and tries again when no more files can be opened.
        let (stream, _) = Listener::accept(&mut listener).await;
        starting.retain(|closer| !closer.is_closed());
        if starting.len() >= MAX_STARTING_CONNECTIONS {
            starting.pop_front();
        }
        let (closer, displaced) = oneshot::channel();
        starting.push_back(closer);
        tokio::spawn(serve(stream, server.clone(), displaced));
    }
}

async fn serve(stream: TcpStream, server: Arc<Server>, displaced: oneshot::Receiver<()>) {
    _ = stream.set_nodelay(true);
    _ = SockRef::from(&stream).set_tcp_keepalive(&KEEPALIVE);
    let mut wire = Wire::new(stream);
    let admitted = tokio::select! {
        admitted = timeout(STARTUP_TIMEOUT, admit(&mut wire, &server)) => admitted.ok().flatten(),
        _ = displaced => None,
    };
    let Some(Admitted { token, settings, registration: _registration }) = admitted else { return };
    Connection::new(wire, server, token, settings).serve().await;
}
