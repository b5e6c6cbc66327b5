//! EPIC-HP on the path through the core, whose last two ASes are 4 and 6.

use std::time::Duration;

use fulmar_wire::scmp::{Message, Problem};
use fulmar_wire::{EpicPath, Header, HostAddr, InfoField, Packet, Path, PathType, Service};

use crate::network::{Layout, NOW, Network, PORT, keys};
use crate::paths::{MINTED, Route};

/// A packet with both tags right, until `change` has been at it.
fn packet(mut header: Header, build: impl Fn(&Header) -> Vec<u8>, change: fn(&mut EpicPath)) -> Vec<u8> {
    let payload_len = Packet::parse(&build(&header)).unwrap().header.payload_len;
    let Path::Forwarding(path) = header.path else { unreachable!() };
    let timestamp = (Duration::from_secs((NOW.wire_secs() - MINTED).into()).div_duration_f64(EpicPath::TICK)) as u32;
    let mut epic = EpicPath { timestamp, counter: 1, penultimate_hvf: [0; 4], last_hvf: [0; 4], path };

    let down = &epic.path.segments[2];
    [epic.penultimate_hvf, epic.last_hvf] = [(1, 4), (2, 6)].map(|(hop, number)| {
        let seg_id = down.hops[..hop].iter().fold(down.info.seg_id, |seg_id, hop| seg_id ^ hop.mac.chain());
        let authenticator = keys(number).hop.full_mac(&InfoField { seg_id, ..down.info }, &down.hops[hop]);
        epic.hvf(&authenticator, header.source, payload_len)
    });
    change(&mut epic);
    header.path = Path::Epic(epic);
    build(&header)
}

fn udp(header: &Header) -> Vec<u8> {
    header.build_udp(PORT, PORT, b"hidden").unwrap()
}

pub fn sample() -> Vec<u8> {
    packet(Route::through_core().header(Layout::PLAIN), udp, |_| ())
}

#[test]
fn both_tags_must_be_right() {
    for layout in Layout::BOTH {
        let fate = |change| {
            let packet = packet(Route::through_core().header(layout), udp, change);
            Network::new(layout).send(5, 3, &packet).map(|sent| (sent.fate, sent.to))
        };
        assert_eq!(fate(|_| ()), Ok(("epic_forwarded", layout.host(6))));
        assert_eq!(fate(|epic| epic.penultimate_hvf[0] ^= 1), Err("bad_epic_tag"));
        assert_eq!(fate(|epic| epic.last_hvf[3] ^= 1), Err("bad_epic_tag"));
        assert_eq!(fate(|epic| epic.counter += 1), Err("bad_epic_tag"));
    }
}

#[test]
fn a_packet_is_fresh_from_a_second_early_to_three_late() {
    let mut network = Network::new(Layout::PLAIN);
    let ms = Duration::from_millis;
    for (now, fresh) in
        [(NOW - ms(1001), false), (NOW - ms(999), true), (NOW + ms(2999), true), (NOW + ms(3001), false)]
    {
        network.now = now;
        assert_eq!(network.send(5, 3, &sample()).err(), (!fresh).then_some("stale_epic"));
    }
}

#[test]
fn a_path_of_the_previous_hop_key_still_works() {
    let mut network = Network::new(Layout::PLAIN);
    let changed = &mut network.router(6, 4).settings.keys;
    (changed.current, changed.previous) = (keys(0).clone(), Some((keys(6).clone(), 0)));
    assert_eq!(network.send(5, 3, &sample()).unwrap().fate, "epic_forwarded");
}

#[test]
fn neither_a_service_address_nor_an_scmp_error_gets_round_the_check() {
    let layout = Layout::PLAIN;
    let mut network = Network::new(layout);
    network.router(6, 4).profile.services.insert(Service::CONTROL, vec![layout.host(6)]);
    let header = Route::through_core().header(layout);
    let mut to_service = header.clone();
    to_service.destination.host = HostAddr::Service(Service::CONTROL);
    let quote = udp(&header);
    let error =
        |header: &Header| header.build_scmp(&Message::Error(Problem::PacketTooBig { mtu: 1 }, &quote), None).unwrap();

    let fates = |change| {
        [packet(to_service.clone(), udp, change), packet(header.clone(), error, change)]
            .map(|packet| network.send(5, 3, &packet).map(|sent| sent.fate))
    };
    assert_eq!(fates(|_| ()), [Ok("service_delivered"), Ok("scmp_delivered")]);
    assert_eq!(fates(|epic| epic.last_hvf[0] ^= 1), [Err("bad_epic_tag"); 2]);
}

#[test]
fn an_error_comes_back_on_a_standard_path() {
    let header = Route::through_core().with_hop(6, |hop| hop.mac.0[5] ^= 1).header(Layout::PLAIN);
    let sent = Network::new(Layout::PLAIN).send(5, 3, &packet(header, udp, |_| ())).unwrap();
    let path_type = Packet::parse(&sent.packet).unwrap().header.path_type;
    assert_eq!((sent.to, path_type), (Layout::PLAIN.host(5), PathType::Standard));
}
