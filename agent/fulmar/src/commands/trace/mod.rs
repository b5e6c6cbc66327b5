//! `fulmar trace`.

mod capture;
mod case;
mod verifier;

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;

use fulmar_dataplane::trace::{Build, Outcome};
use fulmar_dataplane::{Action, LinkId, Reason, Snapshot};
use fulmar_wire::{HeaderView, InterfaceId};
use serde::Serialize;

use crate::config::ConfigArg;

/// Show what a router would do with packets, and why, by running the real pipeline
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  fulmar trace --config br.toml --engine native ingress.pcap\n  \
    fulmar trace --engine xdp --jsonl < cases.jsonl\n  \
    fulmar trace --verifier\n\n\
    Nothing is attached or sent. Each packet meets the router at the time of its capture.")]
#[command(group(clap::ArgGroup::new("input").required(true).args(["capture", "jsonl", "verifier"])))]
pub struct Args {
    /// A pcap or pcapng file of Ethernet frames that arrived at the router
    capture: Option<PathBuf>,
    #[command(flatten)]
    config: ConfigArg,
    /// Which build of the pipeline to run
    #[arg(long, value_enum, default_value = "native")]
    engine: Engine,
    /// Read one case a line from standard input, each with a router of its own, and print a line for each
    #[arg(long)]
    jsonl: bool,
    /// Print a JSON object for each packet of the capture, or one with the verifier's figures and logs
    #[arg(long)]
    json: bool,
    /// Only load every BPF program, and print the instructions and the stack that the kernel's verifier counts
    #[arg(long)]
    verifier: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Engine {
    /// In the kernel, which needs root
    Xdp,
    /// In this process
    Native,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let build = match args.engine {
        Engine::Xdp => Build::Xdp,
        Engine::Native => Build::Native,
    };
    if let Some(path) = &args.capture {
        capture::trace(build, &args.config.config, path, args.json)
    } else if args.jsonl {
        case::trace_lines(build)
    } else {
        verifier::report(args.json)
    }
}

/// The host that a SCION packet is for, which a router that has seen traffic has a next hop to.
fn destination_host(packet: &[u8]) -> Option<IpAddr> {
    HeaderView::parse(packet).ok()?.0.destination.host.ip()
}

/// The answer for one packet.
#[serde_with::skip_serializing_none]
#[derive(Default, Serialize)]
struct Report {
    name: String,
    verdict: &'static str,
    to: Option<&'static str>,
    egress_interface: Option<InterfaceId>,
    host: Option<SocketAddr>,
    priority: Option<bool>,
    packet_out: Option<String>,
    scmp_type: Option<u8>,
    scmp_code: Option<u8>,
    scmp_pointer: Option<u16>,
    reason: &'static str,
    fast_path: bool,
}

impl Report {
    fn new(name: String, outcome: &Outcome, router: &Snapshot) -> Self {
        let (verdict, reason) = (&outcome.verdict, outcome.verdict.reason());
        let report =
            Self { name, reason: reason.name(), fast_path: verdict.action() != Action::Agent, ..Self::default() };
        if reason.is_forwarded() {
            let (to, host) = match router.link(verdict.to()).map(|link| link.id) {
                Some(LinkId::External(_)) => ("external", None),
                Some(LinkId::Sibling(_)) => ("sibling", None),
                _ => ("host", Some(verdict.host())),
            };
            let (egress_interface, priority) = (Some(verdict.egress()), Some(verdict.priority()));
            let packet_out = Some(hex::encode(outcome.packet()));
            return Self { verdict: "forward", to: Some(to), egress_interface, host, priority, packet_out, ..report };
        }
        if let Some(scmp) = verdict.scmp() {
            let (scmp_type, scmp_code, scmp_pointer) = (Some(scmp.kind), Some(scmp.code), Some(scmp.pointer));
            return Self { verdict: "scmp", scmp_type, scmp_code, scmp_pointer, ..report };
        }
        let verdict = match (reason, verdict.action()) {
            (Reason::INGRESS_ALERT, _) => "alert_ingress",
            (Reason::EGRESS_ALERT, _) => "alert_egress",
            (_, Action::Pass) => "pass",
            (_, Action::Agent) => "agent",
            _ => "drop",
        };
        Self { verdict, ..report }
    }
}
