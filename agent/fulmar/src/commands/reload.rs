//! `fulmar reload`.

use std::io::{self, Write};

use anyhow::anyhow;
use serde_json::json;

use crate::config::{Config, ConfigArg};
use crate::daemon::reload::{GATEWAY_NOTE, Outcome};
use crate::daemon::{Instance, control};
use crate::exit::OrBadInput;
use crate::output;

/// Have a running agent read its files again, and wait for its answer
#[derive(clap::Args)]
#[command(after_help = "Example:\n  fulmar reload --config /etc/scion/br.toml\n\n\
    A role that refuses the files goes on with the old ones, and the exit status is 2. SIGHUP asks for the same,\n\
    without an answer.")]
pub struct Args {
    #[command(flatten)]
    config: ConfigArg,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let config = Config::load(&args.config.config)?;
    let instance = Instance::existing(&config)?;
    let Outcome { refusals } = control::request_reload(&instance)?;
    if args.json {
        output::json(&json!({"ok": refusals.is_empty(), "refusals": refusals}))?;
    }
    if !refusals.is_empty() {
        return Err(anyhow!("reload refused: {}", refusals.join("; "))).or_bad_input();
    }
    if config.gateway.is_some() {
        writeln!(io::stderr(), "fulmar: {GATEWAY_NOTE}")?;
    }
    if !args.json {
        writeln!(io::stdout(), "the agent of {instance} has reloaded")?;
    }
    Ok(())
}
