//! The two ends of the DNS proxy, back to back.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use cmac::{Cmac, KeyInit, Mac};
use fulmar_keys::drkey::{AsName, Epoch, Key, KeyId, KeySource, KeyUnavailable, Master, SourceStatus};
use fulmar_piskes::dns::Reason::{self, *};
use fulmar_piskes::dns::{self, Config, Datagram, End, Gate, Rates, Sign, Signer, Verifier, Verify};
use fulmar_wire::{IsdAs, MasterKey, UnixTime};
use hickory_proto::op::Message;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

const SERVER_AS: IsdAs = IsdAs(64496);
const CLIENT_AS: IsdAs = IsdAs(64497);
const NOW: UnixTime = UnixTime::from_secs(1_800_000_000);
const STUB: &str = "127.0.0.1:40000";
const CLIENT: &str = "192.0.2.2:50000";
const SERVER: &str = "198.51.100.2:53";
const NAME_SERVER: &str = "127.0.0.1:5353";
const PASS: dns::Unsigned = dns::Unsigned::Pass;
const DROP: dns::Unsigned = dns::Unsigned::Drop;

const OPT: &[u8] = b"\0\0\x29\x04\xd0\0\0\0\0\0\0";
const OPT_WITH_COOKIE: &[u8] = b"\0\0\x29\x04\xd0\0\0\x80\0\0\x0c\0\x0a\0\x08abcdefgh";
const OPT_LIKE_OURS: &[u8] = b"\0\0\x29\x01\xff\0\0\0\0\0\0";
const ADDRESS: &[u8] = b"\xc0\x0c\0\x01\0\x01\0\0\0\x3c\0\x04\xc0\0\x02\x50";
const TSIG: &[u8] = b"\x03key\0\0\xfa\0\xff\0\0\0\0\0\x02ab";

/// A client's source of keys, which has them or says why not.
#[derive(Debug)]
struct Fetched(Result<Master, KeyUnavailable>);

impl KeySource for Fetched {
    fn local_as(&self) -> IsdAs {
        CLIENT_AS
    }

    fn get(&self, id: &KeyId) -> Result<Key, KeyUnavailable> {
        self.0.as_ref().map_err(Clone::clone)?.get(id)
    }

    fn status(&self) -> SourceStatus {
        SourceStatus::default()
    }
}

fn master() -> Master {
    Master::new(SERVER_AS, MasterKey::new([7; 16]))
}

fn at(text: &str) -> SocketAddr {
    text.parse().unwrap()
}

fn from(peer: &str, bytes: &[u8]) -> Datagram {
    Datagram { bytes: bytes.to_vec(), peer: at(peer), source: None }
}

fn signer_with(keys: Result<Master, KeyUnavailable>, unsigned: dns::Unsigned) -> Signer {
    let config = Sign { listen: at("127.0.0.53:53"), server: at(SERVER), server_as: AsName(SERVER_AS), unsigned };
    Signer::new(config, Arc::new(Fetched(keys)), at(CLIENT).ip())
}

fn verifier_at(listen: &str, unsigned: dns::Unsigned, gate: Arc<Gate>) -> Verifier {
    Verifier::new(Verify { listen: at(listen), name_server: at(NAME_SERVER), unsigned }, Arc::new(master()), gate)
}

fn ends() -> (Signer, Verifier) {
    (signer_with(Ok(master()), DROP), verifier_at(SERVER, PASS, Arc::default()))
}

fn query(additional: &[&[u8]]) -> Vec<u8> {
    let header = [0x12, 0x34, 1, 0, 0, 1, 0, 0, 0, 0, 0, additional.len() as u8];
    [&header, &b"\x03www\x07example\x03org\0\0\x01\0\x01"[..], &additional.concat()].concat()
}

/// The answer to `asked`, under its ID.
fn answer(asked: &[u8], additional: &[&[u8]]) -> Vec<u8> {
    let mut message = query(&[&[ADDRESS], additional].concat());
    message[..2].copy_from_slice(&asked[..2]);
    (message[2], message[7], message[11]) = (0x85, 1, additional.len() as u8);
    message
}

fn signed(signer: &mut Signer, message: &[u8], now: UnixTime) -> Vec<u8> {
    let mut datagram = from(STUB, message);
    assert_eq!(signer.query(&mut datagram, now, true), Ok(SignedQuery));
    assert_eq!(datagram.peer, at(SERVER));
    datagram.bytes
}

fn offer(verifier: &mut Verifier, message: &[u8], now: UnixTime) -> Result<Reason, Reason> {
    verifier.query(&mut from(CLIENT, message), now, true)
}

/// What the name server is asked, and the signed answer.
fn serve(verifier: &mut Verifier, message: &[u8], additional: &[&[u8]]) -> (Datagram, Vec<u8>) {
    let mut asked = from(CLIENT, message);
    assert_eq!(verifier.query(&mut asked, NOW, true), Ok(SignedQuery));
    let mut reply = from(NAME_SERVER, &answer(&asked.bytes, additional));
    assert_eq!((verifier.answer(&mut reply, NOW), reply.peer), (Ok(SignedAnswer), at(CLIENT)));
    (asked, reply.bytes)
}

#[test]
fn both_messages_arrive_byte_for_byte() {
    let shapes: [&[&[u8]]; 7] =
        [&[], &[OPT], &[OPT_WITH_COOKIE], &[OPT_LIKE_OURS], &[TSIG], &[OPT, TSIG], &[OPT, ADDRESS]];
    for additional in shapes {
        let ((mut signer, mut verifier), original) = (ends(), query(additional));
        let (asked, reply) = serve(&mut verifier, &signed(&mut signer, &original, NOW), additional);
        assert_eq!(
            (&asked.bytes[2..], asked.source, asked.peer),
            (&original[2..], Some(at(CLIENT).ip()), at(NAME_SERVER))
        );
        assert!(!additional.contains(&TSIG) || asked.bytes == original);
        let mut reply = from(SERVER, &reply);
        assert_eq!(signer.answer(&mut reply, NOW), Ok(SignedAnswer));
        assert_eq!((reply.bytes, reply.peer), (answer(&original, additional), at(STUB)));
    }
}

#[test]
fn the_option_is_valid_edns_with_the_documented_layout_and_tag() {
    for (additional, growth) in [(&[][..], 39), (&[OPT_WITH_COOKIE], 28)] {
        let (mut signer, mut verifier) = ends();
        let sent = signed(&mut signer, &query(additional), NOW);
        assert_eq!(sent.len(), query(additional).len() + growth);
        let key = master().get(&signer.key_id(Epoch::at(NOW))).unwrap();
        let reply = serve(&mut verifier, &sent, additional).1;
        for (message, bound) in [(&sent, &[0; 12][..]), (&reply, &sent[sent.len() - 12..])] {
            let (covered, tag) = message.split_at(message.len() - 12);
            let fields = format!("ff790018{:04x}0000fbf1{:012x}", message.len(), 1_800_000_000_000_u64);
            assert!(hex::encode(covered).ends_with(&fields));
            let server = hex::decode("00000000000000000000ffffc6336402").unwrap();
            let mac = Cmac::<aes::Aes128>::new(key.expose().into());
            mac.chain_update([&server, bound, covered, &[0; 12]].concat()).verify_truncated_left(tag).unwrap();
            assert!(format!("{:?}", Message::from_vec(message).unwrap()).contains("Unknown(65401"));
        }
    }
}

#[test]
fn no_bit_of_a_query_or_an_answer_can_be_changed() {
    let (mut signer, mut verifier) = (ends().0, verifier_at(SERVER, DROP, Arc::default()));
    let flips = |message: &[u8]| {
        let flip = |bit: usize| {
            let mut changed = message.to_vec();
            changed[bit / 8] ^= 1 << (bit % 8);
            changed
        };
        (0..message.len() * 8).map(flip).collect::<Vec<_>>()
    };
    let sent = signed(&mut signer, &query(&[OPT]), NOW);
    for changed in flips(&sent) {
        assert!(matches!(offer(&mut verifier, &changed, NOW), Err(BadTag | Stale | Unsigned)));
    }
    let reply = serve(&mut verifier, &sent, &[OPT]).1;
    for changed in flips(&reply) {
        assert!(signer.answer(&mut from(SERVER, &changed), NOW).is_err());
    }
    assert_eq!(signer.answer(&mut from(SERVER, &reply), NOW), Ok(SignedAnswer));
    assert_eq!(signer.answer(&mut from(SERVER, &reply), NOW), Err(Unexpected));
}

#[test]
fn a_query_holds_once_and_only_from_its_client_to_its_server() {
    let (gate, mut signer) = (Arc::<Gate>::default(), ends().0);
    let (sent, mut verifier) = (signed(&mut signer, &query(&[]), NOW), verifier_at(SERVER, PASS, gate.clone()));
    assert_eq!(verifier.query(&mut from("192.0.2.99:50000", &sent), NOW, true), Err(BadTag));
    assert_eq!(offer(&mut verifier_at("198.51.100.3:53", PASS, gate.clone()), &sent, NOW), Err(BadTag));
    assert_eq!(offer(&mut verifier, &sent, NOW - Duration::from_millis(2001)), Err(Stale));
    assert_eq!(offer(&mut verifier, &sent, NOW - Duration::from_secs(2)), Ok(SignedQuery));
    let mut other_port = verifier_at("198.51.100.2:54", PASS, gate);
    for step in 0..=40 {
        let now = NOW - Duration::from_secs(2) + Duration::from_millis(100 * step);
        let ahead = signed(&mut signer, &query(&[OPT]), now + Duration::from_secs(2));
        assert_eq!(offer(&mut verifier, &ahead, now), Ok(SignedQuery));
        assert_eq!(other_port.query(&mut from("192.0.2.2:1", &sent), now, true), Err(Replay));
    }
    assert_eq!(offer(&mut verifier, &sent, NOW + Duration::from_millis(2001)), Err(Stale));
}

#[test]
fn an_answer_holds_only_for_its_own_query() {
    let (mut signer, mut verifier) = ends();
    let first = signed(&mut signer, &query(&[TSIG]), NOW);
    let old = serve(&mut verifier, &first, &[]).1;
    assert_eq!(signer.answer(&mut from(SERVER, &old), NOW), Ok(SignedAnswer));
    let later = NOW + Duration::from_millis(1);
    assert_eq!(signed(&mut signer, &query(&[TSIG]), later)[..2], first[..2]);
    assert_eq!(signer.answer(&mut from(SERVER, &old), later), Err(BadTag));
}

#[test]
fn clocks_a_second_apart_agree_across_an_epoch_change() {
    let (mut signer, mut verifier) = ends();
    let (midnight, half) = (Epoch::at(NOW).next().start(), Duration::from_millis(500));
    for (client, server) in [(midnight - half, midnight + half), (midnight + half, midnight - half)] {
        assert_eq!(offer(&mut verifier, &signed(&mut signer, &query(&[]), client), server), Ok(SignedQuery));
    }
}

#[test]
fn an_as_keeps_to_its_rate_and_replays_spend_none_of_it() {
    let (gate, mut signer) = (Arc::<Gate>::default(), ends().0);
    gate.set_rates(Rates { default: Some(1), by_as: [(64497, 2)].into() });
    let mut verifier = verifier_at(SERVER, PASS, gate);
    let [a, b, c] = [(); 3].map(|()| signed(&mut signer, &query(&[]), NOW));
    let outcomes = [&a, &a, &a, &b, &c].map(|message| offer(&mut verifier, message, NOW));
    assert_eq!(outcomes, [Ok(SignedQuery), Err(Replay), Err(Replay), Ok(SignedQuery), Err(AsRate)]);
    assert_eq!(offer(&mut verifier, &c, NOW + Duration::from_secs(1)), Ok(SignedQuery));
}

#[test]
fn an_unsigned_answer_counts_only_where_it_is_allowed() {
    for (unsigned, outcome) in [(DROP, Err(Unsigned)), (PASS, Ok(PlainAnswer))] {
        let mut signer = signer_with(Ok(master()), unsigned);
        let mut reply = from(SERVER, &answer(&signed(&mut signer, &query(&[]), NOW), &[OPT, ADDRESS]));
        assert_eq!(signer.answer(&mut reply, NOW), outcome);
        assert!(outcome.is_err() || reply.bytes == answer(&query(&[]), &[]));
    }
}

#[test]
fn without_a_key_a_query_waits_and_then_fails_or_goes_plain() {
    let original = query(&[OPT]);
    for (unsigned, outcome) in [(DROP, Err(Failed)), (PASS, Ok(PlainQuery))] {
        let (mut signer, mut datagram) = (signer_with(Err(KeyUnavailable::Pending), unsigned), from(STUB, &original));
        assert_eq!((signer.query(&mut datagram, NOW, true), &datagram.bytes), (Err(Waiting), &original));
        assert_eq!(signer.query(&mut datagram, NOW, false), outcome);
        if outcome.is_ok() {
            assert_eq!(datagram.bytes[2..], original[2..]);
        } else {
            assert_eq!(datagram.bytes, [b"\x12\x34\x81\x02", &query(&[])[4..]].concat());
        }
    }
}

#[test]
fn unanswered_plain_queries_do_not_crowd_out_a_signed_one() {
    let ((mut signer, mut verifier), plain) = (ends(), query(&[]));
    let busy = (0..100_000).filter(|n| offer(&mut verifier, &plain, NOW + Duration::from_micros(10 * n)) == Err(Busy));
    assert!(busy.count() > 30_000);
    assert_eq!(offer(&mut verifier, &signed(&mut signer, &plain, NOW), NOW + Duration::from_secs(1)), Ok(SignedQuery));
    assert_eq!(offer(&mut verifier, &plain, NOW + Duration::from_secs(7)), Ok(PlainQuery));
}

#[test]
fn a_bad_table_is_refused_by_its_key() {
    let verify = |listen, server| format!("verify = [{{ listen = '{listen}', name_server = '{server}' }}]");
    let check = |text: &str| toml::from_str::<Config>(text).unwrap().validate(AsName(CLIENT_AS));
    check(&verify(SERVER, NAME_SERVER)).unwrap();
    for (text, start) in [
        (String::new(), "dns: it takes 1 to 64"),
        (verify(SERVER, NAME_SERVER) + "\nthreads = 0", "dns.threads"),
        (verify(SERVER, NAME_SERVER) + "\nroute_table = 254", "dns.route_table"),
        (verify("0.0.0.0:53", NAME_SERVER), "dns.verify[0].listen: it must be one host's"),
        (verify(SERVER, "192.0.2.1:53"), "dns.verify[0].name_server: it must be on loopback"),
        (verify(SERVER, "[::1]:53"), "dns.verify[0].name_server: it must be of the same family"),
        (verify(NAME_SERVER, NAME_SERVER), "dns.verify[0].name_server: a proxy listens there"),
        (format!("sign = [{{ listen = '{STUB}', server = '{STUB}', as = 1 }}]"), "dns.sign[0].server"),
    ] {
        let error = check(&text).unwrap_err().to_string();
        assert!(error.starts_with(start), "{error}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 400, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_damaged_query_is_refused_or_arrives_as_it_was(edits: Vec<(Index, u8)>, count in 0..3usize, cut in 0..3usize) {
        let (mut signer, mut verifier) = ends();
        let mut message = query(&[ADDRESS, OPT_WITH_COOKIE]);
        for (place, byte) in edits.iter().take(count) {
            *place.get_mut(&mut message) = *byte;
        }
        message.truncate(message.len() - cut / 2 * edits.len().min(message.len()));
        let mut datagram = from(STUB, &message);
        if signer.query(&mut datagram, NOW, true).is_ok() {
            datagram.peer = at(CLIENT);
            prop_assert_eq!(verifier.query(&mut datagram, NOW, true), Ok(SignedQuery));
            prop_assert_eq!(&datagram.bytes[2..], &message[2..]);
        } else {
            prop_assert_eq!(offer(&mut verifier, &message, NOW), Err(Malformed));
        }
        prop_assert!(signer.answer(&mut from(SERVER, &message), NOW).is_err());
    }
}
