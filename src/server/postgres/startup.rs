//! From a new socket to a session: encryption, the protocol's version, the password and the first settings.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;

use bytes::BytesMut;
use pgwire::messages::cancel::CancelRequest;
use pgwire::messages::startup::{
    Authentication, BackendKeyData, GssEncRequest, NegotiateProtocolVersion, SASLInitialResponse, SASLResponse,
    SecretKey, SslRequest, Startup,
};

use super::limits::MAX_STARTUP_MESSAGE_BYTES;
use super::messages::{decode, with_hint};
use super::registry::Registration;
use super::scram::MECHANISM;
use super::settings::Settings;
use super::shared::Server;
use super::wire::{Failure, Wire};
use crate::read::sql::SqlError;

/// Start-up parameters with this prefix ask for extensions of the protocol.
const EXTENSION_PREFIX: &str = "_pq_.";

pub struct Admitted {
    /// Empty if none is required.
    pub token: Arc<str>,
    pub settings: Settings,
    pub registration: Registration,
}

/// Gives `None` if the client was refused, has gone, or only came to cancel a query.
pub async fn admit(wire: &mut Wire, server: &Server) -> Option<Admitted> {
    match start(wire, server).await {
        Ok(admitted) => admitted,
        Err(failure) => {
            wire.close(failure).await;
            None
        }
    }
}

async fn start(wire: &mut Wire, server: &Server) -> Result<Option<Admitted>, Failure> {
    let (frame, is_encrypted) = negotiate_encryption(wire, server).await?;
    if CancelRequest::is_cancel_request_packet(&frame) {
        if let Ok(request) = decode::<CancelRequest>(frame)
            && let Some(secret) = request.secret_key.as_i32()
        {
            server.registry.cancel(request.pid, secret);
        }
        wire.shut_down().await;
        return Ok(None);
    }
    let mut parameters = negotiate_version(wire, frame)?;
    if server.tls.is_some() && !is_encrypted {
        let error = SqlError::new("28000", "this server takes only connections with TLS");
        return Err(with_hint(error, "connect with sslmode=verify-full or sslmode=require").into());
    }
    let Some(user) = parameters.remove("user").filter(|user| !user.is_empty()) else {
        return Err(Failure::fatal("28000", "no user name specified in startup packet"));
    };
    let database = parameters.remove("database").filter(|name| !name.is_empty()).unwrap_or_else(|| user.clone());
    let token = if server.tokens.are_required() { authenticate(wire, server, &user).await? } else { Arc::from("") };

    let registration = server.registry.register(wire.canceller.clone())?;
    wire.put(&Authentication::Ok);
    let mut settings = Settings::new(user, database, registration.process_id, settings_in(parameters)?)?;
    settings.report(&mut wire.output);
    wire.put(&BackendKeyData::new(registration.process_id, SecretKey::I32(registration.secret)));
    Ok(Some(Admitted { token, settings, registration }))
}

/// Gives the first message that is not about encryption, and whether it came by TLS.
async fn negotiate_encryption(wire: &mut Wire, server: &Server) -> Result<(BytesMut, bool), Failure> {
    let mut has_asked_tls = false;
    let mut has_asked_gss = false;
    loop {
        let frame = wire.receive_untyped().await?;
        let is_encrypted = has_asked_tls && server.tls.is_some();
        if !has_asked_tls && SslRequest::is_ssl_request_packet(&frame) {
            has_asked_tls = true;
            if let Some(tls) = &server.tls {
                wire.start_tls(tls.acceptor()).await?;
                continue;
            }
        } else if !has_asked_gss && !is_encrypted && GssEncRequest::is_gss_enc_request_packet(&frame) {
            has_asked_gss = true;
        } else {
            return Ok((frame, is_encrypted));
        }
        wire.output.extend_from_slice(b"N");
        wire.flush().await?;
    }
}

/// Reads a StartupMessage, and gives its parameters.
fn negotiate_version(wire: &mut Wire, frame: BytesMut) -> Result<BTreeMap<String, String>, SqlError> {
    let major = u16::from_be_bytes([frame[4], frame[5]]);
    if major != 3 {
        return Err(SqlError::new("0A000", format!("unsupported frontend protocol {major}: the server supports 3.0")));
    }
    let Startup { protocol_number_minor, mut parameters, .. } = decode::<Startup>(frame)?;
    let extensions: Vec<String> =
        parameters.keys().filter(|name| name.starts_with(EXTENSION_PREFIX)).cloned().collect();
    parameters.retain(|name, _| !name.starts_with(EXTENSION_PREFIX));
    if protocol_number_minor > 0 || !extensions.is_empty() {
        // The field is named for the minor version, but PostgreSQL sends both numbers, and libpq expects them.
        wire.put(&NegotiateProtocolVersion::new(Startup::PROTOCOL_VERSION_3_0, extensions));
    }
    Ok(parameters)
}

/// Gives the token that the client knows.
async fn authenticate(wire: &mut Wire, server: &Server, user: &str) -> Result<Arc<str>, Failure> {
    let first: SASLInitialResponse = decode(ask(wire, Authentication::SASL(vec![MECHANISM.to_owned()])).await?)?;
    if first.auth_method != MECHANISM {
        return Err(Failure::fatal("08P01", format!("the only SASL mechanism is {MECHANISM}")));
    }
    let challenge = server.scram.challenge(&first.data.unwrap_or_default())?;
    let request = Authentication::SASLContinue(challenge.server_first.clone().into());
    let last: SASLResponse = decode(ask(wire, request).await?)?;
    let proof = challenge.read_proof(&last.data)?;
    let Some(verified) = server.scram.verify(proof, server.tokens.secrets()).await else {
        let error = SqlError::new("28P01", format!("password authentication failed for user \"{user}\""));
        return Err(with_hint(error, "the password is the server's --token, or a token in its --access file").into());
    };
    wire.put(&Authentication::SASLFinal(verified.server_final.into()));
    Ok(verified.token)
}

async fn ask(wire: &mut Wire, request: Authentication) -> Result<BytesMut, Failure> {
    wire.put(&request);
    wire.flush().await?;
    let frame = wire.receive(MAX_STARTUP_MESSAGE_BYTES).await?;
    if frame[0] != b'p' {
        return Err(Failure::fatal("08P01", "expected a SASL response"));
    }
    Ok(frame)
}

/// Names and values, in the order in which they are to be set.
fn settings_in(mut parameters: BTreeMap<String, String>) -> Result<Vec<(String, String)>, SqlError> {
    if let Some(replication) = parameters.remove("replication")
        && !matches!(replication.as_str(), "false" | "off" | "no" | "0")
    {
        return Err(SqlError::new("0A000", "replication connections are not supported"));
    }
    let mut settings = settings_in_options(&parameters.remove("options").unwrap_or_default())?;
    settings.extend(parameters);
    Ok(settings)
}

/// Reads `-c name=value` and `--name=value`.
fn settings_in_options(options: &str) -> Result<Vec<(String, String)>, SqlError> {
    let mut settings = Vec::new();
    let mut words = split_options(options).into_iter();
    while let Some(word) = words.next() {
        let assignment = match word.strip_prefix("-c").or_else(|| word.strip_prefix("--")) {
            Some("") => words.next(),
            rest => rest.map(str::to_owned),
        };
        let Some((name, value)) = assignment.as_deref().and_then(|text| text.split_once('=')) else {
            let error = SqlError::new("42601", format!("invalid argument in `options`: {word}"));
            return Err(with_hint(error, "write -c name=value"));
        };
        settings.push((name.replace('-', "_"), value.to_owned()));
    }
    Ok(settings)
}

/// Splits at the spaces that have no backslash before them.
fn split_options(options: &str) -> Vec<String> {
    let mut words = Vec::new();
    let mut word = String::new();
    let mut characters = options.chars();
    while let Some(character) = characters.next() {
        match character {
            '\\' => word.extend(characters.next()),
            _ if character.is_ascii_whitespace() => words.push(mem::take(&mut word)),
            _ => word.push(character),
        }
    }
    words.push(word);
    words.retain(|word| !word.is_empty());
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn options_are_read_as_postgresql_reads_them() {
        let settings = settings_in_options(r" -c fresh=on  -cDateStyle=ISO,\ MDY --statement-timeout=5s").unwrap();
        let texts: Vec<String> = settings.iter().map(|(name, value)| format!("{name}: {value}")).collect();
        assert_eq!(texts, ["fresh: on", "DateStyle: ISO, MDY", "statement_timeout: 5s"]);
        for options in ["-c", "-c fresh", "fresh=on", "-d 5"] {
            assert_eq!(settings_in_options(options).unwrap_err().code, "42601", "{options}");
        }
    }

    #[test]
    fn a_later_version_and_its_extensions_are_declined() {
        let answer = |frame: &[u8]| {
            let mut wire = Wire::new(tokio::io::empty());
            let parameters = negotiate_version(&mut wire, BytesMut::from(frame)).map_err(|error| error.code)?;
            Ok::<_, &str>((parameters.len(), wire.output.to_vec()))
        };
        assert_eq!(answer(b"\0\0\0\x10\0\x03\0\0user\0a\0\0"), Ok((1, Vec::new())));
        assert_eq!(answer(b"\0\0\0\x10\0\x03\0\x02user\0a\0\0"), Ok((1, b"v\0\0\0\x0c\0\x03\0\0\0\0\0\0".to_vec())));
        let declined = b"v\0\0\0\x13\0\x03\0\0\0\0\0\x01_pq_.a\0".to_vec();
        assert_eq!(answer(b"\0\0\0\x12\0\x03\0\0_pq_.a\0b\0\0"), Ok((0, declined)));
        assert_eq!(answer(b"\0\0\0\x08\0\x02\0\0"), Err("0A000"));
    }
}
