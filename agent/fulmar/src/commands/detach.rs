//! `fulmar detach`.

use std::io::{self, Write};

use crate::config::{Config, ConfigArg};
use crate::daemon::Instance;

/// End a stopped router's forwarding, or a guard's or signer's work, and remove what it attached and pinned
#[derive(clap::Args)]
#[command(after_help = "Example:\n  fulmar detach --config /etc/scion/br.toml")]
pub struct Args {
    #[command(flatten)]
    config: ConfigArg,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let instance = Instance::existing(&Config::load(&args.config.config)?)?;
    let _lock = instance.lock()?;
    let devices = instance.pins().remove()?.max(instance.guard_pins().remove()?);
    Ok(writeln!(
        io::stdout(),
        "detached {:?} from {devices} device{}",
        instance.id(),
        if devices == 1 { "" } else { "s" }
    )?)
}
