//! A veth pair beside each device, in which the kernel splits an offloaded send into its datagrams.
//!
//! tc sees such a send (`UDP_SEGMENT`, or what GRO merged) as one packet, and each datagram needs a trailer of its
//! own. So the signing program redirects it into the pair, and `fulmar_segments` sends the pieces back to the device.

use std::error::Error;

use aya::Ebpf;
use aya::maps::HashMap;
use aya::programs::SchedClassifier;
use nix::net::if_::if_nametoindex;
use rtnetlink::packet_route::link::{AfSpecInet6, AfSpecUnspec, In6AddrGenMode, LinkAttribute};
use rtnetlink::{Handle, LinkUnspec, LinkVeth};

use crate::netlink;
use crate::xdp::{XdpError, egress};

type Failure = Box<dyn Error + Send + Sync>;

const PROGRAM: &str = "fulmar_segments";
/// The most that a veth takes, so that the device's own MTU is the only one that counts.
const MTU: u32 = 65_535;
/// Recent kernels refuse a limit that leaves no room for their largest TCP header.
const GSO_MAX_SIZE: u32 = 512;

/// The end that packets enter, and the end that their pieces leave.
fn names(device: u32) -> [String; 2] {
    ['a', 'b'].map(|end| format!("fseg{device}{end}"))
}

/// Makes or adopts the pair of a device, by its index. It outlives the process, as the signing filter does.
pub fn attach(ebpf: &mut Ebpf, device: u32) -> Result<(), XdpError> {
    connect(ebpf, device).map_err(XdpError::kernel("set up the veth pair that splits offloaded sends"))
}

/// Removes the pair of a device, if it has one.
pub fn detach(device: u32) {
    if let Ok(entry) = if_nametoindex(names(device)[0].as_str())
        && let Err(error) =
            netlink::blocking(async |handle| handle.link().del(entry).execute().await.map_err(netlink::io_error))
    {
        tracing::warn!("cannot remove {}: {error}", names(device)[0]);
    }
}

fn connect(ebpf: &mut Ebpf, device: u32) -> Result<(), Failure> {
    let names = names(device);
    let [entry, exit] = netlink::blocking(async |handle| create(&handle, &names).await)?;
    let mut detours = HashMap::<_, u32, u32>::try_from(ebpf.map_mut("detours").ok_or(XdpError::Missing("detours"))?)?;
    detours.insert(device, entry, 0)?;
    detours.insert(exit, device, 0)?;

    let program: &mut SchedClassifier = ebpf.program_mut(PROGRAM).ok_or(XdpError::Missing(PROGRAM))?.try_into()?;
    if program.fd().is_err() {
        program.load()?;
    }
    Ok(egress::SEGMENTS.attach(program, &names[1])?)
}

async fn create(handle: &Handle, names: &[String; 2]) -> Result<[u32; 2], Failure> {
    if if_nametoindex(names[0].as_str()).is_err() {
        handle.link().add(LinkVeth::new(&names[0], &names[1]).build()).execute().await?;
    }
    let ends = [if_nametoindex(names[0].as_str())?, if_nametoindex(names[1].as_str())?];
    for end in ends {
        let change = || LinkUnspec::new_with_index(end);
        let no_address = AfSpecUnspec::Inet6(vec![AfSpecInet6::AddrGenMode(In6AddrGenMode::None)]);
        let quiet = change().append_extra_attribute(LinkAttribute::AfSpecUnspec(vec![no_address]));
        // A kernel without IPv6 refuses this, and makes no address either.
        let _ = handle.link().set(quiet.build()).execute().await;
        // The kernel splits whatever is more than a device takes. A guest's packets state a size, but no count.
        let limits = [LinkAttribute::GsoMaxSegs(1), LinkAttribute::GsoMaxSize(GSO_MAX_SIZE)];
        let splitting = limits.into_iter().fold(change(), |link, limit| link.append_extra_attribute(limit));
        handle.link().set(splitting.mtu(MTU).arp(false).multicast(false).up().build()).execute().await?;
    }
    Ok(ends)
}
