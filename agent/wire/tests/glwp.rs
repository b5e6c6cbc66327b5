//! GLWP's formats and derivations.

use fulmar_wire::drkey::Level1Key;
use fulmar_wire::glwp::{self, *};
use fulmar_wire::{
    AsHop, Bandwidth, Header, InterfaceId, IsdAs, MasterKey, Packet, Path, Protocol, ScionAddr, UnixTime,
};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

const TIME: UnixTime = UnixTime::from_nanos(1_800_000_000_000_000_000);

fn route(ases: u16) -> Vec<AsHop> {
    let hop = |at: u16| AsHop {
        isd_as: IsdAs(0x1_ff00_0000_0110 + u64::from(at)),
        ingress: InterfaceId(if at == 0 { 0 } else { 2 }),
        egress: InterfaceId((at + 1 < ases).into()),
    };
    (0..ases).map(hop).collect()
}

fn packet(payload_len: usize) -> Vec<u8> {
    let host = ScionAddr::new(IsdAs(1), std::net::IpAddr::from([10, 0, 0, 1]));
    Header::new(host, host, Path::Empty).build_udp(1, 2, &vec![7; payload_len]).unwrap()
}

fn key(seed: u8) -> PairKey {
    Level1Key::from_bytes([seed; 16]).into()
}

#[test]
fn the_vector_holds() {
    let (route, secret) = (route(2), Secret::derive(&MasterKey::new(Vec::from_iter(0..16))));
    let terms = Terms::new(&route, Bandwidth::from_bps(28_571_428), 1_800_086_400);
    let keys = Vec::from_iter(route.iter().map(|hop| secret.hop_key(&terms, hop.ingress, hop.egress)));
    assert_eq!(terms.id.to_string(), "8adcea68dc57cbbe");
    assert_eq!(hex::encode(keys[1].expose()), "976272360512bd23f7a5b015af094ce6");

    let stamped = Stamper::new(terms, &keys).stamp(&packet(112), TIME).unwrap();
    let option = hex::encode(Packet::parse(&stamped).unwrap().extensions);
    assert_eq!(stamped.len(), 200);
    assert_eq!(
        &option[..64],
        concat!("110afe28", "474c5731", "8adcea68dc57cbbe", "00006f9b", "6b4b2380", "18fae27693b40000")
    );
    assert_eq!(&option[76..], "0a102355d856");
}

#[test]
fn a_stamp_keeps_the_datagram_on_paths_of_every_length_and_is_not_put_on_twice() {
    for ases in 2..=MAX_ASES {
        let terms = Terms::new(&route(ases as u16), LEAST, 1);
        let stamper = Stamper::new(terms, &vec![glwp::HopKey::from_bytes([1; 16]); ases]);
        let stamped = stamper.stamp(&packet(9), TIME).unwrap();
        let parsed = Packet::parse(&stamped).unwrap();
        assert_eq!((parsed.header.next_header, parsed.extensions.len()), (Protocol::HOP_BY_HOP, option_len(ases)));
        assert_eq!(parsed.udp().unwrap().payload, [7; 9]);
        assert!(stamper.stamp(&stamped, TIME).is_err());
    }
}

#[test]
fn a_route_is_refused_unless_it_joins_the_hosts_of_two_ases_and_crosses_each_once() {
    let changed = |change: fn(&mut Vec<AsHop>)| {
        let mut route = route(3);
        change(&mut route);
        check_route(&route).is_ok()
    };
    assert!(changed(|_| ()) && check_route(&route(16)).is_ok());
    assert!(check_route(&route(1)).is_err() && check_route(&route(17)).is_err());
    assert!(!changed(|route| route[2].isd_as = route[0].isd_as));
    assert!(!changed(|route| route[1].egress = InterfaceId::INTERNAL));
    assert!(!changed(|route| route[0].ingress = InterfaceId(1)));
}

#[test]
fn a_sealed_key_opens_only_with_its_key_and_in_its_own_message() {
    let mut message = Discovery::new(&route(3), 5, TIME);
    message.entries[1].slot = message.seal(&key(1), &glwp::HopKey::from_bytes([9; 16]));
    assert_eq!(message.open(&key(1), 1).unwrap().expose(), &[9; 16]);
    assert!(message.open(&key(2), 1).is_none());
    for change in [|it: &mut Discovery| it.expiry += 1, |it: &mut Discovery| it.entries[2].values.m += 1] {
        let mut other = message.clone();
        change(&mut other);
        assert!(other.open(&key(1), 1).is_none());
    }
}

fn messages(ases: u16, numbers: [u64; 3], cells: usize) -> [Vec<u8>; 4] {
    let [div, m, con] = numbers;
    let mut discovery = Discovery { receiver: 1, ..Discovery::new(&route(ases), div as u32, TIME) };
    discovery.entries[0] = Entry { values: HopValues { div, m, con }, slot: [m as u8; 32], ..discovery.entries[0] };
    let of = Announcement { pages: 2, interface: InterfaceId(m as u16), time: TIME, switch: con as u32 };
    let cell = Cell { other: InterfaceId(3), inward: div, outward: con };
    let page = Page { of, number: 1, cells: cells.checked_sub(1).map(|count| vec![cell; count]) };
    let query = Query { token: m, route: route(ases) };
    let outcomes = [
        Outcome::Pending,
        Outcome::Held { kbps: m as u32, expiry: con as u32 },
        Outcome::Refused { by: 1, reason: Refusal::Policy },
        Outcome::Declined,
    ];
    let answer = Answer { token: div, outcome: outcomes[cells % 4], values: discovery.values() };

    let bytes = [discovery.encode(), page.encode(&key(1)), query.encode(), answer.encode()];
    assert_eq!((Discovery::parse(&bytes[0]), Page::parse(&bytes[1])), (Ok(discovery), Ok(page)));
    assert_eq!((Query::parse(&bytes[2]), Answer::parse(&bytes[3])), (Ok(query), Ok(answer)));
    bytes
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn messages_read_back_and_damage_panics_nothing(
        ases in 2..=16u16, numbers: [u64; 3], cells in 0..=65usize, at: Index, flip in 1..=255u8, cut: Index,
    ) {
        let all = messages(ases, numbers, cells);
        prop_assert!(Page::is_authentic(&all[1], &key(1)) && !Page::is_authentic(&all[1], &key(2)));
        for mut bytes in all {
            let at = at.index(bytes.len());
            bytes[at] ^= flip;
            for bytes in [&bytes[..], &bytes[..cut.index(bytes.len())]] {
                prop_assert!(!Page::is_authentic(bytes, &key(1)));
                prop_assert!(Discovery::parse(bytes).ok().is_none_or(|message| message.encode() == bytes));
                let _ = (Page::parse(bytes), Query::parse(bytes), Answer::parse(bytes));
            }
        }
    }
}
