//! Service addresses, and SCMP errors for local hosts.

use fulmar_wire::scmp::{Echo, Message, Problem};
use fulmar_wire::{Header, HostAddr, Packet, Protocol, Service};

use crate::network::{DISPATCHER_PORT, Layout, Network, PORT};
use crate::paths::Route;

const LAYOUT: Layout = Layout::PLAIN;

fn to_service(route: &Route, service: Service) -> Vec<u8> {
    route.packet(LAYOUT, |header| {
        let mut header = header.clone();
        header.destination.host = HostAddr::Service(service);
        header.build_udp(PORT, 0, b"hello").unwrap()
    })
}

#[test]
fn a_service_address_reaches_each_instance_at_its_own_port() {
    let instances = [LAYOUT.address(6, 71, 30252), LAYOUT.address(6, 72, 31001)];
    let mut network = Network::new(LAYOUT);
    network.router(6, 4).profile.services.insert(Service::CONTROL, instances.into());
    for service in [Service::CONTROL, Service(0x8002)] {
        for lot in 0..4 {
            network.lot = lot;
            let sent = network.send(5, 3, &to_service(&Route::through_core(), service)).unwrap();
            assert_eq!((sent.fate, sent.to), ("service_delivered", instances[lot as usize % 2]));
        }
    }
}

#[test]
fn a_service_without_an_instance_is_unreachable() {
    for route in Route::all() {
        let mut network = Network::new(LAYOUT);
        network.router(route.last(), 1).profile.services.insert(Service::CONTROL, Vec::new());
        for service in [Service::CONTROL, Service(77)] {
            let sent = network.send(5, 3, &to_service(&route, service)).unwrap();
            assert_eq!(sent.to, LAYOUT.host(5));
            assert_eq!(Packet::parse(&sent.packet).unwrap().scmp().unwrap().type_and_code(), [1, 0]);
        }
    }
}

#[test]
fn an_error_goes_to_the_port_that_sent_what_it_quotes() {
    let header = Route::through_core().header(LAYOUT);
    let error =
        |quote: &[u8]| header.build_scmp(&Message::Error(Problem::PacketTooBig { mtu: 1 }, quote), None).unwrap();
    let network = Network::new(LAYOUT);
    let port = |packet: &[u8]| network.send(5, 3, packet).map(|sent| sent.to.port());

    let quoted: Header = header.clone().reversed().unwrap();
    let udp = |port| quoted.build_udp(port, 443, b"hello").unwrap();
    let echo = Echo { identifier: 31002, sequence: 1, data: b"" };
    let extended = [&[Protocol::TCP.0, 0, 0, 0][..], &31003u16.to_be_bytes()].concat();
    for (quote, expected) in [
        (udp(PORT), Ok(PORT)),
        (udp(32767), Ok(32767)),
        (udp(PORT - 1), Ok(DISPATCHER_PORT)),
        (udp(32768), Ok(DISPATCHER_PORT)),
        (udp(PORT)[..quoted.encoded_len() + 8].to_vec(), Ok(PORT)),
        (quoted.build_scmp(&Message::EchoRequest(echo), None).unwrap(), Ok(31002)),
        (quoted.build(Protocol::END_TO_END, &extended).unwrap(), Ok(31003)),
        (udp(0), Err("no_port")),
        (udp(PORT)[..quoted.encoded_len() + 1].to_vec(), Err("no_port")),
        (quoted.build_scmp(&Message::EchoReply(echo), None).unwrap(), Err("no_port")),
        (error(&udp(PORT)), Err("no_port")),
        (Vec::new(), Err("no_port")),
    ] {
        assert_eq!(port(&error(&quote)), expected, "{quote:02x?}");
    }
    assert_eq!(port(&header.build(Protocol::SCMP, &[200; 8]).unwrap()), Err("no_port"));
}
