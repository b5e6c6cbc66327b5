//! Months on a virtual clock, from the gateway's supply through the routers' pipeline.

mod network;

use std::time::Duration;

use fulmar_dataplane::Reason;
use fulmar_endhost::Flow;
use fulmar_gateway::{Offer, Supply};
use fulmar_wire::UnixTime;

use crate::network::{Network, gateways};

const START: UnixTime = UnixTime::from_secs(1_800_000_000);
const HOUR: Duration = Duration::from_secs(3600);
const PROTECTED: [Reason; 3] = [Reason::RESERVED; 3];

fn supply(network: &Network) -> Supply {
    Supply::new(Box::new(network.domain.clone()), vec![Box::new(network.domain.clone())])
}

fn offer(supply: &mut Supply, now: UnixTime) -> Offer {
    supply.offers(gateways()[1].isd_as, now).remove(0)
}

fn flow(offer: &Offer) -> Flow {
    let [from, to] = gateways();
    Flow::new(from, to, &offer.path, &offer.reservations).unwrap()
}

fn send(network: &mut Network, flow: &mut Flow, now: UnixTime) -> Vec<Reason> {
    let mut packet = [0; 1500];
    let len = flow.build(now, &[0; 200], &mut packet).unwrap();
    network.carry(&packet[..len], now)
}

/// Renews every `step`, and returns how many paths, and how many reservations in each AS, were used.
///
/// A gateway renews every second. A longer step only asks more: each offer must work as soon as it is made and still
/// a whole step later, and as a router honours a path or a reservation for one interval, it works in between.
fn run(periods: [Option<u64>; 3], time: Duration, step: Duration) -> (u32, [u32; 3]) {
    let (mut now, mut network) = (START, Network::new(periods, START));
    let mut supply = supply(&network);
    let mut held = offer(&mut supply, now);
    let (mut in_use, mut paths, mut reservations) = (flow(&held), 1, [1; 3]);
    while now < START + time {
        now = now + step;
        network.rotate_secrets(now);
        assert_eq!(send(&mut network, &mut in_use, now), PROTECTED, "before the renewal at {now}");

        let next = offer(&mut supply, now);
        paths += u32::from(next.path != held.path);
        for (count, (new, old)) in reservations.iter_mut().zip(next.reservations.iter().zip(&held.reservations)) {
            *count += u32::from(new.terms != old.terms);
        }
        (in_use, held) = (flow(&next), next);
        assert_eq!(send(&mut network, &mut in_use, now), PROTECTED, "after the renewal at {now}");
    }
    (paths, reservations)
}

#[test]
fn ninety_days_pass_with_no_packet_demoted_or_dropped() {
    // The step is no divisor of any period, so it meets renewals and rotations at every phase.
    let step = Duration::from_millis(2_111_113);
    let (paths, reservations) = run([Some(3600), Some(60), None], 90 * 24 * HOUR, step);
    assert_eq!((paths, reservations), (541, [357, 3241, 357]));
}

#[test]
fn the_shortest_secret_periods_leave_no_gap_in_any_second() {
    let (_, reservations) = run([Some(1), Some(1), Some(2)], Duration::from_secs(400), Duration::from_secs(1));
    assert_eq!(reservations, [11, 11, 6]);
}

#[test]
fn without_renewal_packets_are_demoted_and_then_dropped() {
    let mut network = Network::new([Some(3600), Some(60), None], START);
    let first = offer(&mut supply(&network), START);
    let mut after = |minutes: u32, offer: &Offer| {
        let now = START + HOUR * minutes / 60;
        network.rotate_secrets(now);
        Vec::from_iter(send(&mut network, &mut flow(offer), now).into_iter().map(Reason::name))
    };
    assert_eq!(after(1, &first), ["reserved"; 3]);
    assert_eq!(after(81, &first), ["reserved", "reservation_expired", "reserved"]);
    assert_eq!(after(180, &first), ["reserved", "unknown_secret"]);
    assert_eq!(after(24 * 60, &Offer { reservations: Vec::new(), ..first }), ["hop_expired"]);
}

#[test]
fn a_restart_of_either_side_needs_nothing_from_the_other() {
    let periods = [Some(3600), Some(60), None];
    let mut network = Network::new(periods, START);
    let (mut first_gateway, later) = (supply(&network), START + 1000 * HOUR);
    let mut from_before = flow(&offer(&mut first_gateway, later));

    let now = later + Duration::from_secs(60);
    assert_eq!(send(&mut Network::new(periods, now), &mut from_before, now), PROTECTED);

    network.rotate_secrets(now);
    let mut restarted = flow(&offer(&mut supply(&network), now));
    assert_eq!(send(&mut network, &mut restarted, now), PROTECTED);
}

#[test]
fn overlapping_renewals_share_one_rate() {
    let periods = [Some(60); 3];
    let now = START + HOUR;
    let protected = |renewed: &[UnixTime]| {
        let mut network = Network::new(periods, now);
        let mut flows = Vec::from_iter(renewed.iter().map(|&at| flow(&offer(&mut supply(&network), at))));
        let burst = (0..100).map(|n| send(&mut network, &mut flows[n % renewed.len()], now));
        burst.filter(|reasons| reasons[0] == Reason::RESERVED).count()
    };
    let one = protected(&[now]);
    assert!((1..50).contains(&one), "{one} packets of the burst had priority");
    assert_eq!(protected(&[START, now]), one);
}
