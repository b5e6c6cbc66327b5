//! TLS 1.3 in which an ISD-AS takes the place of a host name.

use std::io;
use std::net::{IpAddr, Ipv4Addr};
use std::path::Path;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, SystemTime};

use fulmar_wire::{ClockOffset, IsdAs, UnixTime};
use hyper_util::rt::TokioIo;
use rustls::client::Resumption;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, verify_tls13_signature};
use rustls::pki_types::{self, CertificateDer, ServerName};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::sign::SingleCertAndKey;
use rustls::version::TLS13;
use rustls::{ClientConfig, DigitallySignedStruct, DistinguishedName, Error, ServerConfig, SignatureScheme};
use tokio::net::{TcpSocket, TcpStream, lookup_host};
use tokio_rustls::{TlsAcceptor, TlsConnector};
use tonic::transport::{Channel, Endpoint};

use super::{Anchor, Identity, TrustError};

#[allow(deprecated, reason = "it lacks post-quantum key exchange, but is the one that tonic already builds")]
pub(super) static PROVIDER: LazyLock<Arc<CryptoProvider>> =
    LazyLock::new(|| Arc::new(rustls::crypto::ring::default_provider()));

const HTTP2: &[u8] = b"h2";
/// For TCP's handshake and TLS's together.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// Makes connections to the key servers of one AS.
#[derive(Clone)]
pub struct Connector(TlsConnector);

impl Connector {
    /// Trusts the authorities in `ca` for `server_as`, and shows a certificate and its key if there are any.
    pub fn load(
        ca: &Path,
        identity: Option<(&Path, &Path)>,
        server_as: IsdAs,
        offset: ClockOffset,
    ) -> Result<Self, TrustError> {
        let identity = identity.map(|(certificate, key)| Identity::load(certificate, key)).transpose()?;
        Ok(Self::new(vec![Anchor::load_ca(ca)?], identity.as_ref(), server_as, offset))
    }

    /// The same from what is already read.
    pub fn new(anchors: Vec<Anchor>, identity: Option<&Identity>, server_as: IsdAs, offset: ClockOffset) -> Self {
        let builder = ClientConfig::builder_with_provider(Arc::clone(&PROVIDER))
            .with_protocol_versions(&[&TLS13])
            .expect("ring has TLS 1.3")
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(KeyServerOf { anchors, server_as, offset }));
        let mut config = match identity {
            Some(identity) => builder.with_client_cert_resolver(resolver(identity)),
            None => builder.with_no_client_auth(),
        };
        config.alpn_protocols = vec![HTTP2.to_vec()];
        // A resumed session would not look at the certificate's dates again.
        config.resumption = Resumption::disabled();
        Self(Arc::new(config).into())
    }

    /// A gRPC channel to `host:port`, which connects when it is used and again after a failure. It needs a runtime.
    pub fn channel(&self, address: &str) -> Result<Channel, tonic::transport::Error> {
        self.channel_from(address, None)
    }

    /// The same, from the address `local` if the server has an address of that family.
    pub fn channel_from(&self, address: &str, local: Option<IpAddr>) -> Result<Channel, tonic::transport::Error> {
        let endpoint = Endpoint::from_shared(format!("http://{address}"))?.connect_timeout(CONNECT_TIMEOUT);
        let (tls, address) = (self.0.clone(), address.to_owned());
        Ok(endpoint.connect_with_connector_lazy(tower::service_fn(move |_| {
            let (tls, address) = (tls.clone(), address.clone());
            async move {
                let stream = connect(&address, local).await?;
                stream.set_nodelay(true)?;
                let unused_name = ServerName::from(IpAddr::from(Ipv4Addr::UNSPECIFIED));
                io::Result::Ok(TokioIo::new(tls.connect(unused_name, stream).await?))
            }
        })))
    }
}

async fn connect(address: &str, local: Option<IpAddr>) -> io::Result<TcpStream> {
    let remotes: Vec<_> = lookup_host(address).await?.collect();
    let pair = local.and_then(|local| Some((local, *remotes.iter().find(|it| it.is_ipv4() == local.is_ipv4())?)));
    let Some((local, remote)) = pair else { return TcpStream::connect(&remotes[..]).await };
    let socket = if local.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.bind((local, 0).into())?;
    socket.connect(remote).await
}

/// The server's end. It proves only that a caller holds the key of its certificate, if it shows one: the server then
/// judges the chain, and can tell the caller why it is refused.
pub fn acceptor(identity: &Identity) -> TlsAcceptor {
    let mut config = ServerConfig::builder_with_provider(Arc::clone(&PROVIDER))
        .with_protocol_versions(&[&TLS13])
        .expect("ring has TLS 1.3")
        .with_client_cert_verifier(Arc::new(HoldsItsKey))
        .with_cert_resolver(resolver(identity));
    config.alpn_protocols = vec![HTTP2.to_vec()];
    config.send_tls13_tickets = 0;
    Arc::new(config).into()
}

fn resolver(identity: &Identity) -> Arc<SingleCertAndKey> {
    Arc::new(Arc::clone(&identity.key).into())
}

/// The methods that both of rustls's verifier traits have.
macro_rules! signature_checks {
    () => {
        fn verify_tls12_signature(
            &self,
            _: &[u8],
            _: &CertificateDer,
            _: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            Err(Error::General("TLS 1.2 is not offered".into()))
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            certificate: &CertificateDer,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            verify_tls13_signature(message, certificate, signature, &PROVIDER.signature_verification_algorithms)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            PROVIDER.signature_verification_algorithms.supported_schemes()
        }
    };
}

#[derive(Debug)]
struct KeyServerOf {
    anchors: Vec<Anchor>,
    server_as: IsdAs,
    offset: ClockOffset,
}

impl ServerCertVerifier for KeyServerOf {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer,
        rest: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: pki_types::UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let chain: Vec<_> = [leaf].into_iter().chain(rest).map(|der| CertificateDer::from(&der[..])).collect();
        Anchor::verify(&self.anchors, &chain, self.server_as, UnixTime::from(SystemTime::now()) + self.offset)
            .map(|()| ServerCertVerified::assertion())
            .map_err(|distrust| Error::Other(rustls::OtherError(Arc::new(distrust))))
    }

    signature_checks!();
}

#[derive(Debug)]
struct HoldsItsKey;

impl ClientCertVerifier for HoldsItsKey {
    fn client_auth_mandatory(&self) -> bool {
        false
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: pki_types::UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        Ok(ClientCertVerified::assertion())
    }

    signature_checks!();
}
