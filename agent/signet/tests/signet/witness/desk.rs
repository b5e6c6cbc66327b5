//! Which stamps earn a receipt.

use fulmar_signet::witness::{Answer, Desk, Keys, Silence};
use fulmar_wire::drkey::{Epoch, HostKey, Protocol, SecretValue};
use fulmar_wire::signet::{Message, Notification, Receipt, Slot};
use fulmar_wire::{Header, Packet, ScionSocketAddr};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const DAY: u64 = 24 * HOUR;

fn keys_of(site: Site) -> Keys {
    Keys::new(AS, site.config.schedule().unwrap(), site.masters, site.record)
}

fn keys() -> Keys {
    keys_of(site(Path::new(""), T))
}

fn notifier(asn: u64) -> ScionSocketAddr {
    ScionSocketAddr::new(IsdAs(1 << 48 | asn), "10.0.0.1:31000".parse().unwrap())
}

fn drkey(master: u8, host: ScionSocketAddr, ts: u64) -> HostKey {
    let epoch = Epoch::at(UnixTime::from_millis(ts));
    let secret = SecretValue::derive(&MasterKey::new([master; 16]), Protocol::SIGNET, epoch);
    secret.level1(host.isd_as).as_host(Protocol::SIGNET, host.ip.into())
}

/// A packet as the pipeline hands it over.
struct Stamped {
    header: Header,
    packet: Vec<u8>,
    request: Slot,
    stamp: Slot,
}

impl Stamped {
    fn new(from: ScionSocketAddr, key: &HostKey, ts: u64, len: usize) -> Self {
        let notification = vec![0xee; len];
        let message = Message::new(from, "1-ff00:0:112,10.0.0.2:31001".parse().unwrap(), &notification);
        let request = message.request(AS, key, ts);
        let stamp = Slot { state: fulmar_wire::signet::State::Stamp, ts: ts + 1, tag: [5; 16], ..request };
        let header = Header::new(message.source, message.destination, fulmar_wire::Path::Empty);
        Self { packet: Notification { slots: vec![stamp], message }.build(&header).unwrap(), header, request, stamp }
    }

    fn genuine(ts: u64) -> Self {
        Self::new(notifier(1), &drkey(1, notifier(1), ts), ts, 32)
    }

    fn judge(&self, desk: &mut Desk, keys: &Keys, now: u64) -> Result<Answer, Silence> {
        desk.judge(keys, &self.packet, [&self.request.to_bytes(), &self.stamp.to_bytes()], UnixTime::from_millis(now))
    }

    fn silence(&self, now: u64) -> Option<Silence> {
        self.judge(&mut Desk::default(), &keys(), now).err()
    }

    fn receipt(&self, keys: &Keys, now: u64) -> Vec<u8> {
        self.judge(&mut Desk::default(), keys, now).unwrap().build(&self.header.clone().reversed().unwrap()).unwrap()
    }
}

#[test]
fn a_genuine_request_gets_a_receipt_that_is_no_larger() {
    let stamped = Stamped::genuine(T);
    let bytes = stamped.receipt(&keys(), T);
    let packet = Packet::parse(&bytes).unwrap();
    let datagram = packet.udp().unwrap();
    assert_eq!((datagram.source_port, datagram.destination_port), (31001, 31000));
    assert_eq!(Receipt::parse(datagram.payload), Ok(Receipt { request: stamped.request.tag, ts: T + 1, tag: [5; 16] }));
    assert!(Receipt::is_authentic(&packet, &drkey(1, notifier(1), T)));
    assert_eq!(bytes.len(), stamped.packet.len());
    assert_eq!(Stamped::new(notifier(1), &drkey(1, notifier(1), T), T, 31).silence(T), Some(Silence::TooShort));
}

#[test]
fn a_request_in_anothers_name_gets_none() {
    assert_eq!(Stamped::new(notifier(1), &drkey(1, notifier(666), T), T, 32).silence(T), Some(Silence::Forged));
}

#[test]
fn a_request_is_answered_within_two_seconds_of_its_time_and_once() {
    let stamped = Stamped::genuine(T + 999);
    let silences = [-2001, -2000, 2000, 2001].map(|lag| stamped.silence((T + 999).strict_add_signed(lag)));
    assert_eq!(silences, [Some(Silence::Stale), None, None, Some(Silence::Stale)]);

    let (mut desk, keys) = (Desk::default(), keys());
    stamped.judge(&mut desk, &keys, T - 1001).unwrap();
    for now in [T - 1001, T + 999, T + 2999] {
        assert_eq!(stamped.judge(&mut desk, &keys, now).err(), Some(Silence::Replayed));
    }
}

#[test]
fn a_receipt_after_midnight_is_under_the_new_days_key() {
    let midnight = T.next_multiple_of(DAY);
    let bytes = Stamped::genuine(midnight - 1).receipt(&keys(), midnight);
    assert!(Receipt::is_authentic(&Packet::parse(&bytes).unwrap(), &drkey(1, notifier(1), midnight)));
}

#[test]
fn the_old_master_keys_drkeys_hold_until_the_change_is_over() {
    let changing = keys_of(rotated(site(Path::new(""), T), T));
    for master in [1, 2] {
        let key = drkey(master, notifier(1), T);
        let bytes = Stamped::new(notifier(1), &key, T, 32).receipt(&changing, T);
        assert!(Receipt::is_authentic(&Packet::parse(&bytes).unwrap(), &key));
    }
    let over = T + DAY + 1000;
    assert_eq!(Stamped::genuine(over).judge(&mut Desk::default(), &changing, over).err(), Some(Silence::Forged));
    // Outside a change, master1.key is nobody's key.
    assert_eq!(Stamped::new(notifier(1), &drkey(9, notifier(1), T), T, 32).silence(T), Some(Silence::Forged));
}

#[test]
fn one_as_cannot_use_up_the_memory_of_requests() {
    let (mut desk, keys) = (Desk::with_capacity(512), keys());
    let mut answered = |asn, count| {
        let key = drkey(1, notifier(asn), T);
        (T..T + count)
            .filter(|&ts| Stamped::new(notifier(asn), &key, ts, 32).judge(&mut desk, &keys, T).is_ok())
            .count()
    };
    assert_eq!([answered(666, 1000), answered(1, 2)], [256, 2]);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_damaged_request_gets_no_receipt(at in 8..Slot::LEN, flip in 1..=255u8) {
        let (stamped, now) = (Stamped::genuine(T), UnixTime::from_millis(T));
        let mut request = stamped.request.to_bytes();
        request[at] ^= flip;
        prop_assert!(Desk::default().judge(&keys(), &stamped.packet, [&request, &stamped.stamp.to_bytes()], now).is_err());
    }
}
