//! Ending the processes that run in a lab.

use std::thread;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::error::{Doing, Error};
use super::netns::Netns;

/// How long anything in a lab may take to start or to end. Generous, because an emulated CPU verifies BPF slowly.
pub(super) const PATIENCE: Duration = Duration::from_secs(60);
pub(super) const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// Sends a signal to a process of a namespace, and waits until it has ended.
pub(super) fn end(netns: &Netns, pid: Pid, signal: Signal) -> Result<(), Error> {
    match kill(pid, signal) {
        Err(Errno::ESRCH) => {}
        sent => sent.doing(format_args!("signal process {pid}"))?,
    }
    let started = Instant::now();
    while netns.holds(pid) {
        if started.elapsed() > PATIENCE {
            return Err(Error::Unstoppable(pid));
        }
        thread::sleep(POLL_INTERVAL / 4);
    }
    Ok(())
}
