//! Reloading, as SIGHUP asks for it without an answer and the control socket with one.

use std::io;
use std::path::Path;

use futures_util::future::OptionFuture;
use serde::{Deserialize, Serialize};
use tokio::io::AsyncWriteExt;
use tokio::net::UnixStream;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::mpsc;

use super::router::Router;
use super::services::{self, Services};
use super::{control, supervisor};
use crate::config::Config;

/// How many clients' requests may be queued. Further clients wait for room.
const QUEUE_LIMIT: usize = 16;
pub const GATEWAY_NOTE: &str = "the gateway is not reloaded; a change to its keys or its network file takes a restart";

/// What came of a reload.
#[derive(Serialize, Deserialize)]
pub struct Outcome {
    /// Why some roles go on with their old files.
    pub refusals: Vec<String>,
}

/// Those who ask for a reload.
pub(super) struct Requests {
    hangup: Signal,
    queue: mpsc::Sender<UnixStream>,
    clients: mpsc::Receiver<UnixStream>,
}

impl Requests {
    pub fn listen() -> io::Result<Self> {
        let (queue, clients) = mpsc::channel(QUEUE_LIMIT);
        Ok(Self { hangup: signal(SignalKind::hangup())?, queue, clients })
    }

    /// Where the control socket puts a client that has asked.
    pub fn queue(&self) -> mpsc::Sender<UnixStream> {
        self.queue.clone()
    }

    /// Waits for a request, and gives its client if it has one. It is safe to cancel.
    pub async fn next(&mut self) -> Option<UnixStream> {
        tokio::select! {
            _ = self.hangup.recv() => None,
            client = self.clients.recv() => client,
        }
    }
}

/// Has each role take up the file at `path`, which held `started` when the agent began.
pub(super) async fn run(
    client: Option<UnixStream>,
    (path, started): (&Path, &Config),
    router: Option<&mut Router>,
    services: &Services,
) {
    supervisor::reloading();
    if started.gateway.is_some() {
        tracing::warn!("{GATEWAY_NOTE}");
    }
    let mut refusals = Vec::from_iter(OptionFuture::from(router.map(Router::reload)).await.flatten());
    refusals.extend(services.reload(path));
    match Config::load(path) {
        Ok(config) => refusals.extend(beyond_reloading(started, &config)),
        Err(error) => refusals.push(format!("{error:#}")),
    }
    // Each role that reads a broken file has the same complaint.
    refusals.sort();
    refusals.dedup();
    services.running().note_reload(!refusals.is_empty());
    supervisor::ready();

    if let Some(mut client) = client {
        tokio::spawn(tokio::time::timeout(control::PATIENCE, async move {
            client.write_all(&serde_json::to_vec(&Outcome { refusals })?).await
        }));
    }
}

/// The changes that no running role can take up.
fn beyond_reloading(old: &Config, new: &Config) -> impl Iterator<Item = String> {
    let roles = |config| Vec::from_iter(services::configured(config).map(|kind| kind.name));
    let changes = [
        ("the set of roles", roles(old) != roles(new) || old.has_router() != new.has_router()),
        ("[gateway]", old.gateway != new.gateway),
        ("metrics.prometheus", old.metrics != new.metrics),
    ];
    let changed = changes.into_iter().filter(|&(_, has_changed)| has_changed);
    changed.map(|(what, _)| format!("{what} has changed, which takes a restart"))
}
