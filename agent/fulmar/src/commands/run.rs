//! `fulmar run`.

use crate::config::{ConfigArg, Roles};
use crate::daemon;
use crate::exit::OrBadInput;

/// Run the roles that a configuration turns on: a border router, a gateway and others
#[derive(clap::Args)]
#[command(after_help = "Example:\n  fulmar run --config /etc/scion/br.toml\n\n\
    SIGHUP reloads the files. With XDP, forwarding outlives the agent, so a restart loses nothing;\n\
    `fulmar detach` ends it.")]
pub struct Args {
    #[command(flatten)]
    config: ConfigArg,
    #[command(flatten)]
    options: daemon::Options,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let roles = Roles::load(&args.config.config)?;
    if roles.config.is_account_only() {
        let path = roles.path.display();
        let table = if roles.config.chain.is_some() { "[chain]" } else { "[keys]" };
        return Err(anyhow::anyhow!("{path} has only {table}; set general.id, or add a role to run")).or_bad_input();
    }
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(daemon::run(roles, args.options))
}
