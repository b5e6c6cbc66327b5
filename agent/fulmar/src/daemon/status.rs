//! What `fulmar status` reports.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use fulmar_dataplane::driver::Errors;
use fulmar_dataplane::engine::{afxdp, dpdk};
use fulmar_dataplane::xdp::{Mode, XdpError};
use fulmar_dataplane::{Counters, Link, LinkId, Reason, SizeClass, Slot};
use fulmar_router::bfd;
use fulmar_wire::{Bandwidth, InterfaceId, IsdAs};
use serde::{Deserialize, Serialize};

use super::Engine;
use super::observed::{Observed, Reloads};
use super::upgrade::Agent;

/// The status of each role that runs.
#[derive(Serialize, Deserialize)]
pub struct Report {
    pub agent: Option<Agent>,
    /// Whether any role refused the latest reload.
    #[serde(default)]
    pub reload_refused: bool,
    #[serde(flatten)]
    pub router: Option<Status>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gateway: Option<fulmar_gateway::Status>,
    #[serde(flatten)]
    pub services: BTreeMap<String, serde_json::Value>,
}

#[derive(Serialize, Deserialize)]
pub struct Status {
    pub id: String,
    pub isd_as: IsdAs,
    pub engine: Engine,
    pub devices: Vec<DeviceStatus>,
    /// What keeps the router from following a change of its devices, if anything.
    pub trouble: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub afxdp: Option<afxdp::Status>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dpdk: Option<dpdk::Status>,
    pub links: Vec<LinkStatus>,
    /// Of all packets, also those that arrived on no link.
    pub reasons: Reasons,
    /// Packets that were admitted and that the kernel then refused to send.
    pub send_errors: u64,
    /// What became of the packets that the pipeline handed over.
    pub slow_path: Reasons,
    pub reloads: Reloads,
}

/// A device that runs the XDP program.
#[derive(Serialize, Deserialize)]
pub struct DeviceStatus {
    pub name: String,
    pub mode: Mode,
    /// The id of the program that runs behind the router by `xdp.next`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next: Option<u32>,
    #[serde(default)]
    pub errors: Errors,
}

/// The reasons that have counted a packet.
pub type Reasons = BTreeMap<String, u64>;

#[derive(Serialize, Deserialize)]
pub struct LinkStatus {
    /// 0 unless the link is external.
    pub interface: InterfaceId,
    pub kind: LinkKind,
    pub local: SocketAddr,
    pub remote: Option<SocketAddr>,
    /// Present if the link has admission.
    pub rate: Option<Bandwidth>,
    pub up: bool,
    pub bfd: Option<bfd::State>,
    /// Since this agent started.
    pub bfd_changes: u64,
    /// Whether XDP has the link's next hop.
    pub resolved: bool,
    pub received: u64,
    /// Packets for the agent that were over the link's limit or found their queue full.
    pub shed: u64,
    pub sent: Sent,
    pub reasons: Reasons,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LinkKind {
    Internal,
    External,
    Sibling,
}

#[derive(Serialize, Deserialize)]
pub struct Sent {
    pub priority: u64,
    pub best_effort: u64,
    pub demoted: u64,
    pub refused: u64,
    pub relayed: u64,
    pub bytes: u64,
    /// Frames of the kernel's own, which are not in the counts above.
    pub kernel: u64,
    pub kernel_refused: u64,
}

impl Status {
    pub(super) fn new(router: &Observed) -> Result<Self, XdpError> {
        let (snapshot, sessions) = (router.tables.snapshot(), router.bfd.reports());
        let mut links = Vec::new();
        let mut reasons = reasons(&router.tables.counters(Slot::NONE)?);
        for (slot, link) in snapshot.links() {
            let link = LinkStatus::new(link, &router.tables.counters(slot)?, sessions.get(&link.id));
            link.reasons.iter().for_each(|(reason, count)| *reasons.entry(reason.clone()).or_default() += count);
            links.push(link);
        }
        let outcomes = router.slow_path.outcomes().into_iter().filter(|&(_, count)| count > 0);
        Ok(Self {
            id: router.setup.load().config.general.id.clone(),
            isd_as: snapshot.settings().isd_as,
            engine: router.engine,
            devices: router.devices(),
            trouble: router.attached.load().trouble.clone(),
            afxdp: None,
            dpdk: None,
            links,
            reasons,
            slow_path: outcomes.map(|(outcome, count)| (outcome.to_owned(), count)).collect(),
            send_errors: router.workers.send_errors(),
            reloads: router.reloads().clone(),
        })
    }
}

fn reasons(counters: &Counters) -> Reasons {
    Reason::all().map(|reason| (reason.to_string(), counters.reason(reason))).filter(|&(_, count)| count > 0).collect()
}

impl LinkStatus {
    fn new(link: &Link, counters: &Counters, session: Option<&bfd::Report>) -> Self {
        let (kind, interface) = match link.id {
            LinkId::Internal => (LinkKind::Internal, InterfaceId::INTERNAL),
            LinkId::External(interface) => (LinkKind::External, interface),
            LinkId::Sibling(_) => (LinkKind::Sibling, InterfaceId::INTERNAL),
        };
        let sent = counters.sent_in_all();
        Self {
            interface,
            kind,
            local: link.local,
            remote: link.remote,
            rate: link.shaping.map(|shaping| shaping.rate),
            up: link.up,
            bfd: session.map(|session| session.state),
            bfd_changes: session.map_or(0, |session| session.changes),
            resolved: link.remote.is_none() || link.next_hop.is_some() || (link.up && link.ports().is_empty()),
            received: SizeClass::all().map(|class| counters.received(class).packets).sum(),
            shed: SizeClass::all().map(|class| counters.shed(class)).sum(),
            sent: Sent {
                priority: counters.priority(),
                best_effort: sent.packets.saturating_sub(counters.priority()),
                demoted: counters.demoted(),
                refused: counters.refused(),
                relayed: counters.relayed(),
                bytes: sent.bytes,
                kernel: counters.kernel().packets,
                kernel_refused: counters.kernel_refused(),
            },
            reasons: reasons(counters),
        }
    }
}
