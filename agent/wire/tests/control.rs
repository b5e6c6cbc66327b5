//! SCMP, its authenticator option and DRKeys, against what upstream's libraries make.

use std::time::Duration;

use fulmar_wire::drkey::{self, Epoch, HostKey, SecretValue};
use fulmar_wire::scmp::{Echo, MAX_ERROR_LEN, Message, Problem, Traceroute};
use fulmar_wire::spao::{Side, Signer, Spao, Spi};
use fulmar_wire::stun::BindingRequest;
use fulmar_wire::*;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

fn vectors(kind: &str) -> Vec<Vec<&'static str>> {
    let lines = include_str!("upstream.txt").lines().filter_map(|line| line.strip_prefix(kind));
    let vectors: Vec<_> = lines.map(|line| line.split_whitespace().collect()).collect();
    assert!(!vectors.is_empty());
    vectors
}

fn packets(kind: &str) -> Vec<Vec<u8>> {
    vectors(kind).iter().map(|fields| hex::decode(fields[0]).unwrap()).collect()
}

fn key() -> HostKey {
    HostKey::from_bytes(*b"sixteen byte key")
}

#[test]
fn drkeys_are_upstreams() {
    let (master, epoch) = (MasterKey::new(*b"a master key of 24 bytes"), Epoch::at(UnixTime::from_secs(1_800_000_000)));
    for fields in vectors("drkey") {
        let protocol = drkey::Protocol(fields[0].parse().unwrap());
        let (a, b) = (fields[1].parse().unwrap(), fields[2].parse().unwrap());
        let level1 = SecretValue::derive(&master, protocol, epoch).level1("2-ff00:0:220".parse().unwrap());
        let keys = [level1.as_host(protocol, b), level1.host_as(protocol, a), level1.host_host(protocol, a, b)];
        assert_eq!(keys.map(|key| hex::encode(key.expose())), fields[3..], "{fields:?}");
    }
    assert_eq!(format!("{:?}", key()), "HostKey { .. }");
}

#[test]
fn every_message_is_read_and_written_as_upstream_does() {
    let (isd_as, interface) = ("1-ff00:0:110".parse().unwrap(), InterfaceId(41));
    let echo = Echo { identifier: 31000, sequence: 7, data: b"odd" };
    let traceroute = Traceroute { identifier: 31000, sequence: 7, isd_as, interface };
    let error = |problem| Message::Error(problem, b"odd");
    let messages = [
        error(Problem::DestinationUnreachable { code: 3 }),
        error(Problem::PacketTooBig { mtu: 1400 }),
        error(Problem::Parameter { code: 51, pointer: 300 }),
        error(Problem::ExternalInterfaceDown { isd_as, interface }),
        error(Problem::InternalConnectivityDown { isd_as, ingress: interface, egress: InterfaceId(42) }),
        Message::EchoRequest(echo),
        Message::EchoReply(echo),
        Message::TracerouteRequest(traceroute),
        Message::TracerouteReply(traceroute),
    ];
    assert_eq!(packets("scmp").len(), messages.len());
    for (mut bytes, message) in packets("scmp").into_iter().zip(messages) {
        let packet = Packet::parse(&bytes).unwrap();
        assert_eq!(packet.scmp(), Ok(message));
        assert_eq!(packet.may_earn_error(), !matches!(message, Message::Error(..)));
        assert_eq!(packet.header.decode().unwrap().build_scmp(&message, None).unwrap(), bytes);

        *bytes.last_mut().unwrap() ^= 1;
        assert_eq!(Packet::parse(&bytes).unwrap().scmp(), Err(WireError::Checksum));
    }
}

#[test]
fn tags_are_upstreams_and_cover_the_payload() {
    let scmp = drkey::Protocol::SCMP;
    let (sender, receiver) = (Spi::as_host(scmp, Side::Sender), Spi::as_host(scmp, Side::Receiver));
    let spis = [sender, receiver, Spi::host_host(scmp, Side::Sender), Spi(1 << 21)];
    assert_eq!(packets("spao").len(), spis.len());
    for (mut bytes, spi) in packets("spao").into_iter().zip(spis) {
        let packet = Packet::parse(&bytes).unwrap();
        let signer = Signer { spi, timestamp: Duration::from_nanos(0x1234_5678_9abc), key: key() };
        assert_eq!(packet.header.decode().unwrap().build_scmp(&packet.scmp().unwrap(), Some(&signer)).unwrap(), bytes);

        let option = Spao::find(&packet).unwrap();
        assert!(option.verifies(&packet, &key()));
        assert!(!option.verifies(&packet, &HostKey::from_bytes([0; 16])));
        *bytes.last_mut().unwrap() ^= 1;
        assert!(!option.verifies(&Packet::parse(&bytes).unwrap(), &key()));
    }
}

#[test]
fn the_option_is_found_behind_other_headers_and_padding() {
    let bytes = &packets("spao")[0];
    let packet = Packet::parse(bytes).unwrap();
    let hop_by_hop = [Protocol::END_TO_END.0, 0, 0, 0];
    let padded = [Protocol::SCMP.0, 8, 0, 1, 1, 0];
    let payload = [&hop_by_hop[..], &padded, &packet.extensions[2..], packet.upper_layer].concat();
    let longer = packet.header.decode().unwrap().build(Protocol::HOP_BY_HOP, &payload).unwrap();
    let longer = Packet::parse(&longer).unwrap();
    assert!(Spao::find(&longer).unwrap().verifies(&longer, &key()));
}

#[test]
fn a_quote_is_cut_to_the_limit_with_or_without_a_tag() {
    let bytes = &packets("spao")[0];
    let header = Packet::parse(bytes).unwrap().header.decode().unwrap();
    let message = Message::Error(Problem::PacketTooBig { mtu: 1400 }, &[7; 2000]);
    for signer in [None, Some(&Signer { spi: Spi(1), timestamp: Duration::ZERO, key: key() })] {
        assert_eq!(header.build_scmp(&message, signer).unwrap().len(), MAX_ERROR_LEN);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_stun_request_is_refused_after_any_damage(transaction: [u8; 12], at: Index, change in 1..=u8::MAX) {
        let request = BindingRequest { transaction };
        let mut bytes = request.to_bytes();
        prop_assert_eq!(BindingRequest::parse(&bytes), Ok(request));
        let at = at.index(bytes.len());
        prop_assert!(BindingRequest::parse(&bytes[..at]).is_err());
        bytes[at] ^= change;
        prop_assert!(BindingRequest::parse(&bytes).is_err());
    }

    #[test]
    fn whatever_parses_as_scmp_survives_a_round_trip(
        kind in prop_oneof![0..8u8, 127..133u8],
        body in proptest::collection::vec(prop_oneof![9 => Just(0), 1 => any::<u8>()], 0..40),
    ) {
        let upper_layer = [&[kind][..], &body].concat();
        if let Ok(message) = Message::parse(&upper_layer) {
            let host = "1-ff00:0:110,10.0.0.1".parse().unwrap();
            let bytes = Header::new(host, host, Path::Empty).build_scmp(&message, None).unwrap();
            prop_assert_eq!(Packet::parse(&bytes).unwrap().scmp(), Ok(message));
        }
    }
}
