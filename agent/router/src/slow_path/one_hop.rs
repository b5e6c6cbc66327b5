//! One-hop paths, over which neighbouring control services exchange beacons before any other path exists.

use std::borrow::Cow;
use std::net::SocketAddr;

use fulmar_dataplane::{LinkId, Slot, TrafficType};
use fulmar_wire::{HopField, InterfaceId, IsdAs, OneHopPath, Packet, Path};
use subtle::ConstantTimeEq;

use super::{Dispatch, Job, Purpose, Refusal, delivery};

pub(super) fn forward(job: &Job<'_>) -> Result<Dispatch<'static>, Refusal> {
    let packet = Packet::parse(job.packet)?;
    match (packet.header.path()?, job.ingress()?) {
        (Path::OneHop(path), InterfaceId::INTERNAL) if path.info.cons_dir => leave(job, &packet, path),
        (Path::OneHop(path), ingress) if path.info.cons_dir => arrive(job, &packet, path, ingress),
        _ => Err(Refusal::BadOneHop),
    }
}

fn leave(job: &Job<'_>, packet: &Packet<'_>, mut path: OneHopPath) -> Result<Dispatch<'static>, Refusal> {
    let egress = path.first.cons_egress;
    check_ends(job, egress, packet.header.source.isd_as, packet.header.destination.isd_as)?;
    let link = job.snapshot.slot(LinkId::External(egress)).ok_or(Refusal::BadOneHop)?;
    if !job.hop_keys().any(|key| key.mac(&path.info, &path.first).0.ct_eq(&path.first.mac.0).into()) {
        return Err(Refusal::BadOneHopMac);
    }
    path.info.seg_id ^= path.first.mac.chain();
    let is_for = |service: &SocketAddr| {
        packet.header.destination.host.ip() == Some(service.ip())
            && packet.udp().is_ok_and(|udp| udp.destination_port == service.port())
    };
    let purpose =
        if job.profile.glwp_services.get(&egress).is_some_and(is_for) { Purpose::GlwpOut } else { Purpose::OneHopOut };
    let packet = with_path(job, packet, path)?;
    Ok(Dispatch { purpose, link, host: job.verdict.host(), packet, kind: TrafficType::Other })
}

fn arrive(
    job: &Job<'_>,
    packet: &Packet<'_>,
    mut path: OneHopPath,
    ingress: InterfaceId,
) -> Result<Dispatch<'static>, Refusal> {
    check_ends(job, ingress, packet.header.destination.isd_as, packet.header.source.isd_as)?;
    let host = delivery::receiver(job, packet)?;
    path.second = HopField { cons_ingress: ingress, exp_time: path.first.exp_time, ..HopField::default() };
    path.second.mac = job.snapshot.settings().keys.current.hop.mac(&path.info, &path.second);
    let packet = with_path(job, packet, path)?;
    Ok(Dispatch { purpose: Purpose::OneHopIn, link: Slot::INTERNAL, host, packet, kind: TrafficType::Other })
}

/// The packet's ASes must be the two that `interface` joins.
fn check_ends(job: &Job<'_>, interface: InterfaceId, near: IsdAs, far: IsdAs) -> Result<(), Refusal> {
    let joined = near == job.isd_as() && job.profile.neighbours.get(&interface) == Some(&far);
    joined.then_some(()).ok_or(Refusal::BadOneHop)
}

/// A copy of the packet with `path` in the place of its own.
fn with_path(job: &Job<'_>, packet: &Packet<'_>, path: OneHopPath) -> Result<Cow<'static, [u8]>, Refusal> {
    let mut copy = Vec::with_capacity(job.packet.len());
    copy.extend(&job.packet[..packet.header.path_offset()]);
    Path::OneHop(path).encode(&mut copy)?;
    copy.extend(&job.packet[copy.len()..]);
    Ok(copy.into())
}
