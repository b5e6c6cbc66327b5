//! The signing program's reports of the keys that it uses or lacks.

use std::mem::offset_of;
use std::net::{IpAddr, Ipv6Addr};

use aya::Ebpf;
use aya::maps::{MapData, RingBuf};
use fulmar_wire::IsdAs;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use crate::sys;
use crate::xdp::XdpError;

const MAP: &str = "key_requests";
/// The most reports that are read at once.
const BATCH: usize = 4096;

/// Names a client and its server's AS: every second while their key is lacking, and every hour while it is used.
pub struct KeyRequests(AsyncFd<RingBuf<MapData>>);

impl KeyRequests {
    /// Takes the ring from the loaded programs. Needs a Tokio runtime.
    pub fn take(ebpf: &mut Ebpf) -> Result<Self, XdpError> {
        let map = ebpf.take_map(MAP).ok_or(XdpError::Missing(MAP))?;
        let ring: RingBuf<MapData> = map.try_into().map_err(XdpError::kernel("open a map"))?;
        // SAFETY: the ring owns its descriptor, and keeps it open and the same until it is dropped.
        let ring = unsafe { AsyncFd::register_with_interest(ring, Interest::READABLE) };
        ring.map(Self).map_err(std::io::Error::from).map_err(XdpError::kernel("watch the signing program"))
    }

    /// Waits for reports. It is safe to cancel.
    pub async fn receive(&mut self) -> Result<Vec<(IpAddr, IsdAs)>, XdpError> {
        let mut ready = self.0.readable_mut().await.map_err(XdpError::kernel("watch the signing program"))?;
        let ring = ready.get_inner_mut();
        let reports: Vec<_> = std::iter::from_fn(|| parse(&ring.next()?)).take(BATCH).collect();
        if reports.len() < BATCH {
            ready.clear_ready();
        }
        Ok(reports)
    }
}

fn parse(id: &[u8]) -> Option<(IpAddr, IsdAs)> {
    let client = Ipv6Addr::from(*id.get(offset_of!(sys::client_key_id, client)..)?.first_chunk::<16>()?);
    let server_as = u64::from_ne_bytes(*id.get(offset_of!(sys::client_key_id, server_as)..)?.first_chunk()?);
    Some((client.to_canonical(), IsdAs(server_as)))
}
