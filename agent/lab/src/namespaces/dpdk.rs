//! A router on the `dpdk` engine. DPDK drives each of its veths as `dpdk-NAME`, and `NAME` is the port's TAP.

use std::path::Path;

use toml::{Table, toml};

use super::error::Error;
use super::wiring::Device;
use crate::network::Engine;
use crate::plan::{Node, Plan};

/// MiB of address space for DPDK's memory. Only what it uses is resident.
const MEMORY: &str = "1024";

fn veth_behind(tap: &str) -> String {
    format!("dpdk-{tap}")
}

/// Moves a veth that is still down behind a TAP, which takes its name.
pub(super) fn put_behind_tap(nic: &Device, mtu: u16) -> Result<(), Error> {
    let (tap, veth, mtu) = (nic.name.as_str(), veth_behind(&nic.name), mtu.to_string());
    let ip = |arguments: &[&str]| nic.netns.run("ip", arguments.iter().copied()).map(drop);
    nic.netns.run("ethtool", ["--set-channels", tap, "rx", "1"])?;
    ip(&["link", "set", "dev", tap, "name", &veth, "arp", "off", "addrgenmode", "none"])?;
    ip(&["link", "set", "dev", &veth, "up"])?;
    ip(&["tuntap", "add", "dev", tap, "mode", "tap"])?;
    ip(&["link", "set", "dev", tap, "mtu", &mtu])
}

/// A veth leaves checksums and segmentation to the kernel at its other end, and DPDK needs frames as a wire has them.
/// Its net_af_xdp also takes only one of a veth's queues.
pub(super) fn prepare_peer(peer: &Device) -> Result<(), Error> {
    peer.netns.run("ethtool", ["--set-channels", &peer.name, "tx", "1"])?;
    peer.netns.run("ethtool", ["--features", &peer.name, "tx", "off"]).map(drop)
}

/// What a machine's configuration needs, which is nothing unless it is such a router.
pub(super) fn config(plan: &Plan, node: &Node) -> Table {
    if !node.is_router || plan.network().engine(&node.name) != Engine::Dpdk {
        return Table::new();
    }
    let ends = plan.network().links().iter().flat_map(|link| &link.ends).filter(|end| end.router == node.name);
    let port = |tap: String| {
        let device = format!("net_af_xdp_{tap},iface={},busy_budget=0", veth_behind(&tap));
        (tap, toml! { device = device }.into())
    };
    let ports: Table = ends.map(|end| format!("ext{}", end.interface)).chain(["int0".into()]).map(port).collect();
    toml! {
        [dpdk]
        eal = ["--no-pci", "--no-huge", "-m", MEMORY, "--no-shconf", "--no-telemetry"]
        busy_poll = false
        ports = ports
    }
}

/// Keeps what DPDK and libxdp would leave in /run and /sys/fs/bpf inside the lab.
pub(super) fn environment<'a>(runtime_dir: &'a Path, pins: &'a Path) -> [(&'static str, &'a Path); 3] {
    [("RUNTIME_DIRECTORY", runtime_dir), ("LIBXDP_BPFFS", pins), ("LIBXDP_SKIP_DISPATCHER", Path::new("1"))]
}
