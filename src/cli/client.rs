//! How a command reaches a running instance.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{Method, RequestBuilder, Response, StatusCode, Url};

use super::exit::Exit;
use super::token::parse_token;
use crate::read::service::{detail_of, with_causes};
use crate::server::tls::read_authorities;

/// How many seconds to keep asking while a task restores.
const RETRIES: u32 = 30;

#[derive(Args)]
pub struct ClientFlags {
    /// Any instance of the application
    #[arg(long, env = "VIEWSTREAM_URL", default_value = "http://127.0.0.1:8080")]
    url: Url,
    /// The instance's --token, or one from its --access file
    #[arg(long, env = "VIEWSTREAM_TOKEN", hide_env_values = true, value_parser = parse_token)]
    token: Option<String>,
    /// For https: the authorities to trust, in PEM [default: the system's]
    #[arg(long, value_name = "FILE", env = "VIEWSTREAM_TLS_CA")]
    tls_ca: Option<PathBuf>,
}

impl ClientFlags {
    pub fn client(&self) -> Result<Client, Exit> {
        if !matches!(self.url.scheme(), "http" | "https") {
            return Err(Exit::Usage("--url must start with http:// or https://".to_owned()));
        }
        let mut builder = reqwest::Client::builder();
        if let Some(path) = &self.tls_ca {
            let authorities = read_authorities(path).map_err(|error| Exit::Usage(error.to_string()))?;
            builder = builder.tls_certs_only(authorities);
        }
        Ok(Client { http: builder.build()?, url: self.url.clone(), token: self.token.clone() })
    }
}

pub struct Client {
    http: reqwest::Client,
    url: Url,
    token: Option<String>,
}

impl Client {
    /// Gives the answer if it is a success, and asks again while it is 503.
    /// `path` has the parts after `/v1`, and `complete` adds the parameters or the body.
    pub async fn send(
        &self,
        method: Method,
        path: &[&str],
        complete: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<Response, Exit> {
        let mut retries = 0;
        loop {
            let request = complete(self.request(method.clone(), path));
            let response = request.send().await.map_err(|error| self.no_answer(error))?;
            if response.status().is_success() {
                return Ok(response);
            }
            if response.status() != StatusCode::SERVICE_UNAVAILABLE || retries == RETRIES {
                return Err(refusal(response).await);
            }
            retries += 1;
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }

    pub fn request(&self, method: Method, path: &[&str]) -> RequestBuilder {
        let request = self.http.request(method, self.url_of(path));
        match &self.token {
            Some(token) => request.bearer_auth(token),
            None => request,
        }
    }

    /// `Url` would drop a tab or a line feed from a part of a path, and give another row.
    fn url_of(&self, parts: &[&str]) -> Url {
        let mut path = format!("{}/v1", self.url.path().trim_end_matches('/'));
        for part in parts {
            path.push('/');
            path.extend(utf8_percent_encode(part, NON_ALPHANUMERIC));
        }
        let mut url = self.url.clone();
        url.set_path(&path);
        url
    }

    fn no_answer(&self, error: reqwest::Error) -> Exit {
        let origin = self.url.origin().ascii_serialization();
        if self.url.scheme() == "https" {
            let hint = "check --url, and give --tls-ca if the system does not trust the certificate's issuer";
            return Exit::Failure(format!("cannot reach {origin}: {}; {hint}", with_causes(error)));
        }
        Exit::Failure(format!("nothing answers at {origin}; is `viewstream run` listening there?"))
    }
}

/// For an answer that is no success.
pub async fn refusal(response: Response) -> Exit {
    let status = response.status();
    let detail = detail_of(&response.text().await.unwrap_or_default()).unwrap_or_else(|| status.to_string());
    match status {
        StatusCode::BAD_REQUEST => Exit::Usage(detail),
        StatusCode::UNAUTHORIZED => Exit::Failure("--token is missing or wrong".to_owned()),
        _ => Exit::Failure(detail),
    }
}
