//! The overlay's frames, as the middle relay of three gets them from a neighbour who has every key.
//!
//! A step is a byte for the neighbour, a byte for the pause before it, and a frame, which is signed anew.

use std::sync::LazyLock;

use bytes::Bytes;
use fulmar_spon::frame::{Ack, Head, LinkState, Message, Signed};
use fulmar_spon::relay::local::Request;
use fulmar_spon::{Identity, Link, Member, Node, Options, RelayId, Service, Topology};
use fulmar_wire::UnixTime;

use crate::fixture::{MS, NOW, SECOND, v4};
use crate::input::{join, step, steps};

const ADMIN: RelayId = 0;
const MIDDLE: RelayId = 2;
const CHANNEL: u16 = 7;
const RELIABLE: Options = Options { service: Service::Reliable, paths: 1, echo: false };
/// In the place of a neighbour: a program on the relay's machine.
const PROGRAM: u8 = 0;

pub fn identity(relay: RelayId) -> Identity {
    Identity::from_secret(&[relay; 32])
}

pub fn topology(serial: u64) -> Signed<Topology> {
    let member =
        |id| (id, Member { name: format!("r{id}"), key: identity(id).public(), addresses: vec![v4(0, id, 1)] });
    let link = |ends @ [a, b]: [RelayId; 2]| (Topology::link_id(a, b), Link { ends, weight: 5, rate: None });
    let topology = Topology { serial, relays: [1, 2, 3].map(member).into(), links: [[1, 2], [2, 3]].map(link).into() };
    Signed::new(topology, &[], &identity(ADMIN))
}

fn start(relay: RelayId) -> Node {
    static TOPOLOGY: LazyLock<Signed<Topology>> = LazyLock::new(|| topology(1));
    let mut node = Node::new(identity(relay), 1, identity(ADMIN).public(), TOPOLOGY.clone()).unwrap();
    for other in (1..=3).filter(|&other| other != relay) {
        node.link_up(other);
        node.open(other, CHANNEL).unwrap();
    }
    node
}

/// `None` unless it is a frame.
fn signed(frame: &Bytes) -> Option<Bytes> {
    fn again<T: Head + Clone>(frame: &Bytes, parts: impl Fn(&Signed<T>) -> (RelayId, Vec<Bytes>)) -> Option<Bytes> {
        let parsed = Signed::<T>::parse(frame.clone()).ok()?;
        let (signer, payloads) = parts(&parsed);
        Some(Signed::new(T::clone(&parsed), &payloads, &identity(signer)).bytes().clone())
    }
    again::<Topology>(frame, |_| (ADMIN, Vec::new()))
        .or_else(|| again::<LinkState>(frame, |it| (it.origin, Vec::new())))
        .or_else(|| again::<Ack>(frame, |it| (it.origin, Vec::new())))
        .or_else(|| again::<Message>(frame, |it| (it.source, it.payloads())))
}

fn is_frame(frame: &Bytes) -> bool {
    fn is<T: Head>(frame: &Bytes) -> bool {
        Signed::<T>::parse(frame.clone()).is_ok()
    }
    is::<Topology>(frame) || is::<LinkState>(frame) || is::<Ack>(frame) || is::<Message>(frame)
}

/// Sends all that it has, and says whether it had anything to deliver.
fn drain(node: &mut Node, now: UnixTime) -> bool {
    node.tick(now);
    for to in [1, 3] {
        let frames = Vec::from_iter(std::iter::from_fn(|| node.transmit(to, now)).take(1000));
        assert!(frames.len() < 1000 && frames.iter().all(|(_, frame)| is_frame(frame)), "it sent {frames:02x?}");
    }
    [1, 3].map(|from| std::iter::from_fn(|| node.take(from, CHANNEL, now)).count()) != [0, 0]
}

pub fn run(input: &[u8]) -> bool {
    let (mut node, mut now, mut has_delivered) = (start(MIDDLE), NOW, false);
    for ([from, pause], bytes) in steps(input).take(12) {
        now = now + MS * u32::from(pause).pow(2);
        if from != PROGRAM {
            let frame = Bytes::copy_from_slice(bytes);
            node.receive(from, signed(&frame).unwrap_or(frame), now);
        } else if let Ok(Request::Send(options, payload)) = bcs::from_bytes(bytes) {
            node.send(1, CHANNEL, options, &[payload.into()], now).ok();
        }
        has_delivered |= drain(&mut node, now);
    }
    assert!(node.paths(1, 3).iter().all(|path| path.first() == Some(&MIDDLE) && path.last() == Some(&1)));
    assert_eq!(node.overlay().0.len(), node.topology().relays.len());
    has_delivered
}

/// What the middle relay hears while the first sends one message.
fn heard(to: RelayId, options: Options) -> Vec<Vec<u8>> {
    let (mut nodes, mut heard) = ([1, 2, 3].map(start), Vec::new());
    for round in 0..12 {
        let now = NOW + 169 * MS * round;
        if round == 8 {
            nodes[0].send(to, CHANNEL, options, &["payload".into()], now).unwrap();
        }
        nodes.iter_mut().for_each(|node| node.tick(now));
        for (from, to) in [(1, 2), (3, 2), (2, 1), (2, 3)] {
            while let Some((_, frame)) = nodes[usize::from(from) - 1].transmit(to, now) {
                let step = step([from, 13], &frame);
                if to == MIDDLE && frame[0] != Topology::KIND && !heard.contains(&step) {
                    heard.push(step);
                }
                nodes[usize::from(to) - 1].receive(from, frame, now);
            }
        }
    }
    heard
}

pub fn seeds() -> Vec<Vec<u8>> {
    let urgent = Options { service: Service::Priority(5, 30 * SECOND), paths: 0, echo: true };
    let send = |options| step([PROGRAM, 0], &bcs::to_bytes(&Request::Send(options, b"payload".into())).unwrap());
    let (mut seeds, newer) = (Vec::new(), step([1, 0], topology(2).bytes()));
    for (to, options) in
        [(2, RELIABLE), (3, RELIABLE), (2, urgent), (3, urgent), (2, Options { echo: false, ..urgent })]
    {
        let heard = heard(to, options);
        seeds.extend(heard.clone());
        seeds.push(join(heard.into_iter().chain([send(options), newer.clone()])));
    }
    seeds.push(newer);
    seeds
}
