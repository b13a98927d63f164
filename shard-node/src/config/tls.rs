//! The certificate under which the APIs are served, checked whenever it is read.

use std::path::{Path, PathBuf};
use std::sync::{Arc, PoisonError, RwLock};

use neurochain_files::{FileError, read_secret, read_text};
use rustls::ServerConfig;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;

use super::settings::TlsFiles;

/// A certificate chain and the key that belongs to it. Its clones share a reload.
#[derive(Clone, Debug)]
pub struct Tls {
    pub certificate_path: PathBuf,
    key_path: PathBuf,
    current: Arc<RwLock<Arc<CertifiedKey>>>,
}

impl Tls {
    pub(super) fn read(home: &Path, files: &TlsFiles) -> Result<Self, FileError> {
        let (certificate_path, key_path) = (home.join(&files.certificate), home.join(&files.key));
        let current = Arc::new(RwLock::new(read_pair(&certificate_path, &key_path)?));
        Ok(Self { certificate_path, key_path, current })
    }

    /// Reads both files again, for the connections to come. After an error nothing has changed.
    pub fn reload(&self) -> Result<(), FileError> {
        let renewed = read_pair(&self.certificate_path, &self.key_path)?;
        *self.current.write().unwrap_or_else(PoisonError::into_inner) = renewed;
        Ok(())
    }

    /// For a listener that speaks one ALPN protocol: `h2` for gRPC, `http/1.1` for HTTP.
    pub fn server_config(&self, protocol: &[u8]) -> Arc<ServerConfig> {
        let builder = ServerConfig::builder_with_provider(Arc::new(default_provider()));
        let builder = builder.with_safe_default_protocol_versions().expect("aws-lc-rs supports them");
        let mut config = builder.with_no_client_auth().with_cert_resolver(Arc::new(self.clone()));
        config.alpn_protocols = vec![protocol.into()];
        Arc::new(config)
    }
}

impl ResolvesServerCert for Tls {
    fn resolve(&self, _: ClientHello) -> Option<Arc<CertifiedKey>> {
        Some(self.current.read().unwrap_or_else(PoisonError::into_inner).clone())
    }
}

fn read_pair(chain_path: &Path, key_path: &Path) -> Result<Arc<CertifiedKey>, FileError> {
    let chain: Vec<_> = CertificateDer::pem_slice_iter(read_text(chain_path)?.as_bytes())
        .collect::<Result<_, _>>()
        .map_err(|cause| FileError::new(chain_path, cause))?;
    if chain.is_empty() {
        return Err(FileError::new(chain_path, "it holds no PEM certificate"));
    }
    let key = PrivateKeyDer::from_pem_slice(read_secret(key_path)?.as_bytes())
        .map_err(|_| FileError::new(key_path, "it holds no unencrypted PEM private key"))?;
    CertifiedKey::from_der(chain, key, &default_provider())
        .map(Arc::new)
        .map_err(|cause| FileError::new(key_path, format!("it cannot serve {}: {cause}", chain_path.display())))
}
