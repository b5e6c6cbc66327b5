//! The underlay addresses of a lab: private ones, numbered by position.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::{IpNet, Ipv4Net, Ipv6Net};

use crate::network::Underlay;

/// Where every router listens for its own AS, as is usual for upstream's.
pub const INTERNAL_PORT: u16 = 30042;
/// Where both ends of every link listen.
pub const LINK_PORT: u16 = 50000;

const FIRST_ROUTER: usize = 1;
const FIRST_HOST: usize = 101;

/// The first two bytes of an IPv4 /24, and the second group of an IPv6 /64 under fd00::/16.
struct Block([u8; 2], u16);

const LANS: Block = Block([10, 0], 0);
const LINKS: Block = Block([10, 1], 1);
const MARKET: Block = Block([10, 2], 2);

pub(super) fn router(underlay: Underlay, as_index: usize, position: usize) -> IpNet {
    LANS.address(underlay, as_index, FIRST_ROUTER + position)
}

pub(super) fn host(underlay: Underlay, as_index: usize, position: usize) -> IpNet {
    LANS.address(underlay, as_index, FIRST_HOST + position)
}

pub(super) fn link_end(underlay: Underlay, link_index: usize, side: usize) -> IpNet {
    LINKS.address(underlay, link_index, FIRST_ROUTER + side)
}

/// 10.2.0.0/16, in which a machine has the numbers that it has on its own LAN.
pub(super) fn market(as_index: usize, own: IpAddr) -> IpNet {
    let node = match own {
        IpAddr::V4(ip) => ip.octets()[3],
        IpAddr::V6(ip) => ip.octets()[15],
    };
    IpNet::new_assert(MARKET.address(Underlay::Ipv4, as_index, node.into()).addr(), 16)
}

impl Block {
    fn address(&self, underlay: Underlay, index: usize, node: usize) -> IpNet {
        let Self([a, b], group) = *self;
        let [subnet, node] = [index + 1, node].map(|n| u8::try_from(n).expect("the network file's limits fit a byte"));
        match underlay {
            Underlay::Ipv4 => Ipv4Net::new_assert(Ipv4Addr::new(a, b, subnet, node), 24).into(),
            Underlay::Ipv6 => {
                Ipv6Net::new_assert(Ipv6Addr::new(0xfd00, group, subnet.into(), 0, 0, 0, 0, node.into()), 64).into()
            }
        }
    }
}
