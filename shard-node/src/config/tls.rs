//! The certificate under which the APIs are served, checked when the settings are loaded.

use std::path::Path;
use std::sync::Arc;

use neurochain_files::{FileError, read_secret, read_text};
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::TlsFiles;

/// A certificate chain and the key that belongs to it.
#[derive(Clone, Debug)]
pub struct Tls(ServerConfig);

impl Tls {
    pub(super) fn read(home: &Path, files: &TlsFiles) -> Result<Self, FileError> {
        let (chain_path, key_path) = (home.join(&files.certificate), home.join(&files.key));
        let chain: Vec<_> = CertificateDer::pem_slice_iter(read_text(&chain_path)?.as_bytes())
            .collect::<Result<_, _>>()
            .map_err(|cause| FileError::new(&chain_path, cause))?;
        if chain.is_empty() {
            return Err(FileError::new(&chain_path, "it holds no PEM certificate"));
        }
        let key = PrivateKeyDer::from_pem_slice(read_secret(&key_path)?.as_bytes())
            .map_err(|_| FileError::new(&key_path, "it holds no unencrypted PEM private key"))?;
        ServerConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()))
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
            .map(Self)
            .map_err(|cause| FileError::new(&key_path, format!("it cannot serve {}: {cause}", chain_path.display())))
    }

    /// For a listener that speaks one ALPN protocol: `h2` for gRPC, `http/1.1` for HTTP.
    pub fn server_config(&self, protocol: &[u8]) -> Arc<ServerConfig> {
        let mut config = self.0.clone();
        config.alpn_protocols = vec![protocol.into()];
        Arc::new(config)
    }
}
