//! The small formats: BFD, STUN, the gateway's frames with the IP packets in them, and `fulmar perf`'s messages.

#[path = "../../../gateway/src/ip.rs"]
#[allow(unused)]
mod ip;
#[path = "../../../router/src/bfd/message.rs"]
mod message;
#[path = "../../../endhost/src/perf/message.rs"]
#[allow(unused)]
mod perf;
#[path = "../../../router/src/bfd/session.rs"]
#[allow(unused)]
mod session;

use std::num::NonZeroU32;
use std::time::Duration;

use etherparse::{PacketBuilder, TcpOptionElement};
use fulmar_wire::stun::BindingRequest;
use fulmar_wire::tunnel::Frame;

use self::message::{Message, State};
use self::session::{Session, Timing};
use crate::fixture::{HOST, MS, NOW};
use crate::input::{join, step, steps};

/// A step is the pause before a message, and the message.
pub fn bfd(input: &[u8]) -> bool {
    let (mut session, mut now) = (Session::new(Timing::DEFAULT, NonZeroU32::MIN, Duration::ZERO), Duration::ZERO);
    for ([pause], bytes) in steps(input) {
        now += 10 * MS * pause.into();
        session.expire(now);
        if let Some(message) = Message::parse(bytes) {
            assert_eq!(Message::parse(&message.to_bytes()), Some(message));
            session.receive(&message, now);
        }
        session.poll_transmit(now, 0.5);
        assert!(session.deadline() > now, "the timer would spin");
    }
    session.state() == State::Up
}

pub fn bfd_seeds() -> Vec<Vec<u8>> {
    let message = |state| Message {
        state: Some(state),
        detect_mult: 3,
        my_discriminator: 2,
        your_discriminator: 1,
        desired_min_tx: 200 * MS,
        required_min_rx: 200 * MS,
    };
    vec![join([State::Down, State::Init, State::Up].map(|state| step([1], &message(state).to_bytes())))]
}

pub fn stun(input: &[u8]) -> bool {
    let Ok(request) = BindingRequest::parse(input) else { return false };
    assert_eq!(BindingRequest::parse(&request.to_bytes()), Ok(request));
    assert_eq!(request.response(HOST)[4..20], input[4..20]);
    true
}

pub fn stun_seeds() -> Vec<Vec<u8>> {
    vec![BindingRequest { transaction: [7; 12] }.to_bytes()]
}

pub fn gateway(input: &[u8]) -> bool {
    let Ok(frame) = Frame::parse(input) else { return false };
    let mut written = Vec::new();
    frame.write(&mut written);
    assert_eq!(Frame::parse(&written), Ok(frame));

    let Frame::Packet(before) = frame else { return false };
    let mut after = before.to_vec();
    let is_ip = ip::inspect(&mut after, 1280).is_some();
    let sum =
        |bytes: &[u8]| bytes.iter().zip([256, 1].iter().cycle()).map(|(&byte, by)| u64::from(byte) * by).sum::<u64>();
    assert_eq!(sum(&after) % 0xffff, sum(before) % 0xffff, "clamping broke TCP's checksum");
    is_ip
}

pub fn gateway_seeds() -> Vec<Vec<u8>> {
    let mut packets = Vec::new();
    for ip in [|| PacketBuilder::ipv4([1; 4], [2; 4], 64), || PacketBuilder::ipv6([1; 16], [2; 16], 64)] {
        let options = [TcpOptionElement::WindowScale(7), TcpOptionElement::MaximumSegmentSize(1460)];
        let (mut tcp, mut udp) = (Vec::new(), Vec::new());
        ip().tcp(1, 2, 3, 4).syn().options(&options).unwrap().write(&mut tcp, b"").unwrap();
        ip().udp(1, 2).write(&mut udp, b"voice").unwrap();
        packets.extend([tcp, udp]);
    }
    let others = [Frame::Head(1, b"head"), Frame::Tail(1, b"tail"), Frame::Probe(1, true), Frame::Answer(1)];
    let written = |frame: Frame<'_>| {
        let mut bytes = Vec::new();
        frame.write(&mut bytes);
        bytes
    };
    packets.iter().map(|packet| Frame::Packet(packet)).chain(others).map(written).collect()
}

pub fn perf(input: &[u8]) -> bool {
    let Some(message) = perf::Message::decode(input) else { return false };
    assert_eq!(perf::Message::decode(&message.encode()), Some(message));
    true
}

pub fn perf_seeds() -> Vec<Vec<u8>> {
    [perf::Body::Data(NOW), perf::Body::Query].map(|body| perf::Message { test: 1, body }.encode().into()).into()
}
