//! How much each link can protect.

use std::collections::BTreeMap;
use std::fmt;
use std::net::SocketAddr;

use fulmar_wire::{Bandwidth, InterfaceId, ReservationTerms};

use crate::{GrantError, Standing};

/// One of a link's two directions, each of which has the whole rate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Direction {
    /// Into the AS's routers.
    Ingress,
    /// Out of them.
    Egress,
}

impl Direction {
    /// The other one.
    #[must_use]
    pub const fn opposite(self) -> Self {
        match self {
            Self::Ingress => Self::Egress,
            Self::Egress => Self::Ingress,
        }
    }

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

    /// The links that an asset may come to load, whatever it is paired with.
    ///
    /// With several routers, a pair of external assets may cross interface 0. But all that comes out of interface 0
    /// leaves by an external egress, and all that goes into it came by an external ingress. So there each external
    /// asset counts against interface 0 as well, and interface 0's own assets add nothing.
    pub(crate) fn loaded_by_asset(
        &self,
        interface: InterfaceId,
        direction: Direction,
    ) -> impl Iterator<Item = (InterfaceId, Direction)> + use<> {
        let (own, inner) = ((interface, direction), (InterfaceId::INTERNAL, direction.opposite()));
        let links = match (self.has_several_routers(), interface.is_internal()) {
            (false, _) => [Some(own), None],
            (true, false) => [Some(own), Some(inner)],
            (true, true) => [None, None],
        };
        links.into_iter().flatten()
    }

    /// How much of each link to put on sale in a direction, when the share `kept_back` is left for grants.
    pub fn for_sale(&self, direction: Direction, kept_back: f64) -> BTreeMap<InterfaceId, Bandwidth> {
        let share = |interface, direction| {
            let limit = *self.limits.get(&interface)?;
            Some(self.left_by_standing(limit, interface, direction).scaled(1.0 - kept_back).bps())
        };
        let external = |direction| {
            let interfaces = self.limits.keys().filter(|interface| !interface.is_internal());
            interfaces.filter_map(move |&interface| Some((interface, share(interface, direction)?)))
        };
        let total = |direction| external(direction).fold(0, |sum: u64, (_, bps)| sum.saturating_add(bps));

        // Where they all count against interface 0, they divide it in proportion.
        let wanted = total(direction);
        let inner = share(InterfaceId::INTERNAL, direction.opposite()).filter(|_| self.has_several_routers());
        let allowed = inner.map_or(wanted, |inner| inner.min(wanted));
        let part = |bps| (u128::from(bps) * u128::from(allowed) / u128::from(wanted.max(1))) as u64;
        // Without a rate, interface 0 has as much as could be paired with it.
        let internal = share(InterfaceId::INTERNAL, direction).unwrap_or_else(|| total(direction.opposite()));
        (external(direction).map(|(interface, bps)| (interface, part(bps))))
            .chain([(InterfaceId::INTERNAL, internal)])
            .map(|(interface, bps)| (interface, Bandwidth::from_bps(bps)))
            .collect()
    }

    fn has_several_routers(&self) -> bool {
        self.routers.values().min() != self.routers.values().max()
    }

    pub(crate) fn has_routers_of(&self, other: &Self) -> bool {
        self.routers == other.routers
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
