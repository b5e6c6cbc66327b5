//! What a notifier owes, and what proves that it was done.

use std::ops::RangeInclusive;
use std::sync::Arc;

use fulmar_chain::Address;
use fulmar_wire::signet::{KeyId, MAX_NOTIFICATION_LEN, Schedule, Tag};
use fulmar_wire::{IsdAs, ScionSocketAddr};

/// How long before its event the contract lets a stamp be dated, in milliseconds.
const SKEW: u64 = 500;

/// A witness, as a profile names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Witness {
    /// Its object.
    pub id: Address,
    /// The AS whose routers stamp.
    pub isd_as: IsdAs,
    /// When it uses and releases its keys.
    pub schedule: Schedule,
}

impl Witness {
    /// The longest that a window stays open for receipts that are under way, in milliseconds.
    pub const MAX_GRACE: u64 = 2000;

    /// When the root of the stamps under `key` is due. Most of the delay is left for getting it on chain.
    pub fn seal_at(&self, key: KeyId) -> u64 {
        self.schedule.span(key).end.saturating_add(Self::MAX_GRACE.min(self.schedule.delay() / 4))
    }
}

/// An event, as it is sent.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Notice {
    /// The event's id.
    pub event: Address,
    /// Its time.
    pub published: u64,
    /// Its id, then its data.
    pub payload: Vec<u8>,
}

impl Notice {
    /// The notice of an event.
    pub fn new(event: Address, published: u64, data: &[u8]) -> Self {
        Self { event, published, payload: [event.as_bytes(), data].concat() }
    }

    /// A notice of no event. It has the largest size, so a path that carries it carries any.
    pub fn probe(now: u64) -> Self {
        Self::new(Address::ZERO, now, &[0; MAX_NOTIFICATION_LEN - Address::LENGTH])
    }

    /// Whether it is a probe.
    pub fn is_probe(&self) -> bool {
        self.event == Address::ZERO
    }
}

/// One notice for one subscription.
#[derive(Clone, Debug)]
pub struct Duty {
    /// The subscription.
    pub subscription: Address,
    /// What to send.
    pub notice: Arc<Notice>,
    /// Where to.
    pub to: ScionSocketAddr,
    /// How long after the event a stamp counts, in milliseconds.
    pub sla: u64,
    /// The subscription's witnesses.
    pub witnesses: Arc<[Witness]>,
    /// Those whose proof is at hand.
    pub proved: Vec<Address>,
}

impl Duty {
    /// The times of the stamps that the contract takes.
    pub fn in_time(&self) -> RangeInclusive<u64> {
        self.notice.published.saturating_sub(SKEW)..=self.notice.published.saturating_add(self.sla)
    }
}

/// A stamp, from a receipt that its witness authenticated.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Proof {
    /// The subscription.
    pub subscription: Address,
    /// What was sent.
    pub notice: Arc<Notice>,
    /// Where to.
    pub to: ScionSocketAddr,
    /// Who stamped it.
    pub witness: Witness,
    /// When.
    pub ts: u64,
    /// The stamp's tag.
    pub tag: Tag,
}
