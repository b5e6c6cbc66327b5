//! Finishing what the pipeline hands over.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use fulmar_dataplane::Verdict;
use fulmar_dataplane::worker::{Handler, Outlet};

use crate::next_hops::WantedHosts;

/// The agent's side of the pipeline's queues. It learns which hosts need a next hop. Packets that earn an answer are
/// counted by the pipeline and get none.
pub struct SlowPath {
    hosts: Arc<WantedHosts>,
}

impl SlowPath {
    /// A slow path that reports missing next hops to `hosts`.
    pub fn new(hosts: Arc<WantedHosts>) -> Self {
        Self { hosts }
    }
}

impl Handler for SlowPath {
    fn handle(&self, _: &Verdict, _: &[u8], _: &mut Outlet) {}

    fn missed_host(&self, host: SocketAddr) {
        self.hosts.want(host.ip());
    }

    fn tick(&self, _: &mut Outlet) -> Duration {
        Duration::MAX
    }
}
