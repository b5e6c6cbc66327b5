//! `fulmar backup`.

mod copier;
mod manifest;
pub mod restore;

use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::Context;
use fulmar_hummingbird::{Standing, Store};
use fulmar_wire::UnixTime;

use self::copier::Copier;
use self::manifest::{Grants, Manifest};
use crate::config::{Config, ConfigArg, Setup};
use crate::daemon::services::uses_chain;
use crate::exit::OrBadInput;
use crate::output;

/// What Fulmar reads in `general.config_dir`.
const ROUTER_FILES: [&str; 4] = ["topology.json", Standing::FILE, "keys", "crypto"];
/// What `fulmar key-server renew` and `init --join` need beside the configuration, which does not name them.
const KEY_SERVER_FILES: [&str; 3] = ["ca.pem", "ca.key", "keys"];

/// Copy the configuration, keys and state into a folder, also while the agent runs
#[derive(clap::Args)]
#[command(after_help = "The folder holds secret keys, unencrypted. `fulmar restore` puts the files back.

Example:
  fulmar backup --config router.toml /var/backups/fulmar-monday")]
pub struct Args {
    #[command(flatten)]
    agent: ConfigArg,
    /// The folder to make
    folder: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(Args { agent, folder, json }: Args) -> anyhow::Result<()> {
    let file = std::path::absolute(agent.config)?;
    let config = Config::load(&file)?;
    let router = config.has_router().then(|| Setup::load(&file)).transpose()?;
    (DirBuilder::new().mode(0o700).create(&folder))
        .with_context(|| format!("cannot make {folder:?}; name a new folder within one that exists"))
        .or_bad_input()?;
    let manifest = write(&folder, file, &config, router.as_ref()).inspect_err(|_| drop(fs::remove_dir_all(&folder)))?;
    for path in named_files(&config).iter().filter(|path| !path.exists()) {
        writeln!(io::stderr(), "warning: the configuration names {path:?}, which is missing and so not in the backup")?;
    }
    let files = Vec::from_iter(manifest.files().map(|(path, _)| path));
    if json {
        return output::json(&serde_json::json!({ "taken": manifest.taken.as_secs(), "files": files }));
    }
    Ok(writeln!(io::stdout(), "copied {} files into {folder:?}, secret keys among them", files.len())?)
}

fn write(folder: &Path, file: PathBuf, config: &Config, router: Option<&Setup>) -> anyhow::Result<Manifest> {
    let (state_dir, taken) = (&config.agent.state_dir, UnixTime::from(SystemTime::now()) + config.agent.clock_offset);
    let store = router.map(|router| Store::new(state_dir, router.topology.isd_as));
    let mut copier = Copier::new(folder, store.as_ref().map(Store::file))?;
    {
        // Grants, sales and changes of master key wait meanwhile, so that store, keys and journal agree.
        let in_use = store.as_ref().filter(|store| store.file().exists());
        let _lock = in_use.map(Store::lock).transpose()?;
        if let Some(store) = in_use {
            copier.add(store.file())?;
            copier.copy_databases()?;
        }
        sources(&file, config)?.iter().chain([&file]).try_for_each(|path| copier.add(path))?;
    }
    for store in &copier.foreign_stores {
        writeln!(io::stderr(), "warning: {store:?} is left out; back it up with the --config of a router of its AS")?;
    }
    let entries = copier.finish()?;
    let grants = router.zip(store).map(|(router, store)| {
        let reach_seconds = reach(router).as_secs().try_into()?;
        let (isd_as, held_until) = (router.topology.isd_as, store.held_until(taken)?);
        anyhow::Ok(Grants { isd_as, state_dir: state_dir.clone(), reach_seconds, held_until })
    });
    let manifest = Manifest { taken, config: file, grants: grants.transpose()?, entries };
    manifest.save(folder)?;
    Ok(manifest)
}

/// The journal comes first. An outcome leaves it only once a role's state has it, so one copy or the other has it too.
fn sources(file: &Path, config: &Config) -> anyhow::Result<Vec<PathBuf>> {
    let mut sources = Vec::new();
    if uses_chain(config) || config.chain.as_ref().is_some_and(|chain| chain.keystore.is_some()) {
        sources.extend([config.chain().journal_path()?, config.chain().keystore_path()?]);
    }
    if config.has_router() {
        sources.extend(ROUTER_FILES.map(|name| config.general.config_dir.join(name)));
    }
    if config.key_server.is_some() {
        sources.extend(KEY_SERVER_FILES.map(|name| file.with_file_name(name)));
    }
    sources.extend(named_files(config));
    sources.push(config.agent.state_dir.clone());
    Ok(sources)
}

/// What the configuration names and the agent only reads.
fn named_files(config: &Config) -> Vec<PathBuf> {
    let mut named = config.clone();
    (named.dpdk, named.recipient, named.agent.runtime_dir) = (None, None, None);
    named.xdp.next.clear();
    named.chain.iter_mut().for_each(|chain| chain.journal = None);
    (named.general.config_dir, named.xdp.pin_dir, named.agent.state_dir) = Default::default();
    named.paths_mut().filter(|path| !path.as_os_str().is_empty()).map(|path| path.clone()).collect()
}

fn reach(router: &Setup) -> Duration {
    let on_sale = router.config.issuer.as_ref().map(|issuer| issuer.horizon.saturating_add(issuer.lot));
    on_sale.unwrap_or_default().max(router.schedule.max_duration())
}
