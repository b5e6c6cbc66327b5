//! The message of Algorithm 1, and the keys that authenticate it.

use std::fmt;

use aes::Aes128Enc;
use aes::cipher::KeyInit;
use aes_gcm_siv::Aes128GcmSiv;
use aes_gcm_siv::aead::{Aead, Payload};
use cmac::{Cmac, Mac as _};
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use super::{HopKey, check_route, hop_bytes, read_all, read_hop};
use crate::drkey::Level1Key;
use crate::keys::{cbc_mac, opaque_debug};
use crate::reader::Reader;
use crate::{AsHop, UnixTime, WireError};

/// What an AS contributes to a path's allocation, in bit/s. All are zero until it has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct HopValues {
    /// The divergent of the ingress: all that may come in by it.
    pub div: u64,
    /// The matrix's entry for the two interfaces.
    pub m: u64,
    /// The convergent of the egress: all that may leave by it.
    pub con: u64,
}

impl HopValues {
    /// Whether its AS has written them.
    pub fn is_known(&self) -> bool {
        *self != Self::default()
    }

    pub(super) fn bytes(&self) -> impl Iterator<Item = u8> + use<> {
        [self.div, self.m, self.con].into_iter().flat_map(u64::to_be_bytes)
    }

    pub(super) fn read(reader: &mut Reader<'_>) -> Result<Self, WireError> {
        Ok(Self { div: reader.u64()?, m: reader.u64()?, con: reader.u64()? })
    }
}

/// Which way a discovery travels, and with what.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Out, gathering hop values.
    Request = 1,
    /// Back, gathering hop keys.
    Reply = 2,
    /// Back, with nothing.
    Refusal = 3,
}

/// Why an AS gives no guarantee.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Refusal {
    /// The allocation up to that AS is under the least.
    TooSmall = 1,
    /// A neighbour's hop values are not what it has announced.
    Inconsistent = 2,
    /// It still lacks a key, or a neighbour's announcement.
    NotReady = 3,
    /// It offers nothing between those interfaces, or not for so long.
    Policy = 4,
}

impl TryFrom<u8> for Refusal {
    type Error = WireError;

    fn try_from(number: u8) -> Result<Self, WireError> {
        let all = [Self::TooSmall, Self::Inconsistent, Self::NotReady, Self::Policy];
        all.into_iter().find(|&reason| reason as u8 == number).ok_or(WireError::Glwp("the reason is unknown"))
    }
}

/// One AS's place in a discovery.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry {
    /// The AS and its interfaces.
    pub hop: AsHop,
    /// What it has written.
    pub values: HopValues,
    /// The other ASes' MACs for it, and then its sealed hop key or its refusal.
    pub slot: [u8; 32],
}

/// A request for a guarantee, or what has become of one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Discovery {
    /// Which of the three it is.
    pub kind: Kind,
    /// The position of the AS that it is sent to.
    pub receiver: usize,
    /// That of the AS that has refused it.
    pub refuser: usize,
    /// The Unix second at which the guarantee is to end.
    pub expiry: u32,
    /// When the source sent it.
    pub time: UnixTime,
    /// One for each AS, the source first.
    pub entries: Vec<Entry>,
}

impl Discovery {
    /// A request that nobody has written to, in the hands of its source.
    pub fn new(route: &[AsHop], expiry: u32, time: UnixTime) -> Self {
        let entries = route.iter().map(|&hop| Entry { hop, values: HopValues::default(), slot: [0; 32] }).collect();
        Self { kind: Kind::Request, receiver: 0, refuser: 0, expiry, time, entries }
    }

    /// Reads one. Its route is then valid, and both positions are on it.
    pub fn parse(bytes: &[u8]) -> Result<Self, WireError> {
        let mut reader = Reader::new(bytes, "discovery");
        let [kind, count, receiver, refuser] = reader.array::<4>()?.map(usize::from);
        let kind = [Kind::Request, Kind::Reply, Kind::Refusal].into_iter().find(|&known| known as usize == kind);
        let kind = kind.ok_or(WireError::Glwp("the message's type is unknown"))?;
        if receiver.max(refuser) >= count {
            return Err(WireError::Glwp("a position is not on the path"));
        }
        let (expiry, time) = (reader.u32()?, UnixTime::from_nanos(reader.u64()?));
        let entries = read_all(reader, count, |reader| {
            Ok(Entry { hop: read_hop(reader)?, values: HopValues::read(reader)?, slot: reader.array()? })
        })?;
        let message = Self { kind, receiver, refuser, expiry, time, entries };
        check_route(&message.route()).map(|()| message)
    }

    /// Its bytes.
    pub fn encode(&self) -> Vec<u8> {
        let mut out = vec![self.kind as u8, self.entries.len() as u8, self.receiver as u8, self.refuser as u8];
        out.extend(self.times());
        for Entry { hop, values, slot } in &self.entries {
            out.extend(hop_bytes(hop).chain(values.bytes()).chain(*slot));
        }
        out
    }

    /// Its ASes.
    pub fn route(&self) -> Vec<AsHop> {
        self.entries.iter().map(|entry| entry.hop).collect()
    }

    /// The hop values that are known, which are those of the first ASes.
    pub fn values(&self) -> Vec<HopValues> {
        self.entries.iter().map(|entry| entry.values).take_while(HopValues::is_known).collect()
    }

    /// The MAC with which the AS at `sender` vouches for its values, to the one with which it shares `key`.
    pub fn values_mac(&self, key: &PairKey, sender: usize) -> [u8; 16] {
        key.mac([Kind::Request as u8].into_iter().chain(self.base()).chain(self.entries[sender].values.bytes()))
    }

    /// The slot of an AS that refuses, where `key` is from it to the source.
    pub fn refusal_slot(&self, key: &PairKey, reason: Refusal) -> [u8; 32] {
        let mut slot = [0; 32];
        slot[0] = reason as u8;
        slot[16..]
            .copy_from_slice(&key.mac([Kind::Refusal as u8].into_iter().chain(self.base()).chain([reason as u8])));
        slot
    }

    /// The slot of an AS that grants.
    pub fn seal(&self, key: &PairKey, hop_key: &HopKey) -> [u8; 32] {
        let payload = Payload { msg: hop_key.expose(), aad: &self.associated_data() };
        let sealed = key.sealer().encrypt(&Default::default(), payload);
        sealed.ok().and_then(|sealed| sealed.try_into().ok()).expect("a key and its tag fill a slot")
    }

    /// The hop key in the slot at `sender`, if that AS has sealed it for this very message.
    pub fn open(&self, key: &PairKey, sender: usize) -> Option<HopKey> {
        let payload = Payload { msg: &self.entries[sender].slot, aad: &self.associated_data() };
        let opened = Zeroizing::new(key.sealer().decrypt(&Default::default(), payload).ok()?);
        opened.first_chunk().copied().map(HopKey::from_bytes)
    }

    fn times(&self) -> impl Iterator<Item = u8> + use<> {
        self.expiry.to_be_bytes().into_iter().chain(self.time.as_nanos().to_be_bytes())
    }

    fn base(&self) -> impl Iterator<Item = u8> {
        self.times().chain(self.entries.iter().flat_map(|entry| hop_bytes(&entry.hop)))
    }

    fn associated_data(&self) -> Vec<u8> {
        self.base().chain(self.entries.iter().flat_map(|entry| entry.values.bytes())).collect()
    }
}

opaque_debug!(PairKey);

/// What protects the messages of one AS to another. It derives from the receiver's level-1 key for the sender.
#[derive(Clone)]
pub struct PairKey(Level1Key);

impl From<Level1Key> for PairKey {
    fn from(key: Level1Key) -> Self {
        Self(key)
    }
}

impl PairKey {
    pub(super) fn mac(&self, input: impl IntoIterator<Item = u8>) -> [u8; 16] {
        let cmac = Cmac::<Aes128Enc>::new((&*self.subkey(0x10)).into());
        cmac.chain_update(Vec::from_iter(input)).finalize().into_bytes().into()
    }

    /// The nonce is always zero. The mode bears that, and a source cannot choose one.
    fn sealer(&self) -> Aes128GcmSiv {
        Aes128GcmSiv::new((&*self.subkey(0x11)).into())
    }

    fn subkey(&self, label: u8) -> Zeroizing<[u8; 16]> {
        Zeroizing::new(cbc_mac(self.0.expose(), &[label]))
    }
}
