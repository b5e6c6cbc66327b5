//! What a query must pass after its tag: the replay test, then its AS's rate, so a replay never spends that rate.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::Reason;
use super::option::{Stamp, Tag};

/// How far a stamp may be from our clock, in milliseconds.
pub(super) const WINDOW: u64 = 2000;
/// Enough for every second that the window touches.
const SECONDS: usize = 2 * WINDOW as usize / 1000 + 2;
/// The most queries that are remembered, and so admitted, for one second.
const PER_SECOND: usize = 900_000;

/// Verified queries a second.
#[derive(Clone, Debug, Default)]
pub struct Rates {
    /// For each AS that is not listed.
    pub default: Option<u64>,
    /// By AS number.
    pub by_as: BTreeMap<u32, u64>,
}

#[derive(Default)]
struct Second {
    number: u64,
    tags: HashSet<u64>,
}

#[derive(Default)]
struct State {
    rates: Rates,
    /// By the second in their stamps.
    seen: [Second; SECONDS],
    /// What each AS has spent in one second of our clock.
    spent: (u64, HashMap<u32, u64>),
}

/// Shared by all proxies and threads, since a replay may choose its ports.
#[derive(Default)]
pub struct Gate(Mutex<State>);

impl Gate {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Applies these from now on.
    pub fn set_rates(&self, rates: Rates) {
        self.lock().rates = rates;
    }

    /// `stamp` lies within [`WINDOW`] of `now`.
    pub(super) fn admit(&self, stamp: Stamp, tag: &Tag, now: u64) -> Result<(), Reason> {
        let State { rates, seen, spent } = &mut *self.lock();
        let (number, tag) = (stamp.millis / 1000, tag.iter().fold(0, |short, &byte| short << 8 | u64::from(byte)));
        let second = &mut seen[number as usize % SECONDS];
        if second.number != number {
            second.number = number;
            second.tags.clear();
        }
        if second.tags.contains(&tag) {
            return Err(Reason::Replay);
        }
        if second.tags.len() >= PER_SECOND {
            return Err(Reason::Busy);
        }
        if let Some(rate) = rates.by_as.get(&stamp.client_as).copied().or(rates.default) {
            // Threads read the clock a moment apart, and one that is behind must not begin the second afresh.
            if !(now / 1000..=now / 1000 + 1).contains(&spent.0) {
                spent.0 = now / 1000;
                spent.1.clear();
            }
            let count = spent.1.entry(stamp.client_as).or_default();
            if *count >= rate {
                return Err(Reason::AsRate);
            }
            *count += 1;
        }
        second.tags.insert(tag);
        Ok(())
    }
}
