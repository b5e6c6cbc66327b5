//! Replacing the agent's program in its own process, so that whoever supervises it sees no restart.
//!
//! On SIGUSR2 the agent has the file that it was started from rehearse, and goes on working meanwhile. If that goes
//! well it executes the file, and leaves its own program open. A successor that cannot start executes that one again.
//! Nobody can name another file: the agent may have capabilities that those who can signal it lack.

mod exec;
mod rehearsal;

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, OptionFuture};
use serde::{Deserialize, Serialize};
use tokio::signal::unix::{Signal, SignalKind, signal};

use self::exec::{Legacy, Process};
pub use self::rehearsal::{Rehearsed, rehearse};

/// The longest cause of a failure that is kept, in bytes.
const CAUSE_LIMIT: usize = 2048;
/// Long enough for the runtime to pass on a signal that has arrived.
const SIGNAL_DELAY: Duration = Duration::from_millis(2);

/// The running program. `fulmar upgrade` reads this from other versions, so a new field needs a default.
#[derive(Serialize, Deserialize)]
pub struct Agent {
    pub version: String,
    /// The file that an upgrade runs.
    pub program: PathBuf,
    /// Whether that is no longer the file that runs.
    pub outdated: bool,
    pub upgrades: Upgrades,
}

/// The upgrades of one process.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Upgrades {
    pub done: u64,
    pub failed: u64,
    /// Why the latest one failed, if it did.
    pub last_error: Option<String>,
}

impl Upgrades {
    fn fail(&mut self, cause: &str) {
        let cause = cause.trim().replace(char::is_control, " ");
        self.last_error = Some(cause[..cause.floor_char_boundary(CAUSE_LIMIT)].to_owned());
        self.failed += 1;
    }
}

/// How the daemon ended.
pub enum End {
    Stopped,
    /// It has let go of everything, for a program that has rehearsed.
    Upgrade,
}

/// This program's place between the one before and the one after.
pub struct Succession {
    process: Process,
    legacy: Legacy,
    requests: Option<Signal>,
    rehearsal: Option<LocalBoxFuture<'static, Result<Rehearsed, String>>>,
}

impl Succession {
    /// Takes up what an earlier program of this process left, if there was one.
    pub fn inherit() -> io::Result<Self> {
        Ok(Self { process: Process::current(), legacy: Legacy::inherit()?, requests: None, rehearsal: None })
    }

    /// Runs the daemon. A request to stop that it has not seen, as while it starts or lets go, ends the process too.
    pub async fn attend(&mut self, daemon: impl AsyncFnOnce(&mut Self) -> anyhow::Result<End>) -> anyhow::Result<End> {
        self.requests = Some(signal(SignalKind::user_defined2())?);
        let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let end = daemon(self).await;
        if matches!(end, Ok(End::Upgrade)) || (end.is_err() && self.legacy.fallback().is_some()) {
            exec::stop_at_once_if_asked();
            let asked = async {
                tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
            };
            if tokio::time::timeout(SIGNAL_DELAY, asked).await.is_ok() {
                return Ok(End::Stopped);
            }
        }
        end
    }

    /// Every role has started, so there is no going back.
    pub(super) fn settle(&mut self) {
        if self.legacy.drop_fallback() {
            let upgrades = &mut self.legacy.upgrades;
            (upgrades.done, upgrades.last_error) = (upgrades.done + 1, None);
            tracing::info!(version = env!("CARGO_PKG_VERSION"), "upgraded");
        } else if let Some(cause) = &self.legacy.upgrades.last_error {
            tracing::error!("upgrade failed, and the previous program runs again: {cause}");
        }
    }

    /// Waits until an upgrade was asked for and the new program has rehearsed. It is safe to cancel.
    pub(super) async fn due(&mut self) {
        loop {
            if let Some(outcome) = OptionFuture::from(self.rehearsal.as_mut()).await {
                self.rehearsal = None;
                match outcome {
                    Ok(Rehearsed { version }) => return tracing::info!(version, "handing over"),
                    Err(cause) => {
                        tracing::error!("upgrade refused: {}", cause.trim());
                        self.legacy.upgrades.fail(&cause);
                    }
                }
            }
            if OptionFuture::from(self.requests.as_mut().map(Signal::recv)).await.flatten().is_none() {
                return std::future::pending().await;
            }
            tracing::info!(program = %self.legacy.program.display(), "rehearsing an upgrade");
            self.rehearsal = Some(rehearsal::ask(self.legacy.program.clone()).boxed_local());
        }
    }

    pub(super) fn status(&self) -> Agent {
        let Legacy { program, upgrades, .. } = &self.legacy;
        let (version, outdated) = (env!("CARGO_PKG_VERSION").to_owned(), !exec::is_running(program));
        Agent { version, program: program.clone(), outdated, upgrades: upgrades.clone() }
    }

    /// Goes on to the next program, or back to the last, if the daemon's end calls for that. Otherwise it returns.
    pub fn conclude(mut self, end: anyhow::Result<End>) -> anyhow::Result<()> {
        let (program, cause) = match (end, self.legacy.fallback()) {
            (Ok(End::Stopped), _) => return Ok(()),
            (Err(error), None) => return Err(error),
            (Err(error), Some(previous)) => (previous, format!("{error:#}")),
            (Ok(End::Upgrade), _) => {
                let error = self.process.advance(&mut self.legacy);
                (exec::OWN_PROGRAM.into(), cannot_run(&self.legacy.program, &error))
            }
        };
        self.legacy.upgrades.fail(&cause);
        let error = self.process.retreat(&program, &mut self.legacy);
        anyhow::bail!("{cause}; nor can the previous program run again: {error}")
    }
}

fn cannot_run(program: &Path, error: &io::Error) -> String {
    format!("cannot run {}: {error}", program.display())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cause_is_one_line_of_limited_length() {
        let mut upgrades = Upgrades::default();
        upgrades.fail(&format!("a\n\x1b{}", "é".repeat(CAUSE_LIMIT)));
        let cause = upgrades.last_error.unwrap();
        assert!(cause.starts_with("a  é"));
        assert_eq!((cause.len(), upgrades.failed), (CAUSE_LIMIT - 1, 1));
    }
}
