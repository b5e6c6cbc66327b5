//! Signing and verifying between two hosts, and between a host and a router.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use fulmar_endhost::spao::{Rejection, ReplayWindow, Scmp, Session};
use fulmar_endhost::{Flow, FlowError, SendBatch};
use fulmar_keys::drkey::{Epoch, Key, KeyId, KeyKind, KeySource, KeyUnavailable, Master, Protocol, SourceStatus};
use fulmar_wire::scmp::{Message, Problem};
use fulmar_wire::spao::{Side, Signer, Spi};
use fulmar_wire::{Header, InterfaceId, IsdAs, MasterKey, Packet, ScionAddr, UnixTime};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::{ALLOCATIONS, NOW, build, ends, everywhere, flow, path};

const SECOND: Duration = Duration::from_secs(1);

/// Has the keys of the ASes 1 to 4.
#[derive(Debug)]
struct Keys([Master; 4]);

impl KeySource for Keys {
    fn local_as(&self) -> IsdAs {
        IsdAs(1)
    }

    fn get(&self, id: &KeyId) -> Result<Key, KeyUnavailable> {
        self.0.iter().find_map(|master| master.get(id).ok()).ok_or(KeyUnavailable::Pending)
    }

    fn status(&self) -> SourceStatus {
        SourceStatus::default()
    }
}

fn keys() -> Arc<dyn KeySource> {
    Arc::new(Keys([1, 2, 3, 4].map(|n| Master::new(IsdAs(n.into()), MasterKey::new([n; 16])))))
}

fn session(protocol: u16, local: ScionAddr, remote: ScionAddr) -> Arc<Session> {
    Arc::new(Session::new(keys(), Protocol(protocol), local, remote))
}

/// The sender's and the receiver's.
fn sessions() -> (Arc<Session>, Arc<Session>) {
    let (from, to) = (ends().0.addr(), ends().1.addr());
    (session(7, from, to), session(7, to, from))
}

fn signed(session: &Arc<Session>) -> Flow {
    flow(&[]).unwrap().authenticated(session).unwrap()
}

fn verify(session: &Session, bytes: &[u8], now: UnixTime) -> Result<UnixTime, Rejection> {
    session.verify(&Packet::parse(bytes).unwrap(), now)
}

#[test]
fn flows_of_one_session_never_share_a_time_and_are_answered_under_another_key() {
    let (sender, receiver) = sessions();
    let mut flows = [signed(&sender), flow(&everywhere()).unwrap().authenticated(&sender).unwrap()];
    for n in 0..6 {
        let flow = &mut flows[n % 2];
        let payload = vec![7; flow.max_payload() - n];
        let bytes = build(flow, NOW, &payload).unwrap();
        assert_eq!((bytes.len(), Packet::parse(&bytes).unwrap().udp().unwrap().payload), (1400 - n, &payload[..]));
        assert_eq!(verify(&receiver, &bytes, NOW), Ok(NOW + Duration::from_nanos(n as u64)));
        assert_eq!(verify(&sender, &bytes, NOW), Err(Rejection::Forged));

        let mut back = Flow::reply_to(&Packet::parse(&bytes).unwrap()).unwrap().authenticated(&receiver).unwrap();
        assert!(verify(&sender, &build(&mut back, NOW, b"pong").unwrap(), NOW).is_ok());
    }
    assert_eq!(flow(&[]).unwrap().authenticated(&receiver).unwrap_err(), FlowError::WrongSession);
}

#[test]
fn a_change_to_any_byte_of_the_addresses_the_option_or_the_datagram_is_refused() {
    let (sender, receiver) = sessions();
    let bytes = build(&mut signed(&sender), NOW, b"pay 10").unwrap();
    let packet = Packet::parse(&bytes).unwrap();
    let option = bytes.len() - packet.upper_layer.len() - packet.extensions.len();
    // The option's tenth byte is reserved.
    for at in (12..packet.header.path_offset()).chain(option..bytes.len()).filter(|&at| at != option + 9) {
        let mut changed = bytes.clone();
        changed[at] ^= 1;
        assert!(Packet::parse(&changed).ok().is_none_or(|packet| receiver.verify(&packet, NOW).is_err()), "{at}");
    }
}

#[test]
fn each_refusal_has_its_reason() {
    let ((sender, receiver), (from, to)) = (sessions(), (ends().0.addr(), ends().1.addr()));
    let bytes = build(&mut signed(&sender), NOW, b"").unwrap();
    assert!([NOW - 150 * SECOND, NOW + 150 * SECOND].iter().all(|&now| verify(&receiver, &bytes, now) == Ok(NOW)));
    assert_eq!(verify(&receiver, &bytes, NOW + 151 * SECOND), Err(Rejection::Stale));
    assert_eq!(verify(&receiver, &bytes, NOW - 151 * SECOND), Err(Rejection::Stale));
    assert_eq!(verify(&receiver, &bytes, NOW + Epoch::LEN), Err(Rejection::Forged));
    assert_eq!(verify(&session(8, to, from), &bytes, NOW), Err(Rejection::Forged));
    assert_eq!(verify(&receiver, &build(&mut flow(&[]).unwrap(), NOW, b"").unwrap(), NOW), Err(Rejection::Unsigned));

    let elsewhere: Arc<dyn KeySource> = Arc::new(Master::new(IsdAs(9), MasterKey::new([9; 16])));
    let keyless = |local, remote| Arc::new(Session::new(Arc::clone(&elsewhere), Protocol(7), local, remote));
    assert_eq!(verify(&keyless(to, from), &bytes, NOW), Err(Rejection::NoKey));
    assert_eq!(build(&mut signed(&keyless(from, to)), NOW, b""), Err(FlowError::NoKey));
    assert!(keyless(from, to).prefetch(NOW).is_err() && sender.prefetch(NOW).is_ok());
}

#[test]
fn packets_verify_across_an_epoch_change_and_after_the_clock_is_set_back() {
    let ((sender, receiver), midnight) = (sessions(), Epoch::at(NOW).next().start());
    let mut flow = signed(&sender);
    for now in [midnight - SECOND, midnight, midnight + SECOND, NOW] {
        let bytes = build(&mut flow, now, b"").unwrap();
        assert!([now - 2 * SECOND, now + 2 * SECOND].iter().all(|&there| verify(&receiver, &bytes, there) == Ok(now)));
    }
    let bytes = build(&mut flow, NOW - SECOND, b"").unwrap();
    assert_eq!(verify(&receiver, &bytes, NOW), Ok(NOW + Duration::from_nanos(1)));
}

#[test]
fn signing_allocates_only_for_an_epochs_first_packet() {
    let (mut flow, mut batch) = (flow(&everywhere()).unwrap().authenticated(&sessions().0).unwrap(), SendBatch::new());
    build(&mut flow, NOW, b"").unwrap();
    let before = ALLOCATIONS.get();
    while !batch.is_full() {
        batch.push_with(|buffer| flow.build(NOW, &[1; 1000], buffer)).unwrap();
    }
    assert_eq!(ALLOCATIONS.get(), before);
}

#[test]
fn an_as_is_believed_only_under_its_own_key_and_about_itself() {
    let host = ends().0.addr();
    let report = |from: u64, about: u64, key_of: Option<u64>| {
        let (epoch, spi) = (Epoch::at(NOW), Spi::as_host(Protocol::SCMP, Side::Sender));
        let signer = key_of.map(|src| {
            let kind = KeyKind::AsHost { src: IsdAs(src), dst: host.isd_as, dst_host: host.host };
            let key = keys().get(&KeyId { protocol: Protocol::SCMP, epoch, kind }).unwrap().into();
            Signer { spi, timestamp: NOW.since(epoch.start()), key }
        });
        let down = Problem::ExternalInterfaceDown { isd_as: IsdAs(about), interface: InterfaceId(2) };
        let header = Header::new(ScionAddr { isd_as: IsdAs(from), ..host }, host, path().forwarding().clone());
        let bytes = header.build_scmp(&Message::Error(down, b"quote"), signer.as_ref()).unwrap();
        Scmp::new(keys(), host).verify(&Packet::parse(&bytes).unwrap(), NOW)
    };
    assert_eq!(report(3, 3, Some(3)), Ok(NOW));
    assert_eq!(report(3, 3, Some(2)), Err(Rejection::Forged));
    assert_eq!(report(2, 3, Some(2)), Err(Rejection::Forged));
    assert_eq!(report(3, 3, None), Err(Rejection::Unsigned));
    assert_eq!(report(9, 9, Some(3)), Err(Rejection::NoKey));
}

#[test]
fn a_full_window_refuses_what_it_has_forgotten_and_admits_what_is_only_late() {
    let (mut window, capacity) = (ReplayWindow::default(), ReplayWindow::CAPACITY as u64);
    let mut admits = |nanos| window.admit(UnixTime::from_nanos(nanos)).is_ok();
    assert!((1..=capacity + 10).all(|n| admits(2 * n)));
    assert!((1..=capacity + 10).all(|n| !admits(2 * n)));
    assert!(!admits(3) && admits(101) && !admits(101) && !admits(22));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn the_window_admits_each_time_once_in_any_order(times in proptest::collection::vec(0..100u64, 0..200)) {
        let (mut window, mut seen) = (ReplayWindow::default(), BTreeSet::new());
        for time in times {
            prop_assert_eq!(window.admit(UnixTime::from_nanos(time)).is_ok(), seen.insert(time));
        }
    }
}
