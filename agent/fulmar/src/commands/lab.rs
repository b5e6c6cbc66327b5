//! `fulmar lab`.

use std::ffi::OsString;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::Context;
use fulmar_lab::bundle::CONFIG_FILE;
use fulmar_lab::guests::{self, Machines};
use fulmar_lab::namespaces::{self, Interrupt, Inventory, Lab, QueueReading, Signal};
use fulmar_lab::network::{Engine, LEDGER, Network};
use fulmar_lab::plan::Plan;

use crate::exit::OrBadInput;

const EXAMPLES: &str = "\
Examples:
  fulmar lab up network.toml
  fulmar lab exec bob fulmar perf server --listen \"$(fulmar lab address bob --port 31000)\" &
  fulmar lab exec alice fulmar perf client \"$(fulmar lab address bob --port 31000)\" \\
      --path \"$(fulmar lab path alice bob)\" --rate 10mbit
  fulmar lab exec transit fulmar status --config \"$(fulmar lab config transit)\"
  fulmar lab down";

/// Run a whole SCION network on this machine, in network namespaces
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The directory that holds everything of the lab; each lab needs its own
    #[arg(long, global = true, env = "FULMAR_LAB", default_value = "/run/fulmar-lab")]
    dir: PathBuf,
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Build the network of a network file, and wait until its routers forward and its gateways meet
    Up {
        /// The network file
        file: PathBuf,
        /// The engine of every router that the file would run on xdp: xdp, afxdp, dpdk or socket
        #[arg(long, env = "FULMAR_ENGINE", default_value = "xdp")]
        engine: Engine,
        /// Print what was built as JSON
        #[arg(long)]
        json: bool,
    },
    /// End every process in the lab, and remove its namespaces, pins and directory
    Down,
    /// List the lab's routers, hosts and rated links; as JSON, its paths too
    Show {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Run a command on a router or a host
    Exec {
        /// The router or host, or the namespace of a switch or a wire
        node: String,
        /// The program and its arguments
        #[arg(required = true, trailing_var_arg = true, allow_hyphen_values = true)]
        command: Vec<OsString>,
    },
    /// Print the IP address of a router or a host
    Address {
        /// The router or host
        node: String,
        /// Print the full SCION address of this UDP port instead
        #[arg(long)]
        port: Option<u16>,
    },
    /// Print the name of a router's configuration file
    Config {
        /// The router or gateway; in a lab with a market, any host too
        router: String,
    },
    /// Print the name of the file with the shortest path between two ASes
    Path {
        /// The source AS, or a router or host in it
        from: String,
        /// The destination AS, or a router or host in it
        to: String,
        /// List every path, each with its ASes and interfaces
        #[arg(long)]
        all: bool,
    },
    /// Print what one direction of a rated link has carried and dropped
    Queue {
        /// The end that sends into it
        #[arg(value_name = "ROUTER#INTERFACE")]
        from: String,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Print what a router's agents have logged
    Log {
        /// The router or gateway; in a lab with a market, any host too, or `ledger`
        router: String,
    },
    /// Have a router read its edited files, and wait until it has taken or refused them
    Reload {
        /// The router or gateway; in a lab with a market, any host too
        router: String,
    },
    /// End a router's agent; what it attached goes on forwarding
    Stop {
        /// The router or gateway; in a lab with a market, any host too, or `ledger`
        router: String,
        /// Use SIGKILL instead of SIGTERM
        #[arg(long)]
        kill: bool,
    },
    /// Print the virtual machines and NICs that a network file needs, as JSON
    #[command(after_help = "Example:\n  fulmar lab machines vagrant/network.toml >vagrant/machines.json")]
    Machines {
        /// The network file
        file: PathBuf,
    },
    /// Write the /etc/fulmar of each of those virtual machines, with new keys, accounts and paths
    #[command(after_help = "Example:\n  fulmar lab export vagrant/network.toml --out guests")]
    Export {
        /// The network file
        file: PathBuf,
        /// The folder to make
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
    },
    /// Start a stopped router's agent, and wait until it answers
    Start {
        /// The router or gateway; in a lab with a market, any host too, or `ledger`
        router: String,
    },
}

pub fn run(Args { dir, action }: Args) -> anyhow::Result<()> {
    act(&dir, action).or_else(|error| match error.downcast_ref::<namespaces::Error>() {
        Some(cause) if cause.is_bad_input() => Err(error).or_bad_input(),
        _ => Err(error),
    })
}

fn act(dir: &Path, action: Action) -> anyhow::Result<()> {
    let mut out = io::stdout().lock();
    let lab = || Lab::open(dir);
    // Without a market, a router may have that name.
    let is_ledger =
        |name: &str| name == LEDGER && lab().is_ok_and(|lab| lab.ledger().is_ok() || lab.router(name).is_err());
    let signal = |kill| if kill { Signal::SIGKILL } else { Signal::SIGTERM };
    match action {
        Action::Up { file, engine, json } => {
            let mut network = Network::load(&file).or_bad_input()?;
            network.replace_xdp(engine);
            let plan = Plan::new(network);
            show(Lab::up(&plan, dir, &env::current_exe()?, &Interrupt::catch()?)?.inventory(), json)?;
        }
        Action::Machines { file } => {
            let machines = Machines::of(&Plan::guests(Network::load(&file).or_bad_input()?));
            writeln!(out, "{}", serde_json::to_string_pretty(&machines)?)?;
        }
        Action::Export { file, out } => export(&file, &out)?,
        Action::Down => {
            if !Lab::down(dir)? {
                eprintln!("There is no lab in {}.", dir.display());
            }
        }
        Action::Show { json } => show(lab()?.inventory(), json)?,
        Action::Exec { node, command } => {
            let error = lab()?.command(&node, &command[0])?.args(&command[1..]).exec();
            return Err(error).with_context(|| format!("cannot run {} on {node}", command[0].display()));
        }
        Action::Address { node, port: None } => writeln!(out, "{}", lab()?.node(&node)?.ip)?,
        Action::Address { node, port: Some(port) } => writeln!(out, "{}", lab()?.node(&node)?.scion_address(port))?,
        Action::Config { router } => writeln!(out, "{}", lab()?.config(&router)?.display())?,
        Action::Path { from, to, all: false } => writeln!(out, "{}", lab()?.paths(&from, &to)?[0].file.display())?,
        Action::Path { from, to, all: true } => {
            for path in lab()?.paths(&from, &to)? {
                writeln!(out, "{}\t{}", path.file.display(), path.route)?;
            }
        }
        Action::Queue { from, json: true } => writeln!(out, "{}", serde_json::to_string(&lab()?.queue(&from)?)?)?,
        Action::Queue { from, json: false } => {
            let QueueReading { packets, wire_bytes, drops, .. } = lab()?.queue(&from)?;
            writeln!(out, "{packets} frames sent ({wire_bytes} bytes on the wire), {drops} dropped")?;
        }
        Action::Log { router } if is_ledger(&router) => copy(&lab()?.ledger()?.log(), &mut out)?,
        Action::Stop { router, kill } if is_ledger(&router) => lab()?.ledger()?.stop(signal(kill))?,
        Action::Start { router } if is_ledger(&router) => {
            lab()?.ledger()?.start(&env::current_exe()?, &Interrupt::catch()?)?;
        }
        Action::Log { router } => copy(&lab()?.router(&router)?.log(), &mut out)?,
        Action::Reload { router } => lab()?.router(&router)?.reload(&env::current_exe()?, &Interrupt::catch()?)?,
        Action::Stop { router, kill } => lab()?.router(&router)?.stop(signal(kill))?,
        Action::Start { router } => lab()?.router(&router)?.start(&env::current_exe()?, &Interrupt::catch()?)?,
    }
    Ok(())
}

fn export(file: &Path, out: &Path) -> anyhow::Result<()> {
    let plan = Plan::guests(Network::load(file).or_bad_input()?);
    let draft = match guests::export(&plan, out) {
        Err(error @ (guests::Error::Exists(_) | guests::Error::Plan(_))) => Err(error).or_bad_input()?,
        outcome => outcome?,
    };
    for node in plan.nodes().iter().filter(|node| plan.has_config(node)) {
        let verdict = format!("network file {}: the settings or rules for {} are wrong", file.display(), node.name);
        super::init::check(&draft.path().join(node.name.as_str()).join(CONFIG_FILE), &verdict)?;
    }
    draft.commit()?;
    Ok(())
}

fn show(inventory: &Inventory, json: bool) -> anyhow::Result<()> {
    let mut out = io::stdout().lock();
    if json {
        return Ok(writeln!(out, "{}", serde_json::to_string(inventory)?)?);
    }
    writeln!(out, "{:<13} {:<7} {:<13} ADDRESS", "NAME", "ROLE", "AS")?;
    for node in &inventory.nodes {
        let role = match (node.engine, node.gateway) {
            (Some(_), true) => "both",
            (Some(_), false) => "router",
            (None, true) => "gateway",
            (None, false) => "host",
        };
        writeln!(out, "{:<13} {role:<7} {:<13} {},{}", node.name, node.as_name, node.isd_as, node.ip)?;
    }
    if !inventory.queues.is_empty() {
        writeln!(out, "\n{:<21} {:<13} NAMESPACE", "QUEUE FROM", "RATE")?;
    }
    for queue in &inventory.queues {
        writeln!(out, "{:<21} {:<13} {}", queue.from, queue.rate.to_string(), queue.namespace)?;
    }
    if let Some(market) = &inventory.market {
        writeln!(out, "\nThe ledger runs on {}, at {}.", market.ledger, market.url)?;
    }
    Ok(())
}

/// A log may be larger than memory.
fn copy(file: &Path, out: &mut impl Write) -> io::Result<()> {
    io::copy(&mut fs::File::open(file)?, out).map(drop)
}
