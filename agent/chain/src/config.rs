//! The `[chain]` section of the configuration.

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use sui_sdk_types::Address;
use tonic::transport::Uri;

use crate::hummingbird::Deployment;
use crate::{Account, Client, Error, Keystore, Mist, Wallet, signet};

const MAX_TIMEOUT: Duration = Duration::from_secs(600);

/// Which chain to use, and as whom. The default is `fulmar ledger` on this machine, with `sui`'s own keystore.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// A full node's gRPC endpoint.
    pub url: String,
    /// PEM certificates to trust in place of the public roots.
    pub ca_file: Option<PathBuf>,
    /// The file of keys.
    pub keystore: Option<PathBuf>,
    /// Which of its keys to use, if it has several.
    pub address: Option<Address>,
    /// Where transactions are kept until their fate is known. All users of one account must share it.
    pub journal: Option<PathBuf>,
    /// The URL of the network's faucet.
    pub faucet: Option<String>,
    /// How long the node may take over one request.
    #[serde(with = "humantime_serde")]
    pub timeout: Duration,
    /// The most gas that one transaction may cost.
    pub max_gas: Mist,
    /// Where the Hummingbird package is.
    pub hummingbird: Deployment,
    /// Where the Signet package is.
    pub signet: signet::Deployment,
}

impl Default for Config {
    fn default() -> Self {
        Self::at("http://127.0.0.1:9000")
    }
}

impl Config {
    /// The defaults, with another node.
    pub fn at(url: impl Into<String>) -> Self {
        Self {
            url: url.into(),
            ca_file: None,
            keystore: None,
            address: None,
            journal: None,
            faucet: None,
            timeout: Duration::from_secs(10),
            max_gas: Mist(5 * Mist::PER_SUI),
            hummingbird: Deployment::default(),
            signet: signet::Deployment::default(),
        }
    }

    /// Checks the settings, without touching a file or the network.
    pub fn validate(&self) -> Result<(), Error> {
        let url = parse_url("chain.url", &self.url)?;
        self.faucet_url()?;
        let problem = if url.path() != "/" || url.query().is_some() {
            "chain.url has a path, which gRPC does not use; give only the scheme, host and port"
        } else if self.ca_file.is_some() && url.scheme_str() != Some("https") {
            "chain.ca_file is set, but chain.url is not encrypted; start it with https://"
        } else if self.timeout.is_zero() || self.timeout > MAX_TIMEOUT {
            "chain.timeout must be above zero and at most 10m"
        } else if self.max_gas.0 == 0 {
            "chain.max_gas must be above zero"
        } else {
            return Ok(());
        };
        Err(Error::Config(problem.into()))
    }

    /// The settings that name files.
    pub fn paths_mut(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        [&mut self.ca_file, &mut self.keystore, &mut self.journal].into_iter().flatten()
    }

    /// The keystore: by default the one that the `sui` program uses.
    pub fn keystore_path(&self) -> Result<PathBuf, Error> {
        self.keystore
            .clone()
            .or_else(|| Some(std::env::home_dir()?.join(".sui/sui_config/sui.keystore")))
            .ok_or_else(|| Error::Config("this user has no home folder; set chain.keystore".into()))
    }

    /// The journal: by default beside the keystore, so that whoever uses a key finds its lock.
    pub fn journal_path(&self) -> Result<PathBuf, Error> {
        let keystore = self.keystore_path()?;
        let beside = || keystore.canonicalize().unwrap_or(keystore).with_added_extension("journal");
        Ok(self.journal.clone().unwrap_or_else(beside))
    }

    /// The faucet. A node on this machine is taken to be its own.
    pub(crate) fn faucet_url(&self) -> Result<Option<Uri>, Error> {
        if let Some(faucet) = &self.faucet {
            return parse_url("chain.faucet", faucet).map(Some);
        }
        let url = parse_url("chain.url", &self.url)?;
        let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
        let local = host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
        Ok(local.then_some(url))
    }

    /// Reads the account's key.
    pub fn account(&self) -> Result<Account, Error> {
        Keystore::load(&self.keystore_path()?)?.account(self.address)
    }

    /// A client of the node. Call it within a Tokio runtime.
    pub fn client(&self) -> Result<Client, Error> {
        Client::new(self)
    }

    /// The account, ready to send. Call it within a Tokio runtime.
    pub fn wallet(&self) -> Result<Wallet, Error> {
        Ok(Wallet::new(self.client()?, self.account()?, &self.journal_path()?))
    }
}

/// The text is not repeated in an error, as it may hold a password.
pub(crate) fn parse_url(key: &str, text: &str) -> Result<Uri, Error> {
    let usable = |url: &Uri| {
        matches!(url.scheme_str(), Some("http" | "https"))
            && url.authority().is_some_and(|it| !it.host().is_empty() && !it.as_str().contains('@'))
    };
    text.trim().parse().ok().filter(usable).ok_or_else(|| {
        Error::Config(format!("{key} must be a URL without a user name, such as https://HOST or http://127.0.0.1:9000"))
    })
}
