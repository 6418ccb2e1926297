//! A client of Confluent's Schema Registry API.

use std::error::Error;
use std::io::Read;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use reqwest::blocking::{Client, RequestBuilder};
use reqwest::{Certificate, StatusCode, Url, header};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use uuid::Uuid;

use super::id::SchemaId;

const TIMEOUT: Duration = Duration::from_secs(5);
const MAX_ANSWER_BYTES: u64 = 16 << 20;
const MEDIA_TYPE: &str = "application/vnd.schemaregistry.v1+json";
/// The API's own codes for a subject, a version and a schema that do not exist.
const NOT_FOUND: std::ops::RangeInclusive<u32> = 40401..=40403;

/// Sorted by what the caller must do.
#[derive(Clone, Debug, thiserror::Error)]
pub enum RegistryError {
    /// Ask again.
    #[error("{0}")]
    Unavailable(String),
    /// Ask again for a while, since a replica can lag. After that, it is the record that is bad.
    #[error("{0}")]
    Unknown(String),
    /// Either a right is missing, or the registry hides that the id is unknown, as Redpanda's does.
    #[error("{0}")]
    Forbidden(String),
    /// Someone must correct a setting.
    #[error("{0}")]
    Refused(String),
}

pub type Result<T> = std::result::Result<T, RegistryError>;

#[derive(Deserialize)]
pub struct Registered {
    pub schema: String,
    /// Absent for Avro.
    #[serde(rename = "schemaType")]
    pub kind: Option<String>,
    pub references: Option<Vec<Reference>>,
    /// Starts with `:.context:`, unless it is in the default context.
    pub subject: Option<String>,
}

#[derive(Deserialize)]
pub struct Reference {
    pub name: String,
    pub subject: String,
    pub version: i64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ErrorBody {
    error_code: u32,
    message: String,
}

/// It holds a password, so it has no `Debug`.
pub struct Registry {
    client: Client,
    url: Url,
    credentials: Option<(String, String)>,
    /// From then on our settings are known to be right, so a refusal of them is trouble that can pass.
    has_answered: AtomicBool,
}

impl Registry {
    /// `authority` is the PEM of certificates to trust. No error quotes the URL, since that may hold a password.
    pub fn new(url: &str, credentials: Option<(&str, &str)>, authority: &[u8]) -> std::result::Result<Self, String> {
        let url = Url::parse(url).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        let mut url =
            url.ok_or("the schema registry's address must be one URL that starts with http:// or https://")?;
        if url.path().contains('@') || url.query().or(url.fragment()).is_some() {
            return Err(
                "the schema registry's URL has `?`, `#` or a stray `@`; give a password in --schema-registry-auth"
                    .to_owned(),
            );
        }
        let decoded = |text| percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned();
        let credentials = credentials.map(|(user, password)| (user.to_owned(), password.to_owned()));
        let credentials = credentials.or(url.password().map(|password| (decoded(url.username()), decoded(password))));
        // These fail only for a URL with no host, and an HTTP URL has one.
        _ = url.set_username("");
        _ = url.set_password(None);
        let trusted =
            Certificate::from_pem_bundle(authority).ok().filter(|found| found.is_empty() == authority.is_empty());
        let trusted = trusted.ok_or("the schema registry's CA file is not a PEM file of certificates")?;
        let client = Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none()).timeout(TIMEOUT);
        let client = client.tls_certs_merge(trusted).build().map_err(|error| cause(&error))?;
        Ok(Self { client, url, credentials, has_answered: AtomicBool::new(false) })
    }

    /// `subject` is that of the records that name the id.
    pub fn by_id(&self, id: SchemaId, subject: &str) -> Result<Option<Registered>> {
        match id {
            SchemaId::Number(number) => self.by_number(number, subject),
            SchemaId::Guid(guid) => self.by_guid(guid, subject),
        }
    }

    fn by_number(&self, number: u32, subject: &str) -> Result<Option<Registered>> {
        // Registries count in signed numbers, and answer a larger one as they do a wrong URL.
        let Ok(number) = i32::try_from(number) else { return Ok(None) };
        let doing = format!("get schema {number}");
        let request = || self.client.get(self.url_of(&["schemas", "ids", &number.to_string()]));
        // The subject tells the registry which context's number it is.
        match self.ask(&doing, request().query(&[("subject", subject)])) {
            // The writer may name its subjects after its records instead of its topic.
            Ok(None) | Err(RegistryError::Forbidden(_)) => self.ask(&doing, request()),
            answer => answer,
        }
    }

    fn by_guid(&self, guid: Uuid, subject: &str) -> Result<Option<Registered>> {
        let doing = format!("get schema {guid}");
        let request = self.client.get(self.url_of(&["schemas", "guids", &guid.to_string()]));
        let (status, body) = self.send(&doing, request)?;
        match self.read_answer(&doing, status, &body) {
            // A registry without GUIDs answers as for a wrong URL, and one stray record must not stop its partition.
            Err(_) if status == StatusCode::NOT_FOUND && self.by_subject(subject, "latest").is_ok() => Err(
                RegistryError::Unknown(format!("its schema's id is the GUID {guid}, and the registry has no GUIDs")),
            ),
            answer => answer,
        }
    }

    pub fn by_subject(&self, subject: &str, version: &str) -> Result<Option<Registered>> {
        let url = self.url_of(&["subjects", subject, "versions", version]);
        // Records outlive the soft deletion of a schema that theirs refers to.
        self.ask(
            &format!("get the schema of {subject}"),
            self.client.get(url).query(&[("deleted", version != "latest")]),
        )
    }

    /// Gives an Avro schema's id, which is the same every time.
    pub fn register(&self, subject: &str, schema: &str) -> Result<u32> {
        #[derive(Deserialize)]
        struct Answer {
            id: u32,
        }
        let request =
            self.client.post(self.url_of(&["subjects", subject, "versions"])).header(header::CONTENT_TYPE, MEDIA_TYPE);
        let doing = format!("register the schema of {subject}");
        let answer: Option<Answer> = self.ask(&doing, request.json(&serde_json::json!({"schema": schema})))?;
        answer.map(|answer| answer.id).ok_or_else(|| RegistryError::Refused(self.failure(&doing, "it was not found")))
    }

    fn url_of(&self, path: &[&str]) -> Url {
        let mut url = self.url.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(path);
        }
        url
    }

    fn failure(&self, doing: &str, why: &str) -> String {
        format!("cannot {doing} at the schema registry {}: {:.600}", self.url, why.replace(char::is_control, " "))
    }

    fn access_denied(&self, doing: &str, why: &str) -> RegistryError {
        let failure = self.failure(doing, why);
        if self.has_answered.load(Ordering::Relaxed) {
            RegistryError::Unavailable(failure)
        } else {
            RegistryError::Refused(failure)
        }
    }

    fn ask<T: DeserializeOwned>(&self, doing: &str, request: RequestBuilder) -> Result<Option<T>> {
        let (status, body) = self.send(doing, request)?;
        self.read_answer(doing, status, &body)
    }

    fn send(&self, doing: &str, mut request: RequestBuilder) -> Result<(StatusCode, Vec<u8>)> {
        let unavailable = |why: &str| RegistryError::Unavailable(self.failure(doing, why));
        if let Some((user, password)) = &self.credentials {
            request = request.basic_auth(user, Some(password));
        }
        let response = match request.send() {
            Ok(response) => response,
            Err(error) if is_untrusted(&error) => {
                let why = format!(
                    "its certificate is not trusted; check --schema-registry-ca and the host's name ({})",
                    cause(&error)
                );
                return Err(self.access_denied(doing, &why));
            }
            Err(error) => return Err(unavailable(&cause(&error))),
        };
        let status = response.status();
        let mut body = Vec::new();
        response.take(MAX_ANSWER_BYTES).read_to_end(&mut body).map_err(|error| unavailable(&cause(&error)))?;
        if body.len() as u64 == MAX_ANSWER_BYTES {
            let why = format!("the answer has more than {} MiB", MAX_ANSWER_BYTES >> 20);
            return Err(RegistryError::Unknown(self.failure(doing, &why)));
        }
        Ok((status, body))
    }

    /// `None` only if the registry itself says that there is no such thing: any proxy can answer 404.
    fn read_answer<T: DeserializeOwned>(&self, doing: &str, status: StatusCode, body: &[u8]) -> Result<Option<T>> {
        let unavailable = |why: &str| RegistryError::Unavailable(self.failure(doing, why));
        let refused = |why: &str| RegistryError::Refused(self.failure(doing, why));
        if status.is_success() {
            self.has_answered.store(true, Ordering::Relaxed);
            return serde_json::from_slice(body)
                .map_err(|_| unavailable("the answer is not a registry's; check the URL"));
        }
        let ErrorBody { error_code, message } = serde_json::from_slice(body).unwrap_or_default();
        Err(match status {
            StatusCode::NOT_FOUND if NOT_FOUND.contains(&error_code) => return Ok(None),
            StatusCode::NOT_FOUND => unavailable(&format!("{status}; check the URL's path")),
            StatusCode::UNAUTHORIZED => {
                self.access_denied(doing, &format!("{status}; check the user and the password"))
            }
            StatusCode::FORBIDDEN => {
                RegistryError::Forbidden(self.failure(doing, &format!("{status}; check the user's rights")))
            }
            StatusCode::CONFLICT => refused(&format!(
                "it is incompatible with the subject's earlier schema; change the view's columns, or its `topic` ({message})"
            )),
            StatusCode::UNPROCESSABLE_ENTITY => refused(&message),
            _ => unavailable(format!("{status} {message}").trim_end()),
        })
    }
}

fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| error.source())
}

fn is_untrusted(error: &reqwest::Error) -> bool {
    /// OpenSSL's `SSL_R_CERTIFICATE_VERIFY_FAILED`.
    const VERIFY_FAILED: i32 = 134;
    let of_openssl = causes(error).filter_map(|cause| cause.downcast_ref::<openssl::error::ErrorStack>());
    of_openssl.flat_map(|stack| stack.errors()).any(|error| error.reason_code() == VERIFY_FAILED)
}

fn cause(error: &(dyn Error + 'static)) -> String {
    causes(error).last().unwrap_or(error).to_string()
}
