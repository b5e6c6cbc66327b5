//! The source's side of Algorithm 2.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use fulmar_glwp::{Guarantee, Relay};
use fulmar_wire::{Header, Packet, Path, ScionAddr, UnixTime};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::world::*;

/// 2.5 Mbit/s.
static GUARANTEE: LazyLock<Arc<Guarantee>> = LazyLock::new(|| {
    let mut world = World::chain();
    world.discover(&[0, 1, 2, 3]);
    world.guarantee(&[0, 1, 2, 3]).unwrap()
});

/// Offers each payload after its pause. Gives the time and the cost of those that were stamped.
fn relay(load: impl IntoIterator<Item = (Duration, usize)>) -> Vec<(UnixTime, Duration)> {
    let host = ScionAddr::new(isd_as(0), IpAddr::from([10, 0, 0, 1]));
    let (mut relay, mut now, mut sent) = (Relay::default(), START, Vec::new());
    let mut poll = |relay: &mut Relay, now| {
        relay.poll(now, |guarantee, packet| {
            let time = Packet::parse(packet).unwrap().extensions[24..32].try_into().map(u64::from_be_bytes).unwrap();
            sent.push((UnixTime::from_nanos(time), guarantee.terms().cost(packet.len())));
        })
    };
    for (pause, len) in load.into_iter().map(|(pause, len)| (pause, Some(len))).chain([(SECOND, None)]) {
        let until = now + pause;
        while now < until {
            now = poll(&mut relay, now).map_or(until, |wait| until.min(now + wait));
        }
        len.map(|len| {
            relay.offer(&GUARANTEE, &Header::new(host, host, Path::Empty).build_udp(1, 1, &vec![0; len]).unwrap())
        });
    }
    sent
}

#[test]
fn a_host_that_keeps_to_the_usable_rate_has_every_packet_stamped_and_one_that_floods_gets_the_guarantee() {
    // 1,000 bytes of payload are charged as 1,190.
    let usable = SECOND * 1190 * 8 / (2_500_000 - 1190 * 8);
    assert_eq!(relay([(usable, 1000); 2000]).len(), 2000);

    let used: Duration = relay([(usable / 3, 1000); 2000]).iter().map(|&(_, cost)| cost).sum();
    let offered_for = usable / 3 * 2000;
    assert!(used > offered_for && used < offered_for + SECOND / 3, "{used:?} in {offered_for:?}");
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 32, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    /// With this, the monitor's rule, no router ever blames the source.
    #[test]
    fn whatever_hosts_send_no_second_is_overspent_and_no_time_repeats(
        load in prop::collection::vec((prop_oneof![9 => 0..3000u64, 1 => Just(0)], 0..9000usize), 1..1500),
    ) {
        let sent = relay(load.into_iter().map(|(micros, len)| (Duration::from_micros(micros), len)));
        prop_assert!(!sent.is_empty() && sent.is_sorted_by(|a, b| a.0 < b.0));
        let mut seconds = BTreeMap::<_, Duration>::new();
        sent.iter().for_each(|&(time, cost)| *seconds.entry(time.as_secs()).or_default() += cost);
        prop_assert!(seconds.values().all(|&spent| spent <= SECOND), "{seconds:?}");
    }
}
