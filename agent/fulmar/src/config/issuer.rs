//! From a router's files to what its AS can grant and sell.

use std::net::SocketAddr;

use anyhow::{Context, ensure};
use fulmar_hummingbird::selling::Site;
use fulmar_hummingbird::{Capacities, Standing};
use fulmar_router::topology::Owner;
use fulmar_wire::{Bandwidth, InterfaceId};

use super::Setup;
use crate::exit::OrBadInput;

impl Setup {
    /// What each link with a rate can protect, the siblings' included.
    pub fn capacities(&self) -> anyhow::Result<Capacities> {
        let guaranteed = self.guaranteed().or_bad_input()?;
        self.capacities_within(|id, rate, reservable| {
            rate.scaled(reservable).min(fulmar_glwp::Config::room(rate, guaranteed(id)))
        })
    }

    /// The same, with the limit that `limit` makes of each link's rate and reservable share.
    pub(super) fn capacities_within(
        &self,
        limit: impl Fn(InterfaceId, Bandwidth, f64) -> Bandwidth,
    ) -> anyhow::Result<Capacities> {
        let links = self.config.links.iter();
        let reservable = links.filter_map(|(&id, link)| Some((id, limit(id, link.rate?, link.reservable))));
        let standing = Standing::load(&self.config.general.config_dir).or_bad_input()?;
        Ok(reservable.collect::<Capacities>().with_routers(self.routers()).with_standing(standing))
    }

    /// The internal address of the router that has each interface.
    pub fn routers(&self) -> impl Iterator<Item = (InterfaceId, SocketAddr)> {
        self.view.interfaces.iter().map(|(&id, interface)| match interface.owner {
            Owner::Us { .. } => (id, self.view.internal),
            Owner::Sibling(sibling) => (id, sibling),
        })
    }

    /// The AS as its issuer sees it.
    pub fn site(&self) -> anyhow::Result<Site> {
        let config = self.config.issuer.clone().context("there is no [issuer]; add that table to sell bandwidth")?;
        for interface in config.prices.keys() {
            let rated = self.config.links.get(interface).is_some_and(|link| link.rate.is_some());
            ensure!(
                rated || interface.is_internal(),
                "issuer.prices.{interface}: that interface is not sold; set `rate` under [links.{interface}]",
            );
        }
        let site = Site {
            isd_as: self.topology.isd_as,
            config,
            capacities: self.capacities()?,
            encoding: self.config.hummingbird.bandwidth_encoding,
            schedule: self.schedule,
            config_dir: self.config.general.config_dir.clone(),
            state_dir: self.config.agent.state_dir.clone(),
            clock_offset: self.config.agent.clock_offset,
        };
        site.validate()?;
        Ok(site)
    }
}
