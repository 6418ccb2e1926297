//! SCRAM-SHA-256 (RFC 5802 and 7677), where the password may be any token.
//!
//! All tokens share one salt, so that the client's one proof can be tried against each. pgwire's own exchange
//! must be told the password before it begins, so only its hashing of passwords is used.

use std::collections::HashMap;
use std::sync::Arc;
use std::{array, mem};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use pgwire::api::auth::sasl::scram::{SCRAM_ITERATIONS, gen_salted_password, random_nonce};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;
use tokio::sync::Mutex;

use crate::read::sql::SqlError;

pub const MECHANISM: &str = "SCRAM-SHA-256";

type Hash = [u8; 32];

/// What checks proofs of one password.
struct Keys {
    stored: Hash,
    server: Hash,
}

impl Keys {
    fn derive(password: &str, salt: &[u8]) -> Self {
        let salted = gen_salted_password(password, salt, SCRAM_ITERATIONS);
        Self { stored: Sha256::digest(hmac(&salted, b"Client Key")).into(), server: hmac(&salted, b"Server Key") }
    }
}

/// RFC 2104, for a key that is no longer than SHA-256's block.
fn hmac(key: &[u8], message: &[u8]) -> Hash {
    let padded = |pad: u8| -> [u8; 64] { array::from_fn(|index| key.get(index).unwrap_or(&0) ^ pad) };
    let inner = Sha256::new().chain_update(padded(0x36)).chain_update(message).finalize();
    Sha256::new().chain_update(padded(0x5c)).chain_update(inner).finalize().into()
}

fn malformed(reason: &str) -> SqlError {
    SqlError::new("08P01", format!("malformed SCRAM message: {reason}"))
}

/// An exchange that waits for the client's proof.
pub struct Challenge {
    header: String,
    client_first: String,
    nonce: String,
    pub server_first: String,
}

impl Challenge {
    fn new(message: &[u8], salt: &[u8], server_nonce: &str) -> Result<Self, SqlError> {
        let message = str::from_utf8(message).map_err(|_| malformed("it is not UTF-8"))?;
        let Some((header @ ("n,," | "y,,"), client_first)) = message.split_at_checked(3) else {
            return Err(malformed("channel binding and authorization identities are not supported"));
        };
        let mut attributes = client_first.split(',');
        let user = attributes.next().and_then(|user| user.strip_prefix("n="));
        let client_nonce = attributes.next().and_then(|nonce| nonce.strip_prefix("r="));
        let (Some(_), Some(client_nonce)) = (user, client_nonce) else {
            return Err(malformed("expected a user and a nonce"));
        };
        let nonce = format!("{client_nonce}{server_nonce}");
        let server_first = format!("r={nonce},s={},i={SCRAM_ITERATIONS}", STANDARD.encode(salt));
        Ok(Self { header: header.to_owned(), client_first: client_first.to_owned(), nonce, server_first })
    }

    pub fn read_proof(&self, message: &[u8]) -> Result<Proof, SqlError> {
        let message = str::from_utf8(message).map_err(|_| malformed("it is not UTF-8"))?;
        let (client_final, proof) = message.rsplit_once(",p=").ok_or_else(|| malformed("it has no proof"))?;
        let expected = [format!("c={}", STANDARD.encode(&self.header)), format!("r={}", self.nonce)];
        if !client_final.split(',').take(2).eq(expected.iter().map(String::as_str)) {
            return Err(malformed("its channel binding or its nonce does not match"));
        }
        let value = STANDARD.decode(proof).ok().and_then(|bytes| Hash::try_from(bytes).ok());
        let value = value.ok_or_else(|| malformed("its proof is not 32 bytes in base64"))?;
        Ok(Proof { value, signed: format!("{},{},{client_final}", self.client_first, self.server_first) })
    }
}

pub struct Proof {
    value: Hash,
    /// The RFC's AuthMessage.
    signed: String,
}

impl Proof {
    /// The server's last message, if the client knows the password of `keys`.
    fn check(&self, keys: &Keys) -> Option<String> {
        let signature = hmac(&keys.stored, self.signed.as_bytes());
        let client_key: Hash = array::from_fn(|index| self.value[index] ^ signature[index]);
        let stored: Hash = Sha256::digest(client_key).into();
        if !bool::from(stored[..].ct_eq(&keys.stored[..])) {
            return None;
        }
        Some(format!("v={}", STANDARD.encode(hmac(&keys.server, self.signed.as_bytes()))))
    }
}

pub struct Verified {
    pub token: Arc<str>,
    pub server_final: String,
}

pub struct Scram {
    salt: Vec<u8>,
    /// By token. Deriving them takes milliseconds each.
    keys: Arc<Mutex<HashMap<Arc<str>, Keys>>>,
}

impl Default for Scram {
    fn default() -> Self {
        Self { salt: random_nonce().into_bytes(), keys: Arc::default() }
    }
}

impl Scram {
    pub fn challenge(&self, client_first: &[u8]) -> Result<Challenge, SqlError> {
        Challenge::new(client_first, &self.salt, &random_nonce())
    }

    /// Finds the one of `tokens` that the client has proved.
    pub async fn verify(&self, proof: Proof, tokens: Vec<Arc<str>>) -> Option<Verified> {
        let salt = self.salt.clone();
        // Taken first, so that a crowd of clients needs only one thread.
        let mut cache = self.keys.clone().lock_owned().await;
        let search = tokio::task::spawn_blocking(move || {
            let mut known = mem::take(&mut *cache);
            let mut verified = None;
            for token in tokens {
                let keys = known.remove(&token).unwrap_or_else(|| Keys::derive(&token, &salt));
                if let Some(server_final) = proof.check(&keys) {
                    verified = Some(Verified { token: token.clone(), server_final });
                }
                cache.insert(token, keys);
            }
            verified
        });
        search.await.ok().flatten()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    // The example in RFC 7677, whose password is "pencil".
    const SALT: &str = "W22ZaJ0SNY7soEsUEjb6gQ==";
    const CLIENT_FIRST: &str = "n,,n=user,r=rOprNGfwEbeRWgbNEkqO";
    const SERVER_NONCE: &str = "%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0";
    const CLIENT_FINAL: &str =
        "c=biws,r=rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0,p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ=";
    const SERVER_FINAL: &str = "v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=";

    #[tokio::test]
    async fn a_proof_finds_its_token_until_that_is_revoked() {
        let scram = Scram { salt: STANDARD.decode(SALT).unwrap(), keys: Arc::default() };
        let challenge = Challenge::new(CLIENT_FIRST.as_bytes(), &scram.salt, SERVER_NONCE).unwrap();
        let proof = || challenge.read_proof(CLIENT_FINAL.as_bytes()).unwrap();
        let verified = scram.verify(proof(), vec!["pen".into(), "pencil".into(), "ink".into()]).await.unwrap();
        assert_eq!((&*verified.token, verified.server_final.as_str()), ("pencil", SERVER_FINAL));
        assert!(scram.verify(proof(), vec!["pen".into()]).await.is_none());
    }

    #[test]
    fn a_proof_from_another_exchange_is_refused() {
        let challenge = Scram::default().challenge(CLIENT_FIRST.as_bytes()).unwrap();
        assert!(challenge.read_proof(CLIENT_FINAL.as_bytes()).is_err());
    }

    #[test]
    fn a_malformed_first_message_is_refused() {
        for message in ["", "n,,", "n,,r=a", "p=tls-server-end-point,,n=,r=a", "n,a=b,n=,r=a", "n,é"] {
            assert!(Scram::default().challenge(message.as_bytes()).is_err(), "{message}");
        }
    }
}
