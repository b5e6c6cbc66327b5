//! `fulmar init`.

mod router;

use std::env;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, anyhow};
use fulmar_lab::bundle::{self, Bundle, Bundles};
use fulmar_lab::network::Network;
use fulmar_lab::plan::{Plan, Reserved};

use crate::exit::OrBadInput;
use crate::output;

const EXAMPLES: &str = "\
Examples:
  fulmar init network.toml --out bundles
  fulmar init --router --isd-as 1-ff00:0:111 --internal 10.0.0.1 --out /etc/fulmar \\
      --link interface=1,type=parent,isd_as=1-ff00:0:110,local=192.0.2.2,remote=192.0.2.1,rate=100mbit";

/// Write the configuration and keys for each machine of a network file, or for one router
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The network file
    #[arg(required_unless_present = "router", conflicts_with = "Flags")]
    network: Option<PathBuf>,
    /// The folder to write to; the keys of an earlier run into it are kept
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Print what was written as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten, next_help_heading = "One router")]
    flags: Option<router::Flags>,
}

pub fn run(Args { network, out, json, flags }: Args) -> anyhow::Result<()> {
    let Some(file) = network else { return router::run(&flags.context("name a network file")?, &out, json) };
    let in_file = || format!("network file {}", file.display());
    let plan = Plan::real(Network::load(&file).or_bad_input()?).with_context(in_file).or_bad_input()?;
    let drafts = match Bundles::draft(&plan, &out) {
        Err(bundle::Error::Plan(error)) => Err(error).with_context(in_file).or_bad_input()?,
        Err(error @ bundle::Error::InTheWay(_)) => Err(error).or_bad_input()?,
        outcome => outcome?,
    };
    for (host, config) in drafts.configs() {
        check(&config, &format!("{}: the settings or rules for {host} are wrong", in_file()))?;
    }
    let (bundles, reserved) = drafts.commit()?;
    if plan.network().market().is_some() {
        eprintln!(
            "The bundles leave out [market] and any [glwp], which only a lab uses. For real machines, see \
             two-sites-buying.md and glwp.md in the manual."
        );
    }
    if json {
        output::json(&serde_json::json!({"bundles": bundles, "reservations": reserved}))
    } else {
        Ok(print(&bundles, &reserved)?)
    }
}

/// Has `fulmar check` judge a draft, so that what is refused here is exactly what its machine would refuse.
pub(super) fn check(config: &Path, verdict: &str) -> anyhow::Result<()> {
    let outcome = Command::new(env::current_exe()?).args(["check", "--config"]).arg(config).output()?;
    if outcome.status.success() {
        return Ok(());
    }
    // The draft will be gone by the time anyone reads this.
    let folder = std::path::absolute(config)?.with_file_name("");
    let cause = String::from_utf8_lossy(&outcome.stderr).replace(&*folder.to_string_lossy(), "");
    Err(anyhow!("{verdict}: {}", cause.trim().trim_start_matches("fulmar: "))).or_bad_input()
}

fn print(bundles: &[Bundle], reserved: &[Reserved]) -> io::Result<()> {
    let rows = bundles.iter().map(|bundle| {
        let roles = [bundle.router.then_some("router"), bundle.gateway.then_some("gateway")];
        let roles = Vec::from_iter(roles.into_iter().flatten()).join(", ");
        let state = if bundle.changed { "to be copied" } else { "unchanged" };
        [bundle.host.to_string(), roles, bundle.path.display().to_string(), state.into()]
    });
    output::table(["HOST", "ROLES", "BUNDLE", "STATE"], rows)?;
    if !reserved.is_empty() {
        writeln!(io::stdout())?;
        let rows = reserved.iter().map(|Reserved { from, to, res_id, bandwidth, packet_size, on_the_wire, routes }| {
            let carries = format!("{bandwidth} in {packet_size} B packets");
            [format!("{from} to {to}"), carries, on_the_wire.to_string(), routes.to_string(), res_id.to_string()]
        });
        output::table(["RESERVED", "CARRIES", "WITH HEADERS", "ROUTES", "RESID"], rows)?;
    }
    writeln!(io::stdout(), "\nCopy each bundle to its own host as /etc/fulmar, and start `fulmar run` there as root.")?;
    writeln!(io::stdout(), "The bundles hold keys. Keep their folder, privately, for the next `fulmar init`.")
}
