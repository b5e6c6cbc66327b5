//! Opening a lab's market: accounts and certificates, then the ledger, coins and roots.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use fulmar_chain::{Account, Keystore};
use fulmar_keys::pki::{self, Authority};

use super::error::{Doing, Error};
use super::files::{create_dir, write};
use super::layout::Layout;
use super::{Interrupt, Lab, MarketEntry};
use crate::plan::{self, Plan};

const ADMIN: &str = "admin";

/// What a market leaves to chance before anything is written.
pub(super) struct Opening {
    admin: Account,
    /// One for each ISD.
    authorities: BTreeMap<u16, Authority>,
    pub entry: MarketEntry,
}

impl Opening {
    pub fn mint(plan: &Plan, layout: &Layout) -> Result<Option<Self>, Error> {
        let (Some(ledger), Some(url)) = (plan.ledger_node(), plan.ledger_url()) else { return Ok(None) };
        let mut authorities = BTreeMap::new();
        for core in plan.network().ases().iter().filter(|this| this.core) {
            authorities
                .entry(core.isd_as.isd())
                .or_insert_with(|| Authority::new(rand::random(), core.isd_as, pki::ALWAYS));
        }
        let admin = Account::generate().doing("make an account")?;
        let entry = MarketEntry {
            ledger: ledger.name.clone(),
            url,
            admin: admin.address().to_string(),
            config: layout.market().join(ADMIN).with_extension("toml"),
            issuers: plan.routers().filter(|router| plan.is_issuer(router)).map(|router| router.name.clone()).collect(),
        };
        Ok(Some(Self { admin, authorities, entry }))
    }

    /// Leaves the ledger running, every account funded and every ISD's root set. The issuers register by themselves.
    pub fn open(&self, lab: &Lab, plan: &Plan, fulmar: &Path, interrupt: &Interrupt) -> Result<(), Error> {
        let roots = self.write(plan, &lab.layout)?;
        lab.ledger()?.start(fulmar, interrupt)?;

        // Beside the ledger every account's URL leads to it, but for one that is at the end of a tunnel.
        let (host, url) = (lab.netns(self.entry.ledger.as_str()), self.entry.url.as_str());
        let run = |args: &[&str], config: &Path| {
            interrupt.check()?;
            host.run(fulmar, [args, &["--url", url, "--config", &config.to_string_lossy()]].concat()).map(drop)
        };
        let configs = lab.inventory.nodes.iter().filter_map(|node| node.config.as_ref());
        configs
            .chain([&self.entry.config])
            .try_for_each(|config| run(&["account", "fund", "--faucet", url], config))?;
        roots.iter().try_for_each(|root| run(&["roots", "set", &root.to_string_lossy()], &self.entry.config))
    }

    /// Returns the files of the roots.
    fn write(&self, plan: &Plan, layout: &Layout) -> Result<Vec<PathBuf>, Error> {
        let (dir, ases) = (layout.market(), plan.network().ases());
        create_dir(&dir)?;
        write(&self.entry.config, &plan::chain_config(ADMIN, &self.entry.url).to_string())?;
        Keystore::add(&dir.join(plan::keystore_file(ADMIN)), &self.admin)?;
        for node in plan.nodes() {
            let keystore = layout.config_dir(&ases[node.as_index].name).join(plan::keystore_file(node.name.as_str()));
            Keystore::add(&keystore, &Account::generate().doing("make an account")?)?;
        }
        for this in ases {
            let credentials = self.authorities[&this.isd_as.isd()].issue(this.isd_as, pki::ALWAYS);
            credentials.install(&layout.config_dir(&this.name))?;
        }
        let root = |(isd, authority): (&u16, &Authority)| {
            let file = dir.join(plan::root_file(*isd));
            write(&file, &authority.root_pem()).map(|()| file)
        };
        self.authorities.iter().map(root).collect()
    }
}
