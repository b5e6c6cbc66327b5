//! `fulmar overlay`.

mod traffic;

use std::io::{self, Write};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use fulmar_spon::frame::Signed;
use fulmar_spon::relay::Status;
use fulmar_spon::relay::local::{self, Event, Reader, Request, Writer};
use fulmar_spon::{Identity, Topology};
use serde_json::json;

use crate::config::{Config, ConfigArg};
use crate::daemon::{Instance, control};
use crate::exit::OrBadInput;
use crate::output::{self, or_dash};

const ANSWER_TIME: Duration = Duration::from_secs(5);

/// Set up and inspect an overlay of relays
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fulmar overlay key relay.key
  fulmar overlay sign overlay.toml --key admin.key --out topology.json
  fulmar overlay rollout topology.json
  fulmar overlay ping hongkong")]
pub struct Args {
    #[command(subcommand)]
    verb: Verb,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// Print the public key of a relay or the administrator, and first make the key if its file is not there
    #[command(after_help = "Example:\n  fulmar overlay key relay.key")]
    Key {
        /// The secret key's file
        file: PathBuf,
    },
    /// Check a topology, and sign it as the administrator
    #[command(after_help = "Example:\n  fulmar overlay sign overlay.toml --key admin.key --out topology.json")]
    Sign {
        /// The topology, in TOML
        file: PathBuf,
        /// The administrator's secret key
        #[arg(long, value_name = "FILE")]
        key: PathBuf,
        /// The signed topology to write
        #[arg(long, value_name = "FILE")]
        out: PathBuf,
    },
    /// Have this relay flood a signed topology, and wait until every relay has it
    #[command(after_help = "Example:\n  fulmar overlay rollout topology.json")]
    Rollout {
        /// The signed topology
        file: PathBuf,
        /// How long to wait for the other relays
        #[arg(long, default_value = "10s", value_parser = humantime::parse_duration)]
        timeout: Duration,
        #[command(flatten)]
        relay: ConfigArg,
    },
    /// Show every link of the overlay, and this relay's connections
    #[command(after_help = "Example:\n  fulmar overlay links")]
    Links {
        #[command(flatten)]
        relay: ConfigArg,
        /// Print one JSON object
        #[arg(long)]
        json: bool,
    },
    /// Show the lightest paths to a relay that share no other
    #[command(after_help = "Example:\n  fulmar overlay routes hongkong --paths 3")]
    Routes {
        /// The other relay's name
        name: String,
        /// How many
        #[arg(long, default_value = "2", value_parser = clap::value_parser!(u8).range(1..=8))]
        paths: u8,
        #[command(flatten)]
        relay: ConfigArg,
        /// Print one JSON object
        #[arg(long)]
        json: bool,
    },
    Ping(traffic::Ping),
    Perf(traffic::Perf),
}

pub fn run(args: Args) -> anyhow::Result<()> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        match args.verb {
            Verb::Key { file } => {
                if !file.try_exists()? {
                    Identity::generate()?.save(&file)?;
                }
                Ok(writeln!(io::stdout(), "{}", Identity::load(&file).or_bad_input()?.public())?)
            }
            Verb::Sign { file, key, out } => {
                let is_ours = !out.try_exists()? || Signed::<Topology>::load(&out).is_ok();
                is_ours
                    .then_some(())
                    .with_context(|| format!("{} is there, and is no signed topology", out.display()))
                    .or_bad_input()?;
                let (topology, key) = (Topology::read(&file).or_bad_input()?, Identity::load(&key).or_bad_input()?);
                Ok(Signed::new(topology, &[], &key).save(&out)?)
            }
            Verb::Rollout { file, timeout, relay } => {
                roll_out(&Signed::load(&file).or_bad_input()?, timeout, &relay).await
            }
            Verb::Links { relay, json } => show_links(status(&relay)?, json),
            Verb::Routes { name, paths, relay, json } => {
                let (Event::Paths(paths), ..) = ask(&relay, Request::Paths(name.clone(), paths)).await? else {
                    bail!("the relay gave no paths")
                };
                if json {
                    output::json(&json!({ "paths": paths }))?;
                } else {
                    paths.iter().try_for_each(|path| writeln!(io::stdout(), "{}", path.join(" > ")))?;
                }
                ensure!(!paths.is_empty(), "no path to {name} is up; see `fulmar overlay links`");
                Ok(())
            }
            Verb::Ping(ping) => ping.run().await,
            Verb::Perf(perf) => perf.run().await,
        }
    })
}

fn instance(relay: &ConfigArg) -> anyhow::Result<Instance> {
    let config = Config::load(&relay.config)?;
    config.overlay.as_ref().with_context(|| format!("{} has no [overlay]", relay.config.display())).or_bad_input()?;
    Instance::existing(&config)
}

fn status(relay: &ConfigArg) -> anyhow::Result<Status> {
    let status = control::request_status(&instance(relay)?)?.services.remove("overlay");
    Ok(serde_json::from_value(status.context("the agent runs no relay; restart it")?)?)
}

async fn ask(relay: &ConfigArg, request: Request) -> anyhow::Result<(Event, Reader, Writer)> {
    let socket = instance(relay)?.overlay_socket();
    let answer = tokio::time::timeout(ANSWER_TIME, local::ask(&socket, request))
        .await
        .context("the relay has too many clients")?;
    match answer.with_context(|| format!("no relay answers at {}; is its agent running?", socket.display()))? {
        (Event::Refused(why), ..) => bail!("the relay refuses: {why}"),
        answer => Ok(answer),
    }
}

async fn roll_out(topology: &Signed<Topology>, timeout: Duration, relay: &ConfigArg) -> anyhow::Result<()> {
    let (serial, start) = (topology.serial, Instant::now());
    ask(relay, Request::Topology(topology.bytes().to_vec())).await?;
    loop {
        let relays = status(relay)?.relays;
        let has_it = |name: &&str| relays.iter().any(|relay| relay.name == *name && relay.serial >= Some(serial));
        let lagging =
            Vec::from_iter(topology.relays.values().map(|relay| &relay.name[..]).filter(|name| !has_it(name)));
        if lagging.is_empty() {
            return Ok(writeln!(io::stdout(), "All {} relays have topology {serial}.", topology.relays.len())?);
        }
        ensure!(
            start.elapsed() < timeout,
            "topology {serial} is in force here, and goes to these once they are reached: {}",
            lagging.join(", ")
        );
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

fn show_links(Status { links, connections, .. }: Status, json: bool) -> anyhow::Result<()> {
    if json {
        return output::json(&json!({ "links": links, "connections": connections }));
    }
    let state = |weight: Option<_>| if weight.is_some() { "up" } else { "down" }.to_owned();
    output::table(
        ["LINK", "STATE", "WEIGHT"],
        links.into_iter().map(|link| [link.ends.join(" - "), state(link.weight), or_dash(link.weight)]),
    )?;
    writeln!(io::stdout())?;
    let rows = connections.into_iter().map(|it| {
        let (round_trip, loss) =
            (format!("{:.1} ms", it.round_trip_us as f64 / 1e3), format!("{:.1}%", it.loss * 100.0));
        [
            it.neighbour,
            it.local.to_string(),
            it.remote.to_string(),
            round_trip,
            loss,
            if it.chosen { "in use" } else { "" }.to_owned(),
        ]
    });
    Ok(output::table(["NEIGHBOUR", "FROM", "TO", "ROUND TRIP", "LOSS", ""], rows)?)
}
