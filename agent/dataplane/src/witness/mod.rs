//! Signet's witness stamp: the keys that the pipeline stamps with, and the records that it hands to the agent.

mod queue;

use std::ffi::CStr;
use std::fmt;
use std::time::Duration;

use fulmar_wire::drkey::{Epoch, SecretValue};
pub use fulmar_wire::signet::StampKey;
use fulmar_wire::signet::{self, Slot};
pub(crate) use queue::{KernelQueue, Records};
use zeroize::Zeroize;

use crate::{Verdict, sys};

/// The most intervals that the pipeline holds keys for, and so for how many stamping outlives the agent.
pub const MAX_STAMP_KEYS: usize = sys::STAMP_KEYS as usize;
/// The bytes of records that can wait for the agent. Only genuine requests get into the second half.
pub const QUEUE_BYTES: usize = sys::RECORD_QUEUE_BYTES as usize;

const _: () = assert!(
    sys::MAX_NOTIFICATION_LEN as usize == signet::MAX_NOTIFICATION_LEN
        && sys::MAX_STAMPED_LEN as usize == signet::MAX_PACKET_LEN
        && sys::REQUEST_WINDOW_MS as u64 == signet::REQUEST_WINDOW_MS
        && sys::REQUEST_EPOCH_MS as u128 == Epoch::LEN.as_millis()
        && size_of::<sys::slot>() == Slot::LEN
);

/// What makes a router a witness.
#[derive(Clone, Debug)]
pub struct Keys {
    /// How long each key stamps, in whole milliseconds.
    pub interval: Duration,
    /// The keys of up to [`MAX_STAMP_KEYS`] consecutive intervals, each numbered by Unix time over `interval`. The
    /// pipeline uses a key only within its interval.
    pub stamps: Vec<(u64, StampKey)>,
    /// The secret values that requests' DRKeys derive from, for up to four consecutive epochs and two master keys.
    /// Without any of its epoch, a request that finds the queue half full is taken as genuine.
    pub secrets: Vec<(Epoch, SecretValue)>,
}

impl sys::witness_config {
    pub(crate) fn write(&mut self, keys: &Keys) {
        self.interval = keys.interval.as_millis() as u64;
        for (number, key) in keys.stamps.iter().take(MAX_STAMP_KEYS) {
            let (raw, midstates) = (&mut self.keys[*number as usize % MAX_STAMP_KEYS], key.midstates());
            (raw.hmac.inner.word, raw.hmac.outer.word) = (midstates.inner, midstates.outer);
            raw.until = number.saturating_add(1).saturating_mul(self.interval);
        }
        for (epoch, secret) in &keys.secrets {
            let number = u64::from(epoch.begin) / Epoch::LEN.as_secs();
            let raw = &mut self.secrets[(number % u64::from(sys::REQUEST_SECRETS)) as usize];
            let until = u64::from(epoch.end) * 1000;
            if raw.until != until {
                (raw.until, raw.count) = (until, 0);
            }
            let Some(key) = raw.keys.get_mut(raw.count as usize) else { continue };
            raw.count += 1;
            // SAFETY: it writes one struct from the other.
            unsafe { sys::fulmar_expand_key(key, &sys::block { word: bytemuck::cast(*secret.expose()) }) };
        }
    }

    pub(crate) fn wipe(&mut self) {
        for key in &mut self.keys {
            key.hmac.inner.word.zeroize();
            key.hmac.outer.word.zeroize();
        }
        self.secrets.iter_mut().flat_map(|secret| &mut secret.keys).for_each(|key| key.word.zeroize());
    }
}

/// A stamp that the pipeline has made. The request may be forged, stale or repeated.
#[derive(Clone, Copy, Debug)]
pub struct Record<'a> {
    /// Where the packet came from. Its action and reason were not yet decided.
    pub verdict: Verdict,
    /// The stamped SCION packet, with its path as an SCMP error for a link that is down would find it.
    pub packet: &'a [u8],
    /// The slot as it arrived.
    pub request: [u8; Slot::LEN],
    /// The slot as it left.
    pub stamp: [u8; Slot::LEN],
}

/// What became of a packet with Signet's option, or of a stamp's record. It displays as its public name.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Outcome(pub(crate) u8);

impl Outcome {
    /// The packet got a stamp.
    pub const STAMPED: Self = Self(sys::WITNESS_STAMPED as u8);
    /// The record went to the agent.
    pub const QUEUED: Self = Self(sys::WITNESS_QUEUED as u8);

    /// Every outcome.
    pub fn all() -> impl Iterator<Item = Self> {
        (1..sys::WITNESS_OUTCOME_COUNT as u8).map(Self)
    }

    /// Its public name.
    pub fn name(self) -> &'static str {
        // SAFETY: the function takes any number, and returns null or a static C string.
        let name = unsafe { sys::fulmar_witness_outcome_name(self.0.into()).as_ref().map(|name| CStr::from_ptr(name)) };
        name.and_then(|name| name.to_str().ok()).unwrap_or("unknown")
    }

    /// Whether it tells of a record. A stamped packet is counted under one of these too.
    pub fn is_of_record(self) -> bool {
        self >= Self::QUEUED
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl fmt::Debug for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
