//! Turning a packet's path round in the middle, so that an answer gets back to its source.

use fulmar_dataplane::TrafficType;
use fulmar_wire::{EpicPath, ForwardingPath, Header, HeaderView, Path, ScionAddr};

use super::{Dispatch, Job, Purpose, Refusal};

/// The header of this router's answer to a packet.
pub(super) fn header(job: &Job<'_>, request: &HeaderView<'_>) -> Result<Header, Refusal> {
    let (Path::Forwarding(mut path) | Path::Epic(EpicPath { mut path, .. })) = request.path()? else {
        return Err(Refusal::Malformed);
    };
    let updated = segment_id_was_updated(job, &path);
    path.reverse();
    // Of this AS's two hop fields at a segment change, the answer leaves by the one that the packet came in by.
    let changed_segment = path.is_crossover(path.current_hop);
    if changed_segment {
        path.advance()?;
    }
    if !job.ingress()?.is_internal() {
        if changed_segment || updated {
            restore_segment_id(&mut path);
        }
        path.advance()?;
    }
    let source = ScionAddr::new(job.isd_as(), job.profile.address);
    Ok(Header {
        traffic_class: request.traffic_class,
        flow_id: request.flow_id,
        ..Header::new(source, request.source, path)
    })
}

/// Sends `packet` back the way that the job's packet came.
pub(super) fn dispatch(job: &Job<'_>, purpose: Purpose, packet: Vec<u8>) -> Dispatch<'static> {
    let (link, host) = (job.verdict.from(), job.verdict.source());
    Dispatch { purpose, link, host, packet: packet.into(), kind: TrafficType::Other }
}

/// The neighbour needs the SegID as it sent it. Against construction direction, the pipeline changes it on the way to
/// verifying the first hop field, so this is whether it got that far.
fn segment_id_was_updated(job: &Job<'_>, path: &ForwardingPath) -> bool {
    match job.verdict.reason().name() {
        "hop_expired" | "wrong_ingress" | "bad_length" | "unknown_secret" => false,
        // The update at a flyover that failed has been taken back already.
        "bad_mac" => path.current().is_some_and(|(_, hop)| hop.flyover.is_none()),
        // These are found before the update too, unless it is the host address that is bad. But upstream treats them
        // as updated, and its acceptance test insists on that for standard paths.
        "bad_source" | "bad_destination" => {
            path.stamp.is_none() || job.verdict.scmp().is_some_and(|error| error.pointer == 0)
        }
        _ => true,
    }
}

fn restore_segment_id(reversed: &mut ForwardingPath) {
    let peering = reversed.is_peering_hop(reversed.current_hop);
    if let Some((info, hop)) = reversed.current_mut().filter(|(info, _)| info.cons_dir && !peering) {
        info.seg_id ^= hop.mac.chain();
    }
}
