//! Module `redemption`: where a pair of assets is exchanged for a reservation's key.

use fulmar_wire::{InterfaceId, IsdAs, UnixTime};
use serde::{Deserialize, Serialize};
use sui_sdk_types::Address;

use super::{Asset, Slice, isd_as};
use crate::Table;

/// The shared object that holds the requests that wait for an answer.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Desk {
    /// The object's id.
    pub id: Address,
    /// The version of the package that may use it.
    pub version: u64,
    /// The next request's number.
    pub next: u64,
    /// The requests, by ISD-AS and then by number. An inbox is never removed.
    pub inboxes: Table<u64, Table<u64, Request>>,
}

/// A pair of assets that waits for its AS. The two agree in AS, time, bandwidth and encoding.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Request {
    /// Who gets the delivery, or the assets back.
    pub requester: Address,
    /// The way into the AS.
    pub ingress: Asset,
    /// The way out.
    pub egress: Asset,
    /// The X25519 key to which the answer is sealed.
    pub public_key: Vec<u8>,
    /// After this, in Unix milliseconds, the requester may withdraw it.
    pub deadline_ms: u64,
}

impl Request {
    /// After this the requester may withdraw it.
    pub const fn deadline(&self) -> UnixTime {
        UnixTime::from_nanos(self.deadline_ms.saturating_mul(1_000_000))
    }
}

/// An AS's answer. All but `sealed` is copied from the request by the package.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Delivery {
    /// The object's id.
    pub id: Address,
    /// The request's number.
    pub request: u64,
    /// The AS that answered.
    #[serde(with = "isd_as")]
    pub isd_as: IsdAs,
    /// The way into the AS.
    pub ingress: InterfaceId,
    /// The way out.
    pub egress: InterfaceId,
    /// The bandwidth in kbit/s.
    pub bandwidth: u64,
    /// The first second, in Unix time.
    pub start: u64,
    /// The second after the last.
    pub end: u64,
    /// The key to which it is sealed.
    pub public_key: Vec<u8>,
    /// The reservation, as the AS sealed it.
    pub sealed: Vec<u8>,
}

impl Delivery {
    /// The most bytes of `sealed`.
    pub const MAX_SEALED: usize = 256;

    /// The time and bandwidth that were asked for.
    pub const fn slice(&self) -> Slice {
        Slice { start: self.start, end: self.end, bandwidth: self.bandwidth }
    }
}

/// The event of a new request.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Requested {
    /// The request's number.
    pub request: u64,
    /// The AS that is asked.
    #[serde(with = "isd_as")]
    pub isd_as: IsdAs,
    /// Who asks.
    pub requester: Address,
    /// The key to which the answer is sealed.
    pub public_key: Vec<u8>,
}

/// The event of an answer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Delivered {
    /// The request's number.
    pub request: u64,
    /// The AS that answered.
    #[serde(with = "isd_as")]
    pub isd_as: IsdAs,
    /// Who owns the delivery.
    pub requester: Address,
}

/// The event of a request that was taken back.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Withdrawn {
    /// The request's number.
    pub request: u64,
    /// The AS that did not answer.
    #[serde(with = "isd_as")]
    pub isd_as: IsdAs,
}
