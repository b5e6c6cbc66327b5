//! Telling a host behind a NAT how the router sees it.

use fulmar_wire::stun::BindingRequest;

use super::{Dispatch, Job, Purpose, Refusal, reply};

pub(super) fn answer(job: &Job<'_>) -> Result<Dispatch<'static>, Refusal> {
    let request = BindingRequest::parse(job.packet).map_err(|_| Refusal::BadStun)?;
    Ok(reply::dispatch(job, Purpose::Stun, request.response(job.verdict.source())))
}
