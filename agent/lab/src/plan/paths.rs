//! Routes in the shapes that beaconing and path combination would give, and the paths minted from them.

use std::iter;

use fulmar_endhost::source::{Direction, DomainError, Leg, Route};
use fulmar_endhost::{AsHop, Path};
use fulmar_wire::{HopKey, InterfaceId, LinkType, UnixTime};

use super::{Plan, routes};
use crate::network::{Crossing, Name};

/// One of the paths between two ASes.
#[derive(Debug)]
pub struct PlannedPath {
    /// The name of the source AS.
    pub from: Name,
    /// The name of the destination AS.
    pub to: Name,
    /// Its place among the paths between those two, from 1 for the shortest.
    pub rank: usize,
    /// Its ASes and interfaces, such as `a 1>2 b 3>1 c`.
    pub route: String,
    /// The path.
    pub path: Path,
}

/// One of the routes from an AS.
#[derive(Debug)]
pub struct PlannedRoute<'a> {
    /// Its links, in the order of travel.
    pub links: Vec<Crossing<'a>>,
    /// What a trust domain mints its paths from.
    pub recipe: Route,
}

impl Plan {
    /// The shortest few routes from the AS at position `source`, by the position of their destination, best first.
    pub fn routes(&self, source: usize) -> Vec<Vec<PlannedRoute<'_>>> {
        let plan = |links: Vec<_>| PlannedRoute { recipe: self.recipe(&links), links };
        routes::from(&self.network, source).into_iter().map(|routes| routes.into_iter().map(plan).collect()).collect()
    }

    /// The shortest few paths from every AS to every other, valid for a day from `now`.
    ///
    /// `hop_keys` has a key for each AS of the network, in the same order.
    pub fn paths(&self, hop_keys: &[HopKey], now: UnixTime) -> Result<Vec<PlannedPath>, DomainError> {
        let ases = self.network.ases();
        let hop_key = |isd_as| hop_keys.get(ases.iter().position(|this| this.isd_as == isd_as)?);
        let mut paths = Vec::new();
        for (source, from) in ases.iter().enumerate() {
            for (to, routes) in ases.iter().zip(self.routes(source)) {
                for (rank, PlannedRoute { links, recipe }) in (1..).zip(routes) {
                    let path = recipe.mint(hop_key, now)?;
                    let steps = links.iter().map(|Crossing { near, far, .. }| {
                        format!(" {}>{} {}", near.interface, far.interface, ases[far.as_index].name)
                    });
                    let route = iter::once(from.name.to_string()).chain(steps).collect();
                    paths.push(PlannedPath { from: from.name.clone(), to: to.name.clone(), rank, route, path });
                }
            }
        }
        Ok(paths)
    }

    fn recipe(&self, route: &[Crossing<'_>]) -> Route {
        let exit = route[0].near;
        let crossed = iter::once(exit).chain(route.iter().map(|crossing| crossing.far));
        let mtu = (crossed.map(|end| &self.network.ases()[end.as_index]).map(|this| this.underlay.scion_mtu(this.mtu)))
            .chain(route.iter().map(|crossing| crossing.link.underlay.scion_mtu(crossing.link.mtu)))
            .fold(u16::MAX, u16::min);
        let router = self.routers().find(|router| router.name == exit.router).expect("a link ends at a router");
        Route { legs: self.legs(route), next_hop: router.internal_address(), mtu }
    }

    fn legs(&self, route: &[Crossing<'_>]) -> Vec<Leg> {
        let count = |link_to| route.iter().filter(|crossing| crossing.near.link_to == link_to).count();
        let (climb, rest) = route.split_at(count(LinkType::Parent));
        let (across, descent) = rest.split_at(rest.len() - count(LinkType::Child));
        let summit = climb.last().map_or(route[0].near, |crossing| crossing.far).as_index;
        let far_summit = descent.first().map_or(route[route.len() - 1].far, |crossing| crossing.near).as_index;

        let up = self.leg(summit, &reversed(climb), Direction::Up);
        let down = self.leg(far_summit, descent, Direction::Down);
        if let [Crossing { near, far, .. }] = across
            && near.link_to == LinkType::Peer
        {
            return vec![Leg { peering: Some(near.interface), ..up }, Leg { peering: Some(far.interface), ..down }];
        }
        // A core segment is used against the direction of its beacon.
        let core = self.leg(far_summit, &reversed(across), Direction::Up);
        [up, core, down].into_iter().filter(|leg| leg.beacon.len() > 1).collect()
    }

    /// The leg of a beacon that leaves the AS `top` by these links. Below the core it came by that AS's first uplink.
    fn leg(&self, top: usize, links: &[Crossing<'_>], direction: Direction) -> Leg {
        let from_above = self.network.uplinks(top).next().map_or(InterfaceId::INTERNAL, |uplink| uplink.near.interface);
        let arrivals = iter::once((top, from_above))
            .chain(links.iter().map(|crossing| (crossing.far.as_index, crossing.far.interface)));
        let departures = links.iter().map(|crossing| crossing.near.interface).chain([InterfaceId::INTERNAL]);
        let beacon = arrivals.zip(departures).map(|((as_index, ingress), egress)| AsHop {
            isd_as: self.network.ases()[as_index].isd_as,
            ingress,
            egress,
        });
        Leg { beacon: beacon.collect(), direction, peering: None }
    }
}

fn reversed<'a>(links: &[Crossing<'a>]) -> Vec<Crossing<'a>> {
    links.iter().rev().map(|crossing| crossing.link.crossing(crossing.link_index, 1 - crossing.side)).collect()
}
