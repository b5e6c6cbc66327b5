//! What the pipeline decided about a packet, and why.

use std::ffi::CStr;
use std::fmt;
use std::net::SocketAddr;

use fulmar_wire::InterfaceId;

use crate::counters::TrafficType;
use crate::snapshot::Slot;
use crate::sys;

/// What becomes of a packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Nothing more.
    Drop,
    /// It goes to the kernel, untouched.
    Pass,
    /// It is finished and admitted.
    Forward,
    /// The agent takes over.
    Agent,
}

/// Why a packet ended as it did. It displays as its public name, such as `bad_mac`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Reason(pub(crate) u8);

impl Reason {
    /// Forwarded with priority.
    pub const RESERVED: Self = Self(sys::REASON_RESERVED as u8);
    /// Forwarded with priority, on a GLWP guarantee.
    pub const GUARANTEED: Self = Self(sys::REASON_GUARANTEED as u8);
    /// Forwarded without a flyover or a guarantee.
    pub const BEST_EFFORT: Self = Self(sys::REASON_BEST_EFFORT as u8);
    /// A hop or flyover MAC is wrong.
    pub const BAD_MAC: Self = Self(sys::REASON_BAD_MAC as u8);
    /// The router alert of the interface that it entered by is set.
    pub const INGRESS_ALERT: Self = Self(sys::REASON_INGRESS_ALERT as u8);
    /// The router alert of the interface that it would leave by is set.
    pub const EGRESS_ALERT: Self = Self(sys::REASON_EGRESS_ALERT as u8);
    /// A STUN message.
    pub const STUN: Self = Self(sys::REASON_STUN as u8);
    /// A BFD message.
    pub const BFD: Self = Self(sys::REASON_BFD as u8);
    /// On a one-hop path, unverified.
    pub const ONE_HOP: Self = Self(sys::REASON_ONE_HOP as u8);
    /// Routed, with an EPIC tag still to check.
    pub const EPIC: Self = Self(sys::REASON_EPIC as u8);
    /// Verified, and for a service address of this AS.
    pub const SERVICE: Self = Self(sys::REASON_SERVICE as u8);
    /// Verified, and an SCMP error for a host of this AS.
    pub const SCMP_ERROR: Self = Self(sys::REASON_SCMP_ERROR as u8);

    /// Every reason.
    pub fn all() -> impl Iterator<Item = Self> {
        (1..sys::REASON_COUNT as u8).map(Self)
    }

    /// Its public name.
    pub fn name(self) -> &'static str {
        // SAFETY: the function takes any number, and returns null or a static C string.
        let name = unsafe { sys::fulmar_reason_name(self.0.into()).as_ref().map(|name| CStr::from_ptr(name)) };
        name.and_then(|name| name.to_str().ok()).unwrap_or("unknown")
    }

    /// Whether the packet was routed and admitted.
    pub fn is_forwarded(self) -> bool {
        u32::from(self.0) <= sys::REASON_PADDED
    }

    /// Whether the packet was found at fault or unroutable.
    pub fn is_invalid(self) -> bool {
        (sys::REASON_TOO_BIG..=sys::REASON_LINK_DOWN).contains(&self.0.into())
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl fmt::Debug for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// The SCMP error that a packet has earned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Scmp {
    /// Its type.
    pub kind: u8,
    /// Its code.
    pub code: u8,
    /// For a parameter problem, the offset of the field at fault.
    pub pointer: u16,
}

/// The pipeline's decision on one packet.
#[derive(Clone, Copy)]
pub struct Verdict(pub(crate) sys::verdict);

impl Verdict {
    /// What becomes of the packet.
    pub fn action(&self) -> Action {
        match self.0.action.into() {
            sys::ACTION_PASS => Action::Pass,
            sys::ACTION_FORWARD => Action::Forward,
            sys::ACTION_AGENT => Action::Agent,
            _ => Action::Drop,
        }
    }

    /// Why.
    pub fn reason(&self) -> Reason {
        Reason(self.0.reason)
    }

    /// Whether a reservation or a guarantee earned the packet priority.
    pub fn priority(&self) -> bool {
        self.0.priority != 0
    }

    /// The link that it arrived on.
    pub fn from(&self) -> Slot {
        Slot(self.0.from)
    }

    /// The link that it leaves by, once it is routed.
    pub fn to(&self) -> Slot {
        Slot(self.0.to)
    }

    /// The interface by which it leaves the AS, or 0 for a local host.
    pub fn egress(&self) -> InterfaceId {
        InterfaceId(self.0.egress)
    }

    /// Its underlay sender.
    pub fn source(&self) -> SocketAddr {
        self.0.source.with_port(self.0.source_port)
    }

    /// Its underlay receiver, if it is routed to the internal link.
    pub fn host(&self) -> SocketAddr {
        self.0.host.with_port(self.0.host_port)
    }

    /// How it is counted when sent.
    pub fn traffic_type(&self) -> TrafficType {
        TrafficType::ALL.get(usize::from(self.0.traffic_type)).copied().unwrap_or(TrafficType::Other)
    }

    /// The input block of the hop MAC that was verified last.
    pub fn hop_input(&self) -> [u8; 16] {
        bytemuck::cast(self.0.hop_input.word)
    }

    /// The error that it has earned, if any.
    pub fn scmp(&self) -> Option<Scmp> {
        let sys::verdict { scmp_type: kind, scmp_code: code, scmp_pointer: pointer, .. } = self.0;
        (kind != 0).then_some(Scmp { kind, code, pointer })
    }

    /// The length of the SCION packet.
    pub fn packet_len(&self) -> usize {
        self.0.len.into()
    }
}

impl PartialEq for Verdict {
    fn eq(&self, other: &Self) -> bool {
        bytemuck::bytes_of(&self.0) == bytemuck::bytes_of(&other.0)
    }
}

impl fmt::Debug for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{:?} ({}) from {:?} to {:?}, {:?}",
            self.action(),
            self.reason(),
            self.from(),
            self.to(),
            self.scmp()
        )
    }
}
