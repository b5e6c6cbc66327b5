//! What a connection's loss means for its link.
//!
//! Sparse messages lose little to a lossy link: one in fifty waits a round trip of that link, which is usually less
//! than a detour costs them all. Loss matters to routes once it holds the congestion window under what there is to send.

use std::time::{Duration, Instant};

/// A connection is lossy from the first share of its packets, until under the second.
const LOSSY: (f64, f64) = (0.02, 0.005);
/// From this share, even sparse messages are better off elsewhere.
const RUINOUS: f64 = 0.2;
/// Loss is judged over about so many packets.
const SAMPLE: f64 = 400.0;

/// QUIC's counts since the connection began.
#[derive(Clone, Copy)]
pub struct Totals {
    pub at: Instant,
    pub packets: u64,
    pub lost: u64,
    pub bytes: u64,
}

#[derive(Default)]
pub struct Quality {
    last: Option<Totals>,
    /// Of the recent packets, how many were sent and lost.
    recent: (f64, f64),
    /// Another connection of the link should carry it.
    pub is_lossy: bool,
    /// Routes should avoid the link. That lasts as long as the loss, or they would come back as soon as they had left.
    pub is_hampered: bool,
}

impl Quality {
    pub fn loss(&self) -> f64 {
        self.recent.1 / self.recent.0.max(SAMPLE / 4.0)
    }

    pub fn measure(&mut self, totals: Totals, window: u64, round_trip: Duration) {
        let Some(last) = self.last.replace(totals) else { return };
        let sent = self.recent.0 + totals.packets.saturating_sub(last.packets) as f64;
        let lost = self.recent.1 + totals.lost.saturating_sub(last.lost) as f64;
        self.recent = (sent.min(SAMPLE), lost * SAMPLE / sent.max(SAMPLE));
        self.is_lossy = self.loss() >= if self.is_lossy { LOSSY.1 } else { LOSSY.0 };

        let in_flight =
            totals.bytes.saturating_sub(last.bytes) as f64 * round_trip.div_duration_f64(totals.at - last.at);
        self.is_hampered =
            self.is_lossy && (self.is_hampered || in_flight >= window as f64 / 2.0 || self.loss() >= RUINOUS);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether it is lossy and hampered after each stage of 100 reviews, with so many packets a review, and one in so many lost.
    fn after(stages: &[(u64, u64)]) -> Vec<(bool, bool)> {
        let (mut quality, mut totals) =
            (Quality::default(), Totals { at: Instant::now(), packets: 0, lost: 0, bytes: 0 });
        let stage = |&(packets, one_in): &(u64, u64)| {
            for _ in 0..100 {
                totals.lost += (totals.packets + packets) / one_in - totals.packets / one_in;
                totals.at += Duration::from_millis(200);
                (totals.packets, totals.bytes) = (totals.packets + packets, totals.bytes + 1000 * packets);
                quality.measure(totals, 6000, Duration::from_millis(8));
            }
            (quality.is_lossy, quality.is_hampered)
        };
        stages.iter().map(stage).collect()
    }

    #[test]
    fn loss_hampers_a_link_that_is_busy_or_ruined_and_no_other() {
        assert_eq!(after(&[(10, 20)]), [(true, false)]);
        assert_eq!(after(&[(10, 4)]), [(true, true)]);
        assert_eq!(after(&[(150, 20)]), [(true, true)]);
        assert_eq!(after(&[(150, 1000)]), [(false, false)]);
    }

    #[test]
    fn a_link_that_routes_have_left_stays_hampered_until_its_loss_ends() {
        assert_eq!(after(&[(150, 20), (10, 20), (20, u64::MAX)]), [(true, true), (true, true), (false, false)]);
    }
}
