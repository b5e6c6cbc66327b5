//! One packet a row: its verdict, what comes out, and the counters.

mod forwarded;
mod refused;

use std::net::SocketAddr;

use fulmar_dataplane::{Action, Scmp};
use fulmar_wire::LinkType::{Child, Core, Parent, Peer};

use crate::draft::Draft;
use crate::fixture::*;
use crate::rig::{Rig, plain_reasons};
use crate::underlay::assert_underlay;

struct Row {
    name: String,
    frame: Vec<u8>,
    action: Action,
    reason: &'static str,
    scmp: Option<Scmp>,
    /// The SCION packet afterwards, where it matters.
    packet: Option<Vec<u8>>,
    /// The interface that it is routed to, and the underlay receiver.
    route: Option<(u16, SocketAddr)>,
}

impl Row {
    fn new(name: &str, frame: Vec<u8>, action: Action, reason: &'static str) -> Self {
        Self { name: name.to_owned(), frame, action, reason, scmp: None, packet: None, route: None }
    }

    fn forward(name: &str, draft: Draft, reason: &'static str) -> Self {
        let route = Some((draft.egress, ends(draft.egress).1));
        Self { packet: Some(draft.forwarded()), route, ..Self::new(name, draft.frame(), Action::Forward, reason) }
    }

    fn deliver(name: &str, draft: Draft, port: u16) -> Self {
        let route = Some((LOCAL, SocketAddr::new(draft.destination.host.ip().unwrap(), port)));
        Self { route, ..Self::forward(name, draft, "best_effort") }
    }

    fn drop(name: &str, frame: Vec<u8>, reason: &'static str) -> Self {
        Self::new(name, frame, Action::Drop, reason)
    }

    fn agent(name: &str, frame: Vec<u8>, reason: &'static str) -> Self {
        Self::new(name, frame, Action::Agent, reason)
    }

    /// Earns an SCMP parameter problem.
    fn problem(name: &str, frame: Vec<u8>, reason: &'static str, code: u8, pointer: usize) -> Self {
        Self { scmp: Some(Scmp { kind: 4, code, pointer: pointer as u16 }), ..Self::agent(name, frame, reason) }
    }

    fn check(&self, rig: &mut Rig) {
        let (name, outcome) = (&self.name, rig.run(&self.frame));
        let verdict = outcome.verdict;
        assert_eq!(
            (verdict.action(), verdict.reason().name(), verdict.scmp(), verdict.priority()),
            (self.action, self.reason, self.scmp, self.reason == "reserved"),
            "{name}"
        );
        if let Some(packet) = &self.packet {
            assert_eq!(outcome.packet(), packet, "{name}");
        }
        if let Some((egress, receiver)) = self.route {
            assert_eq!((verdict.egress().0, verdict.to()), (egress, rig.slot(link_to(egress))), "{name}");
            assert!(egress != LOCAL || verdict.host() == receiver, "{name}: goes to {}", verdict.host());
            if self.action == Action::Forward {
                assert_underlay(name, &outcome, ends(egress).0, receiver);
            }
        }
        assert!(self.action != Action::Pass || outcome.frame == self.frame, "{name}: the frame was changed");
        rig.audit(name);
    }
}

/// The rows share one router and one instant, in this order.
fn rows() -> Vec<Row> {
    [
        forwarded::routes(),
        forwarded::demotions(),
        forwarded::deliveries(),
        forwarded::for_the_agent(),
        refused::frames(),
        refused::headers(),
        refused::paths(),
        refused::problems(),
        refused::forgeries(),
        refused::by_the_link(),
    ]
    .into_iter()
    .flatten()
    .collect()
}

#[test]
fn each_row_gets_its_verdict_output_and_counters() {
    let mut rig = Rig::new(router());
    rows().iter().for_each(|row| row.check(&mut rig));
}

#[test]
fn every_reason_has_a_row() {
    let rows = rows();
    let missing: Vec<_> = plain_reasons().filter(|reason| rows.iter().all(|row| row.reason != reason.name())).collect();
    assert_eq!(missing, []);
}

#[test]
fn only_valley_free_pairs_of_link_types_pass() {
    let within = [(Core, Core), (Child, Parent), (Parent, Child), (Child, Peer), (Peer, Child)];
    let across = [(Core, Child), (Child, Core), (Child, Child)];
    let mut rig = Rig::new(router());
    for (ingress, from) in [(CORE, Core), (PARENT, Parent), (CHILD, Child), (PEER, Peer)] {
        let own = [(CORE2, Core), (PARENT2, Parent), (CHILD2, Child), (PEER2, Peer)];
        let siblings = [(SIBLING_CORE, Core), (SIBLING_PARENT, Parent), (SIBLING_CHILD, Child), (SIBLING_PEER, Peer)];
        for (egress, to) in own.into_iter().chain(siblings) {
            let name = format!("from {from} {ingress} to {to} {egress}");
            let (through, crossover) = (Draft::through(ingress, egress), Draft::crossover(ingress, egress));
            let second_info = crossover.path_at() + crossover.path.info_offset(1);
            match within.contains(&(from, to)) {
                true => Row::forward(&name, through, "best_effort"),
                false => Row::problem(&name, through.frame(), "bad_link_types", 48, through.hop_at(1)),
            }
            .check(&mut rig);
            match across.contains(&(from, to)) {
                true => Row::forward(&name, crossover, "best_effort"),
                false => Row::problem(&name, crossover.frame(), "bad_segment_change", 53, second_info),
            }
            .check(&mut rig);
        }
    }
}
