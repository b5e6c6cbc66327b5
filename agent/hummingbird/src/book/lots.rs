//! The capacity that exists as assets, whether they are on sale, sold or redeemed.
//!
//! The chain and the book cannot change at one stroke, so while a transaction is under way the book assumes the worst:
//! what it issues counts already, and what it destroys counts still.

use std::collections::BTreeSet;
use std::ops::Range;

use fulmar_wire::{Bandwidth, InterfaceId};

use super::{Book, Change};
use crate::{Capacities, Direction, GrantError};

/// Bandwidth in one direction of one interface, for some time.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lot {
    /// The interface.
    pub interface: InterfaceId,
    /// The direction.
    pub direction: Direction,
    /// The time, in Unix seconds.
    pub seconds: Range<u64>,
    /// The bandwidth.
    pub bandwidth: Bandwidth,
}

/// A lot that was issued or destroyed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Entry {
    pub lot: Lot,
    pub destroyed: bool,
    /// The account whose transaction does it, until the outcome is known.
    pub awaits: Option<String>,
}

impl Entry {
    pub(super) fn sign(&self) -> i64 {
        match (self.destroyed, &self.awaits) {
            (false, _) => 1,
            (true, Some(_)) => 0,
            (true, None) => -1,
        }
    }
}

impl Book {
    /// Takes the capacity of a lot that `account` is about to issue, if every link that it may load has room.
    pub fn issue_lot(&mut self, lot: Lot, account: &str, capacities: &Capacities) -> Result<(), GrantError> {
        let loads = self.loads(capacities);
        for (interface, direction) in capacities.loaded_by_asset(lot.interface, lot.direction) {
            loads.check_room(interface, direction, &lot.seconds, lot.bandwidth, capacities)?;
        }
        self.begin(lot, false, account);
        Ok(())
    }

    /// Notes that `account` is about to destroy a lot. Its capacity returns when that is settled.
    pub fn destroy_lot(&mut self, lot: Lot, account: &str) {
        self.begin(lot, true, account);
    }

    /// Makes final, or undoes, all that `account` was about to do.
    pub fn settle(&mut self, account: &str, executed: bool) {
        let awaited: Vec<_> = self.lots.extract_if(.., |entry| entry.awaits.as_deref() == Some(account)).collect();
        if !awaited.is_empty() {
            self.note(Change::Settled { account: account.to_owned(), executed });
        }
        for entry in awaited {
            self.count(&entry, -1);
            if executed {
                self.insert_lot(Entry { awaits: None, ..entry });
            }
        }
    }

    /// The links that have lots.
    pub fn links_with_lots(&self) -> BTreeSet<(InterfaceId, Direction)> {
        self.lots.iter().map(|entry| (entry.lot.interface, entry.lot.direction)).collect()
    }

    /// The most that exists as assets for a link at any of these seconds.
    pub fn issued(
        &mut self,
        link: (InterfaceId, Direction),
        seconds: &Range<u64>,
        capacities: &Capacities,
    ) -> Bandwidth {
        Bandwidth::from_bps(self.loads(capacities).issued(link, seconds))
    }

    /// How many bit/s more of a link's assets there is room for throughout `seconds`. Below zero there are too many.
    pub fn room(&mut self, link: (InterfaceId, Direction), seconds: &Range<u64>, capacities: &Capacities) -> i128 {
        let loads = self.loads(capacities);
        let rooms = capacities.loaded_by_asset(link.0, link.1).filter_map(|(interface, direction)| {
            let limit = capacities.limit(interface).unwrap_or(Some(Bandwidth::ZERO))?;
            let left = capacities.left_by_standing(limit, interface, direction);
            Some(i128::from(left.bps()) - i128::from(loads.taken((interface, direction), seconds).1))
        });
        rooms.min().unwrap_or(i128::MAX)
    }

    fn begin(&mut self, lot: Lot, destroyed: bool, account: &str) {
        let entry = Entry { lot, destroyed, awaits: Some(account.to_owned()) };
        self.note(Change::Entered(entry.clone()));
        self.insert_lot(entry);
    }

    pub(crate) fn insert_lot(&mut self, entry: Entry) {
        self.first_end = self.first_end.min(entry.lot.seconds.end);
        self.count(&entry, 1);
        self.lots.push(entry);
    }

    pub(super) fn count(&mut self, entry: &Entry, sign: i64) {
        if let Some(loads) = self.loads.as_mut().filter(|_| entry.sign() != 0) {
            loads.add_lot(&entry.lot, sign * entry.sign());
        }
    }
}
