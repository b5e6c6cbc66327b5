//! Changing a matrix while guarantees of the old one live.

use std::time::Duration;

use fulmar_wire::glwp::HopValues;
use fulmar_wire::{Bandwidth, InterfaceId, UnixTime};
use serde::{Deserialize, Serialize};

use crate::{Matrix, Routers};

/// Allows for two clocks that are off in opposite directions.
pub(crate) const GRACE: Duration = Duration::from_secs(4);
/// A neighbour takes one change in this time.
pub(crate) const CHANGE_INTERVAL: Duration = Duration::from_secs(60);
/// No guarantee outlasts this, so a later switch could only come from a clock that was wrong.
pub(crate) const LONGEST_CHANGE: Duration = Duration::from_secs(25 * 3600);

/// Which values an AS gives out, from one matrix to the next.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Schedule {
    /// The one that every live guarantee fits.
    matrix: Matrix,
    /// The next, and the Unix second at which it takes over.
    next: Option<(Matrix, u32)>,
    /// When the last change began.
    changed: UnixTime,
    /// No guarantee that was given ends later.
    promised: UnixTime,
}

impl Schedule {
    /// Moves towards `wanted`, which takes over once the old guarantees have ended, and no sooner than `not_before`.
    /// Says whether a change has begun or ended.
    pub fn follow(&mut self, wanted: &Matrix, not_before: UnixTime, now: UnixTime) -> bool {
        let ended = self.settle(now);
        // A clock that was set back holds nothing up.
        let is_too_soon = (self.changed..self.changed + CHANGE_INTERVAL + GRACE).contains(&now);
        // A change cannot be taken back, so none begins that reservations would drag out.
        if self.next.is_some() || is_too_soon || not_before > now + LONGEST_CHANGE || self.matrix == *wanted {
            return ended;
        }
        // The first matrix is no change to a neighbour.
        if self.matrix != Matrix::default() {
            self.changed = now;
        }
        self.next = Some((wanted.clone(), not_before.max(self.promised + GRACE).wire_secs()));
        self.settle(now);
        true
    }

    fn settle(&mut self, now: UnixTime) -> bool {
        self.next.iter_mut().for_each(|(_, switch)| *switch = (now + LONGEST_CHANGE).wire_secs().min(*switch));
        let due = self.next.take_if(|(_, switch)| now.wire_secs() >= *switch);
        due.map(|(matrix, _)| self.matrix = matrix).is_some()
    }

    /// Notes that a guarantee may be given until `expiry`, and says whether that has to be stored first. With `slack`,
    /// so much more is noted, so that the next ones need not be.
    pub fn promise(&mut self, expiry: UnixTime, slack: Duration) -> bool {
        let is_new = expiry > self.promised;
        if is_new {
            self.promised = expiry + slack;
        }
        is_new
    }

    /// What a discovery gets now. During a change that is no more than either matrix would give.
    pub fn values(&self, ingress: InterfaceId, egress: InterfaceId) -> HopValues {
        let [old, new] = [&self.matrix, self.target()].map(|matrix| matrix.values(ingress, egress));
        HopValues { div: old.div.max(new.div), m: old.m.min(new.m), con: old.con.max(new.con) }
    }

    /// The matrix in force or, during a change, the next.
    pub fn target(&self) -> &Matrix {
        self.next.as_ref().map_or(&self.matrix, |(matrix, _)| matrix)
    }

    /// When the change that is under way ends.
    pub fn switch(&self) -> Option<UnixTime> {
        self.next.as_ref().map(|&(_, switch)| UnixTime::from_secs(switch.into()))
    }

    /// What a router lets through between each two interfaces.
    pub fn limits(&self) -> Matrix {
        self.matrix.upper(self.target())
    }

    /// What guarantees may take of a link at `now` or later.
    pub fn share(&self, interface: InterfaceId, routers: &Routers, now: UnixTime) -> Bandwidth {
        let old = self.switch().filter(|&switch| now < switch).map(|_| self.matrix.share(interface, routers));
        self.target().share(interface, routers).max(old.unwrap_or_default())
    }
}
