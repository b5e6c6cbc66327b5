//! How much each link can protect.

use std::collections::BTreeMap;
use std::fmt;
use std::net::SocketAddr;

use fulmar_wire::{Bandwidth, InterfaceId, ReservationTerms};

use crate::{GrantError, Standing};

/// One of a link's two directions, each of which has the whole rate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// Into the AS's routers.
    Ingress,
    /// Out of them.
    Egress,
}

impl Direction {
    /// The interface that a reservation uses in this direction.
    pub const fn interface(self, terms: &ReservationTerms) -> InterfaceId {
        match self {
            Self::Ingress => terms.ingress,
            Self::Egress => terms.egress,
        }
    }
}

impl fmt::Display for Direction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Ingress => "as ingress",
            Self::Egress => "as egress",
        })
    }
}

/// The bandwidth that may be reserved on each link that has a rate: that rate times the reservable share.
#[derive(Clone, Debug, Default)]
pub struct Capacities {
    limits: BTreeMap<InterfaceId, Bandwidth>,
    routers: BTreeMap<InterfaceId, SocketAddr>,
    standing: Vec<Standing>,
}

impl Capacities {
    /// The share of a link's rate that may be reserved, unless its configuration says otherwise.
    pub const DEFAULT_RESERVABLE: f64 = 0.8;

    /// Says which router has each interface, by its internal address.
    #[must_use]
    pub fn with_routers(self, routers: impl IntoIterator<Item = (InterfaceId, SocketAddr)>) -> Self {
        Self { routers: routers.into_iter().collect(), ..self }
    }

    /// Sets aside the bandwidth of these standing reservations.
    #[must_use]
    pub fn with_standing(self, standing: Vec<Standing>) -> Self {
        Self { standing, ..self }
    }

    /// Sets aside one more standing reservation, if every link that it may take has room for it.
    pub fn add_standing(&mut self, wanted: Standing) -> Result<(), GrantError> {
        for &crossing in &wanted.crossings {
            for direction in [Direction::Ingress, Direction::Egress] {
                for interface in self.crossed(crossing, direction) {
                    let Some(reservable) = self.limit(interface)? else { continue };
                    let (free, needed) = (self.left_by_standing(reservable, interface, direction), wanted.bandwidth);
                    if needed > free {
                        return Err(GrantError::TooLarge { interface, free, reservable, needed });
                    }
                }
            }
        }
        self.standing.push(wanted);
        Ok(())
    }

    /// The standing reservations that are set aside.
    pub fn standing(&self) -> &[Standing] {
        &self.standing
    }

    /// What the standing reservations leave of a link's limit. Each counts once, however many of its routes share it.
    pub(crate) fn left_by_standing(&self, limit: Bandwidth, interface: InterfaceId, direction: Direction) -> Bandwidth {
        let loads = |&crossing| self.crossed(crossing, direction).any(|loaded| loaded == interface);
        let holders = self.standing.iter().filter(|standing| standing.crossings.iter().any(loads));
        Bandwidth::from_bps(holders.fold(limit.bps(), |left, standing| left.saturating_sub(standing.bandwidth.bps())))
    }

    /// The interfaces that a reservation loads in a direction. From one router to another it crosses interface 0 too.
    pub(crate) fn loaded(&self, terms: &ReservationTerms, direction: Direction) -> impl Iterator<Item = InterfaceId> {
        self.crossed((terms.ingress, terms.egress), direction)
    }

    fn crossed(
        &self,
        (ingress, egress): (InterfaceId, InterfaceId),
        direction: Direction,
    ) -> impl Iterator<Item = InterfaceId> {
        let routers = self.routers.get(&ingress).zip(self.routers.get(&egress));
        let crosses = routers.is_some_and(|(first, second)| first != second);
        let own = if direction == Direction::Ingress { ingress } else { egress };
        [own].into_iter().chain(crosses.then_some(InterfaceId::INTERNAL))
    }

    /// What `interface` can protect in each direction; `None` if there is no limit.
    pub(crate) fn limit(&self, interface: InterfaceId) -> Result<Option<Bandwidth>, GrantError> {
        match self.limits.get(&interface) {
            None if !interface.is_internal() => Err(GrantError::NoRate(interface)),
            limit => Ok(limit.copied()),
        }
    }
}

impl FromIterator<(InterfaceId, Bandwidth)> for Capacities {
    fn from_iter<I: IntoIterator<Item = (InterfaceId, Bandwidth)>>(links: I) -> Self {
        Self { limits: links.into_iter().collect(), ..Self::default() }
    }
}
