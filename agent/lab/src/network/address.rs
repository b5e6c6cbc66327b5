//! The addresses that routers, hosts and link ends have outside the lab.

use std::net::{IpAddr, SocketAddr};
use std::str::FromStr;

use serde::Deserialize;

use super::{Fault, Underlay};

/// An IP address, and a UDP port if the usual one will not do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Address {
    ip: IpAddr,
    port: Option<u16>,
}

/// Text that cannot be an [`Address`].
#[derive(Debug, thiserror::Error)]
#[error(
    "{0:?} is not the address of one machine: write it as \"192.0.2.1\" or \"192.0.2.1:50001\", without a prefix length"
)]
pub struct BadAddress(String);

impl Address {
    /// Its IP version.
    pub fn underlay(self) -> Underlay {
        if self.ip.is_ipv4() { Underlay::Ipv4 } else { Underlay::Ipv6 }
    }

    /// The address with its own port, or else with this one.
    pub fn or_port(self, port: u16) -> SocketAddr {
        SocketAddr::new(self.ip, self.port.unwrap_or(port))
    }
}

impl FromStr for Address {
    type Err = BadAddress;

    fn from_str(text: &str) -> Result<Self, BadAddress> {
        let with_port = |socket: SocketAddr| Self { ip: socket.ip(), port: Some(socket.port()) };
        (text.parse().map(|ip| Self { ip, port: None }).or_else(|_| text.parse().map(with_port)).ok())
            // As the router will read it.
            .map(|address| Self { ip: address.ip.to_canonical(), ..address })
            .filter(|Self { ip, port }| !ip.is_unspecified() && !ip.is_multicast() && *port != Some(0))
            .ok_or_else(|| BadAddress(text.into()))
    }
}

impl TryFrom<String> for Address {
    type Error = BadAddress;

    fn try_from(text: String) -> Result<Self, BadAddress> {
        text.parse()
    }
}

/// The IP version that is stated, or else that of the addresses. They must all agree.
pub(super) fn underlay<'a>(
    stated: Option<Underlay>,
    addresses: impl IntoIterator<Item = &'a Address>,
) -> Result<Underlay, Fault> {
    let mut versions = stated.into_iter().chain(addresses.into_iter().map(|address| address.underlay()));
    let first = versions.next().unwrap_or_default();
    if versions.all(|version| version == first) { Ok(first) } else { Err(Fault::MixedVersions) }
}
