//! The paths that a purchase may take.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use fulmar_endhost::Path;
use fulmar_endhost::source::{Daemon, PathSource, TrustDomain};
use fulmar_hummingbird::buying::{Probed, probe};
use fulmar_wire::{IsdAs, UnixTime};

use super::Settings;
use crate::exit::OrBadInput;

/// How many paths are probed and quoted, the source's best first.
const MAX_PATHS: usize = 16;
const PROBE_TIME: Duration = Duration::from_secs(2);

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Paths (by default, those of the configuration's gateway)")]
pub struct Sources {
    /// A path file; repeat it to have the cheapest chosen
    #[arg(long = "path", value_name = "FILE", conflicts_with_all = ["network", "daemon"])]
    files: Vec<PathBuf>,
    /// A trust file, as `fulmar init` writes for a gateway
    #[arg(long, value_name = "FILE", conflicts_with = "daemon")]
    network: Option<PathBuf>,
    /// The SCION daemon of this host's AS
    #[arg(long, value_name = "HOST:PORT", requires = "from")]
    daemon: Option<String>,
    /// This host's AS, for --daemon
    #[arg(long, value_name = "ISD-AS", requires = "daemon")]
    from: Option<IsdAs>,
    /// Do not test that the paths carry Hummingbird packets
    #[arg(long)]
    no_probe: bool,
}

impl Sources {
    /// The paths to `to` that pass the probe; at least one.
    pub async fn find(&self, to: IsdAs, now: UnixTime, settings: &Settings) -> anyhow::Result<Vec<Path>> {
        let mut paths = if self.files.is_empty() {
            let mut source = self.source(settings).or_bad_input()?;
            tokio::task::spawn_blocking(move || source.paths(to, now)).await?.map_err(|error| anyhow!(error))?
        } else {
            self.load(to, now).or_bad_input()?
        };
        ensure!(!paths.is_empty(), "no path to {to} is known");
        paths.truncate(MAX_PATHS);
        if self.no_probe {
            return Ok(paths);
        }

        let verdicts = probe(&paths, settings.clock_offset, PROBE_TIME)
            .context("cannot send probes to the paths' first routers; from another host, give --no-probe")?;
        let mut carrying = Vec::new();
        for (path, verdict) in paths.into_iter().zip(verdicts) {
            match verdict {
                Probed::Carries => carrying.push(path),
                Probed::Silent(isd_as, interface) => eprintln!(
                    "fulmar: passing over {}: no answer to Hummingbird packets from interface {interface} of {isd_as}",
                    describe(&path)
                ),
            }
        }
        ensure!(
            !carrying.is_empty(),
            "no path to {to} carries Hummingbird packets, so nothing was bought; if a flood took the probes, give \
             --no-probe"
        );
        Ok(carrying)
    }

    fn load(&self, to: IsdAs, now: UnixTime) -> anyhow::Result<Vec<Path>> {
        ensure!(self.files.len() <= MAX_PATHS, "give at most {MAX_PATHS} path files");
        let load = |file: &PathBuf| {
            let (path, file) = (Path::load(file)?, file.display());
            ensure!(path.destination() == to, "{file} leads to {}, not to {to}", path.destination());
            ensure!(self.no_probe || now < path.expiry(), "{file} expired at {}; make it again", path.expiry());
            Ok(path)
        };
        self.files.iter().map(load).collect()
    }

    fn source(&self, settings: &Settings) -> anyhow::Result<Box<dyn PathSource>> {
        if let Some((daemon, from)) = self.daemon.as_ref().zip(self.from) {
            return Ok(Box::new(Daemon::new(daemon, from)));
        }
        let gateway = settings.gateway.as_ref();
        if let Some(file) = self.network.as_ref().or_else(|| gateway?.network.as_ref()) {
            return Ok(Box::new(TrustDomain::load(file)?));
        }
        match gateway.and_then(|gateway| Some((gateway.daemon.as_ref()?, gateway.listen.isd_as))) {
            Some((daemon, from)) => Ok(Box::new(Daemon::new(daemon, from))),
            None => bail!("say where paths come from: --path, --network, --daemon, or a --config with a [gateway]"),
        }
    }
}

/// A path's ASes and interfaces.
pub fn describe(path: &Path) -> String {
    Vec::from_iter(path.ases().iter().map(|hop| format!("{}#{}>{}", hop.isd_as, hop.ingress, hop.egress))).join(" ")
}
