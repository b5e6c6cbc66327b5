//! `fulmar reserve`.

mod buy;
mod own;
mod paths;
mod print;

use std::path::PathBuf;

use fulmar_hummingbird::buying::{BuyError, Buyer};
use fulmar_wire::ClockOffset;
use serde_json::json;

use super::chain::{self, ChainArgs};
use crate::config::Config;
use crate::exit::OrBadInput;
use crate::output;

/// Buy reservations along a path, and look after what this account owns
#[derive(clap::Args)]
#[command(
    args_conflicts_with_subcommands = true,
    subcommand_negates_reqs = true,
    after_help = "Examples:
  fulmar reserve 1-ff00:0:112 --bandwidth 10mbit --duration 10m --config fulmar.toml --quote
  fulmar reserve 1-ff00:0:112 --bandwidth 10mbit --duration 10m --config fulmar.toml --max-price 0.01SUI
  fulmar reserve 1-ff00:0:112 --bandwidth 2mbit --start 2030-01-31T12:00:00Z --duration 1h --path path.json \\
      --only 1-ff00:0:110 --direction both --max-price 50000MIST
  fulmar reserve list"
)]
pub struct Args {
    #[command(subcommand)]
    verb: Option<own::Verb>,
    #[command(flatten)]
    wish: Option<buy::Wish>,
    #[command(flatten)]
    paths: paths::Sources,
    #[command(flatten)]
    common: Common,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
struct Common {
    /// Where purchases are recorded [default: agent.state_dir, or without a configuration ~/.local/state/fulmar]
    #[arg(long, global = true, value_name = "FOLDER")]
    state_dir: Option<PathBuf>,
    /// Where reservation files go [default: gateway.reservations, else `reservations` in the state folder]
    #[arg(long, global = true, value_name = "FOLDER")]
    out: Option<PathBuf>,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
    #[command(flatten)]
    chain: ChainArgs,
}

/// What the options and the configuration come to.
struct Settings {
    chain: fulmar_chain::Config,
    gateway: Option<fulmar_gateway::Config>,
    clock_offset: ClockOffset,
    state_dir: PathBuf,
    out: PathBuf,
    json: bool,
}

impl Common {
    fn settings(&self) -> anyhow::Result<Settings> {
        let file = self.chain.config.as_deref().map(Config::load).transpose()?;
        let (agent, gateway) = file.map(|file| (file.agent, file.gateway)).unzip();
        let gateway = gateway.flatten();
        let state_dir = (self.state_dir.clone())
            .or_else(|| Some(agent.as_ref()?.state_dir.clone()))
            .or_else(|| Some(std::env::home_dir()?.join(".local/state/fulmar")))
            .ok_or_else(|| anyhow::anyhow!("this user has no home folder; give --state-dir"))
            .or_bad_input()?;
        let out = self.out.clone().or_else(|| gateway.as_ref()?.reservations.clone());
        Ok(Settings {
            chain: self.chain.config()?,
            gateway,
            clock_offset: agent.map(|agent| agent.clock_offset).unwrap_or_default(),
            out: out.unwrap_or_else(|| state_dir.join("reservations")),
            state_dir,
            json: self.json,
        })
    }

    /// Does `work` as the account. With `--json`, a buyer's error is printed by its name too.
    fn run(&self, work: impl AsyncFnOnce(&Buyer, &Settings) -> anyhow::Result<()>) -> anyhow::Result<()> {
        let settings = self.settings()?;
        let outcome = chain::block_on(async {
            let wallet = settings.chain.wallet().or_bad_input()?;
            work(&Buyer::new(wallet, settings.chain.hummingbird, &settings.state_dir, &settings.out), &settings).await
        });
        let Some(error) = outcome.as_ref().err().and_then(|error| error.downcast_ref::<BuyError>()) else {
            return outcome;
        };
        if self.json {
            output::json(&json!({ "error": error.name(), "message": error.to_string() }))?;
        }
        if error.is_in_doubt() {
            eprintln!("fulmar: run the same command again to find out; it does not pay twice");
        }
        if error.is_bad_input() { outcome.or_bad_input() } else { outcome }
    }
}

pub fn run(args: Args) -> anyhow::Result<()> {
    match (args.verb, args.wish) {
        (Some(verb), _) => args.common.run(async |buyer, settings| verb.run(buyer, settings).await),
        (None, Some(wish)) => args.common.run(async |buyer, settings| wish.run(&args.paths, buyer, settings).await),
        (None, None) => Err(anyhow::anyhow!("name a destination; see `fulmar reserve --help`")).or_bad_input(),
    }
}
