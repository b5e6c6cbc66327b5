//! Where the roles of a configuration get their DRKeys.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use anyhow::{Context, ensure};
use fulmar_keys::drkey::{KeySource, Master};
use fulmar_keys::file::read_bytes;
use fulmar_piskes::client::{self, KeysConfig};
use fulmar_wire::ClockOffset;
use sha2::{Digest, Sha256};

use super::{Config, Roles, SIZE_LIMIT, Setup};

/// All that a source was opened from, with a hash of each file.
type Origin = (KeysConfig, PathBuf, ClockOffset, Vec<Option<[u8; 32]>>);

/// The sources in use, so that roles share one cache and a reload that changes nothing keeps it.
static OPEN: Mutex<Vec<(Origin, Weak<dyn KeySource>)>> = Mutex::new(Vec::new());

impl Roles {
    /// The source that `[keys]` describes, or else the router's master key.
    pub fn drkeys(&self) -> anyhow::Result<Arc<dyn KeySource>> {
        source(&self.config, self.router.as_ref())
    }
}

pub(super) fn source(config: &Config, router: Option<&Setup>) -> anyhow::Result<Arc<dyn KeySource>> {
    let Some(keys) = &config.keys else {
        let router = router.context("[keys] is missing; `fulmar key-server enrol` writes one, as keys.toml")?;
        return Ok(Arc::new(Master::new(router.topology.isd_as, router.keys.master0.clone())));
    };
    if let Some(isd_as) = router.map(|router| router.topology.isd_as) {
        ensure!(keys.isd_as.0 == isd_as, "keys.as is {}, but topology.json is of {isd_as}", keys.isd_as);
    }
    let hash = |path: &mut PathBuf| read_bytes(path, SIZE_LIMIT).ok().map(|content| Sha256::digest(content).into());
    let hashes = keys.clone().paths_mut().map(hash).collect();
    let origin = (keys.clone(), config.agent.state_dir.clone(), config.agent.clock_offset, hashes);

    let mut open = OPEN.lock().unwrap_or_else(PoisonError::into_inner);
    open.retain(|(_, source)| source.strong_count() > 0);
    if let Some(source) = open.iter().filter(|(other, _)| *other == origin).find_map(|(_, source)| source.upgrade()) {
        return Ok(source);
    }
    let source = client::open(keys, Some(&config.agent.state_dir), config.agent.clock_offset)?;
    open.push((origin, Arc::downgrade(&source)));
    Ok(source)
}
