//! The gateway's part of `/metrics`.

use fulmar_gateway::{PeerStatus, State, Status};

use super::Metric;
use super::metric::Label;

type Series = Vec<(Vec<Label>, u64)>;

pub fn metrics(status: &Status) -> Vec<Metric> {
    // A series for each peer that has the value.
    let each = |value: fn(&PeerStatus) -> Option<u64>| -> Series {
        status.peers.iter().filter_map(|peer| Some((vec![("peer", peer.name.clone())], value(peer)?))).collect()
    };
    let refused = Status::REFUSALS.iter().map(|&reason| (reason, status.refused.get(reason).copied().unwrap_or(0)));
    let mut metrics = vec![
        Metric::gauges(
            "fulmar_gateway_peer_state",
            "1 for the way in which the peer is reached, and 0 for the others.",
            each_and(status, "state", |peer| State::ALL.map(|state| (state, (state == peer.state).into()))),
        ),
        Metric::gauges(
            "fulmar_gateway_reserved_bytes_per_second",
            "The smallest reservation on the path in use.",
            each(|peer| Some(peer.reserved_bps.unwrap_or(0) / 8)),
        ),
        Metric::labelled_counters(
            "fulmar_gateway_sent_packets_total",
            "IP packets sent to the peer.",
            each_and(status, "class", |peer| {
                [("reserved", peer.sent.reserved), ("best_effort", peer.sent.best_effort)]
            }),
        ),
        Metric::labelled_counters(
            "fulmar_gateway_excess_packets_total",
            "Packets that matched a rule and found the reservation full.",
            each(|peer| Some(peer.sent.excess)),
        ),
        Metric::labelled_counters(
            "fulmar_gateway_received_packets_total",
            "IP packets received from the peer.",
            each(|peer| Some(peer.received)),
        ),
        Metric::counters("fulmar_gateway_refused_packets_total", "Packets that were not carried.", "reason", refused),
        Metric::labelled_counters(
            "fulmar_gateway_path_changes_total",
            "How often another path was taken.",
            each(|peer| Some(peer.path_changes)),
        ),
        Metric::labelled_counters(
            "fulmar_gateway_renewals_total",
            "Renewals of the path in use or its reservations.",
            each(|peer| Some(peer.renewals)),
        ),
        Metric::labelled_counters(
            "fulmar_gateway_purchases_total",
            "Leases bought.",
            each(|peer| Some(peer.buying.as_ref()?.purchases)),
        ),
        Metric::gauges(
            "fulmar_gateway_buying_trouble",
            "Whether the latest attempt to buy or collect a lease failed.",
            each(|peer| Some(peer.buying.as_ref()?.trouble.is_some().into())),
        ),
        Metric::gauges(
            "fulmar_gateway_paid_timestamp_seconds",
            "Until when the path in use is paid for, or 0.",
            each(|peer| Some(peer.buying.as_ref()?.paid_until.map_or(0, |until| until.as_secs()))),
        ),
    ];
    metrics.extend(status.budget.iter().flat_map(|budget| {
        [
            Metric::gauge("fulmar_gateway_budget_mist", "The most that is spent in a period.", budget.amount_mist),
            Metric::gauge("fulmar_gateway_spent_mist", "What was spent in the last period.", budget.spent_mist),
        ]
    }));
    metrics
}

/// A series for each peer and each value of one more label.
fn each_and<T: ToString, const N: usize>(
    status: &Status,
    label: &'static str,
    values: impl Fn(&PeerStatus) -> [(T, u64); N],
) -> Series {
    let of = |peer: &PeerStatus| {
        values(peer).map(|(name, value)| (vec![("peer", peer.name.clone()), (label, name.to_string())], value))
    };
    status.peers.iter().flat_map(of).collect()
}
