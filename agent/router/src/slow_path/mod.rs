//! Finishing what the pipeline hands over.
//!
//! [`Job::finish`] decides what to send, with no socket and no clock. [`SlowPath`] feeds it and does the sending.

mod authentication;
mod delivery;
mod epic;
mod flyover;
mod handler;
mod one_hop;
mod outcome;
mod profile;
mod reply;
mod scmp;
mod stun;

use fulmar_dataplane::{LinkId, Reason, Snapshot, Verdict};
use fulmar_wire::{HopKey, InterfaceId, IsdAs, UnixTime};

pub use authentication::{Authentication, Authenticator};
pub use handler::SlowPath;
pub use outcome::{Dispatch, Purpose, Refusal};
pub use profile::Profile;

/// A packet that the pipeline has handed over, and all that its fate depends on.
#[derive(Clone, Copy)]
pub struct Job<'a> {
    /// Why it was handed over.
    pub verdict: &'a Verdict,
    /// The SCION packet, as far as the pipeline has rewritten it.
    pub packet: &'a [u8],
    /// The pipeline's configuration.
    pub snapshot: &'a Snapshot,
    /// The rest of the router's.
    pub profile: &'a Profile,
    /// The wall time.
    pub now: UnixTime,
    /// A random number, which picks among a service's instances.
    pub lot: u32,
}

impl<'a> Job<'a> {
    /// Decides what to send where, or why to send nothing.
    pub fn finish(&self) -> Result<Dispatch<'a>, Refusal> {
        match self.verdict.reason() {
            Reason::ONE_HOP => one_hop::forward(self),
            Reason::SERVICE | Reason::SCMP_ERROR => epic::check(self).and_then(|()| delivery::deliver(self)),
            Reason::EPIC => epic::forward(self),
            Reason::INGRESS_ALERT => scmp::answer_traceroute(self, self.ingress()?),
            Reason::EGRESS_ALERT => scmp::answer_traceroute(self, self.verdict.egress()),
            Reason::STUN => stun::answer(self),
            _ => scmp::report_fault(self),
        }
    }

    fn isd_as(&self) -> IsdAs {
        self.snapshot.settings().isd_as
    }

    /// The interface that the packet arrived by; the internal one if a host or a sibling sent it.
    fn ingress(&self) -> Result<InterfaceId, Refusal> {
        match self.snapshot.link(self.verdict.from()).ok_or(Refusal::LinkRemoved)?.id {
            LinkId::External(interface) => Ok(interface),
            LinkId::Internal | LinkId::Sibling(_) => Ok(InterfaceId::INTERNAL),
        }
    }

    /// The hop key and, during a change of master key, the one before.
    fn hop_keys(&self) -> impl Iterator<Item = &'a HopKey> {
        let keys = &self.snapshot.settings().keys;
        std::iter::once(&keys.current.hop).chain(keys.previous.iter().map(|(previous, _)| &previous.hop))
    }
}
