//! The steps of Algorithm 1 that one AS takes on one message. They keep no state.

use fulmar_wire::glwp::{Discovery, HopKey, HopValues, Kind, LEAST, Refusal, Terms, is_fresh};
use fulmar_wire::{Bandwidth, InterfaceId, UnixTime};
use subtle::ConstantTimeEq;

use crate::{Site, gma};

/// Why a message has no effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dropped {
    /// It cannot be read, or has values where none can be.
    Malformed,
    /// Its time is over 2 s from ours.
    Stale,
    /// It did not come by the interface or from the neighbour that it names.
    WrongLink,
    /// A MAC or a sealed key is wrong.
    Forged,
    /// It has been here before.
    Replayed,
    /// Its source or its link sends more than its share.
    OverLimit,
    /// Our values have changed since it went out, or no host wants its path.
    Outdated,
    /// The key for its answer is not at hand.
    NoKey,
}

impl Dropped {
    /// The public names of all, in order.
    pub const NAMES: [&str; 8] =
        ["malformed", "stale", "wrong_link", "forged", "replayed", "over_limit", "outdated", "no_key"];
}

fn require(holds: bool, otherwise: Dropped) -> Result<(), Dropped> {
    if holds { Ok(()) } else { Err(otherwise) }
}

/// Reads a message that came by `interface`, and verifies every value in it with keys that we derive.
pub fn check(site: &Site, interface: InterfaceId, bytes: &[u8], now: UnixTime) -> Result<Discovery, Dropped> {
    let message = Discovery::parse(bytes).map_err(|_| Dropped::Malformed)?;
    require(is_fresh(message.time, now), Dropped::Stale)?;
    let (at, entries, known) = (message.receiver, &message.entries, message.values().len());
    let in_place = match message.kind {
        Kind::Request => at > 0 && known == at,
        Kind::Reply => at + 1 < entries.len() && known == entries.len(),
        Kind::Refusal => at < message.refuser && known >= message.refuser,
    };
    require(in_place && !entries[known..].iter().any(|entry| entry.values.is_known()), Dropped::Malformed)?;

    let hop = entries[at].hop;
    let (expected, sender) = if message.kind == Kind::Request { (hop.ingress, at - 1) } else { (hop.egress, at + 1) };
    let is_ours = hop.isd_as == site.isd_as && interface == expected;
    require(is_ours && site.leads_to(interface, entries[sender].hop.isd_as), Dropped::WrongLink)?;

    let (mut rest, mut swaps) = (u128::from_be_bytes(entries[at].slot.as_chunks().0[0]), Swaps::default());
    for sender in (0..known).filter(|&sender| sender != at) {
        let keys = site.keys_from(entries[sender].hop.isd_as, message.time);
        let mut macs = keys.map(|key| u128::from_be_bytes(message.values_mac(&key, sender)));
        let current = macs.next().unwrap_or_default();
        rest ^= current;
        macs.for_each(|old| swaps.add(old ^ current));
    }
    // A source that is refused by its neighbour has only the refusal's own MAC to go by.
    require(swaps.reduce(rest).ct_eq(&0).into(), Dropped::Forged).map(|()| message)
}

/// After a change of master key, each sender may have used either key. These are the ways in which that can change the
/// XOR of their MACs, as a basis, so that one pass tries all combinations.
#[derive(Default)]
struct Swaps(Vec<u128>);

impl Swaps {
    fn add(&mut self, swap: u128) {
        self.0.push(self.reduce(swap));
    }

    /// Gives 0 if some of them add up to `value`.
    fn reduce(&self, value: u128) -> u128 {
        self.0.iter().fold(value, |value, swap| value.min(value ^ swap))
    }
}

/// The interface by which a message that was checked goes on, if nothing is wrong with it. At its source that is 0.
pub fn exit(message: &Discovery) -> InterfaceId {
    let hop = message.entries[message.receiver].hop;
    if message.kind == Kind::Request && !hop.egress.is_internal() { hop.egress } else { hop.ingress }
}

/// Writes our values, and vouches for them to every other AS. If a key is missing, all are fetched and nothing is written.
pub fn contribute(site: &Site, message: &mut Discovery, values: HopValues) -> Result<(), Refusal> {
    let at = message.receiver;
    let others = message.entries.iter().enumerate().filter(|&(other, _)| other != at);
    let keys =
        Vec::from_iter(others.map(|(other, entry)| Some((other, site.key_to(entry.hop.isd_as, message.time).ok()?))));
    let keys = keys.into_iter().collect::<Option<Vec<_>>>().ok_or(Refusal::NotReady)?;
    message.entries[at].values = values;
    for (other, key) in keys {
        let mac = message.values_mac(&key, at);
        xor(&mut message.entries[other].slot, mac);
    }
    Ok(())
}

/// The allocation by the values that are known, which is preliminary until all are.
pub fn allocation(message: &Discovery) -> Result<Bandwidth, Refusal> {
    let bandwidth = gma::allocation(&message.values()).map_err(|_| Refusal::Inconsistent)?.bandwidth;
    if bandwidth < LEAST { Err(Refusal::TooSmall) } else { Ok(bandwidth) }
}

/// Our hop key for a message that has all values, and the terms that it is for.
fn hop_key(site: &Site, message: &Discovery, allocation: Bandwidth) -> (Terms, HopKey) {
    let (terms, hop) =
        (Terms::new(&message.route(), allocation, message.expiry), message.entries[message.receiver].hop);
    (terms, site.secret.hop_key(&terms, hop.ingress, hop.egress))
}

/// Puts our hop key for `outcome`, or our refusal, into our slot for the source.
pub fn answer(site: &Site, message: &mut Discovery, outcome: Result<Bandwidth, Refusal>) -> Result<(), Dropped> {
    let key = site.key_to(message.entries[0].hop.isd_as, message.time).map_err(|_| Dropped::NoKey)?;
    let at = message.receiver;
    (message.kind, message.refuser, message.entries[at].slot) = match outcome {
        Ok(allocation) => (Kind::Reply, 0, message.seal(&key, &hop_key(site, message, allocation).1)),
        Err(reason) => (Kind::Refusal, at, message.refusal_slot(&key, reason)),
    };
    Ok(())
}

/// At the source: the terms of a reply, and every AS's hop key.
pub fn open(site: &Site, message: &Discovery, allocation: Bandwidth) -> Result<(Terms, Vec<HopKey>), Dropped> {
    let (terms, own) = hop_key(site, message, allocation);
    let sealed = message.entries.iter().enumerate().skip(1);
    let others =
        sealed.map(|(at, entry)| site.keys_from(entry.hop.isd_as, message.time).find_map(|key| message.open(&key, at)));
    Ok((terms, [Some(own)].into_iter().chain(others).collect::<Option<_>>().ok_or(Dropped::Forged)?))
}

/// At the source: why the AS that a refusal names has refused.
pub fn reason(site: &Site, message: &Discovery) -> Result<Refusal, Dropped> {
    let refuser = &message.entries[message.refuser];
    let reason = Refusal::try_from(refuser.slot[0]).map_err(|_| Dropped::Malformed)?;
    let is_right = |key| message.refusal_slot(&key, reason).ct_eq(&refuser.slot).into();
    require(site.keys_from(refuser.hop.isd_as, message.time).any(is_right), Dropped::Forged).map(|()| reason)
}

fn xor(slot: &mut [u8], mac: [u8; 16]) {
    slot.iter_mut().zip(mac).for_each(|(byte, other)| *byte ^= other);
}
