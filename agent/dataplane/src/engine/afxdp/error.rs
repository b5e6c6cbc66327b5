//! What can keep the AF_XDP engine from running.

use std::io;

use crate::xdp::XdpError;

/// Why the sockets could not be opened.
#[derive(Debug, thiserror::Error)]
pub enum AfXdpError {
    /// A worker has no queue to send by.
    #[error(
        "{device} has {queues} of the {workers} queues that {workers} workers need; add queues with \
         `ethtool -L {device} combined {workers}`, or name fewer CPUs in afxdp.cpus"
    )]
    Queues {
        /// The device's name.
        device: String,
        /// How many it has.
        queues: u32,
        /// How many workers there are.
        workers: usize,
    },
    /// A worker's CPU is not there.
    #[error("afxdp.cpus names CPU {0}, which this process may not use; see Cpus_allowed_list in /proc/self/status")]
    Cpu(usize),
    /// Zero-copy was demanded, and cannot be had.
    #[error("{device} cannot run in zero-copy mode: {cause}; set afxdp.mode = \"auto\"")]
    ZeroCopy {
        /// The device's name.
        device: String,
        /// Why not.
        cause: &'static str,
    },
    /// Jumbo frames would be lost.
    #[error(
        "{device} has an MTU of {mtu}, and before Linux 6.3 a driver's XDP forwards no more than {limit}; lower the \
         MTU, upgrade the kernel, or set xdp.mode = \"generic\""
    )]
    Jumbo {
        /// The device's name.
        device: String,
        /// Its MTU.
        mtu: u32,
        /// The largest that works.
        limit: u32,
    },
    /// The kernel refused a socket.
    #[error("cannot open an AF_XDP socket on queue {queue} of {device} ({cause}); {}", fix(cause))]
    Socket {
        /// The device's name.
        device: String,
        /// The queue's index.
        queue: u32,
        /// What the kernel said.
        cause: io::Error,
    },
    /// Anything else that the kernel refused.
    #[error(transparent)]
    Kernel(#[from] XdpError),
}

fn fix(cause: &io::Error) -> &'static str {
    match cause.raw_os_error().unwrap_or(0) {
        libc::EPERM => "it needs CAP_NET_RAW; run as root, or add that to AmbientCapabilities",
        libc::ENOBUFS => "its buffers are locked in memory; grant CAP_IPC_LOCK, or set LimitMEMLOCK=infinity",
        libc::ENOMEM => "free some memory, or lower afxdp.ring",
        libc::EBUSY => "another program has a socket there; find it with `ss --xdp --processes`",
        _ => "try afxdp.mode = \"copy\", or `--engine xdp`",
    }
}
