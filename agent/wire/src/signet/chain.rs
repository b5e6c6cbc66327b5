//! A witness's hash chains, and when each key is used and released.

use std::fmt;
use std::ops::Range;

use hmac::{Hmac, KeyInit, Mac};
use sha2::block_api::compress256;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;
use zeroize::{Zeroize, ZeroizeOnDrop, Zeroizing};

use super::{Message, Slot, State, Tag};
use crate::keys::opaque_debug;
use crate::{IsdAs, MasterKey, WireError};

const CHAIN_LABEL: &[u8] = b"signet chain";
const CHAIN_PREFIX: u8 = 2;
const STAMP_PREFIX: u8 = 3;
const SHA256_IV: [u32; 8] =
    [0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a, 0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19];

opaque_debug!(ChainKey, StampKey, Midstates, KeyChain);

/// One key of one of a witness's chains. They order by time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct KeyId {
    /// The chain, counted from the Unix epoch.
    pub chain: u64,
    /// The key within it, from 1 to the chain's length. The anchor is 0.
    pub index: u64,
}

/// When a witness uses and releases its keys. Chains follow each other from the Unix epoch. Arithmetic saturates.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Schedule {
    interval: u64,
    delay: u64,
    length: u64,
}

impl Schedule {
    /// Chains of `length` keys, each used for `interval` ms and released `delay` ms after its last use.
    pub const fn new(interval: u64, delay: u64, length: u64) -> Result<Self, WireError> {
        if interval == 0 || delay == 0 || length == 0 {
            return Err(WireError::Signet("a schedule's interval, delay and length must be above zero"));
        }
        Ok(Self { interval, delay, length })
    }

    /// How long a key is used.
    pub const fn interval(self) -> u64 {
        self.interval
    }

    /// How long after its use a key stays secret.
    pub const fn delay(self) -> u64 {
        self.delay
    }

    /// How many keys a chain has, not counting its anchor.
    pub const fn length(self) -> u64 {
        self.length
    }

    /// When `chain` begins, and the one before it ends.
    pub const fn start(self, chain: u64) -> u64 {
        chain.saturating_mul(self.length).saturating_mul(self.interval)
    }

    /// The key that stamps at `ts`.
    pub const fn key_at(self, ts: u64) -> KeyId {
        let intervals = ts / self.interval;
        KeyId { chain: intervals / self.length, index: intervals % self.length + 1 }
    }

    /// The times at which `key` stamps.
    pub const fn span(self, key: KeyId) -> Range<u64> {
        let end = self.start(key.chain).saturating_add(key.index.saturating_mul(self.interval));
        end.saturating_sub(self.interval)..end
    }

    /// The first time at which `key` may be disclosed. A root must be older.
    pub const fn release(self, key: KeyId) -> u64 {
        self.span(key).end.saturating_add(self.delay)
    }

    /// The last index of `chain` that may be disclosed at `now`, or 0 if none may.
    pub fn released(self, chain: u64, now: u64) -> u64 {
        (now.saturating_sub(self.delay).saturating_sub(self.start(chain)) / self.interval).min(self.length)
    }
}

/// A key K_i of a chain: secret until its release, public after it.
#[derive(Clone, PartialEq, Eq)]
pub struct ChainKey(Zeroizing<[u8; 32]>);

impl ChainKey {
    /// The key with these bytes.
    pub fn from_bytes(bytes: [u8; 32]) -> Self {
        Self(Zeroizing::new(bytes))
    }

    /// The raw key. It must not reach any output before its release.
    pub fn expose(&self) -> &[u8; 32] {
        &self.0
    }

    /// The key before this one.
    pub fn previous(&self) -> Self {
        Self(self.hash(CHAIN_PREFIX))
    }

    /// The key K'_i that stamps in this key's interval.
    pub fn stamp_key(&self) -> StampKey {
        StampKey(self.hash(STAMP_PREFIX))
    }

    fn hash(&self, prefix: u8) -> Zeroizing<[u8; 32]> {
        Zeroizing::new(Sha256::new().chain_update([prefix]).chain_update(self.expose()).finalize().into())
    }
}

/// The key of one interval's stamps.
#[derive(Clone, PartialEq, Eq)]
pub struct StampKey(Zeroizing<[u8; 32]>);

impl StampKey {
    /// The raw key. It must not reach any output.
    pub fn expose(&self) -> &[u8; 32] {
        &self.0
    }

    /// The tag of a stamp on `message` at `ts`.
    pub fn tag(&self, message: &Message<'_>, ts: u64) -> Tag {
        let full = hmac(self.expose(), &message.bytes(ts));
        std::array::from_fn(|at| full[at])
    }

    /// The slot as `witness` leaves it at `ts`.
    pub fn stamp(&self, witness: IsdAs, message: &Message<'_>, ts: u64) -> Slot {
        Slot { witness, state: State::Stamp, ts, tag: self.tag(message, ts) }
    }

    /// Whether this key made `tag` for `message` at `ts`.
    pub fn verifies(&self, message: &Message<'_>, ts: u64, tag: &Tag) -> bool {
        self.tag(message, ts).ct_eq(tag).into()
    }

    /// SHA-256's state after each of HMAC's two key blocks, which spares a stamp two compressions.
    pub fn midstates(&self) -> Midstates {
        let [inner, outer] = [0x36, 0x5c].map(|pad| {
            let mut block = Zeroizing::new([pad; 64]);
            block.iter_mut().zip(self.expose()).for_each(|(byte, key)| *byte ^= key);
            let mut state = SHA256_IV;
            compress256(&mut state, std::slice::from_ref(&block));
            state
        });
        Midstates { inner, outer }
    }
}

/// A [`StampKey`] as the pipeline holds it. It is as secret as the key.
#[derive(Clone, PartialEq, Eq, Zeroize, ZeroizeOnDrop)]
pub struct Midstates {
    /// The state after the key xored with the inner pad.
    pub inner: [u32; 8],
    /// The state after the key xored with the outer pad.
    pub outer: [u32; 8],
}

/// All keys of one chain, at 32 bytes each.
#[derive(Clone)]
pub struct KeyChain(Vec<ChainKey>);

impl KeyChain {
    /// The chain that every holder of `master` derives.
    pub fn derive(master: &MasterKey, schedule: Schedule, chain: u64) -> Self {
        let fields = [schedule.start(chain), schedule.interval, schedule.delay, schedule.length].map(u64::to_be_bytes);
        Self::ending_in(
            ChainKey(hmac(master.expose(), &[CHAIN_LABEL, fields.as_flattened()].concat())),
            schedule.length,
        )
    }

    /// The chain of `length` keys whose last is `last`.
    pub fn ending_in(last: ChainKey, length: u64) -> Self {
        let len = length as usize + 1;
        let mut keys = Vec::with_capacity(len);
        keys.extend(std::iter::successors(Some(last), |key| Some(key.previous())).take(len));
        keys.reverse();
        Self(keys)
    }

    /// K_0, which is public from the start.
    pub fn anchor(&self) -> [u8; 32] {
        *self.0[0].expose()
    }

    /// K_index, unless that is past the chain's end.
    pub fn key(&self, index: u64) -> Option<&ChainKey> {
        self.0.get(usize::try_from(index).ok()?)
    }
}

fn hmac(key: &[u8], input: &[u8]) -> Zeroizing<[u8; 32]> {
    let hmac = Hmac::<Sha256>::new_from_slice(key).expect("HMAC takes keys of any length");
    Zeroizing::new(hmac.chain_update(input).finalize().into_bytes().into())
}
