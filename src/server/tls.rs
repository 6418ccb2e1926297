//! The certificate that an instance shows, and the authorities by which it checks those of others.

use std::path::Path;
use std::sync::Arc;

use parking_lot::RwLock;
use reqwest::Certificate;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{Error, ServerConfig};

use super::setting_file::{FileError, SettingFile, watch};
use crate::read::service::Peers;

const NO_CERTIFICATES: &str = "it must hold one or more whole certificates, in PEM";

pub struct Tls {
    acceptor: RwLock<TlsAcceptor>,
}

impl Tls {
    /// Reads `--tls-cert` and `--tls-key`, now and whenever they change.
    pub fn watch(certificate: &Path, key: &Path) -> Result<Arc<Self>, FileError> {
        let certificate = SettingFile::read("--tls-cert", certificate)?;
        let key = SettingFile::read("--tls-key", key)?;
        let tls = Arc::new(Self { acceptor: RwLock::new(acceptor_of(&certificate, &key)?) });
        let watched = tls.clone();
        watch(vec![certificate, key], move |files| {
            let acceptor = acceptor_of(&files[0], &files[1])?;
            *watched.acceptor.write() = acceptor;
            Ok(())
        });
        Ok(tls)
    }

    /// For one connection. It has no ALPN list.
    pub fn acceptor(&self) -> TlsAcceptor {
        self.acceptor.read().clone()
    }
}

fn acceptor_of(certificate: &SettingFile, key: &SettingFile) -> Result<TlsAcceptor, FileError> {
    let chain: Result<Vec<CertificateDer<'static>>, _> = CertificateDer::pem_slice_iter(&certificate.bytes).collect();
    let chain = chain.ok().filter(|chain| !chain.is_empty()).ok_or_else(|| certificate.error(NO_CERTIFICATES))?;
    let private_key = PrivateKeyDer::from_pem_slice(&key.bytes)
        .map_err(|_| key.error("it must hold a whole private key, in PEM and with no passphrase"))?;
    let config = ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, private_key));
    match config {
        Ok(config) => Ok(TlsAcceptor::from(Arc::new(config))),
        Err(Error::InconsistentKeys(_)) => {
            Err(key.error(format!("it is not the key of the first certificate in {}", certificate.place)))
        }
        Err(Error::InvalidCertificate(reason)) => {
            Err(certificate.error(format!("the first certificate is not valid X.509 of version 3: {reason:?}")))
        }
        Err(_) => Err(key.error("the key must be RSA of 2048 to 4096 bits, ECDSA on P-256 or P-384, or Ed25519")),
    }
}

/// Reads `--tls-ca` once.
pub fn read_authorities(path: &Path) -> Result<Vec<Certificate>, FileError> {
    authorities_in(&SettingFile::read("--tls-ca", path)?)
}

/// Has `peers` trust only the authorities in `--tls-ca`, now and whenever it changes.
pub fn watch_authorities(path: &Path, peers: Arc<Peers>) -> Result<(), FileError> {
    let file = SettingFile::read("--tls-ca", path)?;
    trust(&peers, &file)?;
    watch(vec![file], move |files| trust(&peers, &files[0]));
    Ok(())
}

fn trust(peers: &Peers, file: &SettingFile) -> Result<(), FileError> {
    peers.trust_only(authorities_in(file)?).map_err(|error| file.error(error.to_string()))
}

fn authorities_in(file: &SettingFile) -> Result<Vec<Certificate>, FileError> {
    let authorities = Certificate::from_pem_bundle(&file.bytes).ok();
    authorities.filter(|authorities| !authorities.is_empty()).ok_or_else(|| file.error(NO_CERTIFICATES))
}
