//! TLS with raw public keys. The handshake proves that the other end has its key, and the link then checks whose that is.

use std::sync::Arc;

use quinn::crypto::rustls::{QuicClientConfig, QuicServerConfig};
use rustls::client::AlwaysResolvesClientRawPublicKeys;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer, ServerName, UnixTime};
use rustls::server::AlwaysResolvesServerRawPublicKeys;
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::sign::CertifiedKey;
use rustls::{DigitallySignedStruct, DistinguishedName, Error, SignatureScheme};

use crate::{Identity, PublicKey};

/// The version of all that relays send each other.
const PROTOCOL: &[u8] = b"fulmar-overlay/1";
/// What comes before the 32 bytes of an Ed25519 key, by RFC 8410.
const PUBLIC_PREFIX: [u8; 12] = [0x30, 0x2a, 0x30, 5, 6, 3, 0x2b, 0x65, 0x70, 3, 0x21, 0];
const SECRET_PREFIX: [u8; 16] = [0x30, 0x2e, 2, 1, 0, 0x30, 5, 6, 3, 0x2b, 0x65, 0x70, 4, 0x22, 4, 0x20];

#[allow(deprecated, reason = "it lacks post-quantum key exchange, but is the one that tonic already builds")]
fn provider() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

fn raw(key: &PublicKey) -> CertificateDer<'static> {
    [&PUBLIC_PREFIX[..], key.0.as_bytes()].concat().into()
}

pub fn is_from(connection: &quinn::Connection, key: &PublicKey) -> bool {
    connection.peer_identity().is_some_and(|chain| chain.downcast_ref() == Some(&vec![raw(key)]))
}

pub fn configs(
    identity: &Identity,
) -> Result<(quinn::ClientConfig, quinn::ServerConfig), Box<dyn std::error::Error + Send + Sync>> {
    let provider = Arc::new(provider());
    let secret = PrivatePkcs8KeyDer::from([&SECRET_PREFIX[..], identity.key().as_bytes()].concat());
    let key = Arc::new(CertifiedKey::new(
        vec![raw(&identity.public())],
        provider.key_provider.load_private_key(secret.into())?,
    ));

    let client =
        rustls::ClientConfig::builder_with_provider(Arc::clone(&provider)).with_safe_default_protocol_versions()?;
    let client = client.dangerous().with_custom_certificate_verifier(Arc::new(AnyKey));
    let mut client =
        client.with_client_cert_resolver(Arc::new(AlwaysResolvesClientRawPublicKeys::new(Arc::clone(&key))));
    let server = rustls::ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let mut server = server
        .with_client_cert_verifier(Arc::new(AnyKey))
        .with_cert_resolver(Arc::new(AlwaysResolvesServerRawPublicKeys::new(key)));
    (client.alpn_protocols, server.alpn_protocols, server.send_tls13_tickets) =
        (vec![PROTOCOL.into()], vec![PROTOCOL.into()], 0);
    let (client, server) = (QuicClientConfig::try_from(client)?, QuicServerConfig::try_from(server)?);
    Ok((quinn::ClientConfig::new(Arc::new(client)), quinn::ServerConfig::with_crypto(Arc::new(server))))
}

#[derive(Debug)]
struct AnyKey;

/// What the two verifiers have in common.
macro_rules! verify_possession {
    () => {
        fn verify_tls12_signature(
            &self,
            _: &[u8],
            _: &CertificateDer<'_>,
            _: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            Err(Error::General("QUIC has no TLS 1.2".into()))
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            key: &CertificateDer<'_>,
            signed: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            let algorithms = provider().signature_verification_algorithms;
            rustls::crypto::verify_tls13_signature_with_raw_key(message, &key.as_ref().into(), signed, &algorithms)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            vec![SignatureScheme::ED25519]
        }

        fn requires_raw_public_keys(&self) -> bool {
            true
        }
    };
}

impl ServerCertVerifier for AnyKey {
    verify_possession!();

    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        Ok(ServerCertVerified::assertion())
    }
}

impl ClientCertVerifier for AnyKey {
    verify_possession!();

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        Ok(ClientCertVerified::assertion())
    }
}
