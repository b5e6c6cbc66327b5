//! What this machine's kernel and devices can do, found out without changing their settings.

mod clock;
mod ethtool;
mod namespace;
mod neighbour;
mod netdev;
mod nic;
mod trial;

pub use aya::util::KernelVersion;
pub use clock::Clock;
pub use ethtool::{Channels, Driver, Ethtool, Feature};
pub use neighbour::Neighbour;
pub use netdev::XdpFeatures;
pub use nic::{Holder, Nic, Peer};
pub use trial::{Facility, Loaded, load_guard, load_router};

/// The largest MTU whose frames a driver can keep in one page, beside the kernel's own data.
pub const ONE_PAGE_MTU: u32 = 3498;

/// The highest number among the CPUs that are online, or 0 if the kernel does not say.
pub fn last_cpu() -> u32 {
    aya::util::online_cpus().unwrap_or_default().into_iter().max().unwrap_or(0)
}
