//! What a device loses before the program sees a frame, or after the program has counted it as sent.

use std::collections::BTreeMap;
use std::io;

use futures_util::StreamExt;
use rtnetlink::packet_route::link::{LinkAttribute, LinkMessage};
use serde::{Deserialize, Serialize};

use crate::netlink;
use crate::survey::Ethtool;

/// One device's counts, since its driver last reset them. They include the kernel's own traffic.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Errors {
    /// Received and then dropped. Some drivers count a failed redirect here.
    pub rx_dropped: u64,
    /// Damaged on arrival.
    pub rx_errors: u64,
    /// Lost for want of room in the receive ring.
    pub rx_missed: u64,
    /// Dropped instead of sent.
    pub tx_dropped: u64,
    /// Failed while being sent.
    pub tx_errors: u64,
    /// The driver's own counters of failed redirects and XDP sends, summed over its queues.
    pub xdp: BTreeMap<String, u64>,
}

impl Errors {
    /// Reads the counts of those of these devices that exist.
    pub fn read(devices: impl IntoIterator<Item = u32> + Send) -> io::Result<BTreeMap<u32, Self>> {
        netlink::blocking(async |handle| {
            let mut all = BTreeMap::new();
            for index in devices {
                if let Some(Ok(link)) = handle.link().get().match_index(index).execute().next().await {
                    all.insert(index, Self::of(link));
                }
            }
            Ok(all)
        })
    }

    fn of(link: LinkMessage) -> Self {
        let mut errors = Self::default();
        for attribute in link.attributes {
            match attribute {
                LinkAttribute::Stats64(stats) => {
                    (errors.rx_dropped, errors.rx_errors) = (stats.rx_dropped, stats.rx_errors);
                    (errors.tx_dropped, errors.tx_errors) = (stats.tx_dropped, stats.tx_errors);
                    errors.rx_missed = stats.rx_missed_errors;
                }
                LinkAttribute::IfName(name) => {
                    // A driver need not have counters of its own.
                    let own = Ethtool::open(&name).and_then(|device| device.statistics()).unwrap_or_default();
                    errors.xdp = xdp_failures(own);
                }
                _ => {}
            }
        }
        errors
    }

    /// Every counter, by name.
    pub fn all(&self) -> impl Iterator<Item = (&str, u64)> {
        let own = self.xdp.iter().map(|(name, &count)| (name.as_str(), count));
        self.standard().into_iter().map(|(name, count)| (name as &str, count)).chain(own)
    }

    /// The counters that every device has, by name.
    pub fn standard(&self) -> [(&'static str, u64); 5] {
        [
            ("rx_dropped", self.rx_dropped),
            ("rx_errors", self.rx_errors),
            ("rx_missed", self.rx_missed),
            ("tx_dropped", self.tx_dropped),
            ("tx_errors", self.tx_errors),
        ]
    }
}

/// Each driver has names of its own. A plain `xdp_drops` is left out: it counts the program's verdicts.
fn xdp_failures(counters: Vec<(String, u64)>) -> BTreeMap<String, u64> {
    let (mut sums, mut totals) = (BTreeMap::<_, u64>::new(), BTreeMap::new());
    for (name, count) in counters {
        let has = |parts: &[&str]| parts.iter().any(|part| name.contains(part));
        if !(has(&["xdp"]) && (has(&["err", "fail", "full"]) || has(&["drop"]) && has(&["tx", "xmit", "redir"]))) {
            continue;
        }
        let words = name.split(|letter: char| !letter.is_ascii_alphabetic());
        let plain = Vec::from_iter(words.filter(|word| !matches!(*word, "" | "queue"))).join("_");
        if name.contains(|letter: char| letter.is_ascii_digit()) {
            let sum = sums.entry(plain).or_default();
            *sum = sum.wrapping_add(count);
        } else {
            totals.insert(plain, count);
        }
    }
    // Some drivers give the total beside each queue's share.
    sums.extend(totals);
    sums
}

#[cfg(test)]
mod tests {
    use super::*;

    fn failures(counters: &[(&str, u64)]) -> Vec<(String, u64)> {
        xdp_failures(counters.iter().map(|&(name, count)| (name.to_owned(), count)).collect()).into_iter().collect()
    }

    #[test]
    fn queues_are_summed_and_verdicts_are_left_out() {
        let counters = [
            ("rx_queue_0_xdp_drops", 100),
            ("rx_queue_0_xdp_redirect", 100),
            ("rx_queue_0_xdp_tx_errors", 1),
            ("rx_queue_11_xdp_tx_errors", 2),
            ("tx_queue_0_xdp_tx_drops", 4),
            ("tx_errors", 100),
        ];
        assert_eq!(failures(&counters), [("rx_xdp_tx_errors".into(), 3), ("tx_xdp_tx_drops".into(), 4)]);
    }

    #[test]
    fn a_total_is_not_added_to_its_shares() {
        let counters = [("tx_xdp_full", 7), ("tx0_xdp_full", 3), ("tx1_xdp_full", 4)];
        assert_eq!(failures(&counters), [("tx_xdp_full".into(), 7)]);
    }

    #[test]
    fn a_name_keeps_only_its_letters() {
        assert_eq!(failures(&[("[0]: xdp \"err\"\x1b", 1)]), [("xdp_err".into(), 1)]);
    }
}
