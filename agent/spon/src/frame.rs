//! What relays send each other: `kind:1 | n:2 | head:n | payloads | signature:64`, with the head in BCS.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Deref;

use bytes::{BufMut, Bytes};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Identity, LinkId, PublicKey, Refusal, RelayId, Topology};

/// The most bytes that a client sends at once.
pub const MAX_PAYLOAD: usize = 36 << 10;
/// The most that a message's payloads take, each with its length.
pub const MAX_BUNDLE: usize = MAX_PAYLOAD + 2;
/// The longest frame.
pub const MAX_FRAME: usize = 40 << 10;
/// A route with more links is a flood.
const MAX_ROUTE: usize = 64;
/// What a message takes in memory beside its payloads, whatever its route.
const OVERHEAD: usize = 768;

/// What a frame says.
pub trait Head: Serialize + DeserializeOwned {
    /// Its first byte. TLS signs with the same keys, and begins with 32.
    const KIND: u8;
}

impl Head for Topology {
    const KIND: u8 = 1;
}

/// A relay's word on its own links.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LinkState {
    /// The relay.
    pub origin: RelayId,
    /// Its incarnation, and a count within that.
    pub edition: (u64, u64),
    /// Of the topology that it has.
    pub serial: u64,
    /// Of the links that are up.
    pub weights: BTreeMap<LinkId, u32>,
}

impl Head for LinkState {
    const KIND: u8 = 2;
}

/// How far a relay has got with every Reliable flow towards it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ack {
    /// The relay.
    pub origin: RelayId,
    /// Its incarnation, and a count within that.
    pub edition: (u64, u64),
    /// For each source: its incarnation, and the first number that has not been delivered.
    pub rows: BTreeMap<RelayId, (u64, u64)>,
}

impl Head for Ack {
    const KIND: u8 = 3;
}

/// The head of clients' payloads.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Message {
    /// The relay that signed it.
    pub source: RelayId,
    /// The relay that delivers it.
    pub destination: RelayId,
    /// The source's.
    pub incarnation: u64,
    /// Counted for each source with Priority, and for each flow with Reliable.
    pub sequence: u64,
    /// How it is carried.
    pub terms: Terms,
    /// Which clients of the two relays it is between.
    pub channel: u16,
    /// If the destination is to send it back, over how many paths.
    pub echo: Option<u8>,
    /// Where it may go.
    pub route: Route,
}

impl Head for Message {
    const KIND: u8 = 4;
}

/// The two services.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Terms {
    /// Timely, and in any order.
    Priority {
        /// From 1 to 10, the highest.
        priority: u8,
        /// In Unix milliseconds.
        expiry: u64,
    },
    /// Exactly once, and in order.
    Reliable {
        /// The destination's incarnation.
        towards: u64,
    },
}

/// The links that a message may take.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Route {
    /// All.
    Flood,
    /// These.
    Links(BTreeSet<LinkId>),
}

impl Route {
    pub(crate) fn over(links: BTreeSet<LinkId>) -> Self {
        if links.len() > MAX_ROUTE { Self::Flood } else { Self::Links(links) }
    }

    pub(crate) fn joins(&self, one: RelayId, other: RelayId) -> bool {
        !matches!(self, Self::Links(links) if !links.contains(&Topology::link_id(one, other)))
    }

    pub(crate) fn covers(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Links(all), Self::Links(some)) => all.is_superset(some),
            _ => *self == Self::Flood,
        }
    }

    pub(crate) fn union(&self, other: &Self) -> Self {
        match (self, other) {
            (Self::Links(one), Self::Links(other)) => Self::over(one | other),
            _ => Self::Flood,
        }
    }
}

/// A frame, whose signature may or may not have been checked.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Signed<T> {
    head: T,
    bytes: Bytes,
    payloads_at: usize,
}

impl<T> Deref for Signed<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.head
    }
}

impl<T: Head> Signed<T> {
    /// Signs a head and payloads that fit a frame.
    pub fn new(head: T, payloads: &[Bytes], signer: &Identity) -> Self {
        Self::assemble(head, payloads, |bytes| signer.sign(bytes))
    }

    pub(crate) fn assemble(head: T, payloads: &[Bytes], sign: impl FnOnce(&[u8]) -> [u8; 64]) -> Self {
        let encoded = bcs::to_bytes(&head).expect("a head has only what BCS can encode");
        let payloads_at = 3 + encoded.len();
        let mut bytes = Vec::with_capacity(payloads_at + bundle_len(payloads) + 64);
        bytes.push(T::KIND);
        for part in [&encoded[..]].into_iter().chain(payloads.iter().map(Deref::deref)) {
            bytes.put_u16(part.len() as u16);
            bytes.put_slice(part);
        }
        bytes.extend(sign(&bytes));
        Self { head, bytes: bytes.into(), payloads_at }
    }

    /// Reads a frame of this kind.
    pub fn parse(bytes: Bytes) -> Result<Self, Refusal> {
        if bytes.len() > MAX_FRAME {
            return Err(Refusal::Oversized);
        }
        let signed = bytes.split_last_chunk::<64>().and_then(|(signed, _)| signed.strip_prefix(&[T::KIND]));
        let (encoded, mut rest) = signed.and_then(split_part).ok_or(Refusal::Malformed)?;
        let (head, payloads_at) = (bcs::from_bytes(encoded).map_err(|_| Refusal::Malformed)?, 3 + encoded.len());
        if rest.len() > if T::KIND == Message::KIND { MAX_BUNDLE } else { 0 } {
            return Err(Refusal::Oversized);
        }
        while !rest.is_empty() {
            rest = split_part(rest).ok_or(Refusal::Malformed)?.1;
        }
        Ok(Self { head, bytes, payloads_at })
    }

    /// Whether this key has signed it.
    pub fn is_by(&self, key: &PublicKey) -> bool {
        let (signed, signature) = self.parts();
        key.has_signed(signed, signature)
    }

    pub(crate) fn parts(&self) -> (&[u8], &[u8; 64]) {
        self.bytes.split_last_chunk().expect("it was made or parsed with a signature")
    }

    /// As it is sent.
    pub const fn bytes(&self) -> &Bytes {
        &self.bytes
    }
}

impl Signed<Message> {
    /// What clients sent.
    pub fn payloads(&self) -> Vec<Bytes> {
        let parts = std::iter::successors(split_part(self.bundle()), |(_, rest)| split_part(rest));
        parts.map(|(payload, _)| self.bytes.slice_ref(payload)).collect()
    }

    fn bundle(&self) -> &[u8] {
        &self.parts().0[self.payloads_at..]
    }

    /// What it counts for in a queue or a window.
    pub(crate) fn cost(&self) -> usize {
        cost(self.bundle().len())
    }

    pub(crate) fn is_sound(&self) -> bool {
        let is_short = !matches!(&self.route, Route::Links(links) if links.len() > MAX_ROUTE);
        is_short && self.source != self.destination && !matches!(self.terms, Terms::Priority { priority: 0 | 11.., .. })
    }
}

fn split_part(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let (len, rest) = bytes.split_first_chunk()?;
    rest.split_at_checked(u16::from_be_bytes(*len).into())
}

pub(crate) fn bundle_len(payloads: &[Bytes]) -> usize {
    payloads.iter().map(|payload| 2 + payload.len()).sum()
}

pub(crate) const fn cost(bundle_len: usize) -> usize {
    bundle_len + OVERHEAD
}
