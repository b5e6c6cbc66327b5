//! `fulmar run --rehearse`: as much of a start as can be done beside a running agent.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use fulmar_dataplane::guard::Hooks;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::Command;

use super::{cannot_run, exec};
use crate::config::Roles;
use crate::daemon::router::Router;
use crate::daemon::{Instance, Options};

const PATIENCE: Duration = Duration::from_secs(120);
/// How much of each of its outputs is kept, in bytes.
const OUTPUT_LIMIT: u64 = 16 << 10;

/// What a program answers if it could start. Other versions read it.
#[derive(Serialize, Deserialize)]
pub struct Rehearsed {
    pub version: String,
}

/// Holds the files against this machine, and has the kernel verify the programs. It binds, pins and attaches nothing.
pub async fn rehearse(roles: Roles, options: Options) -> anyhow::Result<Rehearsed> {
    let instance = Instance::new(&roles.config)?;
    if let Some(setup) = roles.router {
        Router::rehearse(Router::prepare(setup, options).await?, &instance).await?;
    }
    let (guard, signer) = (&roles.config.guard, &roles.config.signer);
    if guard.is_some() || signer.is_some() {
        Hooks::rehearse(guard.as_ref().map(fulmar_piskes::guard::Config::capacity).unwrap_or_default())?;
    }
    Ok(Rehearsed { version: env!("CARGO_PKG_VERSION").to_owned() })
}

/// Has another program rehearse, with this process's arguments and privileges. Dropping the future kills it.
pub async fn ask(program: PathBuf) -> Result<Rehearsed, String> {
    let edition = || program.metadata().ok().map(|file| (file.dev(), file.ino(), file.ctime(), file.ctime_nsec()));
    let rehearsing = edition();
    let mut command = Command::from(exec::command(&program));
    command.args(["--rehearse", "--json"]).env_remove("NOTIFY_SOCKET").env_remove(exec::LEGACY_VARIABLE);
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
    let mut child = command.spawn().map_err(|error| cannot_run(&program, &error))?;
    let (answer, complaint) = (beginning(child.stdout.take()), beginning(child.stderr.take()));
    let ended = tokio::time::timeout(PATIENCE, async { tokio::join!(answer, complaint, child.wait()) }).await;

    let name = program.display();
    let (answer, complaint, status) =
        ended.map_err(|_| format!("{name} did not finish its rehearsal in {} s", PATIENCE.as_secs()))?;
    let status = status.map_err(|error| cannot_run(&program, &error))?;
    if edition() != rehearsing {
        Err(format!("{name} changed during its rehearsal; upgrade again once it is installed"))
    } else if status.success() {
        // An empty file succeeds too.
        serde_json::from_str(&answer).map_err(|_| format!("{name} does not answer as fulmar does; install it again"))
    } else if complaint.trim().is_empty() {
        Err(format!("{name} ended its rehearsal with {status}"))
    } else {
        Err(complaint.trim_start_matches("fulmar: ").to_owned())
    }
}

async fn beginning(output: Option<impl AsyncRead + Unpin>) -> String {
    let mut kept = Vec::new();
    if let Some(mut output) = output {
        let _ = (&mut output).take(OUTPUT_LIMIT).read_to_end(&mut kept).await;
        let _ = tokio::io::copy(&mut output, &mut tokio::io::sink()).await;
    }
    String::from_utf8_lossy(&kept).into_owned()
}
