//! `fulmar run`.

use std::io::{self, Write};

use crate::config::{ConfigArg, Roles};
use crate::daemon::upgrade::{self, Succession};
use crate::exit::OrBadInput;
use crate::{daemon, output};

/// Run the roles that a configuration turns on: a border router, a gateway and others
#[derive(clap::Args)]
#[command(after_help = "Example:\n  fulmar run --config /etc/scion/br.toml\n\n\
    SIGHUP reloads the files. With XDP, forwarding outlives the agent, so a restart loses nothing;\n\
    `fulmar detach` ends it. `fulmar upgrade` changes to a new binary.")]
pub struct Args {
    #[command(flatten)]
    config: ConfigArg,
    #[command(flatten)]
    options: daemon::Options,
    /// Only find out whether it could start or take over: the kernel verifies the programs, and nothing changes
    #[arg(long)]
    rehearse: bool,
    /// With --rehearse: print one JSON object
    #[arg(long, requires = "rehearse")]
    json: bool,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    if args.rehearse {
        return rehearse(&args);
    }
    // Before anything that can fail, since a failure may have to undo an upgrade.
    let mut succession = Succession::inherit()?;
    let roles = load(&args);
    let end = block_on(succession.attend(async |succession| daemon::run(roles?, args.options, succession).await));
    succession.conclude(end)
}

fn rehearse(args: &Args) -> anyhow::Result<()> {
    let rehearsed = block_on(upgrade::rehearse(load(args)?, args.options))?;
    if args.json {
        return output::json(&rehearsed);
    }
    Ok(writeln!(io::stdout(), "fulmar {} could run {}", rehearsed.version, args.config.config.display())?)
}

fn load(args: &Args) -> anyhow::Result<Roles> {
    let roles = Roles::load(&args.config.config)?;
    if roles.config.is_account_only() {
        let path = roles.path.display();
        let table = if roles.config.chain.is_some() { "[chain]" } else { "[keys]" };
        return Err(anyhow::anyhow!("{path} has only {table}; set general.id, or add a role to run")).or_bad_input();
    }
    Ok(roles)
}

fn block_on<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(work)
}
