//! Taking back what the pipeline did with a flyover that then failed to verify.

use fulmar_dataplane::Reason;
use fulmar_wire::{Flyover, ForwardingPath, HeaderView, InterfaceId, Mac, Path, ReservationTerms};

use super::Job;

/// Where SegID lies in an info field.
const SEG_ID_OFFSET: usize = 2;

/// The packet with the SegID that it came with, if the pipeline changed that at a flyover whose MAC was wrong.
///
/// What it xored in is the packet's MAC less the flyover MAC that we expected. Left there, it would keep the error from
/// reaching the source, and the quote would tell a forger two of that MAC's six bytes.
pub(super) fn as_it_arrived(job: &Job<'_>) -> Option<Vec<u8>> {
    let ingress = job.ingress().ok().filter(|ingress| !ingress.is_internal())?;
    let (header, _) = HeaderView::parse(job.packet).ok().filter(|_| job.verdict.reason() == Reason::BAD_MAC)?;
    let Path::Forwarding(path) = header.path().ok()? else { return None };
    let (info, hop) = path.current().filter(|(info, _)| !info.cons_dir && !path.is_peering_hop(path.current_hop))?;

    let opened = hop.mac ^ expected_mac(job, &header, &path, hop.flyover?, ingress)?;
    let at = header.path_offset() + path.info_offset(path.locate(path.current_hop)?.0) + SEG_ID_OFFSET;
    let mut packet = job.packet.to_vec();
    packet[at..at + 2].copy_from_slice(&(info.seg_id ^ opened.chain()).to_be_bytes());
    Some(packet)
}

fn expected_mac(
    job: &Job<'_>,
    header: &HeaderView<'_>,
    path: &ForwardingPath,
    flyover: Flyover,
    ingress: InterfaceId,
) -> Option<Mac> {
    let Flyover { res_id, bandwidth_code, start_offset, duration } = flyover;
    let stamp = path.stamp?;
    let start = stamp.seconds.wrapping_sub(start_offset.into());
    let egress = path.crossings().into_iter().rfind(|crossing| crossing.hop <= path.current_hop)?.egress;

    let keys = &job.snapshot.settings().keys;
    let secrets = match &keys.previous {
        Some((previous, activation)) if start < *activation => &previous.secrets,
        _ => &keys.current.secrets,
    };
    let key = secrets.reservation_key(&ReservationTerms { ingress, egress, res_id, bandwidth_code, start, duration });
    let packet_len = header.path_offset() + path.encoded_len() + usize::from(header.payload_len);
    Some(key.cipher().mac(header.destination.isd_as, packet_len as u16, start_offset, stamp))
}
