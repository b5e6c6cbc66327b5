//! The overlay role: a relay, and the adapters of its connector.

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::sync::Arc;

use anyhow::{Context, ensure};
use fulmar_spon::adapter::PeerStatus;
use fulmar_spon::relay::{Files, Relay};
use futures_util::future::LocalBoxFuture;
use serde_json::{Value, json};

use super::{Kind, Metric, Service};
use crate::config::Roles;
use crate::daemon::Instance;

pub const KIND: Kind = Kind { name: "overlay", is_on: |config| config.overlay.is_some(), check, start };

struct Role {
    relay: Relay,
    started_from: Files,
}

fn files(roles: &Roles) -> anyhow::Result<Files> {
    Ok(Files::read(roles.config.overlay.as_ref().context("there is no [overlay]")?, &roles.config.agent.state_dir)?)
}

fn check(roles: &Roles) -> anyhow::Result<()> {
    files(roles).map(drop)
}

fn start(roles: &Roles) -> anyhow::Result<Arc<dyn Service>> {
    let (agent, socket) = (&roles.config.agent, Instance::new(&roles.config)?.overlay_socket());
    (DirBuilder::new().recursive(true).mode(0o700).create(&agent.state_dir))
        .with_context(|| format!("cannot use {} (agent.state_dir)", agent.state_dir.display()))?;
    let started_from = files(roles)?;
    Ok(Arc::new(Role { relay: Relay::open(started_from.clone(), &socket, agent.clock_offset)?, started_from }))
}

impl Service for Role {
    fn run(self: Arc<Self>) -> LocalBoxFuture<'static, anyhow::Result<()>> {
        Box::pin(async move { match self.relay.run().await? {} })
    }

    fn status(&self) -> Value {
        json!(self.relay.status())
    }

    fn metrics(&self) -> Vec<Metric> {
        let status = self.relay.status();
        let own = status.links.iter().filter(|link| link.ends.contains(&status.name));
        let links = own.flat_map(|link| {
            let neighbour = link.ends.iter().filter(|&end| *end != status.name);
            neighbour.map(|end| (vec![("neighbour", end.clone())], link.weight.is_some().into()))
        });
        let peers = || status.peers.iter().map(|(name, peer)| (("peer", name.clone()), peer));
        let requests =
            peers().flat_map(|(name, &PeerStatus { sent, resent, unanswered, rejected, received, repeated, .. })| {
                let all = [
                    ("sent", sent),
                    ("resent", resent),
                    ("unanswered", unanswered),
                    ("rejected", rejected),
                    ("received", received),
                    ("repeated", repeated),
                ];
                all.map(|(outcome, count)| (vec![name.clone(), ("outcome", outcome.to_owned())], count))
            });
        let counts = &status.counts;
        let messages =
            [("originated", counts.originated), ("transmitted", counts.transmitted), ("delivered", counts.delivered)];
        vec![
            Metric::gauge("fulmar_overlay_topology_serial", "The serial of the topology in force.", status.serial),
            Metric::gauges("fulmar_overlay_link_up", "Whether both ends say that a link is up.", links),
            Metric::counters("fulmar_overlay_messages_total", "Messages of the overlay.", "step", messages),
            Metric::counters(
                "fulmar_overlay_refused_total",
                "Frames and connections without effect.",
                "reason",
                counts.refused.clone(),
            ),
            Metric::gauges(
                "fulmar_overlay_peer_session",
                "Whether the peer's adapter is reached.",
                peers().map(|(name, peer)| (vec![name], peer.session.into())),
            ),
            Metric::labelled_counters("fulmar_overlay_requests_total", "Connectors' requests.", requests),
        ]
    }

    fn reload(&self, roles: &Roles) -> anyhow::Result<()> {
        let files = files(roles)?;
        ensure!(files.is_like(&self.started_from), "a change of the relay's keys, addresses or peers takes a restart");
        self.relay.reload(files);
        Ok(())
    }
}
