//! Mutual TLS 1.3 with raw ML-DSA-65 keys and X25519MLKEM768, and nothing weaker.
//!
//! Any key may connect. The handshake proves which key it is, and the mesh decides what it gets. A key that is
//! followed by an endorsement counts as the key that endorsed it.

use std::sync::Arc;

use aws_lc_rs::signature::{ML_DSA_65_SIGNING, PqdsaKeyPair};
use neurochain_shared::{Hash, PUBLIC_KEY_BYTES, SecretKey, decode, encode};
use quinn::crypto::rustls::{QuicClientConfig, QuicServerConfig};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{AlwaysResolvesClientRawPublicKeys, Resumption};
use rustls::crypto::{CryptoProvider, WebPkiSupportedAlgorithms, aws_lc_rs as provider};
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer, ServerName, UnixTime, alg_id};
use rustls::server::AlwaysResolvesServerRawPublicKeys;
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::sign::{CertifiedKey, public_key_to_spki};
use rustls::version::TLS13;
use rustls::{CertificateError, DigitallySignedStruct, DistinguishedName, Error, PeerIncompatible, SignatureScheme};

use super::endorsement::Endorsement;

/// It never changes: the hello carries the version, so that a mismatch can be named.
const ALPN: &[u8] = b"neurochain";
const SUPPORTED: &str = "aws-lc-rs supports TLS 1.3 with ML-DSA-65 over QUIC";

pub fn configs(key: &SecretKey, endorsement: Option<&Endorsement>) -> (QuicClientConfig, QuicServerConfig) {
    let kx_groups = vec![provider::kx_group::X25519MLKEM768];
    let provider = Arc::new(CryptoProvider { kx_groups, ..provider::default_provider() });
    let verifier = Arc::new(AnyMlDsaKey(provider.signature_verification_algorithms));

    let pair = PqdsaKeyPair::from_seed(&ML_DSA_65_SIGNING, key.seed()).expect(SUPPORTED);
    let document = pair.to_pkcs8v1().expect(SUPPORTED);
    let private = PrivatePkcs8KeyDer::from(document.as_ref().to_vec());
    let signer = provider.key_provider.load_private_key(private.into()).expect(SUPPORTED);
    let public = public_key_to_spki(&alg_id::ML_DSA_65, key.public_key().as_bytes());
    let chain = [public.to_vec()].into_iter().chain(endorsement.map(encode));
    let identity = Arc::new(CertifiedKey::new(chain.map(Into::into).collect(), signer));

    let mut client = rustls::ClientConfig::builder_with_provider(provider.clone())
        .with_protocol_versions(&[&TLS13])
        .expect(SUPPORTED)
        .dangerous()
        .with_custom_certificate_verifier(verifier.clone())
        .with_client_cert_resolver(Arc::new(AlwaysResolvesClientRawPublicKeys::new(identity.clone())));
    client.alpn_protocols = vec![ALPN.into()];
    client.enable_sni = false;
    // Every connection proves its key anew.
    client.resumption = Resumption::disabled();

    let mut server = rustls::ServerConfig::builder_with_provider(provider)
        .with_protocol_versions(&[&TLS13])
        .expect(SUPPORTED)
        .with_client_cert_verifier(verifier)
        .with_cert_resolver(Arc::new(AlwaysResolvesServerRawPublicKeys::new(identity)));
    server.alpn_protocols = vec![ALPN.into()];
    server.send_tls13_tickets = 0;

    (client.try_into().expect(SUPPORTED), server.try_into().expect(SUPPORTED))
}

/// The hash of the key that the other side proved, or of the key that endorsed that one.
pub fn peer_key(connection: &quinn::Connection) -> Option<Hash> {
    let chain = connection.peer_identity()?.downcast::<Vec<CertificateDer>>().ok()?;
    let proved = key_hash(chain.first()?).ok()?;
    let Some(endorsement) = chain.get(1) else { return Some(proved) };
    decode::<Endorsement>(endorsement).ok().filter(|by| by.is_for(proved)).map(|by| by.key.hash())
}

/// Takes only the one encoding of an ML-DSA-65 key, so the key that signed is the key that is hashed.
fn key_hash(presented: &[u8]) -> Result<Hash, Error> {
    let key = presented.last_chunk::<PUBLIC_KEY_BYTES>();
    let key = key.filter(|key| *public_key_to_spki(&alg_id::ML_DSA_65, key) == *presented);
    key.map(|key| Hash::of(key)).ok_or(CertificateError::BadEncoding.into())
}

#[derive(Debug)]
struct AnyMlDsaKey(WebPkiSupportedAlgorithms);

/// The methods that rustls asks of both verifiers.
macro_rules! signature_checks {
    () => {
        fn verify_tls12_signature(
            &self,
            _: &[u8],
            _: &CertificateDer<'_>,
            _: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            Err(PeerIncompatible::Tls13RequiredForQuic.into())
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            key: &CertificateDer<'_>,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            rustls::crypto::verify_tls13_signature_with_raw_key(message, &key.as_ref().into(), signature, &self.0)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            vec![SignatureScheme::ML_DSA_65]
        }

        fn requires_raw_public_keys(&self) -> bool {
            true
        }
    };
}

impl ServerCertVerifier for AnyMlDsaKey {
    fn verify_server_cert(
        &self,
        key: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        key_hash(key).map(|_| ServerCertVerified::assertion())
    }

    signature_checks!();
}

impl ClientCertVerifier for AnyMlDsaKey {
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        key: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        key_hash(key).map(|_| ClientCertVerified::assertion())
    }

    signature_checks!();
}
