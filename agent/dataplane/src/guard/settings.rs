//! What the guard and the signer are told to do.

use std::time::Duration;

use fulmar_wire::IsdAs;
use fulmar_wire::drkey::{Epoch, SecretValue};
use ipnet::IpNet;

use crate::clock::WallOffset;
use crate::sys;

/// The most services that one guard takes.
pub const MAX_SERVICES: usize = sys::GUARD_SLOTS as usize - 2;
/// The widest [`Settings::window`] that the replay filter's eight seconds cover.
pub const MAX_WINDOW: Duration = Duration::from_secs(3);

/// The configuration of both roles. Each leaves the other's part alone.
#[derive(Clone, Debug)]
pub struct Settings {
    /// The guard's clock.
    pub wall_offset: WallOffset,
    /// How far a stamp may be from the clock, either way.
    pub window: Duration,
    /// The guard protocol's secret values, of at most four epochs in a row.
    pub secrets: Vec<(Epoch, SecretValue)>,
    /// What the guard protects.
    pub services: Vec<Service>,
    /// The signer's part.
    pub signer: Signer,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            wall_offset: WallOffset::default(),
            window: Duration::from_secs(2),
            secrets: Vec::new(),
            services: Vec::new(),
            signer: Signer::default(),
        }
    }
}

/// A limit on packets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rate {
    /// In the long run. Zero counts as one.
    pub per_second: u32,
    /// At once, after a pause. It is cut to what the rate earns in five minutes.
    pub burst: u32,
}

impl Rate {
    /// A rate with a second's worth of burst.
    pub const fn per_second(packets: u32) -> Self {
        Self { per_second: packets, burst: packets }
    }
}

/// What packets without a trailer get, and fragments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unsigned {
    /// All reach the service.
    Pass,
    /// They reach it within two limits.
    Limit {
        /// For each source /24 or /56.
        per_prefix: Rate,
        /// For the service.
        in_all: Rate,
    },
    /// None does.
    Drop,
}

/// What a source prefix or an AS gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    /// No limit of this kind.
    Admit,
    /// One limit for all that the rule covers. A prefix's signed and unsigned packets each have their own.
    Limit(Rate),
    /// Nothing.
    Block,
}

/// A UDP service behind the guard.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Service {
    /// Its addresses, of one family. Among the services on a port the longest prefix wins.
    pub addresses: IpNet,
    /// Its port.
    pub port: u16,
    /// What unsigned packets get.
    pub unsigned: Unsigned,
    /// Sources whose unsigned packets pass whatever `unsigned` says.
    pub exempt: Vec<IpNet>,
    /// Counts every packet under its reason, but delivers them all.
    pub report_only: bool,
    /// Refuses a trailer that does not cover the payload.
    pub require_covered: bool,
    /// Notes verified flows, so that their replies get a trailer.
    pub sign_replies: bool,
    /// An unsigned DNS query past its limit gets a truncated reply.
    pub dns: bool,
    /// The DNS proxy listens here, so queries with its EDNS option are left to it.
    pub dns_proxy: bool,
    /// Rules for signed and unsigned packets. The longest prefix wins, so blocking `0.0.0.0/0` and `::/0` admits only
    /// the others listed.
    pub sources: Vec<(IpNet, Rule)>,
    /// Rules for verified packets, by AS number.
    pub ases: Vec<(u32, Rule)>,
    /// The rule for each AS that `ases` does not name.
    pub other_ases: Rule,
}

impl Service {
    /// A service with no rules, whose replies are signed.
    pub fn new(addresses: IpNet, port: u16, unsigned: Unsigned) -> Self {
        Self {
            addresses,
            port,
            unsigned,
            exempt: Vec::new(),
            report_only: false,
            require_covered: false,
            sign_replies: true,
            dns: false,
            dns_proxy: false,
            sources: Vec::new(),
            ases: Vec::new(),
            other_ases: Rule::Admit,
        }
    }
}

/// The signer's configuration.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Signer {
    /// Its clock.
    pub wall_offset: WallOffset,
    /// The number of its clients' AS.
    pub local_as: u32,
    /// Where requests are signed and replies verified.
    pub destinations: Vec<Destination>,
}

/// Servers that the signer signs for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Destination {
    /// Their addresses. The longest prefix wins.
    pub addresses: IpNet,
    /// Their port, or any. A destination that names the port wins over one that does not.
    pub port: Option<u16>,
    /// Their AS.
    pub server_as: IsdAs,
    /// Tags cover the payload, in both directions.
    pub covered: bool,
    /// What cannot be signed is dropped, not sent as it is.
    pub drop_unsignable: bool,
    /// Replies need no trailer, even to a signed request.
    pub accept_unsigned: bool,
}

/// An AS may vouch for a prefix. AS 0 says that nobody else may.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Roa {
    /// The addresses.
    pub prefix: IpNet,
    /// The AS number.
    pub asn: u32,
}

/// The sizes of the tables, which are fixed when the programs are loaded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Capacity {
    /// The verified packets a second that the replay filter is made for. Each takes 128 bytes, rounded up to a power of
    /// two.
    pub packets_per_second: u32,
    /// The flows that are remembered for their replies.
    pub flows: u32,
    /// The keys that the signer can hold.
    pub client_keys: u32,
}

impl Default for Capacity {
    fn default() -> Self {
        Self { packets_per_second: 1 << 17, flows: 1 << 16, client_keys: 1 << 18 }
    }
}

impl Capacity {
    /// The filter's words for each second.
    pub(super) fn replay_words(self) -> u32 {
        2 * self.packets_per_second.clamp(1 << 10, 1 << 24).next_power_of_two()
    }

    /// The sets that hold the flows. They get twice the room, so that few fill up early.
    pub(super) fn flow_sets(self) -> u32 {
        2 * self.flows.max(1).div_ceil(sys::FLOW_WAYS)
    }

    /// The filter's words for all eight.
    pub(super) fn replay_cells(self) -> u32 {
        8 * self.replay_words()
    }
}
