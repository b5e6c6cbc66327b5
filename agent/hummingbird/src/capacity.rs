//! How much each link can protect.

use std::collections::BTreeMap;
use std::fmt;
use std::net::SocketAddr;

use fulmar_wire::{Bandwidth, InterfaceId, ReservationTerms};

use crate::GrantError;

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
}

impl Capacities {
    /// Says which router has each interface, by its internal address.
    #[must_use]
    pub fn with_routers(self, routers: impl IntoIterator<Item = (InterfaceId, SocketAddr)>) -> Self {
        Self { routers: routers.into_iter().collect(), ..self }
    }

    /// The interfaces that a reservation loads in a direction. From one router to another it crosses interface 0 too.
    pub(crate) fn loaded(&self, terms: &ReservationTerms, direction: Direction) -> impl Iterator<Item = InterfaceId> {
        let routers = self.routers.get(&terms.ingress).zip(self.routers.get(&terms.egress));
        let crosses = routers.is_some_and(|(first, second)| first != second);
        [direction.interface(terms)].into_iter().chain(crosses.then_some(InterfaceId::INTERNAL))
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
        Self { limits: links.into_iter().collect(), routers: BTreeMap::new() }
    }
}
