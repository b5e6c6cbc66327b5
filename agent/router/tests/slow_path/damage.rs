//! Packets of every kind that the slow path takes, damaged at random.

use std::cell::RefCell;
use std::collections::BTreeSet;

use fulmar_router::slow_path::Authentication;
use fulmar_wire::Packet;
use fulmar_wire::scmp::{MAX_ERROR_LEN, Message};
use fulmar_wire::stun::BindingRequest;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{RngSeed, TestRunner};

use crate::network::{Layout, NOW, Network};
use crate::paths::Route;
use crate::{authentication, epic, one_hop};

#[test]
fn no_damage_causes_a_panic_a_loop_or_an_overlong_error() {
    let layout = Layout::PLAIN;
    let mut network = Network::new(layout);
    (1..=7).for_each(|at| network.router(at, 1).profile.authenticator = Authentication::ZeroKey.into());

    let stun = BindingRequest { transaction: [7; 12] }.to_bytes();
    let mut samples = vec![(1, one_hop::sample()), (5, epic::sample()), (5, stun)];
    for route in Route::all() {
        let alerted = route.with_hop(1, |hop| (hop.ingress_alert, hop.egress_alert) = (true, true));
        samples.push((5, alerted.traceroute(layout, Some(&authentication::signer(3, NOW)))));
        samples.push((5, route.udp(layout)));
    }

    let fates = RefCell::new(BTreeSet::new());
    let config =
        ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..Default::default() };
    let damage = (any::<Index>(), vec(any::<(Index, u8)>(), 1..3), proptest::option::weighted(0.1, any::<Index>()));
    let outcome = TestRunner::new(config).run(&damage, |(sample, changes, cut)| {
        let (from, mut packet) = sample.get(&samples).clone();
        changes.iter().for_each(|(at, change)| *at.get_mut(&mut packet) ^= change);
        packet.truncate(cut.map_or(packet.len(), |cut| cut.index(packet.len())));

        let result = network.send(from, 1, &packet);
        fates.borrow_mut().insert(result.as_ref().map_or_else(|fate| *fate, |sent| sent.fate));
        if let Some(sent) = result.ok().filter(|sent| ["scmp_sent", "scmp_delivered"].contains(&sent.fate)) {
            prop_assert!(matches!(Packet::parse(&sent.packet).unwrap().scmp(), Ok(Message::Error(..))));
            prop_assert!(sent.packet.len() <= MAX_ERROR_LEN);
        }
        Ok(())
    });
    outcome.unwrap();
    for fate in
        ["scmp_sent", "scmp_delivered", "malformed", "not_traceroute", "bad_one_hop", "bad_epic_tag", "bad_stun"]
    {
        assert!(fates.borrow().contains(fate), "nothing ended as {fate}, only as {fates:?}");
    }
}
