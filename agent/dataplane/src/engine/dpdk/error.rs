//! Why the engine cannot start, and what to do about it.

use std::io;
use std::path::PathBuf;

use nix::errno::Errno;

use crate::xdp::XdpError;

/// The `dpdk` engine cannot start. DPDK's own log, on standard error, often has the details.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum DpdkError {
    #[error("--engine dpdk has no ports; add a table [dpdk.ports.TAP] with the device of each")]
    NoPorts,
    #[error(
        "cannot load DPDK: {0}; `make dpdk` installs its libraries and builds libfulmar_dpdk.so, which belongs \
         beside the fulmar binary or at dpdk.library"
    )]
    Library(String),
    #[error("{} is from another version of Fulmar; build it again with `make dpdk`", .0.display())]
    Version(PathBuf),
    #[error("DPDK did not start: {}; {}", .0.desc(), match *.0 {
        Errno::EACCES | Errno::ENOMEM => HUGE_PAGES_FIX,
        Errno::ENOTSUP => "this CPU, or a device in dpdk.eal, is not one that it supports",
        _ => "check dpdk.eal, and that dpdk.cpus names CPUs of this machine",
    })]
    Environment(Errno),
    #[error("DPDK has no port for {device} (dpdk.ports.{tap}.device); {}", if device.contains(':') {
        "bind the NIC to vfio-pci, unless its driver shares it with the kernel, and install that driver's \
         librte-net-* package"
    } else {
        "check its arguments, and install its driver's librte-net-* package"
    })]
    Driver { tap: String, device: String },
    #[error(
        "{device} has {most} queue(s), and {tap} needs {wanted}; give the device more, or lower \
         dpdk.ports.{tap}.queues or the number of dpdk.cpus"
    )]
    Queues { tap: String, device: String, wanted: u16, most: u16 },
    #[error("{tap} has an MTU of {mtu}, and the driver {driver} carries {most} at the most; lower it, or use another")]
    Mtu { tap: String, driver: String, mtu: u16, most: u16 },
    #[error("DPDK has no memory for {buffers} buffers: {}; reserve more huge pages, raise -m in dpdk.eal, or use \
             fewer queues", cause.desc())]
    Pool { buffers: u32, cause: Errno },
    #[error("{device}, the port of {tap}, could not {step}: {}; check that no other program has it, and that it has \
             the queues that its arguments name", cause.desc())]
    Port { tap: String, device: String, step: String, cause: Errno },
    #[error(
        "cannot open the TAP {tap}: {cause}; make it with `ip tuntap add dev {tap} mode tap`, give it the port's \
         addresses, and leave it to this router alone"
    )]
    Tap { tap: String, cause: io::Error },
    #[error("cannot start the DPDK engine's threads: {0}")]
    Threads(io::Error),
    #[error(transparent)]
    Kernel(#[from] XdpError),
}

const HUGE_PAGES_FIX: &str = "it needs free huge pages on a mounted hugetlbfs: reserve some with \
                              `sysctl vm.nr_hugepages=512`, or for virtual devices put \"--no-huge\", \"-m\", \"512\" \
                              in dpdk.eal";
