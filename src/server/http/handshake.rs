//! The start of a connection to a port that has TLS.

use std::io;

use axum::http::StatusCode;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::server::TlsStream;

use super::problem::Problem;
use crate::server::tls::Tls;

/// The first byte that a TLS client sends.
const HANDSHAKE_RECORD: u8 = 22;
const MAX_DISCARDED_BYTES: u64 = 64 << 10;

/// `None` if the client speaks something else. It has then been told so.
pub async fn shake_hands(connection: TcpStream, tls: &Tls) -> io::Result<Option<TlsStream<TcpStream>>> {
    let mut first = [0_u8];
    connection.peek(&mut first).await?;
    if first[0] != HANDSHAKE_RECORD {
        refuse_plain_http(connection).await?;
        return Ok(None);
    }
    let acceptor = tls.acceptor();
    acceptor.accept(connection).await.map(Some)
}

async fn refuse_plain_http(mut connection: TcpStream) -> io::Result<()> {
    let body = Problem(StatusCode::BAD_REQUEST, "this port has TLS; use https://".to_owned()).document(None);
    let head = "HTTP/1.1 400 Bad Request\r\ncontent-type: application/problem+json\r\nconnection: close";
    let answer = format!("{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len());
    connection.write_all(answer.as_bytes()).await?;
    connection.shutdown().await?;
    // Closing with the request unread would reset the connection, and the answer could be lost.
    let mut request = connection.take(MAX_DISCARDED_BYTES);
    tokio::io::copy(&mut request, &mut tokio::io::sink()).await?;
    Ok(())
}
