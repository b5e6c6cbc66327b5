//! `fulmar detach`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use fulmar_dataplane::xdp::{self, Swept};
use serde_json::{Map, json};

use crate::config::{Config, ConfigArg};
use crate::daemon::{Instance, namespace_cookie};
use crate::output;

/// End a stopped router's forwarding, or a guard's or signer's work, and remove what it attached and pinned
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  fulmar detach --config /etc/scion/br.toml\n  fulmar detach --all\n\n\
    Other programs, filters and pins stay as they are.")]
pub struct Args {
    #[command(flatten)]
    config: ConfigArg,
    /// Detach every stopped agent of this network namespace, and read no configuration
    #[arg(long)]
    all: bool,
    /// With --all: their xdp.pin_dir, if it is not /sys/fs/bpf/fulmar
    #[arg(long, value_name = "DIR", requires = "all")]
    pin_dir: Option<PathBuf>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    if args.all {
        return detach_all(&args.pin_dir.unwrap_or_else(|| Config::default().xdp.pin_dir), args.json);
    }
    let instance = Instance::existing(&Config::load(&args.config.config)?)?;
    let _lock = instance.lock()?;
    let devices = instance.pins().remove()?.max(instance.guard_pins().remove()?);
    if args.json {
        return output::json(&json!({"id": instance.id(), "devices": devices}));
    }
    Ok(say_detached(instance.id(), devices)?)
}

fn detach_all(pin_dir: &Path, json: bool) -> anyhow::Result<()> {
    let swept = xdp::sweep(pin_dir, namespace_cookie().context("cannot identify this network namespace")?)?;
    if json {
        output::json(&Map::from_iter(swept.iter().map(|(name, outcome)| (name.clone(), json!(outcome)))))?;
    } else if swept.is_empty() {
        writeln!(io::stdout(), "no agent has pins in {}", pin_dir.display())?;
    }
    let mut left = Vec::new();
    for (name, outcome) in swept {
        match outcome {
            Swept::Detached { devices } if !json => say_detached(&name, devices)?,
            Swept::Detached { .. } => {}
            Swept::Running => left.push(format!("the agent of {name:?} is running; stop it first")),
            Swept::Elsewhere => left.push(format!("{name:?} is in another network namespace; detach it there")),
        }
    }
    ensure!(left.is_empty(), "{}", left.join("\nfulmar: "));
    Ok(())
}

fn say_detached(name: &str, devices: usize) -> io::Result<()> {
    writeln!(io::stdout(), "detached {name:?} from {devices} device{}", if devices == 1 { "" } else { "s" })
}
