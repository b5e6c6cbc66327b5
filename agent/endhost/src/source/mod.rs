//! Where a long-lived sender gets paths and reservations, again and again as they expire.
//!
//! | Source | Paths | Reservations |
//! |---|---|---|
//! | [`TrustDomain`], for a network with one owner | minted from its keys | derived from its keys |
//! | [`Daemon`] | from upstream's SCION daemon | |
//! | [`PathFiles`] | from a folder of path files | |
//! | [`Granted`] | | from the files of `fulmar grant` |

mod daemon;
mod domain;
mod domain_file;
mod domain_keys;
mod files;
mod granted;
mod route;

use std::error::Error;

use fulmar_wire::{IsdAs, UnixTime};

use crate::{Path, Reservation};

pub use daemon::Daemon;
pub use domain::{DomainAs, DomainError, PeerAs, Standing, TrustDomain};
pub use domain_keys::DomainKeys;
pub use files::PathFiles;
pub use granted::{Granted, best};
pub use route::{Direction, Leg, Route};

/// Why a source has no answer for now. The caller keeps what it has, and asks again.
pub type SourceError = Box<dyn Error + Send + Sync>;

/// Knows paths from this host's AS.
pub trait PathSource: Send {
    /// Fresh paths to `to`, best first. It may block for a few seconds.
    ///
    /// A path that has the same [`Path::ases`] as an earlier one is its renewal.
    fn paths(&mut self, to: IsdAs, now: UnixTime) -> Result<Vec<Path>, SourceError>;
}

/// Holds reservations.
pub trait ReservationSource: Send {
    /// At most one reservation for each AS of `path`, active at `now`. It is cheap enough to call every second.
    ///
    /// Where there is a choice, it is the longest lasting of those that routers with skewed clocks also honour.
    fn reservations(&mut self, path: &Path, now: UnixTime) -> Result<Vec<Reservation>, SourceError>;
}
