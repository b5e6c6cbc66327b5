//! The slow path on the agent's packet threads.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use arc_swap::ArcSwap;
use fulmar_dataplane::worker::{Handler, Outlet};
use fulmar_dataplane::{Pipeline, Reason, Slot, TrafficClass, TrafficType, Verdict};
use fulmar_wire::{Header, HeaderView, WireError};

use super::{Job, Profile, Purpose, Refusal, reply};
use crate::bfd::Sessions;
use crate::next_hops::WantedHosts;

/// How much of a link's rate of errors may be sent at once; the same as in the pipeline.
const ERROR_BURST: Duration = Duration::from_millis(100);

/// The agent's side of the pipeline's queues.
pub struct SlowPath {
    hosts: Arc<WantedHosts>,
    bfd: Arc<Sessions>,
    profile: ArcSwap<Profile>,
    outcomes: BTreeMap<&'static str, AtomicU64>,
    /// For each link, the monotonic time up to which its rate of "no such service" errors is spent.
    service_errors: Mutex<BTreeMap<Slot, Duration>>,
}

impl SlowPath {
    /// A slow path that reports missing next hops to `hosts`, and passes BFD on to `bfd`.
    pub fn new(hosts: Arc<WantedHosts>, bfd: Arc<Sessions>, profile: Profile) -> Self {
        let outcomes = Purpose::NAMES.iter().chain(Refusal::NAMES).map(|&name| (name, AtomicU64::new(0))).collect();
        Self { hosts, bfd, profile: ArcSwap::from_pointee(profile), outcomes, service_errors: Mutex::default() }
    }

    /// Uses another profile from the next packet on.
    pub fn set_profile(&self, profile: Profile) {
        self.profile.store(Arc::new(profile));
    }

    /// How many packets have ended in each [`Purpose`] and [`Refusal`], by name. BFD's are not among them.
    pub fn outcomes(&self) -> BTreeMap<&'static str, u64> {
        self.outcomes.iter().map(|(&name, count)| (name, count.load(Relaxed))).collect()
    }

    /// Sends what `build` makes under the header of an answer to `packet`, if the link that it came by admits that.
    pub fn reply(
        &self,
        verdict: &Verdict,
        packet: &[u8],
        outlet: &mut Outlet,
        build: impl FnOnce(&Header) -> Result<Vec<u8>, WireError>,
    ) -> Result<(), Refusal> {
        let (pipeline, profile) = (outlet.pipeline(), self.profile.load());
        let job =
            Job { verdict, packet, snapshot: pipeline.snapshot(), profile: &profile, now: pipeline.wall(), lot: 0 };
        let answer = build(&reply::header(&job, &HeaderView::parse(packet)?.0)?)?;
        let sent = outlet.send(verdict.from(), verdict.source(), &answer, TrafficClass::Reply, TrafficType::Other);
        sent.then_some(()).ok_or(Refusal::NotSent)
    }

    fn finish(&self, verdict: &Verdict, packet: &[u8], outlet: &mut Outlet) -> Result<Purpose, Refusal> {
        let (snapshot, profile) = (Arc::clone(outlet.pipeline().snapshot()), self.profile.load());
        let (now, lot) = (outlet.pipeline().wall(), rand::random());
        let dispatch = Job { verdict, packet, snapshot: &snapshot, profile: &profile, now, lot }.finish()?;
        // The pipeline limits every other answer, but cannot know that a service has no instance.
        if (verdict.reason(), dispatch.purpose) == (Reason::SERVICE, Purpose::Error) {
            self.admit_service_error(dispatch.link, outlet.pipeline())?;
        }
        let sent = outlet.send(dispatch.link, dispatch.host, &dispatch.packet, dispatch.class(), dispatch.kind);
        sent.then_some(dispatch.purpose).ok_or(Refusal::NotSent)
    }

    fn admit_service_error(&self, link: Slot, pipeline: &Pipeline) -> Result<(), Refusal> {
        let cost = Duration::from_secs(1) / pipeline.snapshot().settings().policy.replies_per_second.max(1);
        let mut links = self.service_errors.lock().unwrap_or_else(PoisonError::into_inner);
        let spent = links.entry(link).or_default();
        if *spent > pipeline.now() + ERROR_BURST {
            return Err(Refusal::RateLimited);
        }
        *spent = pipeline.now().max(*spent) + cost;
        Ok(())
    }
}

impl Handler for SlowPath {
    fn handle(&self, verdict: &Verdict, packet: &[u8], outlet: &mut Outlet) {
        if verdict.reason() == Reason::BFD {
            return self.bfd.receive(verdict, packet, outlet);
        }
        let outcome = self.finish(verdict, packet, outlet).map_or_else(Refusal::name, Purpose::name);
        self.outcomes[outcome].fetch_add(1, Relaxed);
    }

    fn missed_host(&self, host: SocketAddr) {
        self.hosts.want(host.ip());
    }

    fn tick(&self, outlet: &mut Outlet) -> Duration {
        self.bfd.tick(outlet)
    }
}
