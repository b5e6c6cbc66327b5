//! A path less its MACs and timestamps: a recipe from which the holder of the hop keys mints it at any time.

use std::net::SocketAddr;

use fulmar_wire::{ForwardingPath, HopKey, InterfaceId, IsdAs, PathSegment, Segment, UnixTime};
use serde::{Deserialize, Serialize};

use super::DomainError;
use crate::{AsHop, Path, PathError};

/// The longest life that a hop field can have: a day.
const EXP_TIME: u8 = u8::MAX;

/// One way from this host's AS to another.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Route {
    /// One to three, in the order of travel.
    pub legs: Vec<Leg>,
    /// The internal address of the first router.
    pub next_hop: SocketAddr,
    /// The size of the largest SCION packet that it carries.
    pub mtu: u16,
}

/// The part of a route that follows one segment.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Leg {
    /// The ASes and interfaces as a beacon would pass them, whichever way packets go.
    pub beacon: Vec<AsHop>,
    /// Which way packets go.
    pub direction: Direction,
    /// The peering link of the beacon's first AS, if the route crosses one there.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub peering: Option<InterfaceId>,
}

/// How packets travel a [`Leg`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    /// Against the beacon: towards the core, or through it.
    Up,
    /// With the beacon.
    Down,
}

impl Route {
    /// The ASes that it crosses, source first.
    pub fn ases(&self) -> Vec<IsdAs> {
        let mut ases = Vec::new();
        for leg in &self.legs {
            let beacon = leg.beacon.iter().map(|hop| hop.isd_as);
            match leg.direction {
                Direction::Up => ases.extend(beacon.rev()),
                Direction::Down => ases.extend(beacon),
            }
        }
        // Two legs meet in one AS, unless a peering link joins them.
        ases.dedup();
        ases
    }

    /// The path, valid for a day from `made`. The same arguments give the same bytes.
    pub fn mint<'a>(&self, hop_key: impl Fn(IsdAs) -> Option<&'a HopKey>, made: UnixTime) -> Result<Path, DomainError> {
        let key = |isd_as| hop_key(isd_as).ok_or(DomainError::NoKey(isd_as));
        let segments = self.legs.iter().map(|leg| leg.mint(key, made)).collect::<Result<Vec<_>, _>>()?;
        let forwarding = ForwardingPath::combine(segments).map_err(PathError::from)?;
        Ok(Path::new(forwarding, &self.ases(), self.next_hop, self.mtu)?)
    }
}

impl Leg {
    fn mint<'a>(
        &self,
        key: impl Fn(IsdAs) -> Result<&'a HopKey, DomainError>,
        made: UnixTime,
    ) -> Result<PathSegment, DomainError> {
        let first = self.beacon.first().ok_or(DomainError::EmptyLeg)?.isd_as;
        // Any first SegID will do, so the ASes above a shortcut, and their keys, are not needed.
        let mut segment = Segment::new(made.wire_secs(), first.0 as u16).exp_time(EXP_TIME);
        for hop in &self.beacon {
            segment = segment.extend(hop.isd_as, key(hop.isd_as)?, hop.ingress, hop.egress);
        }
        let piece = match (self.direction, self.peering) {
            (Direction::Up, None) => Ok(segment.up()),
            (Direction::Down, None) => Ok(segment.down()),
            (Direction::Up, Some(link)) => segment.up_to_peer(first, key(first)?, link),
            (Direction::Down, Some(link)) => segment.down_from_peer(first, key(first)?, link),
        };
        Ok(piece.map_err(PathError::from)?)
    }
}
