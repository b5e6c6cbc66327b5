//! The signing program's reports of the keys that it uses or lacks.

use std::mem::offset_of;
use std::net::{IpAddr, Ipv6Addr};
use std::os::fd::{AsRawFd, RawFd};

use aya::Ebpf;
use aya::maps::{MapData, RingBuf};
use fulmar_wire::IsdAs;

use crate::sys;
use crate::xdp::XdpError;

const MAP: &str = "key_requests";

/// Yields a client and its server's AS: every second while their key is lacking, and every hour while it is used.
/// Its descriptor is readable when there is more.
pub struct KeyRequests(RingBuf<MapData>);

impl KeyRequests {
    /// Takes the ring from the loaded programs.
    pub fn take(ebpf: &mut Ebpf) -> Result<Self, XdpError> {
        let map = ebpf.take_map(MAP).ok_or(XdpError::Missing(MAP))?;
        map.try_into().map(Self).map_err(XdpError::kernel("open a map"))
    }
}

impl Iterator for KeyRequests {
    type Item = (IpAddr, IsdAs);

    fn next(&mut self) -> Option<Self::Item> {
        let id = self.0.next()?;
        let client = Ipv6Addr::from(*id.get(offset_of!(sys::client_key_id, client)..)?.first_chunk::<16>()?);
        let server_as = u64::from_ne_bytes(*id.get(offset_of!(sys::client_key_id, server_as)..)?.first_chunk()?);
        Some((client.to_canonical(), IsdAs(server_as)))
    }
}

impl AsRawFd for KeyRequests {
    fn as_raw_fd(&self) -> RawFd {
        self.0.as_raw_fd()
    }
}
