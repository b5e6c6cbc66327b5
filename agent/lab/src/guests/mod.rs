//! A plan for virtual machines: which there are, and the files that each of them needs.

mod machines;

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use fulmar_endhost::source::DomainError;
use fulmar_keys::file::{FileError, write_private};
use fulmar_keys::{KeyError, MasterKeys};

use crate::accounts::{self, Founders};
use crate::bundle::{self, Draft};
use crate::plan::{self, Plan, PlannedPath, ResIds};

pub use machines::Machines;

/// Why nothing was exported.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum Error {
    #[error("{} exists, and an export has new keys throughout: remove it, or choose another --out", .0.display())]
    Exists(PathBuf),
    #[error(transparent)]
    Plan(#[from] plan::Error),
    #[error("cannot mint a path")]
    Path(#[from] DomainError),
    #[error(transparent)]
    Bundle(#[from] bundle::Error),
    #[error(transparent)]
    Accounts(#[from] accounts::Error),
    #[error(transparent)]
    Key(#[from] KeyError),
    #[error(transparent)]
    File(#[from] FileError),
}

/// Drafts `out`, which must not exist, with a folder for each guest that is to become its `/etc/fulmar`. The keys and
/// accounts are new, and the paths last a day.
pub fn export(plan: &Plan, out: &Path) -> Result<Draft, Error> {
    if out.symlink_metadata().is_ok() {
        return Err(Error::Exists(out.into()));
    }
    let (ases, sites) = (plan.network().ases(), plan.sites(&mut ResIds::default())?);
    let keys = ases.iter().map(|_| MasterKeys::generate()).collect::<Result<Vec<_>, _>>()?;
    let hop_keys = Vec::from_iter(keys.iter().map(|keys| keys.master0.hop_key()));
    let paths = plan.paths(&hop_keys, SystemTime::now().into())?;

    let draft = Draft::begin(out)?;
    for node in plan.nodes() {
        let folder = draft.folder(node.name.as_str())?;
        if plan.has_config(node) {
            bundle::write_bundle(plan, &sites, &keys, node, &folder)?;
        }
        let folder = draft.folder(Path::new(node.name.as_str()).join("paths"))?;
        for PlannedPath { to, rank, path, .. } in paths.iter().filter(|path| path.from == ases[node.as_index].name) {
            path.save(&folder.join(format!("{to}_{rank}.json")))?;
        }
    }
    write_market(plan, &draft)?;
    Ok(draft)
}

fn write_market(plan: &Plan, draft: &Draft) -> Result<(), Error> {
    let (Some(ledger), Some(url)) = (plan.ledger_node(), plan.ledger_url()) else { return Ok(()) };
    let founders = Founders::mint(plan)?;
    for node in plan.nodes() {
        let (folder, home) = (draft.folder(node.name.as_str())?, &plan.network().ases()[node.as_index]);
        accounts::open(node, &folder)?;
        if home.routers[0] == node.name {
            founders.certify(home.isd_as, &folder)?;
        }
        let market = draft.folder(Path::new(node.name.as_str()).join("market"))?;
        founders.write_roots(&market)?;
        write_private(&market.join("ledger.env"), environment(&url, &founders).as_bytes())?;
        if node.name == ledger.name {
            founders.write_admin(&market, &url)?;
        }
    }
    Ok(())
}

/// How to start the ledger and where to find it, for a shell or for systemd.
fn environment(url: &str, founders: &Founders) -> String {
    format!("LEDGER_URL={url}\nLEDGER_PORT={}\nLEDGER_ADMIN={}\n", plan::LEDGER_PORT, founders.admin_address())
}
