//! What the key server needs from the rest of the configuration.

use anyhow::{Context, ensure};
use fulmar_keys::{MasterKeys, load_master_key};
use fulmar_piskes::server::{self, Policy};
use fulmar_router::topology::Topology;
use fulmar_wire::{IsdAs, MasterKey};

use super::Config;

impl Config {
    /// The `[key_server]` table.
    pub fn key_server(&self) -> anyhow::Result<&server::Config> {
        self.key_server.as_ref().context("[key_server] is missing; `fulmar key-server init` writes one")
    }

    /// The AS that the key server serves and its master key: those of `[keys]`, or else the router's.
    pub fn served_as(&self) -> anyhow::Result<(IsdAs, MasterKey)> {
        const MISSING: &str = "keys.master is missing; a key server needs its AS's master key";
        if let Some(keys) = &self.keys {
            return Ok((keys.isd_as.0, load_master_key(keys.master.as_ref().context(MISSING)?)?));
        }
        ensure!(self.has_router(), MISSING);
        let folder = &self.general.config_dir;
        Ok((Topology::load(&folder.join("topology.json"))?.isd_as, MasterKeys::load(folder)?.master0))
    }

    /// Validates `[key_server]` and reads the files that it names.
    pub fn key_server_policy(&self) -> anyhow::Result<Policy> {
        let (table, (isd_as, master)) = (self.key_server()?, self.served_as()?);
        Ok(Policy::load(table, isd_as, master, self.agent.clock_offset)?)
    }
}
