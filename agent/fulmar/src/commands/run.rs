//! `fulmar run`.

use crate::config::{ConfigArg, Setup};
use crate::daemon::{self, Engine};

/// Run a border router
#[derive(clap::Args)]
#[command(after_help = "Example:\n  fulmar run --config /etc/scion/br.toml\n\n\
    Forwarding outlives the agent, so a restart loses nothing. `fulmar detach` ends it.")]
pub struct Args {
    #[command(flatten)]
    config: ConfigArg,
    /// How packets reach the pipeline
    #[arg(long, value_enum, default_value = "xdp")]
    engine: Engine,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let Engine::Xdp = args.engine;
    let setup = Setup::load(&args.config.config)?;
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(daemon::run(setup))
}
