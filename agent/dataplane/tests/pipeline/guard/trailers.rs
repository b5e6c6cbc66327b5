//! What a trailer proves, at the guard and at the signer.

use fulmar_dataplane::guard::{Destination, Settings, Signer};
use fulmar_wire::IsdAs;
use fulmar_wire::drkey::Epoch;

use super::rig::*;

const SECOND: i64 = 1_000_000_000;

#[test]
fn known_trailers_are_made_and_verified() {
    let mut rig = Rig::new(settings(|_| {}));
    for (covered, known) in [
        (false, [0x50534b310000fbf1_18fae27693b40000_u128, 0x5761fc6191b37c40_1f1b3dd3ff331c32]),
        (true, [0x50534b310000fbf1_58fae27693b40000, 0xa942bbb69f6a7a5d_86e3feaae79398d7]),
    ] {
        let message = Message::new(FAMILIES[0]).with(|message| message.trailer.covered = covered);
        assert_eq!(message.tag(), known.map(u128::to_be_bytes).as_flattened());
        rig.verifies(&message);
    }
}

#[test]
fn a_payload_of_any_size_comes_out_as_it_went_in() {
    let mut rig = Rig::new(settings(|_| {}));
    for family in FAMILIES {
        for covered in [false, true] {
            for len in (0..50).chain([511, 512, 513, 1440, 3000, 8940]) {
                rig.verifies(&Message::new(family).with(|message| {
                    message.payload = (0..len).map(|at| (at * 7 + len) as u8).collect();
                    message.trailer.covered = covered;
                }));
            }
        }
    }
    assert_eq!(rig.native.counters().key_misses(), 2);
}

#[test]
fn each_change_is_refused_whether_or_not_the_key_is_cached() {
    for (family, other) in FAMILIES.into_iter().zip(["192.0.2.3", "2001:db8:1::3"]) {
        let mut rig = Rig::new(settings(|_| {}));
        for round in 0..2 {
            let honest = Message::new(family).later(round).with(|message| message.trailer.covered = true);
            let tag = honest.tag();
            let flipped = |at: usize, bits: u8| {
                let mut tag = tag;
                tag[at] ^= bits;
                honest.ending_in(&tag)
            };
            rig.drops(&honest.with(|message| message.client.set_ip(ip(other))).ending_in(&tag), "bad_tag");
            rig.drops(&flipped(7, 1), "bad_tag"); // the AS
            rig.drops(&flipped(15, 2), "bad_tag"); // the time, within the window
            rig.drops(&flipped(11, 4), "stale");
            rig.drops(&flipped(8, 0x80), "wrong_direction");
            rig.drops(&flipped(8, 0x40), "bad_tag"); // no longer covered
            rig.drops(&flipped(16, 1), "bad_tag");
            rig.drops(&flipped(0, 1), "unsigned_dropped");
            rig.drops(&honest.with(|message| message.payload[4] ^= 1).ending_in(&tag), "bad_payload");
            rig.drops(&honest.with(|message| message.payload.push(0)).ending_in(&tag), "bad_tag");
            rig.drops(&honest.ending_in(&honest.tag_under(Epoch::at(NOW).previous())), "expired_key");
            rig.drops(&honest.later(-86_400 * SECOND).signed(), "expired_key");
            rig.verifies(&honest);
            rig.drops(&honest.signed(), "replay");
            rig.drops(&honest.with(|message| message.client.set_port(1)).signed(), "replay");
        }
    }
}

#[test]
fn an_uncovered_payload_can_be_swapped_unless_the_service_requires_cover() {
    let honest = Message::new(FAMILIES[0]);
    let swapped = honest.with(|message| message.payload = b"adieu".to_vec());
    let mut rig = Rig::new(settings(|_| {}));
    let mut late_bit = honest.tag();
    late_bit[31] ^= 1;
    rig.drops(&honest.ending_in(&late_bit), "bad_tag");
    rig.delivers(&swapped.ending_in(&honest.tag()), "verified", &swapped.plain());
    let mut rig = Rig::new(settings(|service| service.require_covered = true));
    rig.drops(&swapped.ending_in(&honest.tag()), "payload_uncovered");
}

#[test]
fn a_tag_holds_for_one_address_and_port() {
    let mut settings = settings(|service| service.addresses = service.addresses.supernet().unwrap());
    settings.services.extend(super::rig::settings(|service| service.port += 1).services);
    let mut rig = Rig::new(settings);
    for (family, neighbour) in FAMILIES.into_iter().zip(["192.0.2.0", "2001:db8::"]) {
        let honest = Message::new(family);
        rig.drops(&honest.with(|message| message.server.set_ip(ip(neighbour))).ending_in(&honest.tag()), "bad_tag");
        rig.drops(&honest.with(|message| message.server.set_port(PORT + 1)).ending_in(&honest.tag()), "bad_tag");
        rig.verifies(&honest);
    }
}

#[test]
fn clocks_may_differ_across_an_epoch_change() {
    let midnight = Epoch::at(NOW).next().start();
    let message = Message::new(FAMILIES[0]).with(|message| message.trailer.time = midnight);
    let mut rig = Rig::at(midnight, settings(|_| {}), &[]);
    for skew in [-SECOND, -1, 0, SECOND] {
        rig.verifies(&message.later(skew));
    }
    rig.drops(&message.later(4 * SECOND).signed(), "stale");
    rig.drops(&message.later(-4 * SECOND).signed(), "stale");

    let mut lacking = settings(|_| {});
    lacking.secrets.pop();
    Rig::at(midnight, lacking, &[]).drops(&message.signed(), "no_key");
}

#[test]
fn a_cached_key_goes_with_its_secret() {
    let (mut rig, message) = (Rig::new(settings(|_| {})), Message::new(FAMILIES[0]));
    rig.verifies(&message);
    rig.xdp.tables().update(|settings| settings.secrets.clear()).unwrap();
    assert_eq!(rig.xdp.run(&message.later(1).signed()).unwrap().0, fulmar_dataplane::guard::Action::Drop);
}

#[test]
fn the_signer_takes_only_fresh_replies_from_its_destinations() {
    let server_as = IsdAs(64496);
    for (family, accept_unsigned) in FAMILIES.into_iter().flat_map(|family| [(family, false), (family, true)]) {
        let request = Message::new(family);
        let reply = request.with(|message| message.trailer.reply = true);
        let (client, addresses) = (reply.client.ip(), reply.server.ip().into());
        let port = (!accept_unsigned).then_some(PORT);
        let destination =
            Destination { addresses, port, server_as, covered: false, drop_unsignable: false, accept_unsigned };
        let signer = Signer { local_as: CLIENT_AS, destinations: vec![destination], ..Signer::default() };
        let mut rig = Rig::new(Settings { signer, ..Settings::default() });
        if accept_unsigned {
            rig.leaves(&reply.plain(), "unsigned_passed");
            rig.delivers(&reply.signed(), "unsigned_passed", &reply.plain());
        } else {
            rig.drops(&reply.plain(), "unsigned_dropped");
            rig.drops(&reply.signed(), "no_key");
            rig.leaves(&reply.with(|message| message.server.set_port(PORT + 1)).plain(), "other");
        }

        let (epoch, key) = (Epoch::at(NOW), key(client, CLIENT_AS, Epoch::at(NOW)));
        rig.native.set_client_key(client, server_as, epoch, &key);
        rig.xdp.tables().set_client_key(client, server_as, epoch, &key).unwrap();
        assert_eq!(rig.xdp.tables().client_keys(), [(client, server_as, epoch)]);
        rig.drops(&reply.ending_in(&request.tag()), "wrong_direction");
        rig.drops(&reply.ending_in(&reply.tag_under(epoch.next())), "bad_tag");
        rig.drops(&reply.later(-4 * SECOND).signed(), "stale");
        rig.verifies(&reply);
        rig.drops(&reply.signed(), "replay");
        rig.verifies(&reply.with(|message| message.trailer.covered = true));
    }
}
