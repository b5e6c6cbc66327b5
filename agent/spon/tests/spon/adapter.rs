//! Two adapters, with a network between them that loses, repeats and reorders.

use std::collections::BTreeMap;

use bytes::Bytes;
use fulmar_spon::Service;
use fulmar_spon::adapter::{Action, Packet, Peering};
use fulmar_wire::UnixTime;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rand::rngs::Xoshiro256PlusPlus as Random;
use rand::{RngExt, SeedableRng};

use crate::world::{MS, SECOND, START, identity};

/// It expires 30 s after the start.
fn prepare(destination: &str, number: u8) -> Packet {
    let body = [
        &[number; 8][..],
        b"20270115080030000",
        &[0; 32],
        &[destination.len() as u8],
        destination.as_bytes(),
        b"\x06secret",
    ]
    .concat();
    Packet::request(&[&[12, body.len() as u8], &body[..]].concat())
}

fn fulfill(request: &Packet) -> Packet {
    Packet::reply(&[13, 1, request.protocol("ilp").unwrap()[2]])
}

fn peering(side: usize, incarnation: u64) -> Peering<u8> {
    Peering::new((identity(side as u8 + 1), incarnation), identity(2 - side as u8).public(), 2, false, 1 << 20)
}

struct Pair {
    now: UnixTime,
    sides: [Peering<u8>; 2],
    loss: f64,
    random: Random,
    flying: Vec<(usize, Bytes)>,
    /// All that was sent, what Bob's connector was asked, and what Alice's was answered.
    sent: Vec<(Service, Bytes)>,
    asked: Vec<Packet>,
    answers: Vec<(u8, Packet)>,
}

impl Pair {
    fn new(seed: u64) -> Self {
        let (flying, sent, asked, answers) = Default::default();
        let (sides, random) = ([0, 1].map(|side| peering(side, 1)), Random::seed_from_u64(seed));
        let mut pair = Self { now: START, sides, loss: 0.0, random, flying, sent, asked, answers };
        pair.run(20);
        pair
    }

    fn run(&mut self, steps: usize) {
        for _ in 0..steps {
            self.now = self.now + 10 * MS;
            for (to, note) in std::mem::take(&mut self.flying) {
                if !self.random.random_bool(self.loss) {
                    self.sides[to].receive(&note, self.now);
                }
                self.flying.extend(self.random.random_bool(0.3).then_some((to, note)));
            }
            for (side, peering) in self.sides.iter_mut().enumerate() {
                while let Some(action) = peering.poll(self.now) {
                    match action {
                        Action::Send(options, note) => {
                            self.sent.push((options.service, note.clone()));
                            self.flying.push((1 - side, note));
                        }
                        Action::Ask(token, packet) => {
                            peering.reply(token, &fulfill(&packet), self.now);
                            self.asked.push(packet);
                        }
                        Action::Answer(ticket, packet) => self.answers.push((ticket, packet)),
                    }
                }
            }
        }
    }
}

#[test]
fn each_prepare_is_handed_over_once_and_answered_once_and_nobody_between_can_read_it() {
    for seed in 0..10 {
        let mut pair = Pair::new(seed);
        pair.loss = 0.3;
        let prepares = Vec::from_iter((0..20).map(|number| prepare("test.bob", number)));
        (0..).zip(&prepares).for_each(|(ticket, packet)| pair.sides[0].request(ticket, packet, pair.now));
        pair.run(2900);
        pair.asked.sort_by_key(|packet| packet.0.clone());
        assert_eq!((&pair.asked, pair.answers.len()), (&prepares, 20));
        assert_eq!(BTreeMap::from_iter(pair.answers), (0..).zip(prepares.iter().map(fulfill)).collect());
        assert!(pair.sides[0].status().resent > 0 && pair.sides[1].status().repeated > 0);
        assert!(pair.sent.iter().all(|(_, note)| !note.windows(6).any(|part| part == b"secret")));
    }
}

#[test]
fn the_service_follows_the_packet_and_a_fulfill_outranks_a_prepare() {
    for (destination, expected) in [("test.bob", [Some(5), Some(10)]), ("peer.route.update", [None, None])] {
        let mut pair = Pair::new(1);
        pair.sent.clear();
        pair.sides[0].request(0, &prepare(destination, 0), pair.now);
        pair.run(2);
        let priority = |service| if let Service::Priority(priority, _) = service { Some(priority) } else { None };
        assert_eq!([0, 1].map(|at| priority(pair.sent[at].0)), expected);
    }
    assert_eq!(prepare("test.bob", 0).payment_expiry(), Some(START + 30 * SECOND));
}

#[test]
fn after_a_restart_nothing_old_is_handed_over_and_only_what_never_left_is_rejected() {
    let mut pair = Pair::new(1);
    pair.sides[0].request(0, &prepare("test.bob", 0), pair.now);
    pair.run(2);
    // Bob's connector has it, and his adapter forgets that. A relay then plays everything back.
    (pair.sides[1], pair.flying) = (peering(1, 2), pair.sent.iter().map(|(_, note)| (1, note.clone())).collect());
    pair.sides[1].request(9, &prepare("test.alice", 9), pair.now);
    pair.run(200);
    pair.sides[0].request(1, &prepare("test.bob", 1), pair.now);
    pair.run(20);
    assert_eq!(pair.asked, [0, 1].map(|number| prepare("test.bob", number)));
    let [(9, reject), (1, _)] = &pair.answers[..] else { panic!("{:?}", pair.answers) };
    assert_eq!((&reject.protocol("ilp").unwrap()[2..5], pair.sides[0].status().unanswered), (&b"T01"[..], 1));
}

#[test]
fn a_slow_fulfill_is_not_lost_behind_thousands_of_quick_ones() {
    let mut pair = Pair::new(1);
    pair.sides[0].request(0, &prepare("test.slow", 0), pair.now);
    let Some(Action::Send(_, note)) = pair.sides[0].poll(pair.now) else { panic!() };
    pair.sides[1].receive(&note, pair.now);
    let Some(Action::Ask(token, slow)) = pair.sides[1].poll(pair.now) else { panic!() };
    for _ in 0..50 {
        (0..100).for_each(|_| pair.sides[0].request(1, &prepare("test.bob", 1), pair.now));
        pair.run(3);
    }
    pair.sides[1].reply(token, &fulfill(&slow), pair.now);
    pair.run(3);
    assert_eq!((pair.asked.len(), pair.answers.last()), (5000, Some(&(0, fulfill(&slow)))));
}

#[test]
fn the_longest_reject_arrives_without_its_message() {
    let long = |bytes: &[u8]| [&[0x82][..], &(bytes.len() as u16).to_be_bytes(), bytes].concat();
    let reject = |message: &[u8]| {
        let body = [&b"F99"[..], &long(&[b'g'; 1023]), message, &long(&vec![7; 32_767])].concat();
        Packet::reply(&[vec![14], long(&body)].concat())
    };
    let mut pair = Pair::new(1);
    pair.sides[0].request(0, &prepare("test.bob", 0), pair.now);
    let Some(Action::Send(_, note)) = pair.sides[0].poll(pair.now) else { panic!() };
    pair.sides[1].receive(&note, pair.now);
    let Some(Action::Ask(token, _)) = pair.sides[1].poll(pair.now) else { panic!() };
    pair.sides[1].reply(token, &reject(&long(&[b'x'; 8191])), pair.now);
    pair.run(3);
    assert_eq!(pair.answers, [(0, reject(&[0]))]);
}

#[test]
fn an_adapter_with_another_key_gets_no_session() {
    let mut pair = Pair::new(1);
    pair.sides = [peering(0, 2), Peering::new((identity(9), 2), identity(1).public(), 2, false, 1 << 20)];
    pair.run(100);
    assert!(pair.sides.iter().map(Peering::status).all(|status| !status.session && status.unreadable > 0));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_packet_of_any_length_keeps_its_bytes(ilp in prop::collection::vec(any::<u8>(), 0..400), id: u32) {
        let (read, packet) = Packet::from_btp(&Packet::request(&ilp).to_btp(id)).unwrap();
        prop_assert_eq!((read, packet.protocol("ilp")), (id, Some(&ilp[..])));
    }

    #[test]
    fn a_damaged_prepare_has_a_priority_and_a_rejection(at in 0..85usize, byte: u8, len in 0..200usize) {
        let mut bytes = prepare("test.bob", 0).0.to_vec();
        bytes[at] = byte;
        bytes.truncate(len);
        let packet = Packet(bytes.into());
        prop_assert!(packet.payment_expiry().is_none() || [5, 8].contains(&packet.priority()));
        prop_assert!(packet.unreachable("why", START).is_reply());
    }
}
