//! A peer's routes on a virtual clock, with a network that answers the probes that it is told to.

use fulmar_endhost::{Path, Reservation};
use fulmar_wire::tunnel::PROBE_INTERVAL;
use fulmar_wire::{Bandwidth, ForwardingPath, MasterKey, ReservationKey, ReservationTerms, Segment};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::*;

const ASES: [IsdAs; 2] = [IsdAs(1), IsdAs(2)];

/// The route that leaves by `link`, with a reservation that starts at `start` if there is one.
fn offer(link: u16, start: Option<u32>) -> Offer {
    let (key, link, none) = (MasterKey::new([0; 16]).hop_key(), InterfaceId(link), InterfaceId::INTERNAL);
    let segment = Segment::new(0, 0).extend(ASES[0], &key, none, link).extend(ASES[1], &key, link, none);
    let path =
        Path::new(ForwardingPath::combine([segment.down()]).unwrap(), &ASES, ([127, 0, 0, 1], 1).into(), 1472).unwrap();
    let reservation = |start| Reservation {
        isd_as: ASES[0],
        terms: ReservationTerms {
            ingress: none,
            egress: link,
            res_id: Default::default(),
            bandwidth_code: Default::default(),
            start,
            duration: 60,
        },
        bandwidth: Bandwidth::from_mbps(1),
        key: ReservationKey::from_bytes([0; 16]),
    };
    Offer { path, reservations: start.map(reservation).into_iter().collect(), guarantee: None }
}

struct World(Health, Instant);

impl World {
    fn new(offers: impl Into<Vec<Offer>>) -> Self {
        let mut health = Health::default();
        health.offer(offers.into());
        Self(health, Instant::now())
    }

    /// Lets `seconds` pass, and returns the link in use, whether with reservations, and the state.
    fn run(&mut self, seconds: u32, mut passes: impl FnMut(u16, bool) -> bool) -> (u16, bool, State) {
        let link = |choice: &Choice| choice.offer.path.ases()[0].egress.0;
        for _ in 0..seconds * 4 {
            self.1 += PROBE_INTERVAL;
            self.0.review(self.1);
            for (probe, token) in self.0.probes() {
                assert!(!probe.reserved || link(&probe) == link(&self.0.choice().unwrap()));
                if passes(link(&probe), probe.reserved) {
                    self.0.answered(token, self.1);
                }
            }
        }
        let choice = self.0.choice().unwrap();
        (link(&choice), choice.reserved, self.0.state(self.1))
    }
}

#[test]
fn a_failed_route_is_left_and_a_better_one_is_taken_back_once_it_has_proved_itself() {
    let mut world = World::new([offer(1, Some(0)), offer(2, None)]);
    assert_eq!(world.run(5, |_, _| true), (1, true, State::Reserved));
    assert_eq!(world.run(2, |link, _| link != 1), (1, true, State::Reserved));
    assert_eq!(world.run(1, |link, _| link != 1), (2, false, State::BestEffort));
    assert_eq!(world.run(9, |_, _| true).0, 2);
    assert_eq!(world.run(2, |_, _| true), (1, true, State::Reserved));
    assert_eq!(world.0.path_changes, 2);
}

#[test]
fn an_interface_that_is_reported_down_is_left_after_one_missed_probe() {
    let mut world = World::new([offer(1, Some(0)), offer(2, Some(0))]);
    world.run(5, |_, _| true);
    world.0.interface_down(ASES[0], InterfaceId(1));
    assert_eq!(world.run(1, |_, _| true).0, 1, "a false report");
    world.0.interface_down(ASES[1], InterfaceId(1));
    assert_eq!(world.run(1, |link, _| link != 1).0, 1);
    world.0.interface_down(ASES[0], InterfaceId(1));
    assert_eq!(world.run(1, |link, _| link != 1), (2, true, State::Reserved));
}

#[test]
fn it_falls_back_while_only_plain_packets_pass() {
    let mut world = World::new([offer(1, Some(0))]);
    assert_eq!(world.run(3, |_, reserved| !reserved), (1, false, State::Fallback));
    assert_eq!(world.run(1, |_, _| true), (1, true, State::Reserved));
}

#[test]
fn it_moves_to_a_route_whose_reservations_work_but_not_to_one_with_none() {
    let passes = |link, reserved: bool| link != 1 || !reserved;
    assert_eq!(World::new([offer(1, Some(0)), offer(2, Some(0))]).run(60, passes), (2, true, State::Reserved));
    assert_eq!(World::new([offer(1, Some(0)), offer(2, None)]).run(60, passes), (1, false, State::Fallback));
}

#[test]
fn a_guarantee_stands_in_for_a_reservation_while_its_relay_answers_and_never_outbids_one() {
    let relay = ([127, 0, 0, 1], 2).into();
    let guarantee =
        Guarantee { relay, bandwidth: Bandwidth::from_kbps(100), expiry: Default::default(), added_len: 44 };
    let with = |offer| Offer { guarantee: Some(guarantee), ..offer };
    let mut world = World::new([offer(1, Some(0)), with(offer(2, Some(0)))]);
    assert_eq!(world.run(20, |_, _| true), (1, true, State::Reserved));
    world.0.offer(vec![offer(1, None), with(offer(2, None))]);
    assert_eq!(world.run(1, |_, _| true), (2, true, State::Guaranteed));
    assert_eq!(world.0.choice().unwrap().next_hop(), relay);
    assert_eq!(world.run(3, |_, reserved| !reserved), (2, false, State::Fallback));
    assert_ne!(world.0.choice().unwrap().next_hop(), relay);
    world.0.offer(vec![offer(1, None), offer(2, None)]);
    assert_eq!(world.run(1, |_, _| true), (2, false, State::BestEffort));
}

#[test]
fn neither_a_flood_nor_an_absent_peer_costs_the_reservation() {
    let mut world = World::new([offer(1, Some(0)), offer(2, Some(0))]);
    let mut rng = StdRng::seed_from_u64(1);
    assert_eq!(
        world.run(3600, |link, reserved| reserved || link == 2 || rng.random_bool(0.05)),
        (1, true, State::Reserved)
    );
    assert_eq!(world.run(60, |_, _| false), (1, true, State::Unreachable));
    assert_eq!(world.run(1, |_, _| true), (1, true, State::Reserved));
    assert_eq!(world.0.path_changes, 0);
}

#[test]
fn a_renewal_keeps_the_route_and_its_history() {
    let mut world = World::new([offer(1, Some(0)), offer(2, Some(0))]);
    world.run(1, |_, _| true);
    world.0.offer(vec![offer(2, Some(0)), offer(1, Some(0))]);
    assert_eq!(world.0.renewals, 0);
    world.0.offer(vec![offer(2, Some(30)), offer(1, Some(30))]);
    assert_eq!((world.run(0, |_, _| false), world.0.renewals), ((1, true, State::Reserved), 1));
    assert_eq!(world.0.choice().unwrap().offer.reservations[0].terms.start, 30);
}

#[test]
fn an_answer_with_another_token_counts_for_nothing() {
    let mut world = World::new([offer(1, None)]);
    let token = world.0.probes()[0].1;
    world.0.answered(token ^ 2, world.1);
    assert_eq!(world.0.state(world.1), State::Unreachable);
    world.0.answered(token, world.1);
    assert_eq!(world.0.state(world.1), State::BestEffort);
}
