//! Paths minted straight from the ASes' hop keys, in the shapes that beaconing and path combination would give.

use std::iter;

use fulmar_endhost::{Path, PathError};
use fulmar_wire::{ForwardingPath, HopKey, InterfaceId, LinkType, PathSegment, Segment, UnixTime, WireError};

use super::{Plan, routes};
use crate::network::{Crossing, Name, Network};

/// The longest life that a hop field can have: a day.
const EXP_TIME: u8 = u8::MAX;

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

impl Plan {
    /// The shortest few paths from every AS to every other, valid for a day from `now`.
    ///
    /// # Panics
    ///
    /// Unless `hop_keys` has a key for each of [`Network::ases`], in that order.
    pub fn paths(&self, hop_keys: &[HopKey], now: UnixTime) -> Result<Vec<PlannedPath>, PathError> {
        let ases = self.network.ases();
        let mint = Mint { network: &self.network, hop_keys, now };
        let mut paths = Vec::new();
        for (source, from) in ases.iter().enumerate() {
            for (to, routes) in ases.iter().zip(routes::from(&self.network, source)) {
                for (rank, route) in (1..).zip(routes) {
                    let path = self.describe(&route, mint.forwarding_path(&route)?)?;
                    let steps = route.iter().map(|Crossing { near, far, .. }| {
                        format!(" {}>{} {}", near.interface, far.interface, ases[far.as_index].name)
                    });
                    let route = iter::once(from.name.to_string()).chain(steps).collect();
                    paths.push(PlannedPath { from: from.name.clone(), to: to.name.clone(), rank, route, path });
                }
            }
        }
        Ok(paths)
    }

    fn describe(&self, route: &[Crossing<'_>], forwarding: ForwardingPath) -> Result<Path, PathError> {
        let exit = route[0].near;
        let crossed = iter::once(exit).chain(route.iter().map(|crossing| crossing.far));
        let ases: Vec<_> = crossed.map(|end| &self.network.ases()[end.as_index]).collect();
        let mtu = (ases.iter().map(|this| this.underlay.scion_mtu(this.mtu)))
            .chain(route.iter().map(|crossing| crossing.link.underlay.scion_mtu(crossing.link.mtu)))
            .fold(u16::MAX, u16::min);
        let router = self.routers().find(|router| router.name == exit.router).expect("a link ends at a router");
        Path::new(forwarding, &Vec::from_iter(ases.iter().map(|this| this.isd_as)), router.internal_address(), mtu)
    }
}

struct Mint<'a> {
    network: &'a Network,
    hop_keys: &'a [HopKey],
    now: UnixTime,
}

impl Mint<'_> {
    fn forwarding_path(&self, route: &[Crossing<'_>]) -> Result<ForwardingPath, WireError> {
        let count = |link_to| route.iter().filter(|crossing| crossing.near.link_to == link_to).count();
        let (climb, rest) = route.split_at(count(LinkType::Parent));
        let (across, descent) = rest.split_at(rest.len() - count(LinkType::Child));
        let (source, destination) = (route[0].near.as_index, route[route.len() - 1].far.as_index);
        let summit = climb.last().map_or(source, |crossing| crossing.far.as_index);
        let far_summit = descent.first().map_or(destination, |crossing| crossing.near.as_index);

        let up = self.beacon_through(summit, reversed(climb));
        let down = self.beacon_through(far_summit, descent.to_vec());
        let address = |as_index: usize| self.network.ases()[as_index].isd_as;
        if let [Crossing { near, far, .. }] = across
            && near.link_to == LinkType::Peer
        {
            return ForwardingPath::combine([
                up.up_to_peer(address(summit), &self.hop_keys[summit], near.interface)?,
                down.down_from_peer(address(far_summit), &self.hop_keys[far_summit], far.interface)?,
            ]);
        }
        // A core segment is used against the direction of its beacon.
        let core = self.beacon(far_summit, &reversed(across));
        let pieces: [PathSegment; 3] = [
            up.between(address(source), address(summit))?,
            core.up(),
            down.between(address(far_summit), address(destination))?,
        ];
        ForwardingPath::combine(pieces.into_iter().filter(|piece| piece.hops.len() > 1))
    }

    /// The segment that comes down from the core to the AS `via`, and goes on along `descent`.
    fn beacon_through(&self, via: usize, descent: Vec<Crossing<'_>>) -> Segment {
        let first_uplink = |as_index| self.network.uplinks(as_index).next();
        let to_core = Vec::from_iter(iter::successors(first_uplink(via), |uplink| first_uplink(uplink.far.as_index)));
        let origin = to_core.last().map_or(via, |uplink| uplink.far.as_index);
        self.beacon(origin, &[reversed(&to_core), descent].concat())
    }

    /// The segment of a beacon that starts in the AS `origin` and takes these links.
    fn beacon(&self, origin: usize, links: &[Crossing<'_>]) -> Segment {
        let arrivals = iter::once((origin, InterfaceId::INTERNAL))
            .chain(links.iter().map(|crossing| (crossing.far.as_index, crossing.far.interface)));
        let departures = links.iter().map(|crossing| crossing.near.interface).chain([InterfaceId::INTERNAL]);
        // The origin is free to choose the first SegID.
        let empty = Segment::new(self.now.wire_secs(), origin as u16).exp_time(EXP_TIME);
        arrivals.zip(departures).fold(empty, |segment, ((as_index, ingress), egress)| {
            segment.extend(self.network.ases()[as_index].isd_as, &self.hop_keys[as_index], ingress, egress)
        })
    }
}

fn reversed<'a>(links: &[Crossing<'a>]) -> Vec<Crossing<'a>> {
    links.iter().rev().map(|crossing| crossing.link.crossing(crossing.link_index, 1 - crossing.side)).collect()
}
