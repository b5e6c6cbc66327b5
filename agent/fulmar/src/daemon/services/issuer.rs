//! The issuer role: it sells the bandwidth of this router's AS.

use std::sync::Arc;

use anyhow::{Context, ensure};
use fulmar_hummingbird::selling::{Seller, Shop, Site};
use futures_util::future::LocalBoxFuture;
use serde_json::Value;

use super::{Kind, Service};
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

    fn reload(&self, roles: &Roles) -> anyhow::Result<()> {
        ensure!(roles.config.chain() == self.chain, "[chain] has changed, which takes a restart");
        Ok(self.shop.reload(site(roles)?)?)
    }
}
