//! Which frames a capture wants.

use serde::{Deserialize, Serialize};

use crate::{MAX_PACKET_LEN, Reason, Slot, guard, sys};

/// Whose verdict it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// The router's.
    Router,
    /// The guard's, on a request.
    Guard,
    /// The signer's, on a reply. It shares the guard's tap.
    Signer,
}

/// A verdict as people mean it: a packet that earns an SCMP error is dropped, although the agent gets it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Fate {
    /// Sent on.
    Forward,
    /// Kept from its receiver.
    Drop,
    /// Left to the agent to finish.
    Agent,
    /// Given to the kernel.
    Pass,
}

impl Role {
    /// Its public name.
    pub fn name(self) -> &'static str {
        match self {
            Self::Router => "router",
            Self::Guard => "guard",
            Self::Signer => "signer",
        }
    }

    /// The numbers and names of its reasons.
    fn reasons(self) -> Vec<(u8, &'static str)> {
        match self {
            Self::Router => Reason::all().map(|reason| (reason.0, reason.name())).collect(),
            _ => (1..).zip(guard::Reason::all().map(guard::Reason::name)).collect(),
        }
    }

    /// Whether a packet that ends for this reason has an egress link.
    pub(super) fn has_routed(self, reason: u8) -> bool {
        self == Self::Router
            && (Reason(reason).is_forwarded() || matches!(reason.into(), sys::REASON_LINK_FULL | sys::REASON_TOO_BIG))
    }

    pub(super) fn reason_name(self, number: u8) -> &'static str {
        match self {
            Self::Router => Reason(number).name(),
            _ => guard::Reason::all().nth(usize::from(number).wrapping_sub(1)).map_or("unknown", guard::Reason::name),
        }
    }
}

impl Fate {
    /// Every one.
    pub const ALL: [Self; 4] = [Self::Forward, Self::Drop, Self::Agent, Self::Pass];

    /// Its public name.
    pub fn name(self) -> &'static str {
        match self {
            Self::Forward => "forward",
            Self::Drop => "drop",
            Self::Agent => "agent",
            Self::Pass => "pass",
        }
    }

    /// Whether the router drops every packet that it counts under this reason.
    pub fn is_drop(reason: Reason) -> bool {
        reason.is_invalid() || u32::from(reason.0) == sys::REASON_LINK_FULL
    }

    pub(super) fn of(role: Role, action: u32, reason: u8) -> Self {
        match (role, action) {
            (Role::Router, sys::ACTION_DROP) => Self::Drop,
            (Role::Router, sys::ACTION_PASS) => Self::Pass,
            (Role::Router, _) if Reason(reason).is_forwarded() => Self::Forward,
            (Role::Router, _) if Self::is_drop(Reason(reason)) => Self::Drop,
            (Role::Router, _) => Self::Agent,
            (_, sys::GUARD_DELIVER) => Self::Pass,
            _ => Self::Drop,
        }
    }
}

/// A frame is captured if it meets every part.
#[derive(Clone, Debug)]
pub struct Filter {
    /// Any of these; with none, any at all.
    pub fates: Vec<Fate>,
    /// The same. `not_scion` is the machine's other traffic, and must be asked for by name or as [`Fate::Pass`].
    pub reasons: Vec<String>,
    /// The index of the device that it arrived on.
    pub device: Option<u32>,
    /// The router's link that it arrived on.
    pub from: Option<Slot>,
    /// The router's link that it was routed to, whether or not it was admitted there.
    pub to: Option<Slot>,
    /// How many of its bytes to keep, at most [`MAX_PACKET_LEN`].
    pub snap_len: u32,
}

impl Filter {
    /// The name of every reason of the router and of the guard, in order and each once.
    pub fn reason_names() -> Vec<&'static str> {
        let reasons = [Role::Router, Role::Guard].into_iter().flat_map(Role::reasons);
        std::collections::BTreeSet::from_iter(reasons.map(|(_, name)| name)).into_iter().collect()
    }

    pub(super) fn write(&self, role: Role, switch: &mut sys::tap_switch) {
        switch.device = self.device.unwrap_or(0);
        [switch.from, switch.to] = [self.from, self.to].map(|link| link.map_or(sys::ANY_LINK, |slot| slot.0.into()));
        switch.snap_len = self.snap_len.clamp(1, MAX_PACKET_LEN as u32);
        let unfiltered = self.fates.is_empty() && self.reasons.is_empty();
        for (action, wanted) in (0..).zip(&mut switch.wanted) {
            let wants = |&(reason, name): &(u8, &str)| {
                (self.fates.is_empty() || self.fates.contains(&Fate::of(role, action, reason)))
                    && (self.reasons.is_empty() || self.reasons.iter().any(|asked| asked == name))
                    && !(unfiltered && name == "not_scion")
                    && (self.from.is_none() || role == Role::Router)
                    && (self.to.is_none() || role.has_routed(reason))
            };
            *wanted = role.reasons().into_iter().filter(wants).fold(0, |bits, (reason, _)| bits | 1 << reason);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ALL: Filter =
        Filter { fates: Vec::new(), reasons: Vec::new(), device: None, from: None, to: None, snap_len: 1 };

    fn wanted(filter: &Filter, role: Role, action: u32) -> Vec<&'static str> {
        let mut switch = bytemuck::Zeroable::zeroed();
        filter.write(role, &mut switch);
        let wanted = role.reasons().into_iter().filter(|(bit, _)| switch.wanted[action as usize] >> bit & 1 == 1);
        wanted.map(|(_, name)| name).collect()
    }

    #[test]
    fn the_machines_other_traffic_must_be_asked_for() {
        let passed = |filter| wanted(&filter, Role::Router, sys::ACTION_PASS);
        assert!(!passed(ALL).contains(&"not_scion") && passed(ALL).contains(&"other_device"));
        assert!(passed(Filter { fates: vec![Fate::Pass], ..ALL }).contains(&"not_scion"));
        assert_eq!(passed(Filter { reasons: vec!["not_scion".into()], ..ALL }), ["not_scion"]);
    }

    #[test]
    fn what_the_agent_gets_only_to_answer_is_a_drop_and_what_it_relays_is_forwarded() {
        let handed_over = |fate| wanted(&Filter { fates: vec![fate], ..ALL }, Role::Router, sys::ACTION_AGENT);
        for (fate, reason) in [(Fate::Drop, "bad_mac"), (Fate::Forward, "best_effort"), (Fate::Agent, "bfd")] {
            let fates = Fate::ALL.into_iter();
            assert_eq!(Vec::from_iter(fates.filter(|&fate| handed_over(fate).contains(&reason))), [fate]);
        }
    }

    #[test]
    fn a_packet_that_was_never_routed_is_bound_for_no_link() {
        let filter = Filter { to: Some(Slot::INTERNAL), ..ALL };
        let dropped = wanted(&filter, Role::Router, sys::ACTION_DROP);
        assert!(dropped.contains(&"link_full") && !dropped.contains(&"bad_mac"));
        assert!(wanted(&filter, Role::Guard, sys::GUARD_DELIVER).is_empty());
    }
}
