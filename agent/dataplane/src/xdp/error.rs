//! What can go wrong between the agent and the kernel.

use std::error::Error;
use std::io;
use std::path::PathBuf;

use crate::snapshot::TooManyLinks;

type Cause = Box<dyn Error + Send + Sync>;

/// Why the pipeline could not be loaded, configured or attached.
#[derive(Debug, thiserror::Error)]
pub enum XdpError {
    /// The process lacks capabilities.
    #[error(
        "XDP needs {0}, which this process lacks; run it as root, or grant \
         AmbientCapabilities=CAP_BPF CAP_NET_ADMIN CAP_PERFMON; `--engine socket` needs none"
    )]
    Capabilities(String),
    /// The kernel is too old.
    #[error("XDP needs Linux 6.1 or later, and this is {0}; upgrade the kernel, or use `--engine socket`")]
    OldKernel(String),
    /// Another program is attached.
    #[error(
        "{device} already runs the XDP program with id {program}, which is not this agent's; see whose it is with \
         `bpftool prog show id {program}`, and stop it or use another device; a router can also \
         run it behind itself (xdp.next)"
    )]
    Busy {
        /// The device's name.
        device: String,
        /// The kernel's id of the program.
        program: u32,
    },
    /// A device refused the program.
    #[error("{device} refuses the program in {mode} mode ({cause}); {fix}")]
    Refused {
        /// The device's name.
        device: String,
        /// The mode that was tried.
        mode: super::Mode,
        /// What the kernel said.
        cause: String,
        /// What to do about it.
        fix: &'static str,
    },
    /// A device refused the tc filter.
    #[error(
        "{device} refuses the tc filter that admits the kernel's own traffic ({cause}); it needs a clsact qdisc, not \
         an ingress one, and priority 2; see `tc qdisc show dev {device}`, or set kernel_traffic = false for its link"
    )]
    Egress {
        /// The device's name.
        device: String,
        /// What the kernel said.
        cause: String,
    },
    /// A device refused the guard's tc filter.
    #[error(
        "{device} refuses the tc filter that signs ({cause}); it needs a clsact qdisc, not an ingress one, and \
         priority 1; see `tc qdisc show dev {device}`"
    )]
    Signing {
        /// The device's name.
        device: String,
        /// What the kernel said.
        cause: String,
    },
    /// Another agent's guard or signer is on a device.
    #[error(
        "{0} already has another agent's guard or signer; put [guard] and [signer] in one file, or end the other with \
         `fulmar detach`"
    )]
    Claimed(String),
    /// A program cannot run behind the router.
    #[error("xdp.next.{device} = {path:?}: {cause}")]
    Next {
        /// The device's name.
        device: String,
        /// The program's pin.
        path: PathBuf,
        /// What is wrong.
        cause: super::NextError,
    },
    /// Another's program has the guard's place.
    #[error("the router on {0} runs another program behind itself, and has room for one; remove it from xdp.next")]
    Followed(String),
    /// A CPU to spread over is missing.
    #[error("xdp.spread names CPU {0}, which is not online; `lscpu --extended --online` lists those that are")]
    NoSuchCpu(u16),
    /// The folder for pins is on another file system.
    #[error("{} is not on a BPF file system; mount one with `mount -t bpf bpf /sys/fs/bpf`, or correct xdp.pin_dir", .0.display())]
    NotBpffs(PathBuf),
    /// A pin could not be made, read or removed.
    #[error("cannot use {} for pins (xdp.pin_dir): {cause}", path.display())]
    Pin {
        /// The pin or its folder.
        path: PathBuf,
        /// What the kernel said.
        cause: io::Error,
    },
    /// The kernel refused a request.
    #[error("cannot {action}")]
    Kernel {
        /// What was tried.
        action: &'static str,
        /// What the kernel said.
        source: Cause,
    },
    /// The object and the agent disagree, which is a fault of the build.
    #[error("the BPF object lacks {0}")]
    Missing(&'static str),
    /// The tables could not be mapped.
    #[error("cannot map the pipeline's tables: {0}")]
    Memory(io::Error),
    /// The guard's services do not fit its tables.
    #[error("the guard is given {0}")]
    Services(String),
    /// The settings do not fit the tables.
    #[error(transparent)]
    Links(#[from] TooManyLinks),
}

impl XdpError {
    pub(crate) fn kernel<E: Into<Cause>>(action: &'static str) -> impl Fn(E) -> Self {
        move |source| Self::Kernel { action, source: source.into() }
    }
}
