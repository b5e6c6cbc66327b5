//! Whether a next hop answers ARP or neighbour discovery now, whatever the kernel remembers of it.

use std::io;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use futures_util::TryStreamExt;
use rtnetlink::Handle;
use rtnetlink::packet_route::neighbour::{
    NeighbourAddress, NeighbourAttribute, NeighbourFlags, NeighbourMessage, NeighbourState as State,
};

use crate::netlink::io_error;

/// By default the kernel asks a known address for three seconds, and then everybody for three.
const PATIENCE: Duration = Duration::from_secs(8);
const PAUSE: Duration = Duration::from_millis(20);

/// What came of asking for a neighbour.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Neighbour {
    /// It answered from this address.
    Answers([u8; 6]),
    /// Somebody has set its address, and the kernel never asks.
    Static([u8; 6]),
    /// It did not answer.
    Silent,
}

impl Neighbour {
    /// Has the kernel ask for the neighbour on the device with this index, as it does when an entry has aged.
    /// That takes CAP_NET_ADMIN.
    pub async fn ask(handle: &Handle, device: u32, ip: IpAddr) -> io::Result<Self> {
        let deadline = Instant::now() + PATIENCE;
        let request = |state, flags| handle.neighbours().add(device, ip).state(state).flags(flags).replace().execute();
        let mut asked_everybody = false;
        if let Some(Entry { state, flags, mac: Some(mac) }) = entry(handle, device, ip).await? {
            if matches!(state, State::Permanent | State::Noarp) || flags.contains(NeighbourFlags::ExtLearned) {
                return Ok(Self::Static(mac));
            }
            request(State::Probe, flags & NeighbourFlags::Router).await.map_err(io_error)?;
        }
        while Instant::now() < deadline {
            match entry(handle, device, ip).await? {
                Some(Entry { state: State::Reachable, mac: Some(mac), .. }) => return Ok(Self::Answers(mac)),
                Some(Entry { state: State::Incomplete, .. }) => asked_everybody = true,
                Some(Entry { state: State::Probe | State::Delay, .. }) => {}
                // Its own question came in before its answer.
                Some(Entry { state: State::Stale, mac: Some(mac), .. }) => return Ok(Self::Answers(mac)),
                _ if asked_everybody => break,
                _ => {
                    request(State::None, NeighbourFlags::Use).await.map_err(io_error)?;
                    asked_everybody = true;
                }
            }
            tokio::time::sleep(PAUSE).await;
        }
        Ok(Self::Silent)
    }
}

struct Entry {
    state: State,
    flags: NeighbourFlags,
    mac: Option<[u8; 6]>,
}

async fn entry(handle: &Handle, device: u32, ip: IpAddr) -> io::Result<Option<Entry>> {
    let destination = NeighbourAttribute::Destination(match ip {
        IpAddr::V4(ip) => NeighbourAddress::Inet(ip),
        IpAddr::V6(ip) => NeighbourAddress::Inet6(ip),
    });
    let all: Vec<NeighbourMessage> = handle.neighbours().get().execute().try_collect().await.map_err(io_error)?;
    let found = all.into_iter().find(|it| it.header.ifindex == device && it.attributes.contains(&destination));
    Ok(found.map(|found| Entry {
        state: found.header.state,
        flags: found.header.flags,
        mac: found.attributes.into_iter().find_map(|attribute| match attribute {
            NeighbourAttribute::LinkLayerAddress(bytes) => bytes.try_into().ok(),
            _ => None,
        }),
    }))
}
