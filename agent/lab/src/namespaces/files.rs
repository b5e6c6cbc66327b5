//! Fills a lab's directory with keys, configurations and paths.

use std::fs;
use std::path::Path;
use std::time::SystemTime;

use fulmar_hummingbird::Standing;
use fulmar_keys::MasterKeys;
use toml::toml;

use super::dpdk;
use super::error::{Doing, Error};
use super::inventory::Inventory;
use super::layout::Layout;
use crate::plan::{Plan, PlannedPath, ResIds, Sites, TRUST_FILE, overlay};

/// What a plan leaves to chance and to the clock.
pub(super) struct Files {
    keys: Vec<MasterKeys>,
    paths: Vec<PlannedPath>,
    sites: Sites,
}

impl Files {
    pub fn mint(plan: &Plan) -> Result<Self, Error> {
        let keys = plan.network().ases().iter().map(|_| MasterKeys::generate()).collect::<Result<Vec<_>, _>>()?;
        let hop_keys: Vec<_> = keys.iter().map(|keys| keys.master0.hop_key()).collect();
        Ok(Self {
            paths: plan.paths(&hop_keys, SystemTime::now().into())?,
            sites: plan.sites(&mut ResIds::default())?,
            keys,
        })
    }

    pub fn paths(&self) -> &[PlannedPath] {
        &self.paths
    }

    pub fn write(&self, plan: &Plan, inventory: &Inventory, layout: &Layout) -> Result<(), Error> {
        // First, since it is what lets `down` remove the rest.
        write(&layout.inventory(), &serde_json::to_string_pretty(inventory).doing("list the lab's nodes")?)?;
        [layout.namespaces(), layout.pins(), layout.paths()].iter().try_for_each(|dir| create_dir(dir))?;

        let ases = plan.network().ases();
        for (as_index, (this, keys)) in ases.iter().zip(&self.keys).enumerate() {
            let config_dir = layout.config_dir(&this.name);
            create_dir(&layout.state_dir(&this.name))?;
            keys.write(&config_dir)?;
            Standing::save(self.sites.standing(as_index), &config_dir)?;
            write(&config_dir.join("topology.json"), &format!("{:#}\n", plan.topology(as_index)))?;
        }
        for gateway in plan.network().gateways() {
            let file = layout.config_dir(&ases[gateway.as_index].name).join(TRUST_FILE);
            self.sites.trust_domain(gateway, &self.keys)?.save(&file)?;
        }
        for node in plan.nodes().iter().filter(|node| plan.has_config(node)) {
            let as_name = &ases[node.as_index].name;
            let has_agent = node.is_router || plan.gateway(node).is_some();
            let state_dir =
                if has_agent { layout.state_dir(as_name) } else { layout.host_state_dir(as_name, &node.name) };
            let dirs = [layout.pins(), state_dir, layout.runtime_dir(&node.name)];
            let [pin_dir, state_dir, runtime_dir] = dirs.map(|dir| dir.display().to_string());
            let site = toml! {
                xdp.pin_dir = pin_dir
                agent.state_dir = state_dir
                agent.runtime_dir = runtime_dir
            };
            create_dir(&layout.runtime_dir(&node.name))?;
            let mut config = dpdk::config(plan, node);
            overlay(&mut config, &plan.config(node, &self.sites, &site));
            let config = config.to_string();
            write(&layout.config(as_name, &node.name), &config)?;
            write(&layout.first_config(&node.name), &config)?;
        }
        Ok(self.paths.iter().try_for_each(|planned| planned.path.save(&layout.path_file(planned)))?)
    }
}

pub(super) fn create_dir(dir: &Path) -> Result<(), Error> {
    fs::create_dir_all(dir).doing(format_args!("create {}", dir.display()))
}

pub(super) fn write(file: &Path, text: &str) -> Result<(), Error> {
    fs::write(file, text).doing(format_args!("write {}", file.display()))
}
