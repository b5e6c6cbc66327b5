//! Why a reservation is not granted.

use std::time::Duration;

use fulmar_keys::file::FileError;
use fulmar_wire::{Bandwidth, InterfaceId, UnixTime};

use crate::{Direction, MAX_GRANTS};

/// A reservation was not granted, and nothing was changed.
#[derive(Debug, thiserror::Error)]
pub enum GrantError {
    /// No packet leaves by the interface through which it came.
    #[error("ingress and egress are both {0}; name the interfaces by which packets enter and leave the AS")]
    SameInterface(InterfaceId),
    /// The link's rate is unknown.
    #[error("interface {0} has no rate, so nothing on it can be protected; set `rate` under [links.{0}]")]
    NoRate(InterfaceId),
    /// The header cannot state the bandwidth.
    #[error("the bandwidth must be above zero and at most {0}")]
    Bandwidth(Bandwidth),
    /// The header or the secret schedule does not allow the duration.
    #[error(
        "the duration must be from 1 s to {} s, the lesser of 65535 s and 120 secret periods; \
         for longer, grant one reservation after another",
        .0.as_secs()
    )]
    Duration(Duration),
    /// The header cannot state the start.
    #[error("a reservation cannot start at {0}: the header's time ends in 2106")]
    Start(UnixTime),
    /// The reservation would be over already.
    #[error("the reservation would have ended at {0}; choose a later start or a longer duration")]
    Past(UnixTime),
    /// A link has too little left at some time in the interval.
    #[error(
        "interface {interface} has {free} left {direction} at {at}, of {reservable} reservable, and this needs \
         {needed}; ask for less or for another time, or raise `rate` or `reservable` under [links.{interface}]"
    )]
    SoldOut {
        /// The link.
        interface: InterfaceId,
        /// The direction that is short.
        direction: Direction,
        /// When it has least left.
        at: UnixTime,
        /// What it has left then.
        free: Bandwidth,
        /// What it can protect in all.
        reservable: Bandwidth,
        /// The request, rounded up to what the header can state.
        needed: Bandwidth,
    },
    /// A link has too little left for a standing reservation.
    #[error(
        "it needs {needed} with its headers, and interface {interface} has {free} left of the {reservable} that it can \
         protect; reserve less, or raise the link's `rate` or `reservable`"
    )]
    TooLarge {
        /// The link.
        interface: InterfaceId,
        /// What other standing reservations leave of it.
        free: Bandwidth,
        /// What it can protect in all.
        reservable: Bandwidth,
        /// The reservation, rounded up to what the header can state.
        needed: Bandwidth,
    },
    /// The store is full.
    #[error("the AS has {MAX_GRANTS} reservations that have not ended, which is the limit; wait for some to end")]
    TooMany,
    /// The store may lack reservations that last until then.
    #[error(
        "the store was restored from a backup and may lack reservations that last until {0}; choose a start from then \
         on, or if none was given out after the backup, delete the .hold file in agent.state_dir"
    )]
    Held(UnixTime),
    /// The store cannot be used.
    #[error(transparent)]
    Store(#[from] FileError),
}

impl GrantError {
    /// Whether the request or the configuration is at fault, whatever else has been granted.
    pub const fn is_bad_input(&self) -> bool {
        !matches!(self, Self::SoldOut { .. } | Self::TooMany | Self::Held(_) | Self::Store(_))
    }
}
