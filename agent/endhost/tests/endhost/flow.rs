//! Building packets, and answering them.

mod spao;

use std::time::Duration;

use fulmar_endhost::{AsHop, Flow, FlowError, FlowOptions, Path, Reservation, SendBatch};
use fulmar_wire::{InterfaceId, IsdAs, Packet, PacketStamp, PathType, ScionSocketAddr, UnixTime};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::allocations::ALLOCATIONS;
use crate::common::{self, reservation};

const START: u32 = 1_800_000_000;
const NOW: UnixTime = UnixTime::from_secs(START as u64);

fn path() -> Path {
    common::path(START, "10.0.0.254:30001".parse().unwrap())
}

fn ends() -> (ScionSocketAddr, ScionSocketAddr) {
    ("0-1,10.0.0.1:31001".parse().unwrap(), "0-4,[fd00::4]:31004".parse().unwrap())
}

fn flow(reservations: &[Reservation]) -> Result<Flow, FlowError> {
    Flow::new(ends().0, ends().1, &path(), reservations)
}

fn everywhere() -> Vec<Reservation> {
    path().ases().iter().map(|&hop| reservation(hop, START)).collect()
}

fn build(flow: &mut Flow, now: UnixTime, payload: &[u8]) -> Result<Vec<u8>, FlowError> {
    let mut buffer = [0xff; 2000];
    flow.build(now, payload, &mut buffer).map(|len| buffer[..len].to_vec())
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn the_template_gives_what_encoding_each_packet_afresh_gives(
        chosen in proptest::sample::subsequence(vec![0usize, 1, 2, 3], 1..=4).prop_shuffle(),
        packets in proptest::collection::vec((0..65_536_000u64, any::<Vec<u8>>()), 3),
        first_counter in prop_oneof![Just((1 << 22) - 1), Just(u32::MAX), any::<u32>()],
        slack_lines in 0..3u8,
    ) {
        let (all, (from, to)) = (everywhere(), ends());
        let reservations: Vec<_> = chosen.iter().map(|&index| all[index].clone()).collect();
        // The crossover's second hop field, number 2, stays plain.
        let flyovers: Vec<_> = chosen.iter().map(|&index| ([0, 1, 3, 4][index], &all[index].terms, &all[index].key)).collect();
        let options = FlowOptions { first_counter, slack_lines, ..FlowOptions::default() };
        let mut flow = Flow::with_options(from, to, &path(), &reservations, options).unwrap();

        for (sent, (millis, payload)) in (0..).zip(packets) {
            let now = NOW + Duration::from_millis(millis);
            let bytes = build(&mut flow, now, &payload).unwrap();
            let mut header = Packet::parse(&bytes).unwrap().header.decode().unwrap();
            let stamp = PacketStamp::new(now, first_counter.wrapping_add(sent));
            let other_len = header.path_offset() + 8 + payload.len();
            header.path = path().forwarding().clone().reserve(&flyovers, stamp, to.isd_as, other_len).unwrap().into();
            prop_assert_eq!((header.source, header.destination, header.slack_lines), (from.addr(), to.addr(), slack_lines));
            prop_assert_eq!(bytes, header.build_udp(from.port, to.port, &payload).unwrap());
        }
    }
}

#[test]
fn without_reservations_the_path_is_standard() {
    let bytes = build(&mut flow(&[]).unwrap(), NOW, b"plain").unwrap();
    let packet = Packet::parse(&bytes).unwrap();
    assert_eq!(packet.header.path(), Ok(path().forwarding().clone().into()));
    assert_eq!(packet.udp().unwrap().payload, b"plain");
}

#[test]
fn a_reply_goes_back_without_flyovers() {
    let bytes = build(&mut flow(&everywhere()).unwrap(), NOW, b"ping").unwrap();
    let bytes = build(&mut Flow::reply_to(&Packet::parse(&bytes).unwrap()).unwrap(), NOW, b"pong").unwrap();
    let (reply, (from, to)) = (Packet::parse(&bytes).unwrap(), ends());
    let datagram = reply.udp().unwrap();
    assert_eq!((reply.header.source, datagram.source_port), (to.addr(), to.port));
    assert_eq!((reply.header.destination, datagram.destination_port), (from.addr(), from.port));
    assert_eq!((reply.header.path_type, reply.header.path_bytes.len()), (PathType::Hummingbird, 12 + 2 * 8 + 5 * 12));
}

#[test]
fn reservations_that_do_not_fit_the_path_are_refused() {
    let needed = path().ases()[1];
    let backwards = AsHop { ingress: needed.egress, egress: needed.ingress, ..needed };
    let half = AsHop { egress: InterfaceId::INTERNAL, ..needed };
    let elsewhere = AsHop { isd_as: IsdAs(9), ..needed };
    for (hops, error) in [
        (vec![backwards], FlowError::WrongInterfaces { reserved: backwards, needed }),
        (vec![half], FlowError::WrongInterfaces { reserved: half, needed }),
        (vec![elsewhere], FlowError::NotOnPath(elsewhere)),
        (vec![needed, needed], FlowError::Duplicate(needed)),
    ] {
        assert_eq!(flow(&Vec::from_iter(hops.into_iter().map(|hop| reservation(hop, START)))).unwrap_err(), error);
    }
    assert!(matches!(Flow::new(ends().1, ends().0, &path(), &[]), Err(FlowError::WrongPath { .. })));
}

#[test]
fn packets_that_cannot_be_encoded_are_refused() {
    let (mut flow, first) = (flow(&everywhere()).unwrap(), path().ases()[0]);
    let max = flow.max_payload();
    assert_eq!(build(&mut flow, NOW, &vec![0; max]).unwrap().len(), 1400);
    assert_eq!(build(&mut flow, NOW, &vec![0; max + 1]), Err(FlowError::PayloadTooLong { len: max + 1, max }));
    assert_eq!(flow.build(NOW, b"", &mut [0; 10]), Err(FlowError::PayloadTooLong { len: 0, max: 0 }));

    assert_eq!(build(&mut flow, NOW - Duration::from_nanos(1), b""), Err(FlowError::NotStarted(first, NOW)));
    let ended = NOW + Duration::from_secs(600);
    assert_eq!(build(&mut flow, NOW + Duration::from_secs(65_536), b""), Err(FlowError::LongExpired(first, ended)));
}

#[test]
fn only_setting_up_allocates() {
    let at_start = ALLOCATIONS.get();
    let (mut flow, mut batch) = (flow(&everywhere()).unwrap(), SendBatch::new());
    let after_setup = ALLOCATIONS.get();
    while !batch.is_full() {
        batch.push_with(|buffer| flow.build(NOW, &[1; 1000], buffer)).unwrap();
    }
    assert!(after_setup > at_start);
    assert_eq!(ALLOCATIONS.get(), after_setup);
}

#[test]
fn a_hop_by_hop_header_goes_between_the_path_and_udp() {
    let extension = [17, 1, 253, 4, 1, 2, 3, 4];
    let mut extended = flow(&everywhere()).unwrap().with_hop_by_hop(&extension).unwrap();
    let bytes = build(&mut extended, NOW, b"news").unwrap();
    let packet = Packet::parse(&bytes).unwrap();
    assert_eq!((packet.extensions, packet.udp().unwrap().payload), (&extension[..], &b"news"[..]));

    // Flyovers cover the packet's length, so they equal those of a plain packet of the same size.
    let plain = build(&mut flow(&everywhere()).unwrap(), NOW, &[0; 12]).unwrap();
    assert_eq!(packet.header.path_bytes, Packet::parse(&plain).unwrap().header.path_bytes);

    assert_eq!(extended.with_hop_by_hop(&extension).unwrap_err(), FlowError::SecondExtension);
    for malformed in [&extension[..4], &[17, 0, 1, 0, 0, 0, 0, 0], &[202, 0, 1, 0], &[]] {
        assert!(flow(&[]).unwrap().with_hop_by_hop(malformed).is_err());
    }
}
