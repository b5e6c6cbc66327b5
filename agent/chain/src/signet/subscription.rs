//! Module `subscription`: one notifier's promise to one recipient. Times are Unix ms.

use serde::{Deserialize, Serialize};

use super::{Endpoint, Event, Schedule, Terms};
use crate::{Address, Balance, Id, Table, Uid};

/// The promise, the money behind it, and the challenges to it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Subscription {
    /// The object's id.
    pub id: Uid,
    /// The package's version.
    pub version: u64,
    /// The profile that it was made from.
    pub profile: Address,
    /// The notifier's account.
    pub notifier: Address,
    /// The recipient's account.
    pub recipient: Address,
    /// The notifier's address.
    pub source: Endpoint,
    /// The profile's.
    pub terms: Terms,
    /// The ids of its topics.
    pub topics: Vec<Address>,
    /// Whose stamps count.
    pub witnesses: Vec<Schedule>,
    /// The recipient's, oldest first. There is at least one.
    pub addresses: Vec<Destination>,
    /// An address that waits for the notifier's consent.
    pub proposed: Option<Endpoint>,
    /// The term holds the events with `begin < ts <= end`. Both are 0 until it is accepted.
    pub begin: u64,
    /// The term's last moment.
    pub end: u64,
    /// The fee, the deposit and the bonds of open challenges.
    pub funds: Balance,
    /// Where it stands.
    pub state: State,
    /// How many challenges are open. A claim leaves the count as it was.
    pub open: u64,
    /// By event. Closed ones stay.
    pub challenges: Table<Id, Challenge>,
}

impl Subscription {
    /// The most topics.
    pub const MAX_TOPICS: usize = 16;
    /// The most witnesses.
    pub const MAX_WITNESSES: usize = 4;
    /// The most addresses, the first included.
    pub const MAX_ADDRESSES: usize = 16;
    /// How much older than its event a stamp may be.
    pub const SKEW: u64 = 500;

    /// Whether the event is of its topics and its term.
    pub fn covers(&self, event: &Event) -> bool {
        self.topics.contains(&event.topic) && self.begin < event.ts && event.ts <= self.end
    }

    /// Where an event with this time must go. There is no address for one from before the term.
    pub fn destination(&self, ts: u64) -> Option<Endpoint> {
        self.addresses.iter().rfind(|address| address.since < ts).map(|address| address.endpoint)
    }

    /// The deadline of a challenge, made at `now`, of an event with time `ts`.
    pub fn deadline(&self, ts: u64, now: u64) -> u64 {
        let lag = self.witnesses.iter().map(Schedule::lag).max().unwrap_or(0);
        now.max(ts.saturating_add(self.terms.sla).saturating_add(lag)).saturating_add(self.terms.timeout)
    }
}

/// A `u8` on the chain, which is also the BCS of this enum.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// The fee is paid, and the notifier has not accepted.
    Pending,
    /// The deposit is locked. It stays so past the term, until a claim or a close.
    Active,
    /// The recipient took the fee back.
    Retracted,
    /// The recipient won a challenge, and got everything.
    Claimed,
    /// The notifier got deposit and fee.
    Closed,
}

/// One of a recipient's addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Destination {
    /// The address.
    pub endpoint: Endpoint,
    /// It gets the events after this time.
    pub since: u64,
}

/// A recipient's bet that the notifier has no proof for an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Challenge {
    /// The last moment for a dispute.
    pub deadline: u64,
    /// Whether no dispute has answered it.
    pub open: bool,
}

/// Declares events, all of which name their subscription first.
macro_rules! events {
    ($($(#[$doc:meta])* $name:ident { $($(#[$field_doc:meta])* $field:ident: $type:ty,)* })+) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
        pub struct $name {
            /// The subscription.
            pub subscription: Address,
            $($(#[$field_doc])* pub $field: $type,)*
        }
    )+};
}

events! {
    /// Event: a recipient asks for a subscription.
    Subscribed {
        /// From which profile.
        profile: Address,
        /// The recipient's account.
        recipient: Address,
    }
    /// Event: the recipient took the request back.
    Retracted {}
    /// Event: the term has begun.
    Accepted {
        /// The moment before its first.
        begin: u64,
        /// Its last moment.
        end: u64,
    }
    /// Event: the recipient wants to move.
    AddressProposed {
        /// Where to.
        endpoint: Endpoint,
    }
    /// Event: the recipient has moved.
    AddressAccepted {
        /// Where to.
        endpoint: Endpoint,
        /// It gets the events after this time.
        since: u64,
    }
    /// Event: a challenge is open.
    Challenged {
        /// The event in question.
        event: Address,
        /// The last moment for a dispute.
        deadline: u64,
    }
    /// Event: the notifier has defeated a challenge.
    Disputed {
        /// The event in question.
        event: Address,
        /// Whose stamp it showed.
        witness: Address,
        /// The stamp's time.
        ts: u64,
    }
    /// Event: the recipient has won.
    Claimed {
        /// The event in question.
        event: Address,
        /// What the recipient got, in MIST.
        amount: u64,
    }
    /// Event: the subscription ended well.
    Closed {
        /// What the notifier got, in MIST.
        amount: u64,
    }
}
