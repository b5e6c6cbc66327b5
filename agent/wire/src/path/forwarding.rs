//! The one model of standard and Hummingbird paths.

use crate::{
    HopField, InfoField, InterfaceId, IsdAs, PacketStamp, PathType, ReservationKey, ReservationTerms, UnixTime,
    WireError,
};

/// The part of a path that was cut from one segment, in travel order.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PathSegment {
    /// The info field.
    pub info: InfoField,
    /// The hop fields.
    pub hops: Vec<HopField>,
}

/// How a path passes through one AS.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Crossing {
    /// The index of the AS's first hop field, where its flyover belongs. At a crossover it has a second.
    pub hop: usize,
    /// The interface by which packets enter; 0 in the source AS.
    pub ingress: InterfaceId,
    /// The interface by which packets leave; 0 in the destination AS.
    pub egress: InterfaceId,
}

/// A standard SCION path or, if it has a stamp, a Hummingbird path.
///
/// Hops are numbered from 0 across all segments. The fields are open so that any path can be made; encoding refuses
/// those that the format cannot hold.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ForwardingPath {
    /// One to three segments.
    pub segments: Vec<PathSegment>,
    /// The hop that the packet has reached.
    pub current_hop: usize,
    /// The timestamp and counter of a Hummingbird path.
    pub stamp: Option<PacketStamp>,
}

impl ForwardingPath {
    /// Joins segments, in travel order, into a standard path that stands at its source.
    pub fn combine(segments: impl IntoIterator<Item = PathSegment>) -> Result<Self, WireError> {
        let path = Self { segments: segments.into_iter().collect(), current_hop: 0, stamp: None };
        path.check_routable()?;
        Ok(path)
    }

    /// Checks that the path can be encoded, and the rules about its shape for which routers drop packets.
    pub fn check_routable(&self) -> Result<(), WireError> {
        self.to_bytes()?;
        let peering = self.segments.iter().filter(|segment| segment.info.peering).count();
        if peering == 0 && self.segments.iter().any(|segment| segment.hops.len() < 2) {
            return Err(WireError::Path("only a peering path can have a segment of one hop"));
        }
        if peering != 0 && (peering, self.segments.len()) != (2, 2) {
            return Err(WireError::Path("a peering path needs exactly two segments, both marked as peering"));
        }
        Ok(())
    }

    /// [`PathType::Hummingbird`] if it has a stamp, else [`PathType::Standard`].
    pub const fn path_type(&self) -> PathType {
        if self.stamp.is_some() { PathType::Hummingbird } else { PathType::Standard }
    }

    /// Every hop field, with the info field of its segment.
    pub fn hops(&self) -> impl Iterator<Item = (&InfoField, &HopField)> {
        self.segments.iter().flat_map(|segment| segment.hops.iter().map(|hop| (&segment.info, hop)))
    }

    /// Every hop field.
    pub fn hops_mut(&mut self) -> impl Iterator<Item = &mut HopField> {
        self.segments.iter_mut().flat_map(|segment| &mut segment.hops)
    }

    /// The number of hop fields.
    pub fn hop_count(&self) -> usize {
        self.segments.iter().map(|segment| segment.hops.len()).sum()
    }

    /// The index of the segment that holds `hop`, and the hop's index within it.
    pub fn locate(&self, mut hop: usize) -> Option<(usize, usize)> {
        for (index, segment) in self.segments.iter().enumerate() {
            match hop.checked_sub(segment.hops.len()) {
                Some(beyond) => hop = beyond,
                None => return Some((index, hop)),
            }
        }
        None
    }

    /// The current info and hop fields.
    pub fn current(&self) -> Option<(&InfoField, &HopField)> {
        self.hops().nth(self.current_hop)
    }

    /// The current info and hop fields.
    pub fn current_mut(&mut self) -> Option<(&mut InfoField, &mut HopField)> {
        let (segment, hop) = self.locate(self.current_hop)?;
        let PathSegment { info, hops } = &mut self.segments[segment];
        Some((info, &mut hops[hop]))
    }

    /// Whether `hop` ends a segment and the next hop field belongs to the same AS.
    pub fn is_crossover(&self, hop: usize) -> bool {
        match (self.locate(hop), self.locate(hop.saturating_add(1))) {
            (Some((segment, _)), Some((_, 0))) => !self.segments[segment].info.peering,
            _ => false,
        }
    }

    /// Whether `hop` is at either end of a peering link, where the SegID is not updated.
    pub fn is_peering_hop(&self, hop: usize) -> bool {
        matches!(&self.segments[..], [up, _] if up.info.peering && matches!(up.hops.len().checked_sub(hop), Some(0 | 1)))
    }

    /// Steps to the next hop field. Updating the SegID is up to the caller.
    pub fn advance(&mut self) -> Result<(), WireError> {
        if self.current_hop.saturating_add(1) >= self.hop_count() {
            return Err(WireError::Path("there is no hop after the last"));
        }
        self.current_hop += 1;
        Ok(())
    }

    /// Turns the path round, staying at the same hop field. Flyovers hold in one direction only, so they go.
    pub fn reverse(&mut self) {
        self.current_hop = self.hop_count().saturating_sub(1).saturating_sub(self.current_hop);
        self.segments.reverse();
        for segment in &mut self.segments {
            segment.info.cons_dir ^= true;
            segment.hops.reverse();
        }
        self.hops_mut().for_each(|hop| hop.flyover = None);
    }

    /// When the first of its hop fields expires.
    pub fn expiry(&self) -> UnixTime {
        self.hops().map(|(info, hop)| hop.expiry(info)).min().unwrap_or_default()
    }

    /// The ASes on the path, by the interfaces that packets really use, which are those that a reservation names.
    pub fn crossings(&self) -> Vec<Crossing> {
        let mut crossings = Vec::<Crossing>::new();
        for (hop, (info, field)) in self.hops().enumerate() {
            let (ingress, egress) = field.travel(info);
            match crossings.last_mut() {
                Some(same_as) if self.is_crossover(hop - 1) => same_as.egress = egress,
                Some(_) => crossings.push(Crossing { hop, ingress, egress }),
                // The outer hop fields of a cut segment name interfaces that the packet never uses.
                None => crossings.push(Crossing { hop, ingress: InterfaceId::INTERNAL, egress }),
            }
        }
        if let Some(destination) = crossings.last_mut() {
            destination.egress = InterfaceId::INTERNAL;
        }
        crossings
    }

    /// Makes this the Hummingbird path of one packet, with a flyover at each of the given hops.
    ///
    /// `other_len` is the packet's length without its path. This is the plain statement of the rule, for tests and
    /// tools; a sender fills in a template instead.
    pub fn reserve(
        mut self,
        flyovers: &[(usize, &ReservationTerms, &ReservationKey)],
        stamp: PacketStamp,
        destination: IsdAs,
        other_len: usize,
    ) -> Result<Self, WireError> {
        self.stamp = Some(stamp);
        let packet_len = other_len + self.encoded_len() + flyovers.len() * crate::Flyover::LEN;
        let packet_len = u16::try_from(packet_len).map_err(|_| WireError::TooLong("payload"))?;
        for &(hop, terms, key) in flyovers {
            let flyover = terms.flyover(stamp.seconds).ok_or(WireError::Path("ResStartOffset is out of range"))?;
            let field = self.hops_mut().nth(hop).filter(|field| field.flyover.is_none());
            let field = field.ok_or(WireError::Path("a flyover needs a plain hop field"))?;
            field.flyover = Some(flyover);
            field.mac = field.mac ^ key.cipher().mac(destination, packet_len, flyover.start_offset, stamp);
        }
        Ok(self)
    }
}
