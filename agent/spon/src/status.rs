//! What a relay counts and tells.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

/// Why a frame or a connection has no effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Refusal {
    /// It cannot be read.
    Malformed,
    /// It is over its limit.
    Oversized,
    /// Its relay has not signed it.
    Forged,
    /// It names a relay that the topology lacks, or comes from an address or a key that is no neighbour's.
    Stranger,
    /// A topology that the administrator has not signed.
    UnsignedTopology,
    /// A topology whose serial is not above ours.
    OldTopology,
    /// A link state with another's link or a weight below the least, or an ack that goes back.
    Lie,
    /// A message on a link that its route lacks.
    OffRoute,
    /// A message whose time is over, or ends over a minute ahead.
    Expired,
    /// It is known, or older than what is. Several paths make many of these.
    Duplicate,
    /// A Reliable message that is not the next, or does not fit the window.
    OutOfWindow,
    /// A Priority message that made room in a full queue, or an echo that found its window full.
    QueueFull,
    /// A message for a channel that no client has open.
    NoClient,
}

impl Refusal {
    const ALL: [Self; 13] = [
        Self::Malformed,
        Self::Oversized,
        Self::Forged,
        Self::Stranger,
        Self::UnsignedTopology,
        Self::OldTopology,
        Self::Lie,
        Self::OffRoute,
        Self::Expired,
        Self::Duplicate,
        Self::OutOfWindow,
        Self::QueueFull,
        Self::NoClient,
    ];
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// Messages, each of which may bundle several payloads.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Counts {
    /// Signed here.
    pub originated: u64,
    /// Sent on a link.
    pub transmitted: u64,
    /// Handed to a client.
    pub delivered: u64,
    /// With other frames and connections, by cause.
    pub refused: BTreeMap<Refusal, u64>,
}

impl Default for Counts {
    fn default() -> Self {
        Self { originated: 0, transmitted: 0, delivered: 0, refused: Refusal::ALL.map(|it| (it, 0)).into() }
    }
}

impl Counts {
    pub(crate) fn refuse(&mut self, why: Refusal, count: usize) {
        *self.refused.entry(why).or_default() += count as u64;
    }
}

/// A relay, as another knows it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RelayStatus {
    /// Its name.
    pub name: String,
    /// Of the topology that it last said it has.
    pub serial: Option<u64>,
}

/// A link, as a relay knows it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LinkStatus {
    /// Its relays' names.
    pub ends: [String; 2],
    /// The larger of their claims, unless either says that it is down.
    pub weight: Option<u32>,
}
