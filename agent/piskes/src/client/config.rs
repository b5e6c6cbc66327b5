//! The `[keys]` table.

use std::path::PathBuf;

use fulmar_keys::drkey::AsName;
use serde::{Deserialize, Serialize};

const MAX_SERVERS: usize = 16;

/// Where every role of a process gets its DRKeys.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KeysConfig {
    /// The AS that this machine is in.
    #[serde(rename = "as")]
    pub isd_as: AsName,
    /// The AS's master key, from which its own keys are derived here.
    pub master: Option<PathBuf>,
    /// The AS's key servers, each as `host:port`.
    #[serde(default)]
    pub servers: Vec<String>,
    /// The certificate that vouches for them.
    pub ca: Option<PathBuf>,
    /// This machine's certificate, if it was enrolled.
    pub certificate: Option<PathBuf>,
    /// That certificate's private key.
    pub key: Option<PathBuf>,
    /// Whether the key servers choose this host's address, as the one that others see.
    #[serde(default)]
    pub nat: bool,
    /// Upstream's control service, as `host:port`.
    pub control_service: Option<String>,
    /// Upstream's daemon, as `host:port`.
    pub daemon: Option<String>,
}

/// `[keys]` makes no sense.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ConfigError(String);

impl KeysConfig {
    /// The table of an AS, with no source yet.
    pub fn new(isd_as: AsName) -> Self {
        Self {
            isd_as,
            master: None,
            servers: Vec::new(),
            ca: None,
            certificate: None,
            key: None,
            nat: false,
            control_service: None,
            daemon: None,
        }
    }

    /// The files that it names.
    pub fn paths_mut(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        [&mut self.master, &mut self.ca, &mut self.certificate, &mut self.key].into_iter().flatten()
    }

    /// Whom it asks for keys.
    pub fn addresses(&self) -> impl Iterator<Item = &String> {
        self.servers.iter().chain(&self.control_service).chain(&self.daemon)
    }

    /// Checks all that needs no file.
    pub fn validate(&self) -> Result<(), ConfigError> {
        let has_servers = !self.servers.is_empty();
        let remotes = [has_servers, self.control_service.is_some(), self.daemon.is_some()];
        let remotes = remotes.into_iter().filter(|&named| named).count();
        let problem = if remotes == 0 && self.master.is_none() {
            "[keys] names no source; set master, servers, control_service or daemon".into()
        } else if remotes > 1 {
            "[keys] takes only one of servers, control_service and daemon".into()
        } else if self.servers.len() > MAX_SERVERS {
            format!("keys.servers has {} entries; the limit is {MAX_SERVERS}", self.servers.len())
        } else if has_servers && self.ca.is_none() {
            "keys.ca is missing; set it to a copy of the key server's ca.pem".into()
        } else if self.certificate.is_some() != self.key.is_some() {
            "keys.certificate and keys.key go together".into()
        } else if !has_servers && (self.ca.is_some() || self.key.is_some() || self.nat) {
            "keys.ca, keys.certificate, keys.key and keys.nat need keys.servers".into()
        } else if let Some(address) = self.addresses().find(|address| !is_host_and_port(address)) {
            format!("[keys] has the address {address:?}; write \"192.0.2.53:30260\" or \"[2001:db8::53]:30260\"")
        } else {
            return Ok(());
        };
        Err(ConfigError(problem))
    }
}

/// Whether this is a name or an address, and then a port.
pub fn is_host_and_port(address: &str) -> bool {
    let parsed = address.parse::<hyper::http::uri::Authority>();
    parsed.is_ok_and(|parsed| !parsed.host().is_empty() && parsed.port_u16() > Some(0) && !address.contains('@'))
}
