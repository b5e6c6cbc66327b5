//! The pipeline's structs and functions, generated from its headers.

use std::net::{IpAddr, Ipv6Addr, SocketAddr};

pub use generated::*;

#[allow(dead_code, non_camel_case_types, clippy::undocumented_unsafe_blocks)]
mod generated {
    include!(concat!(env!("OUT_DIR"), "/pipeline.rs"));
}

macro_rules! plain_data {
    ($($name:ty),+) => {$(
        // SAFETY: a C struct of integers alone, whose padding the header spells out as fields.
        unsafe impl bytemuck::Zeroable for $name {}
        // SAFETY: as above.
        unsafe impl bytemuck::Pod for $name {}
        // SAFETY: as above.
        unsafe impl aya::Pod for $name {}
    )+};
}

plain_data!(config, link, link_counters, link_state, caches, verdict, trace, slot, stamp_note);
plain_data!(guard_config, guard_meters, guard_counters, guard_caches, epoch_secret);
plain_data!(tap_switch, arrival, sample);
plain_data!(rule, client_key_id, aes_key, flow_set);

impl From<IpAddr> for address {
    fn from(ip: IpAddr) -> Self {
        let mapped = match ip {
            IpAddr::V4(ip) => ip.to_ipv6_mapped(),
            IpAddr::V6(ip) => ip,
        };
        Self { word: bytemuck::cast(mapped.octets()) }
    }
}

impl address {
    pub fn with_port(self, network_order: u16) -> SocketAddr {
        let ip = Ipv6Addr::from(bytemuck::cast::<_, [u8; 16]>(self.word));
        SocketAddr::new(ip.to_canonical(), u16::from_be(network_order))
    }
}

impl tuple {
    pub fn new(remote: SocketAddr, local: SocketAddr) -> Self {
        Self {
            remote: remote.ip().into(),
            local: local.ip().into(),
            remote_port: remote.port().to_be(),
            local_port: local.port().to_be(),
            unused: 0,
        }
    }
}
