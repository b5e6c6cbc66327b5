//! What becomes of a packet on the slow path. The names are public: status and metrics show them.

use std::borrow::Cow;
use std::net::SocketAddr;

use fulmar_dataplane::{Slot, TrafficClass, TrafficType};
use fulmar_wire::WireError;

macro_rules! outcomes {
    ($(#[$doc:meta])* $outcome:ident { $($(#[$variant_doc:meta])* $variant:ident = $name:literal,)+ }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $outcome {
            $($(#[$variant_doc])* $variant,)+
        }

        impl $outcome {
            /// The names of all.
            pub const NAMES: &[&str] = &[$($name),+];

            /// Its public name.
            pub const fn name(self) -> &'static str {
                Self::NAMES[self as usize]
            }
        }
    };
}

outcomes! {
    /// Why the slow path sends a packet.
    Purpose {
        /// It is an SCMP error of this router's.
        Error = "scmp_sent",
        /// It answers a traceroute request.
        Traceroute = "traceroute_answered",
        /// It answers a STUN binding request.
        Stun = "stun_answered",
        /// It leaves the AS on a one-hop path.
        OneHopOut = "one_hop_sent",
        /// It does so for the neighbour's GLWP service.
        GlwpOut = "glwp_sent",
        /// It came on a one-hop path for a host or service of this AS.
        OneHopIn = "one_hop_delivered",
        /// It is for a service address.
        Service = "service_delivered",
        /// It is an SCMP error for a host of this AS.
        ErrorDelivery = "scmp_delivered",
        /// Its EPIC tag is right.
        Epic = "epic_forwarded",
    }
}

outcomes! {
    /// Why the slow path sends nothing.
    Refusal {
        /// The packet cannot be read far enough, or its path cannot be reversed.
        Malformed = "malformed",
        /// It earned an SCMP error and is one itself.
        ErrorForError = "error_for_error",
        /// It has a router alert and is no traceroute request.
        NotTraceroute = "not_traceroute",
        /// Its one-hop path does not lead between this AS and the neighbour on that link.
        BadOneHop = "bad_one_hop",
        /// The MAC of its one-hop path is wrong.
        BadOneHopMac = "bad_one_hop_mac",
        /// It came on a one-hop path for a service with no instance, or for an address that no host can have.
        NoHost = "no_host",
        /// It is an SCMP message that names no port to deliver it to.
        NoPort = "no_port",
        /// Its EPIC timestamp is too old, or ahead.
        StaleEpic = "stale_epic",
        /// Its EPIC tag is wrong.
        BadEpicTag = "bad_epic_tag",
        /// It is no STUN binding request with a correct fingerprint.
        BadStun = "bad_stun",
        /// A reload removed its link while it waited.
        LinkRemoved = "link_removed",
        /// It is for a service with no instance, and its link has had its share of such errors.
        RateLimited = "rate_limited",
        /// The link or the kernel had no room for what was to be sent.
        NotSent = "not_sent",
    }
}

impl From<WireError> for Refusal {
    fn from(_: WireError) -> Self {
        Self::Malformed
    }
}

/// A packet to send.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Dispatch<'a> {
    /// Why.
    pub purpose: Purpose,
    /// The link to send it on.
    pub link: Slot,
    /// The receiver, if that is the internal link.
    pub host: SocketAddr,
    /// The underlay datagram's payload.
    pub packet: Cow<'a, [u8]>,
    /// How it is counted.
    pub kind: TrafficType,
}

impl Dispatch<'_> {
    /// How the link admits it.
    pub const fn class(&self) -> TrafficClass {
        match self.purpose {
            Purpose::Error | Purpose::Traceroute | Purpose::Stun => TrafficClass::Reply,
            Purpose::OneHopOut => TrafficClass::OneHop,
            Purpose::GlwpOut => TrafficClass::Glwp,
            // An arriving one-hop packet has no MAC of ours, so nothing shows that it deserves the allowance.
            Purpose::OneHopIn | Purpose::Service | Purpose::ErrorDelivery | Purpose::Epic => TrafficClass::BestEffort,
        }
    }
}
