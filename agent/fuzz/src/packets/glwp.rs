//! GLWP's messages, alone and as one of three services in a row hears them.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use fulmar_glwp::{Agreed, Guarantee, Link, Matrix, Node, Site, gma};
use fulmar_wire::drkey::{Epoch, Protocol};
use fulmar_wire::glwp::{Answer, Discovery, Outcome, Page, PairKey, Query};
use fulmar_wire::{AsHop, Bandwidth, InterfaceId, IsdAs, UnixTime};

use crate::fixture::{HOST, MS, NOW};
use crate::input::{join, step, steps};
use crate::keys::{AllKeys, master, secret};

/// The ASes have these numbers, and so has the interface that leads to each.
const ASES: [u8; 3] = [1, 2, 3];
const PAUSE: Duration = Duration::from_millis(50);

fn query() -> Query {
    let hop = |at: u8| AsHop {
        isd_as: IsdAs(at.into()),
        ingress: InterfaceId((at - 1).into()),
        egress: InterfaceId(((at + 1) % 4).into()),
    };
    Query { token: 1, route: ASES.map(hop).into() }
}

fn key_of(sender: IsdAs) -> PairKey {
    secret(Protocol::GLWP, Epoch::at(NOW)).level1(sender).into()
}

fn start(number: u8, agreed: Agreed, guarantees: Vec<Guarantee>) -> Node {
    let mut site = Site::new(&master(), Arc::new(AllKeys(IsdAs(number.into()))), 200_000 * MS);
    for other in ASES.into_iter().filter(|other| other.abs_diff(number) == 1) {
        let (neighbour, allowance) = (IsdAs(other.into()), Bandwidth::from_mbps(100));
        site.links.insert(InterfaceId(other.into()), Link { neighbour, service: HOST, router: HOST, allowance });
    }
    site.matrix =
        Matrix::of_shares(&site.links.keys().map(|&link| (link, Bandwidth::from_mbps(10))).collect()).unwrap();
    Node::new(site, agreed, guarantees, NOW)
}

/// Runs the first service on what it has stored, and says whether it holds a guarantee.
pub fn restore(agreed: Agreed, guarantees: Vec<Guarantee>) -> bool {
    let mut node = start(1, agreed, guarantees);
    node.poll(NOW);
    matches!(node.answer(&query(), NOW).outcome, Outcome::Held { .. })
}

/// Has the first service obtain a guarantee. Returns it, and all that each has heard as steps for [`node`].
pub fn converse() -> (Node, [Vec<Vec<u8>>; 3]) {
    let mut nodes = ASES.map(|number| start(number, Agreed::default(), Vec::new()));
    let (mut heard, mut last) = ([const { Vec::new() }; 3], [0; 3]);
    for round in 1..=40 {
        let now = NOW + PAUSE * round.into();
        let mut hear = |at: usize, from: u8, bytes: &[u8]| {
            heard[at].push(step([from, round - std::mem::replace(&mut last[at], round)], bytes));
        };
        if round % 20 == 0 {
            nodes[0].answer(&query(), now);
            hear(0, 0, &query().encode());
        }
        let sent = nodes.each_mut().map(|node| node.poll(now));
        for (from, (link, bytes)) in
            ASES.into_iter().zip(sent).flat_map(|(from, all)| all.into_iter().map(move |it| (from, it)))
        {
            nodes[usize::from(link.0) - 1].receive(InterfaceId(from.into()), &bytes, now);
            hear(usize::from(link.0) - 1, from, &bytes);
        }
    }
    let [first, ..] = nodes;
    (first, heard)
}

/// The message with the MACs that its receiver expects.
fn authentic(from: u8, bytes: &[u8]) -> Option<Vec<u8>> {
    if let Ok(page) = Page::parse(bytes) {
        return Some(page.encode(&key_of(IsdAs(from.into()))));
    }
    let mut message = Discovery::parse(bytes).ok()?;
    let (at, senders) = (message.receiver, 0..message.values().len());
    let mac =
        |sender: usize| u128::from_be_bytes(message.values_mac(&key_of(message.entries[sender].hop.isd_as), sender));
    let sum = senders.filter(|&sender| sender != at).fold(0, |sum, sender| sum ^ mac(sender));
    message.entries[at].slot[..16].copy_from_slice(&sum.to_be_bytes());
    Some(message.encode())
}

/// Whatever a service sends must be a message.
fn poll(node: &mut Node, now: UnixTime) {
    for (_, bytes) in node.poll(now) {
        assert!(Page::parse(&bytes).is_ok() || Discovery::parse(&bytes).is_ok(), "it sent {bytes:02x?}");
    }
}

/// A byte picks the service. A step is the neighbour, or 0 for a host, the pauses before it, and a message.
pub fn node(input: &[u8]) -> bool {
    let Some((&number, rest)) = input.split_first() else { return false };
    let (mut node, mut now) = (start(ASES[usize::from(number) % 3], Agreed::default(), Vec::new()), NOW);
    for ([from, pauses], bytes) in steps(rest) {
        for _ in 0..pauses % 32 {
            now = now + PAUSE;
            poll(&mut node, now);
        }
        if from != 0 {
            node.receive(InterfaceId(from.into()), &authentic(from, bytes).unwrap_or(bytes.to_vec()), now);
        } else if let Ok(query) = Query::parse(bytes) {
            Answer::parse(&node.answer(&query, now).encode()).unwrap();
        }
    }
    poll(&mut node, now + PAUSE);
    let counts = node.status(now).messages;
    counts["granted"] + counts["obtained"] > 0
}

pub fn node_seeds() -> Vec<Vec<u8>> {
    (0..).zip(converse().1).map(|(number, heard)| step([number], &join(heard))).collect()
}

pub fn message(input: &[u8]) -> bool {
    if let Ok(page) = Page::parse(input) {
        assert_eq!(Page::parse(&page.encode(&key_of(IsdAs(1)))), Ok(page));
    } else if let Ok(query) = Query::parse(input) {
        assert_eq!(Query::parse(&query.encode()), Ok(query));
    } else if let Ok(answer) = Answer::parse(input) {
        assert_eq!(Answer::parse(&answer.encode()), Ok(answer));
    } else if let Ok(message) = Discovery::parse(input) {
        assert_eq!(message.encode(), input);
        if let Ok(allocation) = gma::allocation(&message.values()) {
            assert!(message.values().iter().all(|hop| allocation.bandwidth.bps() <= hop.m), "more than a hop gives");
        }
    } else {
        return false;
    }
    true
}

pub fn message_seeds() -> Vec<Vec<u8>> {
    let (mut first, heard) = converse();
    let all = heard.concat().into_iter().map(|step| step[2..].to_vec());
    BTreeSet::from_iter(all.chain([first.answer(&query(), NOW + 40 * PAUSE).encode()])).into_iter().collect()
}
