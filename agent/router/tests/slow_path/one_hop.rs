//! One-hop paths, here across the core link from AS 1 to AS 2.

use fulmar_dataplane::TrafficClass;
use fulmar_wire::{Header, HopField, HostAddr, InfoField, InterfaceId, OneHopPath, Packet, Path, Service};

use crate::network::{DISPATCHER_PORT, Layout, NOW, Network, PORT, Router, isd_as, keys};
use crate::paths::MINTED;

fn header(layout: Layout, key_of: u8) -> Header {
    let info = InfoField { peering: false, cons_dir: true, seg_id: 0x1234, timestamp: MINTED };
    let mut first = HopField { exp_time: 63, cons_egress: InterfaceId(2), ..HopField::default() };
    first.mac = keys(key_of).hop.mac(&info, &first);
    Header::new(layout.scion_host(1), layout.scion_host(2), OneHopPath { info, first, second: HopField::default() })
}

fn udp(header: &Header) -> Vec<u8> {
    header.build_udp(PORT, PORT, b"beacon").unwrap()
}

pub fn sample() -> Vec<u8> {
    udp(&header(Layout::PLAIN, 1))
}

#[test]
fn a_beacon_reaches_the_neighbours_service_and_the_answer_gets_back() {
    for layout in Layout::BOTH {
        let (mut network, mut header) = (Network::new(layout), header(layout, 1));
        header.destination.host = HostAddr::Service(Service::CONTROL);
        assert_eq!(network.send(1, 2, &udp(&header)).unwrap_err(), "no_host");

        network.router(2, 1).profile.services.insert(Service::CONTROL, vec![layout.host(2)]);
        let sent = network.send(1, 2, &udp(&header)).unwrap();
        let packet = Packet::parse(&sent.packet).unwrap();
        assert_eq!((sent.to, sent.class), (layout.host(2), Some(TrafficClass::BestEffort)));
        assert_eq!(packet.udp().unwrap().payload, b"beacon");

        let back = Header { source: layout.scion_host(2), ..packet.header.decode().unwrap().reversed().unwrap() };
        let answer = network.send(2, 1, &udp(&back)).unwrap();
        assert_eq!((answer.to, answer.fate), (layout.host(1), "best_effort"));
    }
}

#[test]
fn a_host_is_reached_at_its_port_or_its_dispatchers() {
    let (network, header) = (Network::new(Layout::PLAIN), header(Layout::PLAIN, 1));
    for (port, expected) in [(PORT, PORT), (80, DISPATCHER_PORT)] {
        assert_eq!(network.send(1, 2, &header.build_udp(PORT, port, b"").unwrap()).unwrap().to.port(), expected);
    }
}

#[test]
fn only_the_current_or_previous_hop_key_earns_the_allowance() {
    let layout = Layout::PLAIN;
    let mut network = Network::new(layout);
    let router = network.router(1, 2);
    let class = |router: &Router, key_of| {
        router
            .receive(layout.host(1), layout.router(1, 2), &udp(&header(layout, key_of)), NOW, 0)
            .map(|sent| sent.class)
    };
    let (allowed, refused) = (Ok(Some(TrafficClass::OneHop)), Err("bad_one_hop_mac"));
    assert_eq!([1, 6, 7].map(|key| class(router, key)), [allowed, refused, refused]);
    router.settings.keys.previous = Some((keys(6).clone(), 0));
    assert_eq!([1, 6, 7].map(|key| class(router, key)), [allowed, allowed, refused]);
}

#[test]
fn the_path_must_join_the_two_ases_of_its_link() {
    let layout = Layout { split: true, ipv6: false };
    let network = Network::new(layout);
    let faults: [fn(&mut Header); 3] = [
        |header| header.source.isd_as = isd_as(3),
        |header| header.destination.isd_as = isd_as(3),
        |header| {
            let Path::OneHop(path) = &mut header.path else { unreachable!() };
            path.info.cons_dir = false;
        },
    ];
    for fault in faults {
        let mut header = header(layout, 1);
        fault(&mut header);
        assert_eq!(network.send(1, 2, &udp(&header)).unwrap_err(), "bad_one_hop");
        assert_eq!(network.follow(layout.end(1, 2), layout.end(2, 1), &udp(&header)).unwrap_err(), "bad_one_hop");
    }
    let to_a_sibling = network.send(1, 3, &udp(&header(layout, 1)));
    assert_eq!(to_a_sibling.unwrap_err(), "bad_one_hop");
}

#[test]
fn messages_for_a_neighbours_glwp_service_have_an_allowance_of_their_own() {
    let layout = Layout::PLAIN;
    let mut network = Network::new(layout);
    let router = network.router(1, 2);
    router.profile.glwp_services.insert(InterfaceId(2), layout.host(2));
    for (port, class) in [(PORT, TrafficClass::Glwp), (PORT + 1, TrafficClass::OneHop)] {
        let packet = header(layout, 1).build_udp(PORT, port, b"").unwrap();
        assert_eq!(router.receive(layout.host(1), layout.router(1, 2), &packet, NOW, 0).unwrap().class, Some(class));
    }
}
