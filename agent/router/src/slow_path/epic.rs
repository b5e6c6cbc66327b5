//! EPIC-HP's check at the last two hops of a path.

use fulmar_dataplane::Slot;
use fulmar_wire::{HeaderView, Path, PathType};
use subtle::ConstantTimeEq;

use super::{Dispatch, Job, Purpose, Refusal};

/// Sends on a packet that the pipeline has routed, if its tag is right.
pub(super) fn forward<'a>(job: &Job<'a>) -> Result<Dispatch<'a>, Refusal> {
    check(job)?;
    let (link, host, kind) = (job.verdict.to(), job.verdict.host(), job.verdict.traffic_type());
    Ok(Dispatch { purpose: Purpose::Epic, link, host, packet: job.packet.into(), kind })
}

/// Checks the timestamp and the tag of a routed packet, if its path is an EPIC path.
pub(super) fn check(job: &Job<'_>) -> Result<(), Refusal> {
    let (header, _) = HeaderView::parse(job.packet)?;
    if header.path_type != PathType::Epic {
        return Ok(());
    }
    let Path::Epic(path) = header.path()? else { return Err(Refusal::Malformed) };
    if !path.is_fresh(job.now) {
        return Err(Refusal::StaleEpic);
    }
    let tag = if job.verdict.to() == Slot::INTERNAL { path.last_hvf } else { path.penultimate_hvf };
    let mut authenticators = job.hop_keys().map(|key| key.full_mac_of(job.verdict.hop_input()));
    let is_right = authenticators.any(|key| path.hvf(&key, header.source, header.payload_len).ct_eq(&tag).into());
    is_right.then_some(()).ok_or(Refusal::BadEpicTag)
}
