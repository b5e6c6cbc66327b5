//! Starting and stopping a lab's ledger.

use std::net::{Ipv4Addr, TcpStream};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Instant;

use nix::sys::signal::Signal;
use nix::unistd::Pid;

use super::error::{Doing, Error};
use super::layout::Layout;
use super::netns::Netns;
use super::process::{self, PATIENCE, POLL_INTERVAL};
use super::{Interrupt, MarketEntry};
use crate::plan::LEDGER_PORT;

/// The `fulmar ledger` of a lab's market.
#[derive(Debug)]
pub struct Ledger<'a> {
    pub(super) market: &'a MarketEntry,
    pub(super) netns: Netns,
    pub(super) layout: &'a Layout,
}

impl Ledger<'_> {
    /// The file that collects what it prints.
    pub fn log(&self) -> PathBuf {
        self.layout.market().join("ledger.log")
    }

    /// Starts it on what it had stored, and waits until it listens.
    pub fn start(&self, fulmar: &Path, interrupt: &Interrupt) -> Result<(), Error> {
        if self.pid().is_some() {
            return Err(Error::Ledger("is already running".into()));
        }
        let mut command = self.netns.command(fulmar)?;
        command.args(["ledger", "--listen", &format!("0.0.0.0:{LEDGER_PORT}")]);
        command.args(["--admin", &self.market.admin]).arg("--store").arg(self.layout.market().join("ledger.db"));
        let mut ledger = process::detach(&mut command, &self.log(), &self.pid_file()).doing("start the ledger")?;

        let failure = |what| Error::Ledger(format!("{what}; its log ends:\n{}", process::log_tail(&self.log())));
        let started = Instant::now();
        while self.netns.within(|| TcpStream::connect((Ipv4Addr::LOCALHOST, LEDGER_PORT))).is_err() {
            interrupt.check()?;
            if let Some(exit) = ledger.try_wait().doing("wait for the ledger")? {
                return Err(failure(format!("ended with {exit}")));
            } else if started.elapsed() > PATIENCE {
                return Err(failure("did not become ready".into()));
            }
            thread::sleep(POLL_INTERVAL);
        }
        // Leaves no zombie in a caller that outlives it.
        thread::spawn(move || ledger.wait());
        Ok(())
    }

    /// Ends it with a signal, and waits until it is gone.
    pub fn stop(&self, signal: Signal) -> Result<(), Error> {
        process::end(&self.netns, self.pid().ok_or_else(|| Error::Ledger("is not running".into()))?, signal)
    }

    fn pid(&self) -> Option<Pid> {
        process::recorded(&self.netns, &self.pid_file())
    }

    fn pid_file(&self) -> PathBuf {
        self.log().with_extension("pid")
    }
}
