//! A router at its limits of links and hosts.

use fulmar_dataplane::trace::{self, Build, SOME_NEXT_HOP, Tracer};
use fulmar_dataplane::{Action, Link, LinkId, MAX_HOSTS, MAX_LINKS, NextHop, Settings};
use fulmar_wire::{InterfaceId, LinkType};

use crate::draft::Draft;
use crate::fixture::*;
use crate::rig::Rig;
use crate::underlay::assert_underlay;

/// Its external links share two local ports, and neighbours differ in one bit of an address or port.
fn router_of(links: usize) -> Settings {
    let mut settings = bare_router(OUR_AS, &KEYS, INTERNAL);
    settings.links.extend((1..links as u16).map(|n| {
        let (interface, host, port) = (InterfaceId(n), n / 4, 50000 + n / 2 % 2);
        let (local, remote) = match n % 2 {
            0 => (v4(1, 200, 50000), v4(1, host as u8, port)),
            _ => (v6(1, 200, 50000), v6(1, host, port)),
        };
        let link = Link::new(LinkId::External(interface), local, Some(remote)).traced();
        Link { interfaces: vec![(interface, LinkType::Core)], ..link }
    }));
    settings
}

#[test]
fn each_of_255_links_is_told_apart() {
    let settings = router_of(MAX_LINKS);
    let mut rig = Rig::new(settings.clone());
    let external = &settings.links[1..];
    for (from, to) in external.iter().zip(external.iter().cycle().skip(101)) {
        let packet = Draft::through(from.interfaces[0].0.0, to.interfaces[0].0.0).reserved().packet();
        let outcome = rig.run(&trace::frame(from.remote.unwrap(), from.local, &packet).unwrap());
        assert_eq!((outcome.verdict.from(), outcome.verdict.to()), (rig.slot(from.id), rig.slot(to.id)));
        assert!(outcome.verdict.priority(), "{}: {:?}", from.id, outcome.verdict);
        assert_underlay(&from.id.to_string(), &outcome, to.local, to.remote.unwrap());
    }
    rig.audit("after a packet on each link");

    let error = Tracer::new(Build::Native, router_of(MAX_LINKS + 1), NOW).err().unwrap().to_string();
    assert!(error.contains("256 links") && error.contains("255"), "{error}");
}

#[test]
fn a_host_gets_its_own_frames_or_the_agent_sends_them() {
    let host = |n: u16| (v4(n.to_be_bytes()[0], n.to_be_bytes()[1], 0).ip(), n.to_be_bytes());
    let next_hop =
        |(ip, [high, low]): (_, [u8; 2])| (ip, NextHop { destination: [2, 0, 0, 0, high, low], ..SOME_NEXT_HOP });
    let hosts = 0..MAX_HOSTS as u16 + 1000;
    let mut rig = Rig::new(router_with(|it| it.hosts = hosts.clone().map(host).map(next_hop).collect()));
    let (mut direct, mut relayed) = (0, 0);
    for (ip, number) in hosts.step_by(7).map(host) {
        let outcome = rig.run(&Draft::through(PARENT, LOCAL).for_host(ip).frame());
        assert_eq!(outcome.verdict.host().ip(), ip);
        match outcome.verdict.action() {
            Action::Forward if outcome.frame[4..6] == number => direct += 1,
            Action::Agent => relayed += 1,
            _ => panic!("{ip}: {outcome:?}"),
        }
    }
    assert!(direct > 0 && relayed > 0, "{direct} hosts directly and {relayed} by the agent");
    rig.audit("after the deliveries");
}
