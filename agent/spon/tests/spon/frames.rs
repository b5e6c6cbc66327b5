//! What a relay refuses, and the administrator's file.

use bytes::Bytes;
use fulmar_spon::frame::{Ack, MAX_FRAME, Message, Route, Signed, Terms};
use fulmar_spon::{Refusal, Topology};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

use crate::world::*;

const LINE: [(u8, u8, u32); 2] = [(1, 3, 5), (3, 2, 5)];

fn message(signer: u8, change: impl FnOnce(&mut Message)) -> Bytes {
    let terms = Terms::Priority { priority: 5, expiry: (START + 30 * SECOND).as_millis() };
    let mut head = Message {
        source: 1,
        destination: 2,
        incarnation: 1,
        sequence: 99,
        terms,
        channel: CHANNEL,
        echo: None,
        route: Route::Flood,
    };
    change(&mut head);
    Signed::new(head, &["payload".into()], &identity(signer)).bytes().clone()
}

#[test]
fn each_bad_frame_is_counted_and_changes_nothing() {
    let mut world = World::new(&LINE);
    world.node(3).adopt(Signed::new(topology(5, &LINE), &[], &admin())).unwrap();
    world.open(1, 2);
    world.open(2, 1);
    world.send(2, 1, reliable(1), "acknowledged").unwrap();
    world.run(SECOND);
    assert_eq!(world.take(2, 1), ["acknowledged"]);
    world.run(SECOND);
    let signed = |serial, signer| Signed::new(topology(serial, &LINE[..1]), &[], &identity(signer)).bytes().clone();
    let expiring = |after: std::time::Duration| {
        message(1, |it| it.terms = Terms::Priority { priority: 5, expiry: (world.now + after).as_millis() })
    };
    let ack = Ack { origin: 1, edition: (1, 999), rows: [(2, (1, 0))].into() };
    for (frame, why) in [
        (signed(6, 1), Refusal::UnsignedTopology),
        (signed(4, 0), Refusal::OldTopology),
        (signed(5, 0), Refusal::OldTopology),
        (message(9, |it| it.source = 9), Refusal::Stranger),
        (message(3, |_| ()), Refusal::Forged),
        (message(1, |it| it.route = Route::Links([Topology::link_id(3, 2)].into())), Refusal::OffRoute),
        (expiring(Default::default()), Refusal::Expired),
        (expiring(66 * SECOND), Refusal::Expired),
        (message(1, |it| it.terms = Terms::Reliable { towards: 1 }), Refusal::OutOfWindow),
        (message(1, |it| it.terms = Terms::Priority { priority: 11, expiry: 0 }), Refusal::Malformed),
        (Signed::new(ack, &[], &identity(1)).bytes().clone(), Refusal::Lie),
        (message(1, |_| ()).slice(1..), Refusal::Malformed),
        (Bytes::new(), Refusal::Malformed),
        (vec![4; MAX_FRAME + 1].into(), Refusal::Oversized),
    ] {
        let (before, now) = (world.refused(why), world.now);
        world.node(3).receive(1, frame, now);
        assert_eq!(world.refused(why), before + 1, "{why}");
    }
    let now = world.now;
    world.node(3).receive(1, message(1, |_| ()), now);
    world.run(SECOND);
    assert_eq!((world.take(1, 2), world.nodes[&3].topology().serial), (vec!["payload".into()], 5));
}

fn written() -> String {
    let relay = |name, id: u8| {
        format!("[relays.{name}]\nnumber = {id}\nkey = '{}'\naddresses = ['10.0.0.{id}:1']\n", identity(id).public())
    };
    format!("serial = 1\n{}{}[[links]]\nends = ['r2', 'r1']\nweight = 5\n", relay("r1", 1), relay("r2", 2))
}

#[test]
fn each_fault_of_a_topology_is_named() {
    assert_eq!(Topology::from_toml(&written().replace('\n', "\r\n")).unwrap(), topology(1, &[(1, 2, 5)]));
    let (one, two) = (identity(1).public().to_string(), identity(2).public().to_string());
    for (good, bad, expected) in [
        ("number = 2", "number = 1", "has the number of another"),
        ("number = 2", "number = 64", "from 1 to 63"),
        (&two, &one[..], "another has its name or its key"),
        (&two, "beef", "line 8: relays.r2.key: it is not a public key"),
        ("'r2', 'r1'", "'r2', 'r3'", "\"r3\", which is no relay"),
        ("'r2', 'r1'", "'r2', 'r2'", "it must join two relays"),
        ("10.0.0.2", "[2001:db8::2]", "only IPv4"),
        ("10.0.0.2", "10.0.0.1", "addresses is there twice"),
        ("weight = 5", "weight = 0", "from 1 to 5000"),
        ("weight = 5", "wieght = 5", "unknown field `wieght`"),
    ] {
        let error = Topology::from_toml(&written().replace(good, bad)).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn the_largest_overlay_fits_a_frame() {
    let mesh = Vec::from_iter((1..=32).flat_map(|a| (1..a).map(move |b| (a, b, 5))));
    let mut topology = topology(1, &mesh);
    topology.links.values_mut().for_each(|link| link.rate = "123.456789gbit".parse().ok());
    assert!(fulmar_spon::Node::new(identity(1), 1, admin().public(), Signed::new(topology, &[], &admin())).is_ok());
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_damaged_message_does_not_verify(at: Index, cut in 0..3usize, damage in prop::collection::vec(any::<u8>(), 0..3)) {
        let good = message(1, |_| ());
        let at = at.index(good.len() - cut);
        let bad = Bytes::from([&good[..at], &damage, &good[at + cut..]].concat());
        let verified = Signed::<Message>::parse(bad.clone()).ok().filter(|it| it.is_by(&identity(1).public()));
        prop_assert_eq!(verified.map(|it| it.payloads()), (bad == good).then(|| vec!["payload".into()]));
    }
}
