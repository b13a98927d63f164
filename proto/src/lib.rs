//! The messages and gRPC services of package `neurochain.v1`.

mod size;

pub use size::decoded_list_bytes;

include!(concat!(env!("OUT_DIR"), "/neurochain.v1.rs"));

/// The .proto files in compiled form, for gRPC reflection.
pub const FILE_DESCRIPTOR_SET: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));

/// A channel to an `http://` or `https://` URL, which connects on first use and again after a failure.
/// An https server must have a certificate that the system trusts. Call this inside a tokio runtime.
#[cfg(feature = "grpc")]
pub fn connect(url: &str) -> Result<tonic::transport::Channel, tonic::transport::Error> {
    use std::time::Duration;

    use tonic::transport::{ClientTlsConfig, Endpoint};

    const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
    // A stream to a peer that died without a word ends after these two together.
    const PING_INTERVAL: Duration = Duration::from_secs(5);
    const PING_TIMEOUT: Duration = Duration::from_secs(10);

    let mut endpoint = Endpoint::from_shared(url.to_owned())?
        .connect_timeout(CONNECT_TIMEOUT)
        .http2_keep_alive_interval(PING_INTERVAL)
        .keep_alive_timeout(PING_TIMEOUT);
    if endpoint.uri().scheme_str() == Some("https") {
        endpoint = endpoint.tls_config(ClientTlsConfig::new().with_native_roots())?;
    }
    Ok(endpoint.connect_lazy())
}
