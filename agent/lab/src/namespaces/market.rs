//! Opening a lab's market: accounts and certificates, then the ledger, coins and roots.

use std::path::{Path, PathBuf};

use super::error::Error;
use super::files::create_dir;
use super::layout::Layout;
use super::{Interrupt, Lab, MarketEntry};
use crate::accounts::{self, Founders};
use crate::plan::Plan;

/// What a market leaves to chance before anything is written.
pub(super) struct Opening {
    founders: Founders,
    pub entry: MarketEntry,
}

impl Opening {
    pub fn mint(plan: &Plan, layout: &Layout) -> Result<Option<Self>, Error> {
        let (Some(ledger), Some(url)) = (plan.ledger_node(), plan.ledger_url()) else { return Ok(None) };
        let founders = Founders::mint(plan)?;
        let entry = MarketEntry {
            ledger: ledger.name.clone(),
            url,
            admin: founders.admin_address(),
            config: Founders::admin_config(&layout.market()),
            issuers: plan.routers().filter(|router| plan.is_issuer(router)).map(|router| router.name.clone()).collect(),
        };
        Ok(Some(Self { founders, entry }))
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
        self.founders.write_admin(&dir, &self.entry.url)?;
        for node in plan.nodes() {
            accounts::open(node, &layout.config_dir(&ases[node.as_index].name))?;
        }
        for this in ases {
            self.founders.certify(this.isd_as, &layout.config_dir(&this.name))?;
        }
        Ok(self.founders.write_roots(&dir)?)
    }
}
