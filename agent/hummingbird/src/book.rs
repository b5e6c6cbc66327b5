//! The accounts of ResIDs and capacity, with no file and no clock.

use fulmar_wire::{Bandwidth, InterfaceId, ResId, ReservationTerms, UnixTime};
use serde::{Deserialize, Serialize};

use crate::{Capacities, Direction, GrantError};

/// The most reservations, current and future, that an AS keeps.
pub const MAX_GRANTS: usize = 200_000;

/// What an AS remembers of a reservation. The key is not part of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Grant {
    /// The terms.
    #[serde(flatten)]
    pub terms: ReservationTerms,
    /// What its bandwidth code meant when it was granted.
    pub bandwidth: Bandwidth,
}

impl Grant {
    /// One that starts as another ends does not overlap it: routers honour neither at that instant.
    fn overlaps(&self, other: &Self) -> bool {
        self.terms.starts_at() < other.terms.ends_at() && other.terms.starts_at() < self.terms.ends_at()
    }
}

/// The reservations that an AS has granted.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Book {
    grants: Vec<Grant>,
}

impl Book {
    /// The grants, in the order in which they were made.
    pub fn grants(&self) -> &[Grant] {
        &self.grants
    }

    /// The latest start of any grant. A new master key must not take effect until after it.
    pub fn latest_start(&self) -> Option<UnixTime> {
        self.grants.iter().map(|grant| grant.terms.starts_at()).max()
    }

    /// Forgets the grants that have ended by `now`.
    pub fn prune(&mut self, now: UnixTime) {
        self.grants.retain(|grant| now < grant.terms.ends_at());
    }

    /// Enters `wanted` if both its links have room for its whole time, and returns it with the lowest ResID that is
    /// free for that time. The ResID that it comes with is ignored.
    pub fn allocate(&mut self, mut wanted: Grant, capacities: &Capacities) -> Result<Grant, GrantError> {
        if wanted.terms.ingress == wanted.terms.egress {
            return Err(GrantError::SameInterface(wanted.terms.ingress));
        }
        capacities.limit(wanted.terms.egress)?;
        for direction in [Direction::Ingress, Direction::Egress] {
            for interface in capacities.loaded(&wanted.terms, direction) {
                self.check_room(&wanted, interface, direction, capacities)?;
            }
        }
        wanted.terms.res_id =
            self.free_id(&wanted).filter(|_| self.grants.len() < MAX_GRANTS).ok_or(GrantError::TooMany)?;
        self.grants.push(wanted);
        Ok(wanted)
    }

    /// Takes back a grant whose key nobody has received. A key that is out cannot be revoked.
    pub fn withdraw(&mut self, terms: &ReservationTerms) {
        self.grants.retain(|grant| grant.terms != *terms);
    }

    fn check_room(
        &self,
        wanted: &Grant,
        interface: InterfaceId,
        direction: Direction,
        capacities: &Capacities,
    ) -> Result<(), GrantError> {
        let Some(reservable) = capacities.limit(interface)? else { return Ok(()) };
        let (at, used) =
            self.peak(wanted, |terms| capacities.loaded(terms, direction).any(|loaded| loaded == interface));
        let grantable = capacities.left_by_standing(reservable, interface, direction);
        let free = Bandwidth::from_bps(grantable.bps().saturating_sub(used.bps()));
        if wanted.bandwidth > free {
            return Err(GrantError::SoldOut { interface, direction, at, free, reservable, needed: wanted.bandwidth });
        }
        Ok(())
    }

    /// The most that is reserved at once on `wanted`'s link during its time, and when that first happens.
    fn peak(&self, wanted: &Grant, competes: impl Fn(&ReservationTerms) -> bool) -> (UnixTime, Bandwidth) {
        let start = wanted.terms.starts_at();
        let rivals = self.grants.iter().filter(|grant| grant.overlaps(wanted) && competes(&grant.terms));
        let mut changes: Vec<_> = rivals
            .flat_map(|Grant { terms, bandwidth }| {
                let bps = i128::from(bandwidth.bps());
                [(terms.starts_at().max(start), bps), (terms.ends_at(), -bps)]
            })
            .collect();
        // At equal times the ends, being negative, come first.
        changes.sort_unstable();

        let (mut used, mut peak) = (0, (start, 0));
        for (time, change) in changes {
            used += change;
            if used > peak.1 {
                peak = (time, used);
            }
        }
        (peak.0, Bandwidth::from_bps(peak.1.try_into().unwrap_or(u64::MAX)))
    }

    /// First fit keeps ResIDs dense, and with them the part of the routers' policer array that is in use.
    fn free_id(&self, wanted: &Grant) -> Option<ResId> {
        let mut taken = vec![false; self.grants.len() + 1];
        for grant in self.grants.iter().filter(|grant| grant.overlaps(wanted)) {
            if let Some(flag) = taken.get_mut(grant.terms.res_id.get() as usize) {
                *flag = true;
            }
        }
        let id = taken.iter().position(|&taken| !taken)?;
        ResId::try_from(u32::try_from(id).ok()?).ok()
    }
}
