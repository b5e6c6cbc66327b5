//! The packets between neighbouring services. Their one-hop paths show the interface that a message came by.

use fulmar_wire::{
    Header, HopField, HopKey, InfoField, InterfaceId, OneHopPath, Packet, Path, ScionSocketAddr, UnixTime, WireError,
};
use subtle::ConstantTimeEq;

use crate::{Dropped, Link, Site};

/// The packet that takes a message over a link.
pub fn wrap(
    from: ScionSocketAddr,
    (interface, link): (InterfaceId, &Link),
    key: &HopKey,
    message: &[u8],
    now: UnixTime,
) -> Result<Vec<u8>, WireError> {
    let info =
        InfoField { peering: false, cons_dir: true, seg_id: now.subsec_nanos() as u16, timestamp: now.wire_secs() };
    let mut first = HopField { cons_egress: interface, ..HopField::default() };
    first.mac = key.mac(&info, &first);
    let to = ScionSocketAddr::new(link.neighbour, link.service);
    let path = Path::OneHop(OneHopPath { info, first, second: HopField::default() });
    Header::new(from.addr(), to.addr(), path).build_udp(from.port, to.port, message)
}

/// The message in a packet, and the interface by which one of our routers says that it came.
pub fn unwrap<'a>(site: &Site, keys: &[HopKey], bytes: &'a [u8]) -> Result<(InterfaceId, &'a [u8]), Dropped> {
    let packet = Packet::parse(bytes).map_err(|_| Dropped::Malformed)?;
    let (Ok(Path::OneHop(OneHopPath { info, second, .. })), Ok(datagram)) = (packet.header.path(), packet.udp()) else {
        return Err(Dropped::Malformed);
    };
    let is_vouched_for = keys.iter().any(|key| key.mac(&info, &second).0.ct_eq(&second.mac.0).into());
    if is_vouched_for && site.leads_to(second.cons_ingress, packet.header.source.isd_as) {
        Ok((second.cons_ingress, datagram.payload))
    } else {
        Err(Dropped::WrongLink)
    }
}
