//! The key-server role: it exchanges DRKeys with other ASes, and gives this AS's hosts theirs.

use std::sync::{Arc, OnceLock};

use fulmar_piskes::server::KeyServer;
use futures_util::future::LocalBoxFuture;
use serde_json::Value;

use super::{Kind, Metric, Service};
use crate::config::Roles;

pub const KIND: Kind = Kind {
    name: "key_server",
    is_on: |config| config.key_server.is_some(),
    check: |roles| roles.config.key_server_policy().map(drop),
    start,
};

/// This process's key server, for the roles that start after it.
pub static RUNNING: OnceLock<Arc<KeyServer>> = OnceLock::new();

fn start(roles: &Roles) -> anyhow::Result<Arc<dyn Service>> {
    let server = KeyServer::open(roles.config.key_server_policy()?, &roles.config.agent.state_dir)?;
    RUNNING.get_or_init(|| Arc::clone(&server));
    Ok(server)
}

impl Service for KeyServer {
    fn run(self: Arc<Self>) -> LocalBoxFuture<'static, anyhow::Result<()>> {
        Box::pin(async move { match Self::run(self).await? {} })
    }

    fn status(&self) -> Value {
        serde_json::json!(Self::status(self))
    }

    fn metrics(&self) -> Vec<Metric> {
        let mut status = Self::status(self);
        // Zeros too: Prometheus sees no increase in a series that appears with its first count.
        for outcome in ["fetched", "unknown_as", "peer_unreachable", "peer_refused"] {
            status.fetches.entry(outcome).or_default();
        }
        vec![
            Metric::counters("fulmar_key_server_connections_total", "Connections.", "outcome", status.connections),
            Metric::counters("fulmar_key_server_requests_total", "Requests for keys.", "outcome", status.requests),
            Metric::counters("fulmar_key_server_fetches_total", "Fetches from other ASes.", "outcome", status.fetches),
            Metric::gauge("fulmar_key_server_keys", "Level-1 keys of other ASes that are held.", status.keys),
            Metric::gauge(
                "fulmar_key_server_certificate_expiry_timestamp_seconds",
                "When the key server's certificate ends.",
                status.certificate_expires,
            ),
        ]
    }

    fn reload(&self, roles: &Roles) -> anyhow::Result<()> {
        Ok(Self::reload(self, roles.config.key_server_policy()?)?)
    }
}
