//! What grants and lots take from each link, over time.

use std::collections::BTreeMap;
use std::ops::Range;

use fulmar_wire::{Bandwidth, InterfaceId, UnixTime};

use super::timeline::Timeline;
use crate::{Capacities, Direction, Grant, GrantError, Lot};

type Timelines = BTreeMap<(InterfaceId, Direction), Timeline>;

#[derive(Clone, Debug)]
pub(super) struct Loads {
    /// Only its routers matter: they say what crosses interface 0.
    layout: Capacities,
    /// The most that each link may have to carry.
    taken: Timelines,
    /// The assets that exist for each link.
    issued: Timelines,
}

impl Loads {
    pub fn new(capacities: &Capacities) -> Self {
        Self { layout: capacities.clone(), taken: Timelines::new(), issued: Timelines::new() }
    }

    pub fn fits(&self, capacities: &Capacities) -> bool {
        self.layout.has_routers_of(capacities)
    }

    pub fn add_grant(&mut self, grant: &Grant, sign: i64) {
        for direction in [Direction::Ingress, Direction::Egress] {
            for interface in self.layout.loaded(&grant.terms, direction) {
                self.taken
                    .entry((interface, direction))
                    .or_default()
                    .add(&grant.seconds(), sign * bps(grant.bandwidth));
            }
        }
    }

    pub fn add_lot(&mut self, lot: &Lot, sign: i64) {
        let change = sign * bps(lot.bandwidth);
        self.issued.entry((lot.interface, lot.direction)).or_default().add(&lot.seconds, change);
        for link in self.layout.loaded_by_asset(lot.interface, lot.direction) {
            self.taken.entry(link).or_default().add(&lot.seconds, change);
        }
    }

    /// The most that a link carries during `seconds`, and when that first happens.
    pub fn taken(&self, link: (InterfaceId, Direction), seconds: &Range<u64>) -> (u64, u64) {
        self.taken.get(&link).map_or((seconds.start, 0), |timeline| timeline.peak(seconds))
    }

    pub fn issued(&self, link: (InterfaceId, Direction), seconds: &Range<u64>) -> u64 {
        self.issued.get(&link).map_or(0, |timeline| timeline.peak(seconds).1)
    }

    /// The first second from which every link is within its limit for good, unless that is `now`.
    pub fn exceeds_until(&self, capacities: &Capacities, now: u64) -> Option<u64> {
        const END: u64 = 1 << 32;
        let exceeds_after = |second| {
            self.taken.iter().any(|(&(interface, direction), timeline)| {
                let limit = capacities.limit(interface).ok().flatten();
                let left = limit.map(|limit| capacities.left_by_standing(limit, interface, direction));
                left.is_some_and(|left| timeline.peak(&(second..END)).1 > left.bps())
            })
        };
        let bits = (0..END.ilog2()).rev().map(|bit| 1 << bit);
        let further = |last, step| if last + step < END && exceeds_after(last + step) { last + step } else { last };
        exceeds_after(now).then(|| bits.fold(now, further) + 1)
    }

    pub fn check_room(
        &self,
        interface: InterfaceId,
        direction: Direction,
        seconds: &Range<u64>,
        needed: Bandwidth,
        capacities: &Capacities,
    ) -> Result<(), GrantError> {
        let Some(reservable) = capacities.limit(interface)? else { return Ok(()) };
        let (at, used) = self.taken((interface, direction), seconds);
        let grantable = capacities.left_by_standing(reservable, interface, direction);
        let free = Bandwidth::from_bps(grantable.bps().saturating_sub(used));
        if needed > free {
            let at = UnixTime::from_secs(at);
            return Err(GrantError::SoldOut { interface, direction, at, free, reservable, needed });
        }
        Ok(())
    }
}

fn bps(bandwidth: Bandwidth) -> i64 {
    bandwidth.bps().try_into().unwrap_or(i64::MAX)
}
