//! Errors and traceroute replies from every place on every shape of path, followed back to the source.

use fulmar_dataplane::LinkId;
use fulmar_wire::scmp::{MAX_ERROR_LEN, Message, Problem, Traceroute};
use fulmar_wire::{HopField, InterfaceId, Packet, Protocol};

use crate::network::{Layout, NOW, Network, PORT, isd_as};
use crate::paths::Route;

fn each_route(test: impl Fn(Layout, &Route)) {
    for layout in Layout::BOTH {
        for route in Route::all() {
            println!("{layout:?}, through {:?}, reserved: {}", route.ases, route.reserved);
            test(layout, &route);
        }
    }
}

/// Sends a packet, and returns the answer that its source gets from AS `from`.
#[track_caller]
fn answer(network: &Network, packet: &[u8], from: u8) -> Vec<u8> {
    let sent = network.send(5, 3, packet).unwrap_or_else(|fate| panic!("no answer from AS {from}: {fate}"));
    let header = Packet::parse(&sent.packet).unwrap().header;
    assert_eq!((sent.to, header.source.isd_as), (network.layout.host(5), isd_as(from)));
    assert_eq!(header.path_type as u8, packet[8]);
    sent.packet
}

#[track_caller]
fn problem(network: &Network, packet: &[u8], from: u8) -> Problem {
    let answer = answer(network, packet, from);
    let Ok(Message::Error(problem, quote)) = Packet::parse(&answer).unwrap().scmp() else { panic!("{answer:02x?}") };
    assert_eq!((quote.len(), quote.last()), (packet.len(), packet.last()));
    problem
}

#[track_caller]
fn code(network: &Network, packet: &[u8], from: u8) -> u8 {
    let Problem::Parameter { code, .. } = problem(network, packet, from) else { panic!("no parameter problem") };
    code
}

#[test]
fn an_intact_packet_arrives() {
    each_route(|layout, route| {
        let sent = Network::new(layout).send(5, 3, &route.udp(layout)).unwrap();
        let fate = if route.reserved { "reserved" } else { "best_effort" };
        assert_eq!((sent.to, sent.fate), (layout.host(route.last()), fate));
    });
}

#[test]
fn a_bad_or_expired_hop_is_reported_wherever_it_is() {
    each_route(|layout, route| {
        let network = Network::new(layout);
        for hop in 0..route.path.hop_count() {
            let code_after =
                |change: fn(&mut HopField)| code(&network, &route.with_hop(hop, change).udp(layout), route.owner(hop));
            assert_eq!(code_after(|field| field.mac.0[0] ^= 1), 51, "hop {hop}");
            assert_eq!(code_after(|field| field.exp_time = 0), 52, "hop {hop}");
        }
    });
}

#[test]
fn a_wrong_ingress_is_reported() {
    each_route(|layout, route| {
        for hop in route.path.crossings().iter().skip(1).map(|crossing| crossing.hop) {
            let cons_dir = route.path.hops().nth(hop).unwrap().0.cons_dir;
            let wrong = route.with_hop(hop, |field| {
                *(if cons_dir { &mut field.cons_ingress } else { &mut field.cons_egress }) = InterfaceId(99);
            });
            assert_eq!(
                code(&Network::new(layout), &wrong.udp(layout), route.owner(hop)),
                if cons_dir { 49 } else { 50 }
            );
        }
    });
}

#[test]
fn a_wrong_length_or_destination_is_reported_against_construction_direction() {
    let (layout, route) = (Layout::PLAIN, Route::all().find(|route| route.reserved && route.last() == 1).unwrap());
    let mut network = Network::new(layout);
    let mut on_its_way =
        network.router(5, 3).receive(layout.host(5), layout.router(5, 3), &route.udp(layout), NOW, 0).unwrap();
    let code = |packet: &[u8]| {
        let sent = network.follow(layout.end(5, 3), layout.end(3, 5), packet).unwrap();
        assert_eq!(sent.to, layout.host(5));
        Packet::parse(&sent.packet).unwrap().scmp().unwrap().type_and_code()
    };
    assert_eq!(code(&[&on_its_way.packet[..], &[0]].concat()), [4, 19]);
    on_its_way.packet[12..20].copy_from_slice(&isd_as(3).0.to_be_bytes());
    assert_eq!(code(&on_its_way.packet), [4, 34]);
}

#[test]
fn a_link_that_is_down_is_reported_with_its_interfaces() {
    each_route(|layout, route| {
        for (crossing, &at) in route.path.crossings().iter().zip(route.ases).filter(|(_, at)| **at != route.last()) {
            let (isd_as, ingress, egress) = (isd_as(at), crossing.ingress, crossing.egress);
            let without = |router: InterfaceId, id| {
                let mut network = Network::new(layout);
                let links = &mut network.router(at, router.0 as u8).settings.links;
                links.iter_mut().find(|link| link.id == id).unwrap().up = false;
                problem(&network, &route.udp(layout), at)
            };
            let external = without(egress, LinkId::External(egress));
            assert_eq!(external, Problem::ExternalInterfaceDown { isd_as, interface: egress });
            if layout.split && !ingress.is_internal() {
                let internal = without(ingress, LinkId::Sibling(layout.router(at, egress.0 as u8)));
                assert_eq!(internal, Problem::InternalConnectivityDown { isd_as, ingress, egress });
            }
        }
    });
}

#[test]
fn traceroute_is_answered_by_every_interface() {
    each_route(|layout, route| {
        let network = Network::new(layout);
        for (crossing, &at) in route.path.crossings().iter().zip(route.ases) {
            let leaving = crossing.hop + usize::from(route.path.is_crossover(crossing.hop));
            for (hop, interface) in [(crossing.hop, crossing.ingress), (leaving, crossing.egress)] {
                if interface.is_internal() {
                    continue;
                }
                let alerted = route.with_hop(hop, |field| {
                    field.ingress_alert = field.cons_ingress == interface;
                    field.egress_alert = field.cons_egress == interface;
                });
                let answer = answer(&network, &alerted.traceroute(layout, None), at);
                let expected = Traceroute { identifier: PORT, sequence: 9, isd_as: isd_as(at), interface };
                assert_eq!(Packet::parse(&answer).unwrap().scmp(), Ok(Message::TracerouteReply(expected)));
                assert_eq!(network.send(5, 3, &alerted.udp(layout)).unwrap_err(), "not_traceroute");
            }
        }
    });
}

#[test]
fn an_error_is_never_answered_and_other_scmp_is() {
    let layout = Layout::PLAIN;
    let header = Route::through_core().with_hop(1, |field| field.mac.0[5] ^= 1).header(layout);
    let fate = |upper_layer: &[u8]| {
        let packet = header.build(Protocol::SCMP, upper_layer).unwrap();
        Network::new(layout).send(5, 3, &packet).map(|sent| sent.to)
    };
    for upper_layer in [&[4, 51, 0, 0, 0, 0, 0, 0][..], &[127, 0, 0, 0], &[128], &[]] {
        assert_eq!(fate(upper_layer), Err("error_for_error"));
    }
    assert_eq!(fate(&[&[128, 0, 0, 0][..], &PORT.to_be_bytes(), &[0, 0]].concat()), Ok(layout.host(5)));
}

#[test]
fn an_error_about_a_long_packet_is_cut_and_still_finds_its_port() {
    let route = Route::through_core().with_hop(5, |field| field.mac.0[5] ^= 1);
    let packet = route.header(Layout::PLAIN).build_udp(PORT, 80, &[0; 8000]).unwrap();
    assert_eq!(answer(&Network::new(Layout::PLAIN), &packet, route.owner(5)).len(), MAX_ERROR_LEN);
}
