//! `fulmar demo`. Each demo has a module, and each on SCION a network file beside it.

mod flood;
mod gateway;
mod glwp;
mod guard;
mod market;
mod overlay;
mod stage;
mod witness;

use std::io::{self, Write};

use anyhow::bail;
use serde::Serialize;

use stage::Stage;

/// Build a network of namespaces, show one thing on it, and remove it
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  sudo fulmar demo flood\n  sudo fulmar demo gateway --json")]
pub struct Args {
    /// What to show
    #[arg(value_enum, default_value = "flood")]
    name: Name,
    /// Print what was measured as JSON, and the running commentary to standard error
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Name {
    /// A reserved flow survives a flood that ruins it without its reservation
    Flood,
    /// Unmodified iperf3 and ping get through a flood on the reservation of two gateways
    Gateway,
    /// A gateway buys its path on the market, and renews it through a flood without losing a packet
    Market,
    /// The guard stops an unmodified name server from reflecting a flood, while signed queries are answered
    Guard,
    /// An honest notifier defeats a false challenge with a router's stamp, and a silent one loses its deposit
    Witness,
    /// A flow keeps a free guarantee across four ASes, through a flood and beside other guarantees
    Glwp,
    /// A payment between two Interledger connectors completes while relays fail and one drops it
    Overlay,
}

/// What a demo measured.
trait Findings: Serialize {
    /// Why the demo did not show what it is meant to, if it did not.
    fn shortfall(&self) -> Option<String>;
}

pub fn run(args: Args) -> anyhow::Result<()> {
    match args.name {
        Name::Flood => report(&Stage::host(flood::NETWORK, args.json, flood::play)?, args.json),
        Name::Gateway => report(&Stage::host(gateway::NETWORK, args.json, gateway::play)?, args.json),
        Name::Market => report(&Stage::host(market::NETWORK, args.json, market::play)?, args.json),
        Name::Witness => report(&Stage::host(witness::NETWORK, args.json, witness::play)?, args.json),
        Name::Glwp => report(&Stage::host(glwp::NETWORK, args.json, glwp::play)?, args.json),
        Name::Overlay => report(&Stage::host_plain(&overlay::network()?, args.json, overlay::play)?, args.json),
        Name::Guard => report(&Stage::host_plain(&guard::network()?, args.json, guard::play)?, args.json),
    }
}

fn report(findings: &impl Findings, json: bool) -> anyhow::Result<()> {
    #[derive(Serialize)]
    struct Report<T> {
        ok: bool,
        #[serde(flatten)]
        findings: T,
    }
    let shortfall = findings.shortfall();
    if json {
        writeln!(io::stdout(), "{}", serde_json::to_string(&Report { ok: shortfall.is_none(), findings })?)?;
    }
    match shortfall {
        Some(reason) => bail!("the demo failed: {reason}"),
        None => Ok(()),
    }
}
