//! Which connections get a TLS handshake. Its memory is fixed, and it takes the time as an argument.

use std::hash::{BuildHasher, RandomState};
use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ipnet::IpNet;

const SLOTS: usize = 4096;
/// A limit may be exceeded by this many seconds' worth at once.
const BURST: Duration = Duration::from_secs(5);

/// The limits of one class of sources. Sources that hash alike share theirs.
pub struct Gate {
    hasher: RandomState,
    sources: Vec<Allowance>,
    total: Allowance,
    open_each: usize,
    open_total: usize,
}

/// Counts as an open connection until it is dropped.
pub struct Pass(#[expect(dead_code, reason = "it is held for its counts")] [Arc<()>; 2]);

struct Allowance {
    /// When the connections so far are paid for.
    paid: Instant,
    open: Arc<()>,
}

impl Allowance {
    fn has_room(&self, most_open: usize, now: Instant) -> bool {
        self.paid < now + BURST && Arc::strong_count(&self.open) <= most_open
    }

    fn spend(&mut self, rate: u32, now: Instant) -> Arc<()> {
        self.paid = self.paid.max(now) + Duration::from_secs(1) / rate;
        Arc::clone(&self.open)
    }
}

impl Gate {
    /// A gate that lets this many connections be open from one source, and this many from all.
    pub fn new(open_each: usize, open_total: usize, now: Instant) -> Self {
        let fresh = || Allowance { paid: now, open: Arc::default() };
        let sources = std::iter::repeat_with(fresh).take(SLOTS).collect();
        Self { hasher: RandomState::new(), sources, total: fresh(), open_each, open_total }
    }

    /// Admits a connection within both rates, which are not zero. A source past its own spends none of the total.
    pub fn admit(&mut self, address: IpAddr, rate_each: u32, rate_total: u32, now: Instant) -> Option<Pass> {
        let network = IpNet::new_assert(address, if address.is_ipv4() { 32 } else { 64 }).network();
        let source = &mut self.sources[self.hasher.hash_one(network) as usize % SLOTS];
        (source.has_room(self.open_each, now) && self.total.has_room(self.open_total, now))
            .then(|| Pass([source.spend(rate_each, now), self.total.spend(rate_total, now)]))
    }
}
