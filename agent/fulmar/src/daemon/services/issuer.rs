//! The issuer role: it sells the bandwidth of this router's AS.

use std::sync::Arc;

use anyhow::{Context, ensure};
use fulmar_hummingbird::selling::{Seller, Shop, Site};
use futures_util::future::LocalBoxFuture;
use serde_json::Value;

use super::{Kind, Metric, Service};
use crate::config::Roles;

pub const KIND: Kind = Kind { name: "issuer", is_on: |config| config.issuer.is_some(), check, start };

struct Issuer {
    shop: Arc<Shop>,
    chain: fulmar_chain::Config,
}

fn site(roles: &Roles) -> anyhow::Result<Site> {
    roles.router.as_ref().context("[issuer] belongs in the file of one of the AS's routers; set general.id")?.site()
}

/// The certificate's dates are left to the role, so that a router starts with an expired one.
fn check(roles: &Roles) -> anyhow::Result<()> {
    site(roles)?.identity()?;
    roles.config.chain().account()?;
    Ok(())
}

fn start(roles: &Roles) -> anyhow::Result<Arc<dyn Service>> {
    for (id, _) in roles.config.links.iter().filter(|(_, link)| link.rate.is_some() && !link.admission) {
        tracing::warn!("links.{id}.admission is off, so nothing protects what is sold there");
    }
    Ok(Arc::new(Issuer { shop: Shop::open(site(roles)?)?, chain: roles.config.chain() }))
}

impl Service for Issuer {
    fn run(self: Arc<Self>) -> LocalBoxFuture<'static, anyhow::Result<()>> {
        Box::pin(async move {
            match Seller::new(Arc::clone(&self.shop), self.chain.wallet()?, self.chain.hummingbird).run().await {}
        })
    }

    fn status(&self) -> Value {
        serde_json::json!(self.shop.status())
    }

    fn metrics(&self) -> Vec<Metric> {
        let it = self.shop.status();
        let requests = [("delivered", it.delivered), ("refused", it.refused)];
        let on_sale = it.on_sale.iter().map(|link| {
            let direction = if link.ingress { "ingress" } else { "egress" };
            (vec![("interface", link.interface.to_string()), ("direction", direction.into())], link.bandwidth_bps / 8)
        });
        let mut metrics = vec![
            Metric::gauge("fulmar_issuer_registered", "Whether its account speaks for the AS.", it.registered.into()),
            Metric::gauge("fulmar_issuer_trouble", "Whether something fails now.", it.last_error.is_some().into()),
            Metric::gauge(
                "fulmar_issuer_held",
                "Whether a restore keeps it from selling.",
                it.held_until.is_some().into(),
            ),
            Metric::gauge("fulmar_issuer_listings", "Its listings on the market.", it.listings as u64),
            Metric::gauges("fulmar_issuer_on_sale_bytes_per_second", "What is unsold for this second.", on_sale),
            Metric::counters("fulmar_issuer_requests_total", "Requests for reservations.", "outcome", requests),
        ];
        metrics.extend(it.certificate_expires.map(|end| {
            let help = "When the AS's registration on the chain ends.";
            Metric::gauge("fulmar_issuer_certificate_expiry_timestamp_seconds", help, end.as_secs())
        }));
        metrics
    }

    fn reload(&self, roles: &Roles) -> anyhow::Result<()> {
        ensure!(roles.config.chain() == self.chain, "[chain] has changed, which takes a restart");
        Ok(self.shop.reload(site(roles)?)?)
    }
}
