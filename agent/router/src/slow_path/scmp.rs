//! The router's own SCMP messages: errors, and answers to traceroute.

use fulmar_dataplane::Scmp;
use fulmar_wire::scmp::{EXTERNAL_INTERFACE_DOWN, INTERNAL_CONNECTIVITY_DOWN, Message, Problem, Traceroute};
use fulmar_wire::{InterfaceId, Packet, Protocol};

use super::{Dispatch, Job, Purpose, Refusal, flyover, reply};

/// Tells the source what the pipeline found wrong.
pub(super) fn report_fault(job: &Job<'_>) -> Result<Dispatch<'static>, Refusal> {
    let Scmp { kind, code, pointer } = job.verdict.scmp().ok_or(Refusal::Malformed)?;
    let (isd_as, egress) = (job.isd_as(), job.verdict.egress());
    let problem = match kind {
        EXTERNAL_INTERFACE_DOWN => Problem::ExternalInterfaceDown { isd_as, interface: egress },
        INTERNAL_CONNECTIVITY_DOWN => Problem::InternalConnectivityDown { isd_as, ingress: job.ingress()?, egress },
        _ => Problem::Parameter { code, pointer },
    };
    match flyover::as_it_arrived(job) {
        Some(packet) => report(&Job { packet: &packet, ..*job }, problem),
        None => report(job, problem),
    }
}

/// Tells the source of a problem, quoting its packet.
pub(super) fn report(job: &Job<'_>, problem: Problem) -> Result<Dispatch<'static>, Refusal> {
    let offender = Packet::parse_partial(job.packet)?;
    if !offender.may_earn_error() {
        return Err(Refusal::ErrorForError);
    }
    let header = reply::header(job, &offender.header)?;
    let signer = job.profile.authenticator.signer(header.destination, job.now);
    let packet = header.build_scmp(&Message::Error(problem, job.packet), signer.as_ref())?;
    Ok(reply::dispatch(job, Purpose::Error, packet))
}

/// Answers the packet that set off the router alert of `interface`. The answer is signed if the request is.
pub(super) fn answer_traceroute(job: &Job<'_>, interface: InterfaceId) -> Result<Dispatch<'static>, Refusal> {
    let request = Packet::parse(job.packet)?;
    let (Protocol::SCMP, Ok(Message::TracerouteRequest(probe))) =
        (request.protocol, Message::parse(request.upper_layer))
    else {
        return Err(Refusal::NotTraceroute);
    };
    let header = reply::header(job, &request.header)?;
    let authenticator = &job.profile.authenticator;
    let signed = authenticator.verifies(&request, job.now);
    let signer = signed.then(|| authenticator.signer(header.destination, job.now)).flatten();
    let answer = Message::TracerouteReply(Traceroute { isd_as: job.isd_as(), interface, ..probe });
    Ok(reply::dispatch(job, Purpose::Traceroute, header.build_scmp(&answer, signer.as_ref())?))
}
