//! What to buy next, and when.

use std::time::Duration;

use fulmar_endhost::AsHop;
use fulmar_hummingbird::buying::Order;
use fulmar_wire::{Bandwidth, UnixTime};

use super::BuyConfig;

/// How long two leases run side by side. Routers tolerate clocks that are 2 s off either way, and the gateway changes
/// over in the middle, within a quarter of a second.
pub const OVERLAP: Duration = Duration::from_secs(5);
/// Buying earlier than this would only tie money to a path that may be left.
const MAX_LEAD: Duration = Duration::from_mins(15);

/// Some time on one hop that need not be bought: it is reserved, paid for, or may have been paid for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Holding {
    pub hop: AsHop,
    pub bandwidth: Bandwidth,
    pub start: UnixTime,
    pub end: UnixTime,
}

/// Until when a hop has `bandwidth` without a break. It is `now` if it has none.
pub fn covered_until(holdings: &[Holding], hop: AsHop, bandwidth: Bandwidth, now: UnixTime) -> UnixTime {
    let mut enough = Vec::from_iter(holdings.iter().filter(|held| held.hop == hop && held.bandwidth >= bandwidth));
    enough.sort_by_key(|held| held.start);
    // A clock that was set back a little must not make a lease look absent.
    enough.iter().fold(now, |until, held| if held.start <= until + OVERLAP { until.max(held.end) } else { until })
}

/// The purchase that is due for `hops`, if any. Its first form overlaps what is held, and its second only adjoins it.
pub fn due(config: &BuyConfig, hops: &[AsHop], holdings: &[Holding], now: UnixTime) -> Vec<Order> {
    let covered = Vec::from_iter(hops.iter().map(|&hop| (hop, covered_until(holdings, hop, config.bandwidth, now))));
    let lead = (config.lease / 2).min(MAX_LEAD) + OVERLAP;
    let Some(first) = covered.iter().map(|&(_, until)| until).min().filter(|&first| first <= now + lead) else {
        return Vec::new();
    };
    let (wanting, others): (Vec<_>, Vec<_>) = covered.into_iter().partition(|&(_, until)| until <= first + OVERLAP);

    // After a change of path the new hops catch up with those that both paths share, and then all renew together.
    let whole = |time: UnixTime| UnixTime::from_secs(time.as_secs());
    let end = others.iter().map(|&(_, until)| until).fold(whole(first) + config.lease, UnixTime::min);
    let hops = Vec::from_iter(wanting.iter().map(|&(hop, _)| hop));
    let order = |start| Order { hops: hops.clone(), bandwidth: config.bandwidth, start: whole(start), end };
    let mut orders = vec![order((first - OVERLAP).max(now)), order(first)];
    orders.dedup_by_key(|order| order.start);
    orders
}
