//! Finding the host and port of packets for this AS, where the pipeline does not.

use std::net::{IpAddr, SocketAddr};

use fulmar_dataplane::{Reason, Slot, TrafficType};
use fulmar_wire::scmp::{Message, Problem};
use fulmar_wire::{HostAddr, Packet, Protocol, Service, UDP_HEADER_LEN};

use super::{Dispatch, Job, Purpose, Refusal, scmp};

/// Where a host takes what is for none of the dispatched ports.
const DISPATCHER_PORT: u16 = 30041;
const MULTICAST: u16 = 0x8000;
const NO_ROUTE: u8 = 0;
const TCP_HEADER_LEN: usize = 20;

/// Delivers a verified packet that is for a service, or is an SCMP error.
pub(super) fn deliver<'a>(job: &Job<'a>) -> Result<Dispatch<'a>, Refusal> {
    let host = match receiver(job, &Packet::parse(job.packet)?) {
        Err(Refusal::NoHost) => return scmp::report(job, Problem::DestinationUnreachable { code: NO_ROUTE }),
        found => found?,
    };
    let purpose = if job.verdict.reason() == Reason::SERVICE { Purpose::Service } else { Purpose::ErrorDelivery };
    Ok(Dispatch { purpose, link: Slot::INTERNAL, host, packet: job.packet.into(), kind: TrafficType::In })
}

/// The underlay address of the host that is to get `packet`.
pub(super) fn receiver(job: &Job<'_>, packet: &Packet<'_>) -> Result<SocketAddr, Refusal> {
    let ip: IpAddr = match packet.header.destination.host {
        HostAddr::Service(service) => return instance(job, service).ok_or(Refusal::NoHost),
        HostAddr::V4(ip) => ip.into(),
        HostAddr::V6(ip) => ip.into(),
    };
    if ip.is_unspecified() || ip.to_canonical() != ip {
        return Err(Refusal::NoHost);
    }
    let port = port(packet).ok_or(Refusal::NoPort)?;
    let dispatched = job.snapshot.settings().policy.dispatched_ports.contains(&port);
    Ok(SocketAddr::new(ip, if dispatched { port } else { DISPATCHER_PORT }))
}

fn instance(job: &Job<'_>, service: Service) -> Option<SocketAddr> {
    let instances = job.profile.services.get(&Service(service.0 & !MULTICAST))?;
    Some(instances[(job.lot as usize).checked_rem(instances.len())?])
}

fn port(packet: &Packet<'_>) -> Option<u16> {
    let destination_port = |header_len| {
        packet.upper_layer.get(..header_len).map(|header: &[u8]| u16::from_be_bytes([header[2], header[3]]))
    };
    match packet.protocol {
        Protocol::UDP => destination_port(UDP_HEADER_LEN),
        Protocol::TCP => destination_port(TCP_HEADER_LEN),
        Protocol::SCMP => match Message::parse(packet.upper_layer).ok()? {
            Message::Error(_, quote) => Packet::parse_partial(quote).ok()?.sender_port(),
            Message::EchoReply(echo) => Some(echo.identifier),
            Message::TracerouteReply(traceroute) => Some(traceroute.identifier),
            Message::EchoRequest(_) | Message::TracerouteRequest(_) => Some(DISPATCHER_PORT),
        },
        _ => Some(DISPATCHER_PORT),
    }
}
