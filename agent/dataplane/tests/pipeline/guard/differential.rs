//! Seeded mutations. The rig holds the builds to each other, and another parser says what the kernel would deliver.

use std::collections::BTreeSet;
use std::time::Duration;

use etherparse::{NetSlice, SlicedPacket, TransportSlice};
use fulmar_dataplane::clock::WallOffset;
use fulmar_dataplane::guard::{Action, Native};
use rand::rngs::Xoshiro256PlusPlus as Random;
use rand::{RngExt, SeedableRng};

use super::headers::{ipv4, options, tagged};
use super::rig::*;

/// The source and payload, if the frame is a datagram for the service.
fn for_the_service(frame: &[u8]) -> Option<(std::net::IpAddr, Vec<u8>)> {
    let packet = SlicedPacket::from_ethernet(frame).ok()?;
    let (source, destination) = match packet.net? {
        NetSlice::Ipv4(ip) => (ip.header().source_addr().into(), ip.header().destination_addr().into()),
        NetSlice::Ipv6(ip) => (ip.header().source_addr().into(), ip.header().destination_addr().into()),
        NetSlice::Arp(_) => return None,
    };
    let TransportSlice::Udp(udp) = packet.transport? else { return None };
    let guarded = FAMILIES.map(|(_, server)| ip(server)).contains(&destination) && udp.destination_port() == PORT;
    guarded.then(|| (source, udp.payload().to_vec()))
}

#[test]
fn no_mutation_reaches_the_service_with_another_source_or_payload() {
    let (mut rig, mut random) = (Rig::new(settings(|_| {})), Random::seed_from_u64(6));
    let mut reasons = BTreeSet::new();
    for nanos in 0..2000 {
        let family = random.random_range(0..2);
        let message = Message::new(FAMILIES[family]).later(nanos).with(|message| {
            message.payload = (0..random.random_range(0..40)).map(|_| random.random()).collect();
            message.trailer.covered = true;
        });
        let extras = random.random_range(0..3);
        let frame = if family == 0 { ipv4(message.signed(), extras, 0) } else { options(message.signed(), extras) };
        let mut frame = tagged(frame, random.random_range(0..3));
        // The kernel's clock runs, so the builds may differ on a stamp at the window's edge.
        let seconds = frame.len() - 21..frame.len() - 19;
        for _ in 0..random.random_range(0..3) {
            let at = random.random_range(12..frame.len());
            if !seconds.contains(&at) {
                frame[at] ^= if random.random() { 1 << random.random_range(0..8) } else { random.random() };
            }
        }
        if random.random_range(0..8) == 0 {
            // Newer kernels refuse to test-run a frame that ends inside its IP header.
            frame.resize(random.random_range(54..frame.len() + 9), 0);
        }

        let (reason, action, after) = rig.run(&frame);
        reasons.insert(reason);
        if let (Action::Pass, Some(delivered)) = (action, for_the_service(&after)) {
            assert_eq!((reason, delivered), ("verified", (message.client.ip(), message.payload)), "{frame:02x?}");
        }
    }
    let expected = ["verified", "other", "bad_tag", "bad_payload", "malformed", "hidden", "unsigned_dropped", "stale"];
    assert!(reasons.is_superset(&expected.into()), "{reasons:?}");
}

#[test]
fn a_burst_ends_as_its_frames_do_one_by_one() {
    let mut settings = settings(|_| {});
    settings.wall_offset = WallOffset::between(Duration::ZERO, NOW);
    let [mut single, mut bursts] = [(); 2].map(|()| Native::new(CAPACITY, &settings, &[]).unwrap());
    let (mut random, mut reasons) = (Random::seed_from_u64(7), BTreeSet::new());
    for len in 1..=70 {
        let mut frames = Vec::from_iter((0..len).map(|_| {
            let mut frame = Message::new(FAMILIES[random.random_range(0..4) / 3])
                .later(random.random_range(0..3000))
                .with(|message| message.trailer.covered = random.random_range(0..4) == 0)
                .signed();
            if random.random_range(0..3) == 0 {
                let at = random.random_range(12..frame.len());
                frame[at] ^= 1 << random.random_range(0..8);
            }
            frame
        }));
        let mut originals = frames.clone().into_iter();
        bursts.process_burst(Duration::ZERO, &mut frames, |action, reason, frame| {
            let mut original = originals.next().unwrap();
            assert_eq!((action, frame), single.process(Duration::ZERO, &mut original));
            assert_eq!(reason, single.reason());
            reasons.extend(reason.map(|reason| reason.name()));
        });
        assert_eq!(originals.len(), 0);
    }
    assert!(reasons.is_superset(&["verified", "replay", "bad_tag", "stale", "malformed"].into()), "{reasons:?}");
}
