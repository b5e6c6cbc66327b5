//! The pacer against a model of the router's policer, on a virtual clock.

use std::time::{Duration, Instant};

use fulmar_endhost::Pacer;
use fulmar_wire::Bandwidth;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

/// How many of the `(arrival, length)` packets the paper's Algorithm 1 demotes with a burst of 50 ms.
fn demoted(rate: Bandwidth, packets: &[(Duration, usize)]) -> usize {
    let mut paid_until = 0f64;
    let over = |&&(now, len): &&(Duration, usize)| {
        let next = paid_until.max(now.as_secs_f64()) + (len + 90) as f64 * 8.0 / rate.bps() as f64;
        let over = next > now.as_secs_f64() + 0.05;
        if !over {
            paid_until = next;
        }
        over
    };
    packets.iter().filter(over).count()
}

/// A sender that wakes after each `(sleep, stall)`'s sleep and takes all it may, which then leaves after the stall.
fn send(rate: Bandwidth, len: usize, rounds: impl IntoIterator<Item = (Duration, Duration)>) -> Vec<(Duration, usize)> {
    let (origin, mut now, mut packets) = (Instant::now(), Duration::ZERO, Vec::new());
    let mut pacer = Pacer::new(rate, origin);
    for (sleep, stall) in rounds {
        now += sleep;
        while pacer.admit(origin + now, len) {
            packets.push((now + stall, len));
        }
        assert!(pacer.ready_at() > origin + now);
        now += stall;
    }
    packets
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn however_the_sender_is_scheduled_nothing_is_demoted(
        kbps in 600..20_000u64,
        len in 60..1400usize,
        rounds in proptest::collection::vec((0..60_000u64, prop_oneof![Just(0), 0..100_000u64]), 1..40),
    ) {
        let rate = Bandwidth::from_kbps(kbps);
        let rounds = rounds.into_iter().map(|(sleep, stall)| (Duration::from_micros(sleep), Duration::from_micros(stall)));
        prop_assert_eq!(demoted(rate, &send(rate, len, rounds)), 0);
    }
}

#[test]
fn a_sender_gets_the_whole_rate_and_any_more_would_be_demoted() {
    let rate = Bandwidth::from_mbps(10);
    let ten_seconds = || std::iter::repeat_n((Duration::from_millis(10), Duration::ZERO), 1000);
    // 1,160 B are charged as 10,000 bits. One more packet goes at the last instant.
    let packets = send(rate, 1160, ten_seconds());
    assert_eq!((packets.len(), demoted(rate, &packets)), (10_001, 0));
    assert!(demoted(rate, &send(rate.scaled(1.02), 1160, ten_seconds())) > 100);
}

#[test]
fn a_rate_of_zero_admits_nothing() {
    let now = Instant::now();
    assert!(!Pacer::new(Bandwidth::ZERO, now).admit(now + Duration::from_secs(1), 100));
}
