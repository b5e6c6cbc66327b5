//! What a key server's certificate is checked against.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use fulmar_keys::file::{self, FileError};
use fulmar_keys::trc::roots_in_trc;
use fulmar_wire::{IsdAs, UnixTime};
use rustls::RootCertStore;
use rustls::client::verify_server_cert_signed_by_trust_anchor;
use rustls::pki_types::CertificateDer;
use rustls::server::ParsedCertificate;

use super::certificate::{FILE_LIMIT, blocks, invalid};
use super::tls::PROVIDER;
use super::{Distrust, Facts, Fingerprint, load_certificates};

/// SCION's chains have two. The limit bounds the signatures that a stranger can make us check.
const LONGEST_CHAIN: usize = 4;

/// One way to trust a key server.
#[derive(Clone, Debug)]
pub enum Anchor {
    /// Its public key is this one.
    Key(Fingerprint),
    /// One of these authorities has signed for it.
    Roots(Arc<RootCertStore>),
}

impl Anchor {
    /// Reads a PEM file of one or more authorities.
    pub fn load_ca(path: &Path) -> Result<Self, FileError> {
        Self::from_roots(path, load_certificates(path)?)
    }

    fn from_roots(path: &Path, roots: Vec<CertificateDer>) -> Result<Self, FileError> {
        let mut store = RootCertStore::empty();
        for root in roots {
            store.add(root).map_err(|error| invalid(path, "authority's certificate", error))?;
        }
        Ok(Self::Roots(Arc::new(store)))
    }

    /// Checks that `chain` is that of a key server of `isd_as`, under any of `anchors`.
    pub fn verify<'a>(
        anchors: impl IntoIterator<Item = &'a Self>,
        chain: &[CertificateDer],
        isd_as: IsdAs,
        now: UnixTime,
    ) -> Result<(), Distrust> {
        let (leaf, rest) = chain.split_first().filter(|_| chain.len() <= LONGEST_CHAIN).ok_or(Distrust::Malformed)?;
        let facts = Facts::of(leaf)?;
        if facts.isd_as != Some(isd_as) {
            return Err(Distrust::OtherAs(isd_as));
        }
        facts.check_dates(now)?;
        let parsed = ParsedCertificate::try_from(leaf).map_err(|_| Distrust::Malformed)?;
        let now = rustls::pki_types::UnixTime::since_unix_epoch(Duration::from_secs(now.as_secs()));
        let algorithms = PROVIDER.signature_verification_algorithms.all;
        // A key server that calls another must be fit to serve too, which no host's certificate is.
        let trusts = |anchor: &Self| match anchor {
            Self::Key(key) => *key == facts.key,
            Self::Roots(roots) => {
                verify_server_cert_signed_by_trust_anchor(&parsed, roots, rest, now, algorithms).is_ok()
            }
        };
        anchors.into_iter().any(trusts).then_some(()).ok_or(Distrust::Unknown)
    }
}

/// Reads a TRC in PEM or DER, and gives its ISD and its roots. Its signatures are not checked.
pub fn load_trc(path: &Path) -> Result<(u16, Anchor), FileError> {
    let roots = match roots_in_trc(&file::read_bytes(path, FILE_LIMIT)?) {
        None => blocks(path, "TRC")?.pop().and_then(|der| roots_in_trc(&der)),
        roots => roots,
    };
    let roots = roots.ok_or_else(|| invalid(path, "TRC", "it is not a signed TRC in PEM or DER"))?;
    let isd_as = roots.first().and_then(|root| Facts::of(root).ok()?.isd_as);
    let isd_as = isd_as.ok_or_else(|| invalid(path, "TRC", "it has no root certificate with an ISD-AS"))?;
    Ok((isd_as.isd(), Anchor::from_roots(path, roots.into_iter().map(Into::into).collect())?))
}
