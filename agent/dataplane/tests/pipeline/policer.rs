//! Which reserved packets earn priority: the rate, the burst, and the limits in time.

use std::time::Duration;

use fulmar_wire::{Bandwidth, BandwidthEncoding, UNDERLAY_OVERHEAD};

use crate::draft::Draft;
use crate::fixture::*;
use crate::rig::Rig;

/// The float encoding has a code for exactly this.
const RATE: Bandwidth = Bandwidth::from_kbps(8192);

/// A packet that the policer charges `charged` bytes.
fn holder(id: u32, rate: Bandwidth, charged: usize) -> Draft {
    Draft::through(PARENT, CHILD).reserving(id, rate).sized(charged - UNDERLAY_OVERHEAD)
}

/// How many packets in a row get priority at one instant.
fn burst(rig: &mut Rig, draft: &Draft) -> usize {
    (0..1000).take_while(|_| rig.send(draft).priority()).count()
}

#[test]
fn the_burst_is_50_ms_of_the_rate_however_long_the_pause() {
    let mut rig = Rig::new(router());
    let one_ms = holder(1, RATE, 1024);
    assert_eq!(burst(&mut rig, &one_ms), 50);
    rig.wait(MS - NS);
    assert_eq!(rig.reason(&one_ms), "over_rate");
    rig.wait(NS);
    assert_eq!(burst(&mut rig, &one_ms), 1, "demoted packets cost nothing");
    rig.wait(100 * SECOND);
    assert_eq!(burst(&mut rig, &one_ms), 50);
    assert_eq!(rig.count(link_to(CHILD), |link| link.demoted()), 4);
    rig.audit("after three bursts");

    rig.reset(router_with(|it| it.policy.burst = 200 * MS), NOW);
    assert_eq!(burst(&mut rig, &one_ms), 200);
}

#[test]
fn three_times_the_rate_gets_priority_for_the_rate_and_a_neighbour_loses_nothing() {
    let mut rig = Rig::new(router());
    for (kbps, charged) in [(64, 220), (8192, 220), (8192, 1500), (1 << 20, 9000), (1 << 27, 220)] {
        // Short enough to fill at 134 Gbit/s, and long enough for a packet at 64 kbit/s.
        let rate = Bandwidth::from_kbps(kbps);
        let packet_time = Duration::from_secs(8 * charged as u64).div_f64(rate.bps() as f64);
        rig.reset(router_with(|it| it.policy.burst = 10 * packet_time), NOW);
        let (greedy, neighbour) = (holder(1, rate, charged), holder(2, rate, charged));
        let mut granted = 0;
        for step in 1..=900 {
            granted += u32::from(rig.send(&greedy).priority());
            assert!(step % 3 != 0 || rig.send(&neighbour).priority(), "{rate}: the neighbour at step {step}");
            rig.now = NOW + (packet_time + NS) * step / 3;
        }
        let earned = rig.now.since(NOW).as_secs_f64() * rate.bps() as f64 / (8 * charged) as f64 + 10.0;
        assert!((earned - 3.0..=earned).contains(&granted.into()), "{rate}: {granted} packets, not {earned}");
    }
}

#[test]
fn packets_without_priority_leave_the_reservation_its_burst() {
    let mut rig = Rig::new(router());
    let good = holder(1, RATE, 1024);
    for (draft, reason) in [
        (good.clone().with(|it| it.flyover_keys = &OTHER_KEYS), "bad_mac"),
        (good.clone().sent_at(NOW - 3 * SECOND), "stale"),
        (good.clone().with(|it| it.slack_lines = 1), "padded"),
        (good.clone().with_terms(|terms| terms.duration = 1), "reservation_expired"),
        (Draft::through(PARENT, CHILD_DOWN).reserving(1, RATE), "link_down"),
    ] {
        (0..60).for_each(|_| assert_eq!(rig.run(&draft.frame()).verdict.reason().name(), reason));
    }
    assert_eq!(burst(&mut rig, &good), 50);
}

#[test]
fn no_two_reservations_share_a_meter() {
    let mut rig = Rig::new(router());
    for id in (0..22).map(|bit| 1 << bit).chain([0]) {
        assert_eq!(burst(&mut rig, &holder(id, RATE, 5120)), 10, "ResID {id}");
    }
}

#[test]
fn the_configured_encoding_gives_a_code_its_rate() {
    let mut rig = Rig::new(router_with(|it| it.policy.encoding = BandwidthEncoding::Log));
    let code = BandwidthEncoding::Log.code_at_least(Bandwidth::from_mbps(20)).unwrap();
    let draft = holder(1, RATE, 1000).with_terms(|terms| terms.bandwidth_code = code);
    assert_eq!(burst(&mut rig, &draft) as u64, BandwidthEncoding::Log.decode(code).bps() / 20 / 8000);
}

#[test]
fn freshness_is_symmetric_and_inclusive() {
    let mut rig = Rig::new(router());
    let sent = NOW + 10 * SECOND + 999 * MS;
    let frame = Draft::through(PARENT, CHILD).reserved().sent_at(sent).frame();
    for window in [2 * SECOND, 5 * MS] {
        rig.reset(router_with(|it| it.policy.freshness = window), NOW);
        let reasons = [sent - window - NS, sent - window, sent + window, sent + window + NS].map(|now| {
            rig.now = now;
            rig.run(&frame).verdict.reason().name()
        });
        assert_eq!(reasons, ["stale", "reserved", "reserved", "stale"], "{window:?}");
    }
}

#[test]
fn a_reservation_is_open_at_both_ends() {
    let mut rig = Rig::new(router());
    let draft = Draft::through(PARENT, CHILD).reserved().with_terms(|terms| terms.start = NOW.wire_secs());
    let end = draft.terms.unwrap().ends_at();
    let reasons = [NOW, NOW + NS, end - NS, end].map(|now| {
        rig.now = now;
        rig.reason(&draft)
    });
    assert_eq!(reasons, ["reservation_early", "reserved", "reserved", "reservation_expired"]);
}

#[test]
fn a_hop_field_lasts_to_the_nanosecond_although_it_is_cached() {
    let mut rig = Rig::new(router());
    for exp_time in [2, 63, 255] {
        let draft = Draft::through(PARENT, CHILD).with_hop(1, |hop| hop.exp_time = exp_time);
        let (info, hop) = draft.path.current().unwrap();
        rig.now = hop.expiry(info);
        assert_eq!(rig.reason(&draft), "best_effort");
        rig.wait(NS);
        assert_eq!(rig.reason(&draft), "hop_expired");
    }
}
