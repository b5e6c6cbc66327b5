//! Saying what keeps a link on a VLAN or a bond from XDP's full speed. Its packets still get through.

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};

use fulmar_dataplane::Link;
use fulmar_dataplane::kernel::{Kernel, Obstacle, Vlan};
use fulmar_dataplane::survey::Ethtool;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Subject {
    Obstacle(Obstacle),
    /// A port's name, and the protocol of the tags that it must leave in its frames.
    Tags(String, u16),
}

/// Remembers what it has looked at, so that a driver is asked and the log is told once.
#[derive(Default)]
pub struct Hindrances(Mutex<BTreeSet<Subject>>);

impl Hindrances {
    /// Warns of what is new about these resolved links.
    pub fn report(&self, kernel: &Kernel, links: &[Link]) {
        let mut subjects = BTreeSet::new();
        for link in links {
            subjects.extend(link.device.and_then(|device| kernel.obstacle(device)).map(Subject::Obstacle));
            if let Some(vlan) = link.vlan() {
                let ports = link.ports().into_iter().filter_map(|port| kernel.device(port.device));
                subjects.extend(ports.map(|port| Subject::Tags(port.name.clone(), vlan.protocol)));
            }
        }
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        for subject in subjects.difference(&known) {
            match subject {
                Subject::Obstacle(obstacle) => tracing::warn!("{obstacle}"),
                Subject::Tags(port, protocol) => warn_of_stripping(port, *protocol),
            }
        }
        *known = subjects;
    }
}

fn warn_of_stripping(port: &str, protocol: u16) {
    let (feature, name) = match protocol {
        Vlan::DOT1AD => ("rx-vlan-stag-hw-parse", "rx-vlan-stag-hw-parse"),
        _ => ("rx-vlan-hw-parse", "rxvlan"),
    };
    if matches!(Ethtool::open(port).and_then(|driver| driver.feature(feature)), Ok(Some(feature)) if feature.on) {
        tracing::warn!(
            "{port} may strip VLAN tags before XDP sees them, and its links' packets then take the slow way through \
             the agent; run `ethtool -K {port} {name} off`"
        );
    }
}
