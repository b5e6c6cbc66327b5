//! `fulmar key`.

mod drkey;

use std::io::{self, Write};
use std::time::{Duration, SystemTime};

use anyhow::anyhow;
use fulmar_hummingbird::Standing;
use fulmar_wire::UnixTime;

use crate::config::{ConfigArg, Setup};
use crate::exit::OrBadInput;
use crate::output;

/// The hop fields of the old key are accepted for this long and a day, so it is not for putting a change off.
const LONGEST_WAIT: Duration = Duration::from_secs(30 * 86_400);

/// Work with the AS's master key and its DRKeys
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fulmar key rotate --config router.toml
  fulmar key rotate --config router.toml --after 1h --json
  fulmar key derive --master keys/master0.key --protocol scmp --src-ia 1-ff00:0:110 --dst-ia 1-ff00:0:111
  fulmar key fetch --config keys.toml --protocol guard --src-ia 64496 --dst-host 192.0.2.2")]
pub struct Args {
    #[command(subcommand)]
    verb: Verb,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// Change the master key and keep every path and reservation valid. Run it where the AS grants or sells
    Rotate(Rotate),
    /// Print a DRKey, derived from its source AS's master key
    Derive(drkey::Derive),
    /// Print a DRKey, asking the source that [keys] names
    Fetch(drkey::Fetch),
}

#[derive(clap::Args)]
struct Rotate {
    #[command(flatten)]
    router: ConfigArg,
    /// The time that you need to copy the keys to every router and reload it
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = humantime::parse_duration)]
    after: Duration,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(Args { verb }: Args) -> anyhow::Result<()> {
    match verb {
        Verb::Rotate(args) => rotate(&args),
        Verb::Derive(args) => drkey::derive(&args),
        Verb::Fetch(args) => drkey::fetch(&args),
    }
}

fn rotate(args: &Rotate) -> anyhow::Result<()> {
    let setup = Setup::load(&args.router.config)?;
    let config_dir = &setup.config.general.config_dir;
    if args.after > LONGEST_WAIT {
        return Err(anyhow!("--after must be at most 30 days")).or_bad_input();
    }
    if !Standing::load(config_dir).or_bad_input()?.is_empty() {
        let problem = "this AS has standing reservations, and their gateways would go on with the old key; \
                       replace the key outright, here and in their trust files";
        return Err(anyhow!(problem)).or_bad_input();
    }
    let now = UnixTime::from(SystemTime::now()) + setup.config.agent.clock_offset;
    let lead = setup.key_lead();
    let (activation, folder) = (setup.keyring().rotate(args.after + lead, now)?, config_dir.join("keys"));
    if args.json {
        return output::json(&serde_json::json!({"folder": folder, "activation": activation.as_secs()}));
    }
    // A witness registers the first chain of the new key that long before it starts.
    let deadline = if lead.is_zero() { "then".to_owned() } else { (activation - lead).to_string() };
    Ok(writeln!(
        io::stdout(),
        "Reservations that start from {activation} derive from the new key. Before {deadline}, copy all of {} to the \
         other routers of {}, and reload every router, this one too. Give the control service the keys last.",
        folder.display(),
        setup.topology.isd_as,
    )?)
}
