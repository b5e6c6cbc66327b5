//! The accounts and certificates with which a lab's market opens.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use fulmar_chain::{Account, Keystore};
use fulmar_keys::file::{Access, Existing, FileError, write_atomically};
use fulmar_keys::pki::{self, Authority};
use fulmar_wire::IsdAs;

use crate::plan::{self, Node, Plan};

const ADMIN: &str = "admin";

/// Why an account or a certificate could not be made.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum Error {
    #[error("cannot make an account")]
    Entropy(#[source] io::Error),
    #[error(transparent)]
    Keystore(#[from] fulmar_chain::Error),
    #[error(transparent)]
    File(#[from] FileError),
}

/// The account that may set roots, and the authority of each ISD.
pub(crate) struct Founders {
    admin: Account,
    authorities: BTreeMap<u16, Authority>,
}

impl Founders {
    pub fn mint(plan: &Plan) -> Result<Self, Error> {
        let mut authorities = BTreeMap::new();
        for core in plan.network().ases().iter().filter(|this| this.core) {
            authorities
                .entry(core.isd_as.isd())
                .or_insert_with(|| Authority::new(rand::random(), core.isd_as, pki::ALWAYS));
        }
        Ok(Self { admin: Account::generate().map_err(Error::Entropy)?, authorities })
    }

    pub fn admin_address(&self) -> String {
        self.admin.address().to_string()
    }

    /// Where [`Self::write_admin`] puts the configuration.
    pub fn admin_config(dir: &Path) -> PathBuf {
        dir.join(ADMIN).with_extension("toml")
    }

    /// Writes the administrator's keystore, and a configuration for the ledger at `url`.
    pub fn write_admin(&self, dir: &Path, url: &str) -> Result<(), Error> {
        write(&Self::admin_config(dir), &plan::chain_config(ADMIN, url).to_string())?;
        Ok(Keystore::add(&dir.join(plan::keystore_file(ADMIN)), &self.admin)?)
    }

    /// Writes each ISD's root certificate, and returns the files.
    pub fn write_roots(&self, dir: &Path) -> Result<Vec<PathBuf>, Error> {
        let root = |(isd, authority): (&u16, &Authority)| {
            let file = dir.join(plan::root_file(*isd));
            write(&file, &authority.root_pem()).map(|()| file)
        };
        self.authorities.iter().map(root).collect()
    }

    /// Writes an AS's certificate and key.
    pub fn certify(&self, isd_as: IsdAs, config_dir: &Path) -> Result<(), Error> {
        Ok(self.authorities[&isd_as.isd()].issue(isd_as, pki::ALWAYS).install(config_dir)?)
    }
}

/// Writes the keystore that a machine's configuration names, with a new account.
pub(crate) fn open(node: &Node, config_dir: &Path) -> Result<(), Error> {
    let account = Account::generate().map_err(Error::Entropy)?;
    Ok(Keystore::add(&config_dir.join(plan::keystore_file(node.name.as_str())), &account)?)
}

fn write(file: &Path, text: &str) -> Result<(), Error> {
    Ok(write_atomically(file, text.as_bytes(), Access::Public, Existing::Replace)?)
}
