//! Signet's formats and derivations.

use fulmar_wire::drkey::HostKey;
use fulmar_wire::signet::*;
use fulmar_wire::*;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

const T: u64 = 1_800_000_000_000;
const WITNESS: IsdAs = IsdAs(0x1_ff00_0000_0110);

fn message(notification: &[u8]) -> Message<'_> {
    let [from, to] = ["1-ff00:0:111,10.0.0.1:31000", "1-ff00:0:112,10.0.0.2:31001"].map(|text| text.parse().unwrap());
    Message::new(from, to, notification)
}

fn header(message: &Message<'_>) -> Header {
    Header::new(message.source, message.destination, Path::Empty)
}

fn drkey() -> HostKey {
    HostKey::from_bytes([0x22; 16])
}

#[test]
fn the_vector_holds() {
    let (chain, message) = (KeyChain::ending_in(ChainKey::from_bytes([0x11; 32]), 1), message(&[0xee; 32]));
    let key = chain.key(1).unwrap().stamp_key();
    let tag = key.tag(&message, T + 5);
    let m = "010001a3185c5005791879190001ff00000001120001ff00000001110a0000020a000001".to_owned() + &"ee".repeat(32);
    for (bytes, expected) in [
        (&chain.anchor()[..], "e1577700e127f1ce6e20a4efc2d96a986979c755d9ab559af6b1755eb3f3220e"),
        (key.expose(), "63e2d11a161f9a1e24ed666b13effc760fd8d69413ad1e5b35ccf8aecefbb16b"),
        (&message.request(WITNESS, &drkey(), T).tag, "5c7704f8508eb32e3eed73b1c7409673"),
        (&message.bytes(T + 5), &m),
        (&tag, "8d3e39fe7b96f781afe35aaf6476e42f"),
        (&message.leaf(T + 5, &tag), "4009b117208588c0acd566d1b45292ec29861f67d08c6fa5683543278afd8521"),
    ] {
        assert_eq!(hex::encode(bytes), expected);
    }
}

/// Registered chains depend on this derivation. The expected key is from `openssl mac`.
#[test]
fn a_chain_ends_in_the_hmac_of_its_schedule() {
    let chain = KeyChain::derive(&MasterKey::new([7; 16]), Schedule::new(60_000, 30_000, 720).unwrap(), 41_666);
    assert_eq!(
        hex::encode(chain.key(720).unwrap().expose()),
        "38ac74a8d1c58d21d9dff359db125477f9b976b13fe2c0d58cd6fd9300224614"
    );
    assert!(chain.key(721).is_none());
    assert_eq!(format!("{chain:?} {:?}", chain.key(1).unwrap()), "KeyChain { .. } ChainKey { .. }");
}

#[test]
fn what_no_witness_would_stamp_is_not_built() {
    let build = |slots, len| {
        let notification = vec![0; len];
        let message = message(&notification);
        Notification { slots: vec![message.request(WITNESS, &drkey(), T); slots], message }.build(&header(&message))
    };
    assert_eq!(build(4, 512).unwrap()[36..44], *b"\x11\x21\xfd\x84SGN1");
    assert!(build(0, 32).is_err() && build(5, 32).is_err() && build(1, 513).is_err());
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_damaged_notification_is_refused_or_reads_as_what_it_now_is(
        payload in prop::collection::vec(any::<u8>(), 0..=512), count in 1..=4u64, at: Index, flip in 1..=255u8,
    ) {
        let message = message(&payload);
        let slots = Vec::from_iter((0..count).map(|n| message.request(IsdAs(n), &drkey(), T + n)));
        let notification = Notification { slots, message };
        let mut bytes = notification.build(&header(&message)).unwrap();
        prop_assert_eq!(&Notification::parse(&Packet::parse(&bytes).unwrap()).unwrap(), &notification);

        // From the address header on, every byte is checked or covered, apart from the AS that a slot names.
        let at = COMMON_HEADER_LEN + at.index(bytes.len() - COMMON_HEADER_LEN);
        bytes[at] ^= flip;
        if let Ok(read) = Packet::parse(&bytes).and_then(|packet| Notification::parse(&packet)) {
            let is_intact = |(n, slot): (u64, &Slot)| slot.witness == IsdAs(n) && read.message.is_requested_by(slot, &drkey());
            prop_assert!(!(0..).zip(&read.slots).all(is_intact));
        }
    }

    #[test]
    fn a_receipt_is_authentic_until_a_byte_of_it_changes(request: Tag, ts: u64, tag: Tag, at in 0..Receipt::LEN) {
        let receipt = Receipt { request, ts, tag };
        let mut bytes = receipt.build(&header(&message(&[])), (1, 2), drkey(), UnixTime::from_millis(T)).unwrap();
        let packet = Packet::parse(&bytes).unwrap();
        prop_assert_eq!(Receipt::parse(packet.udp().unwrap().payload), Ok(receipt));
        prop_assert!(Receipt::is_authentic(&packet, &drkey()));
        prop_assert!(!Receipt::is_authentic(&packet, &HostKey::from_bytes([0; 16])));
        *bytes.iter_mut().nth_back(at).unwrap() ^= 1;
        prop_assert!(!Receipt::is_authentic(&Packet::parse(&bytes).unwrap(), &drkey()));
    }

    #[test]
    fn a_key_is_released_exactly_a_delay_after_its_last_stamp(
        interval in 1..100_000u64, delay in 1..100_000u64, length in 1..1000u64, ts in 0..1u64 << 48,
    ) {
        let schedule = Schedule::new(interval, delay, length).unwrap();
        let key = schedule.key_at(ts);
        let (span, release) = (schedule.span(key), schedule.release(key));
        prop_assert!(span.contains(&ts) && span.end - span.start == interval && (1..=length).contains(&key.index));
        prop_assert_eq!(release, span.end + delay);
        prop_assert_eq!([release - 1, release].map(|now| schedule.released(key.chain, now)), [key.index - 1, key.index]);
    }
}
