//! The agent's configuration, upstream's `topology.json`, and the network file that both can be made from.

use std::path::Path;
use std::sync::Once;

use fulmar_keys::MasterKeys;
use fulmar_lab::network::Network;
use fulmar_lab::plan::{Plan, ResIds};
use fulmar_router::topology::Topology;
use toml::Table;

use super::{examples, file, manual, scratch};
use crate::config::{Config, Roles, Setup};
use crate::keys::master;

/// Takes the place of the daemon's list of roles, whose checks would open whatever files a mutation names.
pub mod services {
    use fulmar_keys::drkey::AsName;

    use super::{Config, Roles};

    pub struct Kind {
        pub check: fn(&Roles) -> anyhow::Result<()>,
    }

    pub fn configured(config: &Config) -> impl Iterator<Item = Kind> {
        let Config { dns, glwp, guard, issuer, key_server, notifier, overlay, recipient, signer, witness, .. } = config;
        let first = [dns.is_some(), glwp.is_some(), guard.is_some(), issuer.is_some(), key_server.is_some()];
        let rest = [notifier.is_some(), overlay.is_some(), recipient.is_some(), signer.is_some(), witness.is_some()];
        [first, rest].concat().contains(&true).then_some(Kind { check }).into_iter()
    }

    fn check(Roles { config, .. }: &Roles) -> anyhow::Result<()> {
        let local = AsName(fulmar_wire::IsdAs(64496));
        config.dns.iter().try_for_each(|table| table.validate(local))?;
        config.glwp.iter().try_for_each(|table| table.validate())?;
        config.guard.iter().try_for_each(|table| table.validate())?;
        config.notifier.iter().try_for_each(|table| table.validate())?;
        config.overlay.iter().try_for_each(|table| table.validate())?;
        config.recipient.iter().try_for_each(|table| table.validate())?;
        config.signer.iter().try_for_each(|table| table.validate(local).map(drop))?;
        Ok(config.witness.iter().try_for_each(|table| table.schedule().map(drop))?)
    }
}

pub fn run(input: &[u8]) -> bool {
    let path = Path::new("/fulmar.toml");
    let Some(config) = str::from_utf8(input).ok().and_then(|text| Config::from_text(path, text).ok()) else {
        return false;
    };
    let roles = Roles { path: path.into(), config: config.clone(), router: None, gateway: None };
    let is_valid = services::configured(&config).all(|kind| (kind.check)(&roles).is_ok());
    if is_valid {
        serde_json::to_string(&config).expect("`fulmar check --json` shows it");
    }
    is_valid
}

pub fn plans() -> Vec<Plan> {
    examples("tests/networks", "toml").iter().map(|text| Plan::new(text.parse().unwrap())).collect()
}

/// The configuration of each machine.
fn configs(plan: &Plan) -> Option<Vec<Table>> {
    let sites = plan.sites(&mut ResIds::default()).ok()?;
    let nodes = plan.nodes().iter().filter(|node| plan.has_config(node));
    Some(nodes.map(|node| plan.config(node, &sites, &Table::new())).collect())
}

pub fn seeds() -> Vec<Vec<u8>> {
    let planned = plans().into_iter().flat_map(|plan| configs(&plan).unwrap());
    let routed = manual().into_iter().map(|block| [&b"general.id = 'br'\n"[..], &block].concat());
    planned.map(|table| table.to_string().into()).chain(manual()).chain(routed).collect()
}

pub fn topology(input: &[u8]) -> bool {
    static KEYS: Once = Once::new();
    KEYS.call_once(|| MasterKeys { master0: master(), master1: master() }.write(scratch()).unwrap());
    let Ok(topology) = Topology::load(&file("topology.json", input)) else { return false };
    let Some(id) = topology.router_ids().next() else { return false };
    let config = format!("general.id = {}", toml::Value::from(id));
    let Ok(setup) = Setup::load(&file("router.toml", config)) else { return false };
    assert!(setup.view.interfaces.keys().all(|&interface| topology.owner_of(interface).is_some()));
    assert_eq!(setup.links().iter().map(|link| link.interfaces.len()).sum::<usize>(), setup.view.interfaces.len());
    true
}

pub fn topology_seeds() -> Vec<Vec<u8>> {
    let all =
        |plan: Plan| Vec::from_iter((0..plan.network().ases().len()).map(|at| plan.topology(at).to_string().into()));
    plans().into_iter().flat_map(all).collect()
}

/// A network that is accepted can be planned, and its routers accept their topologies.
pub fn network(input: &[u8]) -> bool {
    let read = || str::from_utf8(input).ok()?.parse::<Network>().ok();
    let Some(network) = read() else { return false };
    let plans = [Some(Plan::new(network)), read().and_then(|network| Plan::real(network).ok())];
    for plan in plans.iter().flatten() {
        for router in plan.routers() {
            let topology = Topology::load(&file("topology.json", plan.topology(router.as_index).to_string()));
            topology.and_then(|topology| topology.router(router.name.as_str())).unwrap();
        }
        configs(plan);
    }
    true
}

pub fn network_seeds() -> Vec<Vec<u8>> {
    examples("tests/networks", "toml").into_iter().map(String::into_bytes).chain(manual()).collect()
}
