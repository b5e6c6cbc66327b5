//! Where a lab keeps things. Nothing of it lies outside its directory.

use std::path::{self, Path, PathBuf};

use super::error::{Doing, Error};
use crate::network::Name;
use crate::plan::PlannedPath;

/// A socket's path has 107 bytes at most, and each router's lies two levels down.
pub(super) const MAX_DIR_BYTES: usize = 64;

/// The directory of a lab, which need not exist.
#[derive(Debug)]
pub(super) struct Layout(PathBuf);

impl Layout {
    pub fn new(dir: &Path) -> Result<Self, Error> {
        let dir = path::absolute(dir).doing(format_args!("resolve {}", dir.display()))?;
        // The routers' TOML names the directory, and TOML is UTF-8.
        match dir.to_str() {
            Some(text) if text.len() <= MAX_DIR_BYTES => Ok(Self(dir)),
            _ => Err(Error::UnusableDir(dir)),
        }
    }

    pub fn root(&self) -> &Path {
        &self.0
    }

    /// The list of nodes and paths, which also marks the directory as a lab's.
    pub fn inventory(&self) -> PathBuf {
        self.0.join("fulmar-lab.json")
    }

    /// One mount point for each namespace.
    pub fn namespaces(&self) -> PathBuf {
        self.0.join("ns")
    }

    /// The lab's own bpffs. Unmounting it drops every pin.
    pub fn pins(&self) -> PathBuf {
        self.0.join("bpf")
    }

    /// Upstream's `config_dir`, with the configuration of each of the AS's routers.
    pub fn config_dir(&self, as_name: &Name) -> PathBuf {
        self.0.join("as").join(as_name.as_str())
    }

    pub fn config(&self, as_name: &Name, router: &Name) -> PathBuf {
        self.config_dir(as_name).join(format!("{router}.toml"))
    }

    /// Shared by an AS's routers, because its reservations come from one store.
    pub fn state_dir(&self, as_name: &Name) -> PathBuf {
        self.config_dir(as_name).join("state")
    }

    /// What a host that is no gateway keeps of its purchases.
    pub fn host_state_dir(&self, as_name: &Name, host: &Name) -> PathBuf {
        self.config_dir(as_name).join(format!("{host}.state"))
    }

    /// The ledger's files, its administrator's, and the ISDs' root certificates.
    pub fn market(&self) -> PathBuf {
        self.0.join("market")
    }

    pub fn runtime_dir(&self, router: &Name) -> PathBuf {
        self.0.join("run").join(router.as_str())
    }

    /// The configuration that a router was built with. It leads to the agent even while an edit has broken the real one.
    pub fn first_config(&self, router: &Name) -> PathBuf {
        self.runtime_dir(router).with_extension("toml")
    }

    pub fn pid_file(&self, router: &Name) -> PathBuf {
        self.runtime_dir(router).with_extension("pid")
    }

    pub fn log(&self, router: &Name) -> PathBuf {
        self.runtime_dir(router).with_extension("log")
    }

    pub fn paths(&self) -> PathBuf {
        self.0.join("paths")
    }

    pub fn path_file(&self, PlannedPath { from, to, rank, .. }: &PlannedPath) -> PathBuf {
        self.paths().join(format!("{from}_{to}_{rank}.json"))
    }
}
