//! From a router's files to the guarantees of its AS.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context, ensure};
use fulmar_dataplane::Shaping;
use fulmar_glwp::{Config, Link, Matrix, Site, Store, Surroundings};
use fulmar_keys::drkey::KeySource;
use fulmar_wire::{Bandwidth, InterfaceId, UnixTime};

use super::Setup;

/// The service keeps this far under the routers' allowance, whose clock is another.
const ALLOWANCE_USED: f64 = 0.9;

impl Setup {
    pub fn glwp(&self) -> anyhow::Result<&Config> {
        self.config.glwp.as_ref().context("there is no [glwp]")
    }

    pub fn glwp_store(&self) -> Store {
        Store::new(&self.config.agent.state_dir, self.topology.isd_as)
    }

    /// The matrix that the files ask for, once they are found to agree.
    pub fn matrix(&self) -> anyhow::Result<Matrix> {
        let config = self.glwp()?;
        config.validate()?;
        let ports = self.settings().policy.dispatched_ports;
        ensure!(
            config.listen.is_none_or(|listen| ports.contains(&listen.port())),
            "glwp.listen: routers deliver only to the dispatched_ports of topology.json; choose one of those"
        );
        let terms = |id| self.config.links.get(&id).and_then(|link| Some((link.rate?, link.reservable)));
        let interfaces = [InterfaceId::INTERNAL].into_iter().chain(self.view.interfaces.keys().copied());
        Ok(config.matrix(&interfaces.map(|id| (id, terms(id))).collect(), &self.routers().collect())?)
    }

    /// Until when reservations hold capacity that `matrix` needs.
    pub fn reserved_until(&self, matrix: &Matrix) -> anyhow::Result<UnixTime> {
        let (store, now) =
            (fulmar_hummingbird::Store::new(&self.config.agent.state_dir, self.topology.isd_as), self.now());
        let routers = self.routers().collect();
        let left = self.capacities_within(|id, rate, _| Config::room(rate, matrix.share(id, &routers)))?;
        Ok(store.read(now)?.exceeds_until(&left, now).unwrap_or_default())
    }

    /// What live guarantees may take of each link, which after a change of matrix is more than the files say.
    pub(super) fn guaranteed(&self) -> anyhow::Result<impl Fn(InterfaceId) -> Bandwidth> {
        let (agreed, now) = (self.config.glwp.as_ref().map(|_| self.glwp_store().agreed()).transpose()?, self.now());
        let routers = self.routers().collect();
        Ok(move |interface| agreed.as_ref().map(|it| it.schedule.share(interface, &routers, now)).unwrap_or_default())
    }

    /// The AS as its service sees it.
    pub fn glwp_site(&self, keys: Arc<dyn KeySource>) -> anyhow::Result<(Site, Surroundings)> {
        let (config, routers) = (self.glwp()?, BTreeMap::from_iter(self.routers()));
        let mut site = Site::new(&self.keys.master0, keys, config.lifetime);
        site.matrix = self.matrix()?;
        site.not_before = self.reserved_until(&site.matrix)?;
        for (&id, &service) in &config.neighbours {
            let rate = self.config.links.get(&id).and_then(|link| link.rate).unwrap_or_default();
            let (neighbour, allowance) =
                (self.view.interfaces[&id].neighbour, Shaping::allowance(rate).scaled(ALLOWANCE_USED));
            site.links.insert(id, Link { neighbour, service, router: routers[&id], allowance });
        }
        let (record, mut hop_keys) = (self.key_record(None, self.now())?, vec![self.keys.master0.hop_key()]);
        hop_keys.extend(record.activation(self.now()).map(|_| self.keys.master1.hop_key()));
        if let Some(changed) = record.activation(UnixTime::default()) {
            site.replaces(&self.keys.master1, UnixTime::from_secs(changed.into()));
        }
        Ok((site, Surroundings { hop_keys, routers, hosts: config.hosts.clone() }))
    }

    fn now(&self) -> UnixTime {
        UnixTime::from(SystemTime::now()) + self.config.agent.clock_offset
    }
}
