//! The limits on connections.

use std::net::IpAddr;
use std::time::Instant;

use fulmar_piskes::server::Gate;

use super::*;

fn admitted(gate: &mut Gate, address: impl Fn(u16) -> IpAddr, now: Instant) -> usize {
    (0..1000).filter(|&n| gate.admit(address(n), 10, 40, now).is_some()).count()
}

#[test]
fn one_source_gets_its_rate_and_leaves_the_rest_to_others() {
    let now = Instant::now();
    let mut gate = Gate::new(100, 100, now);
    let one_network = |n| IpAddr::from([0x2001, 0xdb8, 0, 0, 0, 0, 0, n]);
    assert_eq!(admitted(&mut gate, one_network, now), 50);
    assert_eq!(admitted(&mut gate, |n| IpAddr::from([0x2001, 0xdb8, 1, n, 0, 0, 0, 1]), now), 150);
    assert_eq!(admitted(&mut gate, one_network, now + Duration::from_secs(1)), 10);
}

#[test]
fn open_connections_are_limited_until_one_ends() {
    let now = Instant::now();
    let mut gate = Gate::new(2, 3, now);
    let mut open = |last| gate.admit([192, 0, 2, last].into(), 1000, 1000, now);
    let mut passes: Vec<_> = (0..9).filter_map(|_| open(1)).collect();
    assert_eq!(passes.len(), 2);
    passes.extend((2..9).filter_map(&mut open));
    assert_eq!(passes.len(), 3);
    passes.remove(0);
    assert!(open(1).is_some());
}

#[tokio::test]
async fn a_server_makes_no_handshakes_past_its_rate() {
    let site = Site::new(A);
    for (rate, limited) in [(1000, false), (1, true)] {
        let running = site.start(&format!("handshake_rate = {rate}"));
        let _open: Vec<_> = (0..50).map(|_| std::net::TcpStream::connect(&running.address).unwrap()).collect();
        drop(running.level1(&site.connector(None)).await);
        assert_eq!(running.server.status().connections.contains_key("limited"), limited);
    }
}
