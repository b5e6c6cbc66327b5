//! `fulmar upgrade`. The agent is of another version, so this reads no more of its status than it must.

use std::io::{self, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use nix::sys::signal::{Signal, kill};
use nix::sys::socket::{getsockopt, sockopt};
use nix::unistd::Pid;
use serde::Deserialize;
use serde_json::json;

use crate::config::{Config, ConfigArg};
use crate::daemon::upgrade::Agent;
use crate::daemon::{Instance, control};
use crate::output;

/// For a rehearsal, a start that fails, and the old program's start.
const PATIENCE: Duration = Duration::from_secs(300);
const PAUSE: Duration = Duration::from_millis(50);

/// Have a running agent change to the binary that was installed over its own, or else go on as it is
#[derive(clap::Args)]
#[command(after_help = "Example:\n  install build/fulmar /usr/local/bin/fulmar && fulmar upgrade\n\n\
    The new binary rehearses first, and then takes over the agent's process. If it cannot start, the old one runs\n\
    again. XDP forwards throughout. SIGUSR2 asks for the same, without an answer.")]
pub struct Args {
    #[command(flatten)]
    config: ConfigArg,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let instance = Instance::existing(&Config::load(&args.config.config)?)?;
    let (pid, old) = ask(&instance)?;
    ensure!(pid.as_raw() > 0, "the agent of {instance} is in another PID namespace; run this there");
    kill(pid, Signal::SIGUSR2).with_context(|| format!("cannot signal the agent, process {pid}"))?;
    let new = outcome(&instance, pid, &old)?;

    let error = new.upgrades.last_error;
    if args.json {
        output::json(&json!({"ok": error.is_none(), "from": old.version, "version": new.version, "error": error}))?;
    }
    if let Some(error) = error {
        bail!("{instance} goes on with the old program, version {}: {error}", new.version);
    }
    if !old.outdated {
        eprintln!("The agent runs {}, which has not changed. Install the new binary there.", old.program.display());
    }
    if !args.json {
        writeln!(io::stdout(), "upgraded {instance} from {} to {}", old.version, new.version)?;
    }
    Ok(())
}

/// Waits until the agent has counted one more upgrade, done or failed.
fn outcome(instance: &Instance, pid: Pid, old: &Agent) -> anyhow::Result<Agent> {
    let (tried, started) = (|agent: &Agent| (agent.upgrades.done, agent.upgrades.failed), Instant::now());
    while started.elapsed() < PATIENCE {
        std::thread::sleep(PAUSE);
        match ask(instance) {
            Ok((now, agent)) if now == pid && tried(&agent) != tried(old) => return Ok(agent),
            _ if has_ended(pid) => bail!(
                "the agent of {instance} ended during the upgrade; see its log, and start it again. What it attached \
                 goes on forwarding"
            ),
            _ => {}
        }
    }
    bail!("the agent of {instance} has not finished its upgrade after {} s; see its log", PATIENCE.as_secs())
}

/// Unlike a signal, this tells a zombie from a process that runs.
fn has_ended(pid: Pid) -> bool {
    let program = Path::new("/proc").join(pid.to_string()).join("exe");
    program.read_link().is_err_and(|error| error.kind() == io::ErrorKind::NotFound)
}

fn ask(instance: &Instance) -> anyhow::Result<(Pid, Agent)> {
    #[derive(Deserialize)]
    struct Report {
        agent: Option<Agent>,
    }

    let socket = control::connect(instance)?;
    let pid = Pid::from_raw(getsockopt(&socket, sockopt::PeerCredentials)?.pid());
    let Report { agent } = control::status_of(&socket, PATIENCE)?;
    Ok((pid, agent.with_context(|| format!("the agent of {instance} is too old for this; restart it instead"))?))
}
