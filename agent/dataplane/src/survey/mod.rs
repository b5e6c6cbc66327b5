//! What this machine's kernel and devices can do, found out without changing them.

mod ethtool;
mod namespace;
mod netdev;
mod nic;
mod trial;

pub use aya::util::KernelVersion;
pub use ethtool::{Channels, Driver, Ethtool, Feature};
pub use netdev::XdpFeatures;
pub use nic::{Holder, Nic, Peer};
pub use trial::{Facility, Loaded, load_guard, load_router};
