//! Minting segments from hop keys, as beaconing would, and cutting them for use in a path.

use crate::{HopField, HopKey, InfoField, InterfaceId, IsdAs, PathSegment, WireError};

#[derive(Clone, Debug)]
struct Entry {
    isd_as: IsdAs,
    hop: HopField,
    /// The SegID under which `hop` was authenticated.
    seg_id: u16,
}

/// A chain of hop fields in construction direction: from a core AS down, or from one core AS to another.
///
/// Pieces of it go to [`ForwardingPath::combine`](crate::ForwardingPath::combine):
///
/// | Path | Pieces |
/// |---|---|
/// | through the core | `[a.up(), core.up(), b.down()]`, or any part of that |
/// | shortcut at `x` | `[a.between(source, x)?, b.between(x, destination)?]` |
/// | peering from `x` to `y` | `[a.up_to_peer(x, &x_key, x_link)?, b.down_from_peer(y, &y_key, y_link)?]` |
#[derive(Clone, Debug)]
pub struct Segment {
    timestamp: u32,
    exp_time: u8,
    /// The SegID for the next hop.
    seg_id: u16,
    entries: Vec<Entry>,
}

impl Segment {
    /// The ExpTime of hops unless another is chosen: six hours, as upstream's.
    pub const DEFAULT_EXP_TIME: u8 = 63;

    /// Begins a segment made at `timestamp` (Unix seconds), whose MAC chain starts from `seg_id`.
    pub const fn new(timestamp: u32, seg_id: u16) -> Self {
        Self { timestamp, exp_time: Self::DEFAULT_EXP_TIME, seg_id, entries: Vec::new() }
    }

    /// Sets the ExpTime of the hops added from here on. The most, 255, is a day.
    #[must_use]
    pub const fn exp_time(mut self, exp_time: u8) -> Self {
        self.exp_time = exp_time;
        self
    }

    /// Adds an AS. The first has ingress 0, and the last egress 0.
    #[must_use]
    pub fn extend(mut self, isd_as: IsdAs, key: &HopKey, ingress: InterfaceId, egress: InterfaceId) -> Self {
        let hop =
            HopField { exp_time: self.exp_time, cons_ingress: ingress, cons_egress: egress, ..HopField::default() };
        let entry = self.authenticate(isd_as, key, hop, self.seg_id);
        self.seg_id ^= entry.hop.mac.chain();
        self.entries.push(entry);
        self
    }

    /// The whole segment, travelled in construction direction.
    pub fn down(&self) -> PathSegment {
        self.piece(&self.entries, true, false)
    }

    /// The whole segment, travelled against construction direction.
    pub fn up(&self) -> PathSegment {
        self.piece(&self.entries, false, false)
    }

    /// The part that leads from one of its ASes to another, in either direction.
    pub fn between(&self, from: IsdAs, to: IsdAs) -> Result<PathSegment, WireError> {
        let (from, to) = (self.position(from)?, self.position(to)?);
        Ok(self.piece(&self.entries[from.min(to)..=from.max(to)], from <= to, false))
    }

    /// The part from its last AS up to `at`, which owns `key`, and out of that AS's peering link `link`.
    pub fn up_to_peer(&self, at: IsdAs, key: &HopKey, link: InterfaceId) -> Result<PathSegment, WireError> {
        Ok(self.piece(&self.below_peer(at, key, link)?, false, true))
    }

    /// The part that enters `at`, which owns `key`, by its peering link `link` and goes down to the last AS.
    pub fn down_from_peer(&self, at: IsdAs, key: &HopKey, link: InterfaceId) -> Result<PathSegment, WireError> {
        Ok(self.piece(&self.below_peer(at, key, link)?, true, true))
    }

    fn below_peer(&self, at: IsdAs, key: &HopKey, link: InterfaceId) -> Result<Vec<Entry>, WireError> {
        let mut entries = self.entries[self.position(at)?..].to_vec();
        let Entry { hop, seg_id, .. } = entries[0];
        // A peering hop is chained after the AS's ordinary hop, so it shares its SegID with the next AS.
        entries[0] = self.authenticate(at, key, HopField { cons_ingress: link, ..hop }, seg_id ^ hop.mac.chain());
        Ok(entries)
    }

    fn authenticate(&self, isd_as: IsdAs, key: &HopKey, hop: HopField, seg_id: u16) -> Entry {
        let info = InfoField { seg_id, timestamp: self.timestamp, ..InfoField::default() };
        Entry { isd_as, hop: HopField { mac: key.mac(&info, &hop), ..hop }, seg_id }
    }

    fn position(&self, isd_as: IsdAs) -> Result<usize, WireError> {
        self.entries.iter().position(|entry| entry.isd_as == isd_as).ok_or(WireError::NotOnSegment(isd_as))
    }

    fn piece(&self, entries: &[Entry], cons_dir: bool, peering: bool) -> PathSegment {
        let mut hops: Vec<_> = entries.iter().map(|entry| entry.hop).collect();
        let mut first = entries.first();
        if !cons_dir {
            hops.reverse();
            first = entries.last();
        }
        // No router updates the SegID before it checks a segment's first hop, so it starts as that hop needs it.
        let seg_id = first.map_or(self.seg_id, |entry| entry.seg_id);
        PathSegment { info: InfoField { peering, cons_dir, seg_id, timestamp: self.timestamp }, hops }
    }
}
