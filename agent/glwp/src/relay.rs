//! Stamping the hosts' packets, and keeping the AS within each guarantee. It has no socket and no clock.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use fulmar_wire::UnixTime;
use fulmar_wire::glwp::{AllocationId, FRESHNESS};

use crate::Guarantee;
use crate::meter::Meter;

const SECOND: Duration = Duration::from_secs(1);
/// What is sent at once, as time at the full rate: two bursts of a host's pacer, and well under a router's limit.
const BURST: Duration = Duration::from_millis(40);
/// How much may wait. One packet always may.
const QUEUE: Duration = Duration::from_millis(250);
/// The most bytes that wait for all guarantees together.
const MAX_WAITING_BYTES: usize = 16 << 20;

struct Lane {
    guarantee: Arc<Guarantee>,
    meter: Meter,
    /// The time in the last packet, and what the packets of its second have cost.
    last: UnixTime,
    spent: Duration,
    waiting: VecDeque<Vec<u8>>,
    waiting_bytes: usize,
}

impl Lane {
    fn cost(&self, len: usize) -> Duration {
        self.guarantee.terms().cost(len + self.guarantee.stamper.added_len())
    }

    /// Later than the last, unless the clock was set back so far that this would be stale.
    fn next_time(&self, now: UnixTime) -> UnixTime {
        if (now..now + SECOND).contains(&self.last) { self.last + Duration::from_nanos(1) } else { now }
    }

    fn spent_by(&self, time: UnixTime) -> Duration {
        if time.as_secs() == self.last.as_secs() { self.spent } else { Duration::ZERO }
    }

    /// How long the first packet has yet to wait.
    fn wait(&self, now: UnixTime) -> Option<Duration> {
        let (cost, time) = (self.cost(self.waiting.front()?.len()), self.next_time(now));
        let next_second = UnixTime::from_secs(time.as_secs() + 1).since(now);
        let for_budget = if self.spent_by(time) + cost > SECOND { next_second } else { Duration::ZERO };
        Some(self.meter.backlog(now).saturating_sub(BURST).max(for_budget))
    }

    fn pop(&mut self, now: UnixTime) -> Option<Vec<u8>> {
        self.wait(now).filter(Duration::is_zero)?;
        let (packet, time) = (self.waiting.pop_front()?, self.next_time(now));
        let cost = self.cost(packet.len());
        (self.spent, self.last) = (self.spent_by(time) + cost, time);
        self.meter.charge(cost, now);
        self.waiting_bytes -= packet.len();
        Some(self.guarantee.stamper.stamp(&packet, time).unwrap_or(packet))
    }
}

/// The packets on their way out, for each guarantee in use.
#[derive(Default)]
pub struct Relay {
    lanes: HashMap<AllocationId, Lane>,
    waiting_bytes: usize,
}

impl Relay {
    /// Takes a packet for the guarantee of its path, if there is room for it.
    pub fn offer(&mut self, guarantee: &Arc<Guarantee>, packet: &[u8]) -> bool {
        let lane = self.lanes.entry(guarantee.terms().id).or_insert_with(|| {
            let (meter, last, spent, waiting, waiting_bytes) = Default::default();
            Lane { guarantee: Arc::clone(guarantee), meter, last, spent, waiting, waiting_bytes }
        });
        lane.guarantee = Arc::clone(guarantee);
        let backlog = lane.cost(lane.waiting_bytes) + lane.cost(0) * lane.waiting.len().saturating_sub(1) as u32;
        let has_room = lane.waiting.is_empty() || (backlog < QUEUE && self.waiting_bytes < MAX_WAITING_BYTES);
        if !has_room || lane.cost(packet.len()) > SECOND {
            return false;
        }
        lane.waiting.push_back(packet.to_vec());
        lane.waiting_bytes += packet.len();
        self.waiting_bytes += packet.len();
        true
    }

    /// Gives `send` every packet that is due, stamped, and returns how long the next has to wait.
    pub fn poll(&mut self, now: UnixTime, mut send: impl FnMut(&Guarantee, &[u8])) -> Option<Duration> {
        for lane in self.lanes.values_mut() {
            // A renewal at a lower rate may have left one that no second has room for.
            while lane.waiting.front().is_some_and(|first| lane.cost(first.len()) > SECOND) {
                lane.waiting_bytes -= lane.waiting.pop_front().map_or(0, |packet| packet.len());
            }
            while let Some(packet) = lane.pop(now) {
                send(&lane.guarantee, &packet);
            }
        }
        self.lanes.retain(|_, lane| !lane.waiting.is_empty() || now < lane.last + FRESHNESS);
        self.waiting_bytes = self.lanes.values().map(|lane| lane.waiting_bytes).sum();
        self.lanes.values().filter_map(|lane| lane.wait(now)).min()
    }
}
