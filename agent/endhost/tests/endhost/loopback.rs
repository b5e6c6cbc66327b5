//! The socket and the perf test, with real packets on loopback.

use std::convert::Infallible;
use std::net::{SocketAddr, UdpSocket};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, SystemTime};

use fulmar_endhost::perf::{Outcome, PerfError, Server, Test};
use fulmar_endhost::{BATCH_SIZE, FlowError, MAX_PACKET_LEN, ReceiveBatch, SendBatch, Socket};
use fulmar_wire::{Bandwidth, ClockOffset, IsdAs, Packet, PathType, ScionSocketAddr, UnixTime};

use crate::common;

const SIZE: usize = 500;
const POLL: Duration = Duration::from_millis(20);

fn now() -> UnixTime {
    SystemTime::now().into()
}

fn loopback() -> Socket {
    Socket::bind("127.0.0.1:0".parse().unwrap()).unwrap()
}

#[test]
fn a_full_batch_arrives_in_order_with_sender_and_time() {
    let (sender, receiver) = (loopback(), loopback());
    let (address, before) = (receiver.local_addr().unwrap(), now());
    UdpSocket::bind("127.0.0.1:0").unwrap().send_to(&[0; MAX_PACKET_LEN + 1], address).unwrap();
    let mut batch = SendBatch::new();
    for len in 0..BATCH_SIZE {
        let fill = |buffer: &mut [u8]| {
            buffer[..len].fill(len as u8);
            Ok::<_, Infallible>(len)
        };
        batch.push_with(fill).unwrap();
    }
    assert_eq!(sender.send(&mut batch, address).unwrap(), BATCH_SIZE);
    assert_eq!(sender.send(&mut batch, address).unwrap(), 0);

    let (mut inbox, mut len) = (ReceiveBatch::new(), 0);
    while len < BATCH_SIZE {
        assert!(receiver.receive(&mut inbox, Duration::from_secs(30)).unwrap() > 0);
        for received in inbox.iter() {
            assert_eq!((received.bytes, received.from), (&vec![len as u8; len][..], sender.local_addr().unwrap()));
            assert!((before..=now()).contains(&received.at));
            len += 1;
        }
    }
    assert_eq!(receiver.receive(&mut inbox, Duration::ZERO).unwrap(), 0);
}

fn test(server: SocketAddr, next_hop: SocketAddr) -> Test {
    let path = common::path(now().wire_secs(), next_hop);
    Test {
        server: ScionSocketAddr::new(IsdAs(4), server),
        reservations: vec![common::reservation(path.ases()[1], now().wire_secs())],
        path,
        guarantee: None,
        rate: Bandwidth::from_mbps(100),
        overuse: false,
        size: SIZE,
        time: Duration::from_millis(200),
        clock_offset: ClockOffset::default(),
        slack_lines: 0,
        hop_by_hop: None,
    }
}

/// Runs a test through a relay that drops those of the client's packets for which `lose` says so.
fn run_through(mut lose: impl FnMut(&Packet<'_>) -> bool + Send) -> Result<Outcome, PerfError> {
    let (client, server, relay) = (loopback(), loopback(), UdpSocket::bind("127.0.0.1:0").unwrap());
    let (client_address, server_address) = (client.local_addr().unwrap(), server.local_addr().unwrap());
    relay.set_read_timeout(Some(POLL)).unwrap();
    let done = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            let mut state = Server::new(IsdAs(4));
            while !done.load(Ordering::Relaxed) {
                state.run(&server, Some(POLL)).unwrap();
            }
        });
        scope.spawn(|| {
            let mut buffer = [0; 2000];
            while !done.load(Ordering::Relaxed) {
                let Ok((len, from)) = relay.recv_from(&mut buffer) else { continue };
                if from == server_address {
                    relay.send_to(&buffer[..len], client_address).unwrap();
                } else if !lose(&Packet::parse(&buffer[..len]).unwrap()) {
                    relay.send_to(&buffer[..len], server_address).unwrap();
                }
            }
        });
        let outcome = test(server_address, relay.local_addr().unwrap()).run(&client);
        done.store(true, Ordering::Relaxed);
        outcome
    })
}

#[test]
fn loss_is_counted_exactly_and_the_report_survives_it() {
    let (mut data, mut queries) = (0u64, 0);
    let outcome = run_through(|packet| {
        if packet.udp().unwrap().payload.len() == SIZE {
            data += 1;
            data % 4 == 0
        } else {
            queries += 1;
            queries <= 20
        }
    });
    let outcome = outcome.unwrap();
    assert_eq!((outcome.sent, outcome.received), (data, data - data / 4));
    assert_eq!(outcome.loss(), (data / 4) as f64 / data as f64);
    // At the reservation's 2048 kbit/s, 200 ms hold 71 packets charged at 730 B. At the rate asked they would hold 3,425.
    assert!((1..=71).contains(&outcome.sent), "{outcome:?}");
    assert!(outcome.delays.is_some());
}

#[test]
fn the_report_is_fetched_over_the_reservation_when_best_effort_starves() {
    let outcome = run_through(|packet| packet.header.path_type == PathType::Standard).unwrap();
    assert_eq!(outcome.received, outcome.sent);
}

#[test]
fn a_load_that_is_lost_whole_is_reported_as_such() {
    let outcome = run_through(|packet| packet.header.path_type == PathType::Hummingbird).unwrap();
    assert_eq!((outcome.received, outcome.loss(), outcome.delays), (0, 1.0, None));
}

#[test]
fn a_silent_server_is_an_error() {
    assert!(matches!(run_through(|_| true), Err(PerfError::NoReport { sent: 1.., .. })));
}

#[test]
fn an_impossible_test_sends_nothing() {
    let (client, router) = (loopback(), loopback());
    let address = router.local_addr().unwrap();
    let refusal = |change: &dyn Fn(&mut Test)| {
        let mut test = test(address, address);
        change(&mut test);
        test.run(&client).unwrap_err()
    };
    assert!(matches!(refusal(&|test| test.size = 15), PerfError::PayloadTooShort(15)));
    assert!(matches!(
        refusal(&|test| test.size = usize::MAX),
        PerfError::Flow(FlowError::PayloadTooLong { max: 1260, .. })
    ));
    assert!(matches!(refusal(&|test| test.rate = Bandwidth::ZERO), PerfError::ZeroRate));
    assert!(matches!(refusal(&|test| test.time = Duration::MAX), PerfError::Time));
    assert!(matches!(refusal(&|test| test.path = common::path(0, address)), PerfError::PathExpired(_)));
    assert!(matches!(
        refusal(&|test| test.reservations[0].terms.start += 600),
        PerfError::Flow(FlowError::NotStarted(..))
    ));
    assert_eq!(router.receive(&mut ReceiveBatch::new(), Duration::ZERO).unwrap(), 0);
}
