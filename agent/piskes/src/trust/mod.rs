//! Who is at the other end of a connection: certificates, the rules that trust them, and TLS 1.3.

mod anchor;
mod certificate;
mod issue;
mod tls;

use fulmar_keys::file::FileError;
use fulmar_wire::{IsdAs, UnixTime};

pub use anchor::{Anchor, load_trc};
pub use certificate::{Facts, Fingerprint, Identity, load_certificates};
pub use issue::{Authority, PrivateKey, to_pem};
pub use tls::{Connector, acceptor};

/// A certificate or key could not be read or made.
#[derive(Debug, thiserror::Error)]
pub enum TrustError {
    /// A file is missing or wrong.
    #[error(transparent)]
    File(#[from] FileError),
    /// A certificate or key could not be made.
    #[error("cannot make a certificate: {0}")]
    Issue(#[from] rcgen::Error),
}

/// Why a certificate is not accepted.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Distrust {
    /// It is not X.509, or its ISD-AS is malformed or given twice.
    #[error("the certificate is malformed")]
    Malformed,
    /// Its time is over.
    #[error("the certificate expired at {0}")]
    Expired(UnixTime),
    /// Its time has not come.
    #[error("the certificate is not valid before {0}")]
    Early(UnixTime),
    /// It is good for something else.
    #[error("the certificate is not that of a key server of {0}")]
    OtherAs(IsdAs),
    /// No rule trusts it.
    #[error("the certificate is unknown here")]
    Unknown,
}
