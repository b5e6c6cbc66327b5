//! Packets and paths, encoded and decoded.

use std::net::{Ipv4Addr, Ipv6Addr};

use fulmar_wire::*;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

prop_compose! {
    fn info()(peering: bool, cons_dir: bool, seg_id: u16, timestamp: u32) -> InfoField {
        InfoField { peering, cons_dir, seg_id, timestamp }
    }
}

prop_compose! {
    fn flyover()(id in 0..=ResId::MAX.get(), code in 0..1024u16, start_offset: u16, duration: u16) -> Flyover {
        Flyover { res_id: id.try_into().unwrap(), bandwidth_code: code.try_into().unwrap(), start_offset, duration }
    }
}

prop_compose! {
    fn hop(hummingbird: bool)(
        alerts: (bool, bool), exp_time: u8, ends: (u16, u16), mac: [u8; 6], flyover in proptest::option::of(flyover()),
    ) -> HopField {
        HopField {
            ingress_alert: alerts.0,
            egress_alert: alerts.1,
            exp_time,
            cons_ingress: InterfaceId(ends.0),
            cons_egress: InterfaceId(ends.1),
            mac: Mac(mac),
            flyover: flyover.filter(|_| hummingbird),
        }
    }
}

prop_compose! {
    fn forwarding(hummingbird: bool)(
        segments in vec((info(), vec(hop(hummingbird), 1..6)), 1..=3), current: Index, now: u64, counter: u32,
    ) -> ForwardingPath {
        let segments = segments.into_iter().map(|(info, hops)| PathSegment { info, hops }).collect();
        let stamp = hummingbird.then(|| PacketStamp::new(UnixTime::from_nanos(now), counter));
        let path = ForwardingPath { segments, current_hop: 0, stamp };
        ForwardingPath { current_hop: current.index(path.hop_count()), ..path }
    }
}

fn path() -> impl Strategy<Value = Path> {
    prop_oneof![
        Just(Path::Empty),
        forwarding(false).prop_map(Path::from),
        forwarding(true).prop_map(Path::from),
        (info(), hop(false), hop(false)).prop_map(|(info, first, second)| OneHopPath { info, first, second }.into()),
        (any::<(u32, u32, [u8; 4], [u8; 4])>(), forwarding(false)).prop_map(|(prefix, path)| {
            let (timestamp, counter, penultimate_hvf, last_hvf) = prefix;
            Path::Epic(EpicPath { timestamp, counter, penultimate_hvf, last_hvf, path })
        }),
    ]
}

fn address() -> impl Strategy<Value = ScionAddr> {
    let host = prop_oneof![
        any::<Ipv4Addr>().prop_map(HostAddr::V4),
        any::<Ipv6Addr>().prop_map(HostAddr::V6),
        any::<u16>().prop_map(|number| HostAddr::Service(Service(number))),
    ];
    (any::<u64>(), host).prop_map(|(isd_as, host)| ScionAddr::new(IsdAs(isd_as), host))
}

prop_compose! {
    fn header()(
        traffic_class: u8, flow_id in 0..1u32 << 20, source in address(), destination in address(), path in path(),
        slack_lines in 0..3u8,
    ) -> Header {
        Header { traffic_class, flow_id, source, destination, path, slack_lines }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn what_is_built_parses_back(header in header(), ports: (u16, u16), payload: Vec<u8>) {
        let bytes = header.build_udp(ports.0, ports.1, &payload).unwrap();
        prop_assert_eq!(bytes.len(), header.encoded_len() + UDP_HEADER_LEN + payload.len());
        let packet = Packet::parse(&bytes).unwrap();
        prop_assert_eq!(packet.header.decode(), Ok(header));
        prop_assert_eq!(packet.udp(), Ok(Datagram { source_port: ports.0, destination_port: ports.1, payload: &payload }));
    }

    #[test]
    fn a_packet_cut_anywhere_is_refused(header in header(), payload: Vec<u8>, cut: Index) {
        let bytes = header.build_udp(1, 2, &payload).unwrap();
        prop_assert!(Packet::parse(&bytes[..cut.index(bytes.len())]).is_err());
    }

    #[test]
    fn the_checksum_covers_addresses_and_payload(header in header(), payload in vec(any::<u8>(), 1..99), at: Index, bit in 0..8) {
        let bytes = header.build_udp(1, 2, &payload).unwrap();
        for offset in [COMMON_HEADER_LEN + at.index(16), bytes.len() - 1 - at.index(payload.len())] {
            let mut damaged = bytes.clone();
            damaged[offset] ^= 1u8 << bit;
            prop_assert_eq!(Packet::parse(&damaged).unwrap().udp(), Err(WireError::Checksum));
        }
    }

    #[test]
    fn a_damaged_header_is_refused_or_can_be_built_again(header in header(), damage in vec(any::<(Index, u8)>(), 1..6)) {
        let mut bytes = header.build_udp(1, 2, b"payload").unwrap();
        for (at, byte) in damage {
            *at.get_mut(&mut bytes[..header.encoded_len().min(80)]) = byte;
        }
        if let Ok(header) = Packet::parse(&bytes).and_then(|packet| packet.header.decode()) {
            let again = header.build(Protocol::UDP, &[]).unwrap();
            prop_assert_eq!(Packet::parse(&again).unwrap().header.decode(), Ok(header));
        }
    }

    #[test]
    fn reversing_twice_loses_only_the_flyovers(mut path in forwarding(true)) {
        let mut reversed = path.clone();
        reversed.reverse();
        prop_assert_eq!(reversed.current().unwrap().1.mac, path.current().unwrap().1.mac);
        reversed.reverse();
        path.hops_mut().for_each(|hop| hop.flyover = None);
        prop_assert_eq!(reversed, path);
    }
}

#[test]
fn extension_headers_are_skipped() {
    let address = "1-1,10.0.0.1".parse().unwrap();
    let header = Header::new(address, address, Path::Empty);
    let plain = header.build_udp(1, 2, b"odd").unwrap();
    let extensions = [201, 0, 1, 0, 17, 1, 1, 4, 0, 0, 0, 0];

    let bytes = header.build(Protocol::HOP_BY_HOP, &[&extensions, &plain[header.encoded_len()..]].concat()).unwrap();
    let packet = Packet::parse(&bytes).unwrap();
    assert_eq!((packet.extensions, packet.udp().unwrap().payload), (&extensions[..], &b"odd"[..]));

    let bytes = header.build(Protocol::HOP_BY_HOP, &extensions[..8]).unwrap();
    assert_eq!(Packet::parse(&bytes).unwrap_err(), WireError::Truncated("extension header"));
}

#[test]
fn malformed_meta_headers_are_refused() {
    let word = |curr_inf: u32, curr_hf: u32, lens: [u32; 3]| {
        curr_inf << 30 | curr_hf << 22 | lens[0] << 14 | lens[1] << 7 | lens[2]
    };
    let decode = |word: u32| ForwardingPath::decode_hummingbird(&[&word.to_be_bytes()[..], &[0; 1600]].concat());
    assert_eq!(decode(word(1, 6, [6, 6, 0])).unwrap().current_hop, 2);
    for (word, error) in [
        (word(0, 0, [6, 0, 6]), WireError::Path("a segment follows an empty one")),
        (word(0, 0, [0, 0, 0]), WireError::Path("CurrHF is not the start of a hop field")),
        (word(0, 2, [6, 0, 0]), WireError::Path("CurrHF is not the start of a hop field")),
        (word(0, 6, [6, 6, 0]), WireError::Path("CurrHF lies outside segment CurrINF")),
        (word(0, 0, [7, 0, 0]), WireError::Truncated("last hop field of a segment")),
        (word(0, 0, [126, 126, 126]), WireError::TooLong("path")),
    ] {
        assert_eq!(decode(word), Err(error));
    }
}

#[test]
fn a_standard_path_holds_64_hops_and_no_flyover() {
    let segment = |hop, count| PathSegment { info: InfoField::default(), hops: vec![hop; count] };
    let plain = |count| segment(HopField::default(), count);
    assert_eq!(
        ForwardingPath::combine([plain(62), plain(2)]).unwrap().to_bytes().unwrap()[..4],
        [0x00, 0x03, 0xe0, 0x80]
    );
    assert_eq!(ForwardingPath::combine([plain(63), plain(2)]), Err(WireError::TooLong("path")));
    assert_eq!(ForwardingPath::combine([plain(64)]), Err(WireError::TooLong("segment")));
    let reserved = HopField { flyover: Some(Flyover::default()), ..HopField::default() };
    assert_eq!(
        ForwardingPath::combine([segment(reserved, 2)]),
        Err(WireError::Path("only a Hummingbird path can hold a flyover"))
    );
}

#[test]
fn a_one_hop_path_is_answered_only_once_it_is_filled_in() {
    let info = InfoField { cons_dir: true, ..InfoField::default() };
    let mut path = OneHopPath {
        info,
        first: HopField { cons_egress: InterfaceId(1), ..HopField::default() },
        ..OneHopPath::default()
    };
    assert!(Path::from(path).reversed().is_err());
    path.second.cons_ingress = InterfaceId(2);
    let Ok(Path::Forwarding(back)) = Path::from(path).reversed() else { panic!("not a standard path") };
    let (info, hop) = back.current().unwrap();
    assert_eq!((back.current_hop, hop.travel(info)), (0, (InterfaceId(0), InterfaceId(2))));
}
