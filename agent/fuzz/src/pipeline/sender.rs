//! A sender who has the router's keys, and so gets a mutated packet past its MACs.

use std::sync::LazyLock;

use fulmar_dataplane::LinkId;
use fulmar_wire::glwp::{AllocationId, HopKey, Secret, Stamper, Terms};
use fulmar_wire::{
    Crossing, EpicPath, ForwardingPath, Header, HeaderView, PacketStamp, Path, ReservationTerms, UnixTime,
};

use crate::fixture::{KEYS, NOW, link_to};
use crate::keys::master;
use crate::model::{self, hop_mut};

pub static GLWP_SECRET: LazyLock<Secret> = LazyLock::new(|| Secret::derive(&master()));

/// Makes the header's payload length true.
pub fn set_length(packet: &mut [u8]) -> Option<()> {
    let len = u16::try_from(HeaderView::parse(packet).ok()?.1.len()).ok()?;
    packet[Header::PAYLOAD_LEN_OFFSET..][..2].copy_from_slice(&len.to_be_bytes());
    Some(())
}

/// The place of our AS among those that the path crosses.
fn our_crossing(path: &ForwardingPath) -> Option<(usize, Crossing)> {
    path.crossings().into_iter().enumerate().rfind(|(_, crossing)| crossing.hop <= path.current_hop)
}

/// Writes the MACs of a packet that arrives by the link to `ingress`. With a time, a Hummingbird packet is sent then.
pub fn sign(packet: &mut [u8], ingress: u16, sent: Option<UnixTime>) -> Option<()> {
    set_length(packet)?;
    let (header, _) = HeaderView::parse(packet).ok()?;
    let (at, mut whole) = (header.path_offset(), header.path().ok()?);
    match &mut whole {
        Path::Empty => {}
        Path::OneHop(path) => path.first.mac = KEYS.hop.mac(&path.info, &path.first),
        Path::Forwarding(path) | Path::Epic(EpicPath { path, .. }) => {
            let current = path.current_hop;
            for hop in current..=current + usize::from(path.is_crossover(current)) {
                let (info, field) = path.hops().nth(hop)?;
                hop_mut(path, hop).mac = KEYS.hop.mac(info, field);
            }
            if matches!(link_to(ingress), LinkId::External(_)) {
                model::chain(path, false);
            }
            if let Some((stamp, flyover)) = path.stamp.zip(hop_mut(path, current).flyover) {
                let stamp = sent.map_or(stamp, |time| PacketStamp::new(time, stamp.counter));
                let (_, Crossing { ingress, egress, .. }) = our_crossing(path)?;
                let (res_id, bandwidth_code, duration) = (flyover.res_id, flyover.bandwidth_code, flyover.duration);
                let start = stamp.seconds.checked_sub(flyover.start_offset.into())?;
                let terms = ReservationTerms { ingress, egress, res_id, bandwidth_code, start, duration };
                let (key, other_len) = (KEYS.secrets.reservation_key(&terms), packet.len() - path.encoded_len());
                hop_mut(path, current).flyover = None;
                *path = path
                    .clone()
                    .reserve(&[(current, &terms, &key)], stamp, header.destination.isd_as, other_len)
                    .ok()?;
            }
        }
    }
    let mut encoded = Vec::new();
    whole.encode(&mut encoded).ok()?;
    packet[at..][..encoded.len()].copy_from_slice(&encoded);
    Some(())
}

/// The packet with the stamp of a guarantee. Each `id` has a rate of its own.
pub fn guarantee(packet: &[u8], id: u8, sent: UnixTime) -> Option<Vec<u8>> {
    let (header, _) = HeaderView::parse(packet).ok()?;
    let Path::Forwarding(path) = header.path().ok()? else { return None };
    let (id, kbps) = (AllocationId([id; 8]), 16 << (id % 28));
    let terms = Terms { source: header.source.isd_as, id, kbps, expiry: NOW.wire_secs() + 100 };
    let (place, ours) = our_crossing(&path)?;
    let mut keys = vec![HopKey::from_bytes([0; 16]); path.crossings().len().min(fulmar_wire::glwp::MAX_ASES)];
    *keys.get_mut(place)? = GLWP_SECRET.hop_key(&terms, ours.ingress, ours.egress);
    Stamper::new(terms, &keys).stamp(packet, sent).ok()
}
