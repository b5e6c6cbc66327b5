//! Deciding which stamps earn a receipt, with no socket and no clock.

use std::collections::{BTreeMap, HashMap, HashSet};

use fulmar_wire::drkey::{Epoch, HostKey};
use fulmar_wire::signet::{Notification, REQUEST_WINDOW_MS, Receipt, Slot};
use fulmar_wire::{Header, IsdAs, Packet, UnixTime, WireError};

use super::Keys;

/// An event's id. A shorter notification is none of Signet's, and its receipt would be the larger packet.
const SHORTEST_NOTIFICATION: usize = 32;

/// Why a stamp gets no receipt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Silence {
    /// The packet or its slot cannot be read.
    Malformed,
    /// The notification is shorter than an event's id.
    TooShort,
    /// The request's time is too far from the witness's.
    Stale,
    /// The request's tag is not its source's.
    Forged,
    /// The request has had its receipt.
    Replayed,
    /// There is no room to remember the request.
    Busy,
    /// The path cannot be reversed, or the link had no room.
    NotSent,
}

impl Silence {
    /// The public names of all, in order.
    pub const NAMES: [&str; 7] = ["malformed", "too_short", "stale", "forged", "replayed", "busy", "not_sent"];
}

impl From<WireError> for Silence {
    fn from(_: WireError) -> Self {
        Self::Malformed
    }
}

/// A receipt that is due, and lacks only the header that takes it back.
#[derive(Debug)]
pub struct Answer {
    receipt: Receipt,
    ports: (u16, u16),
    key: HostKey,
    now: UnixTime,
}

impl Answer {
    /// The packet under `header`.
    pub fn build(self, header: &Header) -> Result<Vec<u8>, WireError> {
        self.receipt.build(header, self.ports, self.key, self.now)
    }
}

/// Answers each genuine request once. Only those are remembered, and only while they are fresh.
#[derive(Debug)]
pub struct Desk {
    capacity: usize,
    /// By the second in which they were sent.
    answered: BTreeMap<u64, Second>,
}

#[derive(Debug, Default)]
struct Second {
    /// Half of each tag: they are as good as random, and a collision costs one retry.
    requests: HashSet<u64>,
    by_source: HashMap<IsdAs, usize>,
}

impl Default for Desk {
    fn default() -> Self {
        Self::with_capacity(1 << 20)
    }
}

impl Desk {
    /// A desk that answers at most `capacity` requests of any one second. Past half of that it answers only source
    /// ASes that have had less than a 256th.
    pub const fn with_capacity(capacity: usize) -> Self {
        Self { capacity, answered: BTreeMap::new() }
    }

    /// Judges the `request` that the pipeline overwrote with `stamp` in `packet`.
    pub fn judge(
        &mut self,
        keys: &Keys,
        packet: &[u8],
        [request, stamp]: [&[u8; Slot::LEN]; 2],
        now: UnixTime,
    ) -> Result<Answer, Silence> {
        let (request, stamp) = (Slot::from_bytes(request)?, Slot::from_bytes(stamp)?);
        if request.ts.abs_diff(now.as_millis()) > REQUEST_WINDOW_MS {
            return Err(Silence::Stale);
        }
        let message = Notification::message(&Packet::parse(packet)?)?;
        if message.notification.len() < SHORTEST_NOTIFICATION {
            return Err(Silence::TooShort);
        }
        let (notifier, epoch) = (message.source, Epoch::at(UnixTime::from_millis(request.ts)));
        let mut candidates = keys.shared_with(notifier, epoch, now).enumerate();
        let (master, mut key) =
            candidates.find(|(_, key)| message.is_requested_by(&request, key)).ok_or(Silence::Forged)?;
        if Epoch::at(now) != epoch {
            key = keys.shared_with(notifier, Epoch::at(now), now).nth(master).ok_or(Silence::Forged)?;
        }
        self.remember(notifier.isd_as, &request, now.as_millis())?;
        let receipt = Receipt { request: request.tag, ts: stamp.ts, tag: stamp.tag };
        Ok(Answer { receipt, ports: (message.destination_port, message.source_port), key, now })
    }

    fn remember(&mut self, source: IsdAs, request: &Slot, now: u64) -> Result<(), Silence> {
        let oldest = now.saturating_sub(REQUEST_WINDOW_MS) / 1000;
        self.answered.retain(|&second, _| second >= oldest);
        let Second { requests, by_source } = self.answered.entry(request.ts / 1000).or_default();
        let name = u128::from_be_bytes(request.tag) as u64;
        if requests.contains(&name) {
            return Err(Silence::Replayed);
        }
        let is_heavy = by_source.get(&source).is_some_and(|&count| count >= self.capacity / 256);
        if requests.len() >= if is_heavy { self.capacity / 2 } else { self.capacity } {
            return Err(Silence::Busy);
        }
        requests.insert(name);
        *by_source.entry(source).or_default() += 1;
        Ok(())
    }
}
