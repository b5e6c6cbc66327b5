//! Sending and retrying, on a virtual clock.

use std::sync::Arc;

use fulmar_chain::Address;
use fulmar_endhost::Reservation;
use fulmar_signet::notifier::{Courier, Duty, Notice, Proof, Route, Witness};
use fulmar_wire::signet::Notification;
use fulmar_wire::{Bandwidth, IsdAs, Packet, PathType, ReservationTerms, UnixTime};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::network::Conduct::{self, Honest, Impersonated, Silent, Skewed};
use super::network::{BYSTANDER, FAR, Keys, START, WITNESSES, master, path, receipts, schedule};

const NOW: u64 = START + 5000;
const SLA: u64 = 3000;
const A: IsdAs = WITNESSES[0];
const B: IsdAs = WITNESSES[1];

pub fn witness(isd_as: IsdAs) -> Witness {
    Witness { id: Address::new([isd_as.0 as u8; 32]), isd_as, schedule: schedule() }
}

fn duty(subscription: u8) -> Duty {
    Duty {
        subscription: Address::new([subscription; 32]),
        notice: Arc::new(Notice::new(Address::new([0xee; 32]), NOW, b"news")),
        to: "0-4,10.0.4.1:31001".parse().unwrap(),
        sla: SLA,
        witnesses: WITNESSES.map(witness).into(),
        proved: Vec::new(),
    }
}

fn route(transit: &[IsdAs]) -> Route {
    Route { path: path(transit, "10.0.1.254:30001".parse().unwrap()), reservations: Vec::new() }
}

fn courier(routes: Vec<Route>) -> Courier {
    let mut courier = Courier::new("0-1,10.0.1.1:31000".parse().unwrap(), Arc::new(Keys));
    courier.set_routes([(FAR, routes.into())].into(), UnixTime::from_millis(NOW));
    courier.assign(duty(1), UnixTime::from_millis(NOW));
    courier
}

fn apart() -> Courier {
    courier(vec![route(&[BYSTANDER]), route(&[A]), route(&[B])])
}

/// Runs it to its end, and returns the witnesses that each packet asked, and the proofs.
fn run(courier: &mut Courier, conduct: [Conduct; 2]) -> (Vec<Vec<IsdAs>>, Vec<Proof>) {
    let (mut asked, mut proofs) = (Vec::new(), Vec::new());
    while let Some(due) = courier.next_due() {
        let now = UnixTime::from_millis(due);
        for (bytes, _) in Vec::from_iter(std::iter::from_fn(|| courier.poll(now))) {
            assert!(due <= NOW + SLA);
            let sent = Notification::parse(&Packet::parse(&bytes).unwrap()).unwrap();
            asked.push(sent.slots.iter().map(|slot| slot.witness).collect());
            // Each receipt comes twice.
            for receipt in receipts(&bytes, due, conduct).iter().flat_map(|receipt| [receipt, receipt]) {
                proofs.extend(courier.receive(receipt, now));
            }
        }
    }
    (asked, proofs)
}

fn stampers(proofs: &[Proof]) -> Vec<IsdAs> {
    proofs.iter().map(|proof| proof.witness.isd_as).collect()
}

#[test]
fn a_path_through_both_witnesses_takes_one_packet() {
    let (asked, proofs) = run(&mut courier(vec![route(&[A]), route(&[A, B])]), [Honest; 2]);
    assert_eq!((asked, stampers(&proofs)), (vec![vec![A, B]], vec![A, B]));
}

#[test]
fn witnesses_on_different_paths_take_a_packet_each() {
    let (asked, proofs) = run(&mut apart(), [Honest; 2]);
    assert_eq!((asked, stampers(&proofs)), (vec![vec![A], vec![B]], vec![A, B]));
}

#[test]
fn a_silent_witness_is_passed_by_another_path() {
    let mut courier = apart();
    let (asked, proofs) = run(&mut courier, [Silent, Honest]);
    assert_eq!((&asked[..2], stampers(&proofs)), (&[vec![A], vec![B]][..], vec![B]));
    assert_eq!(courier.tally.unproved, 0);
}

#[test]
fn without_an_answer_it_retries_within_bounds_until_the_sla_ends() {
    let mut courier = apart();
    let (asked, proofs) = run(&mut courier, [Silent; 2]);
    assert!((16..=20).contains(&asked.len()), "{}", asked.len());
    assert_eq!((proofs.len(), courier.tally.unproved, courier.pending()), (0, 1, 0));
}

#[test]
fn an_avoided_witness_is_asked_only_when_the_other_fails() {
    for (conduct, expected) in [([Honest; 2], B), ([Honest, Silent], A)] {
        let mut courier = apart();
        courier.avoided.insert(witness(A).id);
        let (asked, proofs) = run(&mut courier, conduct);
        assert_eq!((&asked[0], stampers(&proofs)), (&vec![B], vec![expected]));
    }
}

#[test]
fn only_a_receipt_that_would_win_a_dispute_is_a_proof() {
    let sla = SLA as i64;
    let rows = [(Impersonated, 0), (Skewed(-501), 0), (Skewed(-500), 1), (Skewed(sla), 1), (Skewed(sla + 1), 0)];
    for (conduct, expected) in rows {
        let (mut courier, now) = (apart(), UnixTime::from_millis(NOW));
        let (bytes, _) = courier.poll(now).unwrap();
        let receipt = receipts(&bytes, NOW, [conduct; 2]).remove(0);
        assert!(apart().receive(&receipt, now).is_empty(), "this one has sent no request");
        assert_eq!(courier.receive(&receipt, now).len(), expected, "{conduct:?}");
    }
}

#[test]
fn subscriptions_with_one_address_each_get_their_proofs() {
    let mut courier = courier(vec![route(&[A, B])]);
    courier.assign(duty(2), UnixTime::from_millis(NOW));
    let (_, proofs) = run(&mut courier, [Honest; 2]);
    assert_eq!(proofs.iter().map(|proof| proof.subscription.as_bytes()[0]).collect::<Vec<_>>(), [1, 2, 1, 2]);
}

#[test]
fn a_reserved_path_is_preferred() {
    let mut reserved = route(&[B]);
    let (hop, res_id, bandwidth_code) = (reserved.path.ases()[1], 7.try_into().unwrap(), 224.try_into().unwrap());
    let start = (START / 1000) as u32;
    let terms =
        ReservationTerms { ingress: hop.ingress, egress: hop.egress, res_id, bandwidth_code, start, duration: 60 };
    let key = master(B).reservation_secret().reservation_key(&terms);
    reserved.reservations.push(Reservation { isd_as: B, terms, bandwidth: Bandwidth::from_kbps(2048), key });
    let (bytes, _) = courier(vec![route(&[A]), reserved]).poll(UnixTime::from_millis(NOW)).unwrap();
    let packet = Packet::parse(&bytes).unwrap();
    assert_eq!(packet.header.path_type, PathType::Hummingbird);
    assert_eq!(Notification::parse(&packet).unwrap().slots[0].witness, B);
}

#[test]
fn with_no_path_through_a_witness_it_says_so() {
    let mut courier = courier(vec![route(&[BYSTANDER])]);
    assert!(run(&mut courier, [Honest; 2]).0.is_empty());
    assert!(courier.tally.obstacle.unwrap().contains("crosses a witness"));
    assert_eq!(courier.tally.unproved, 1);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_damaged_receipt_gives_no_other_proof(at: proptest::sample::Index, flip in 1..=255u8) {
        let (now, mut couriers) = (UnixTime::from_millis(NOW), [apart(), apart()]);
        let [(bytes, _), _] = couriers.each_mut().map(|courier| courier.poll(now).unwrap());
        let mut receipt = receipts(&bytes, NOW, [Honest; 2]).remove(0);
        let genuine = couriers[0].receive(&receipt, now);
        *at.get_mut(&mut receipt) ^= flip;
        let got = couriers[1].receive(&receipt, now);
        prop_assert!(genuine.len() == 1 && (got.is_empty() || got == genuine));
    }
}
