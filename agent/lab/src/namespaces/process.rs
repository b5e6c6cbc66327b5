//! Starting and ending the processes that run in a lab.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{io, thread};

use nix::errno::Errno;
use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, setsid};

use super::error::{Doing, Error};
use super::netns::Netns;

/// How long anything in a lab may take to start or to end. Generous, because an emulated CPU verifies BPF slowly.
pub(super) const PATIENCE: Duration = Duration::from_secs(60);
pub(super) const POLL_INTERVAL: Duration = Duration::from_millis(20);
const LOG_LINES_IN_ERROR: usize = 10;

/// Starts a daemon that appends what it prints to `log`, and writes down its process id.
pub(super) fn detach(command: &mut Command, log: &Path, pid_file: &Path) -> io::Result<Child> {
    let log = File::options().create(true).append(true).open(log)?;
    command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
    // SAFETY: `leave_caller` makes two system calls, and neither allocates nor locks.
    let daemon = unsafe { command.pre_exec(leave_caller) }.spawn()?;
    fs::write(pid_file, format!("{}\n", daemon.id()))?;
    Ok(daemon)
}

/// A daemon outlives the command that started it, so it must not share that one's terminal, or keep open a pipe or a
/// lock that the command had inherited.
fn leave_caller() -> io::Result<()> {
    setsid()?;
    // SAFETY: it takes no pointer, and only marks descriptors to be closed by the coming exec.
    Errno::result(unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC) })?;
    Ok(())
}

/// The process that `pid_file` names, if it still runs in the namespace.
pub(super) fn recorded(netns: &Netns, pid_file: &Path) -> Option<Pid> {
    let pid = Pid::from_raw(fs::read_to_string(pid_file).ok()?.trim().parse().ok()?);
    netns.holds(pid).then_some(pid)
}

/// As much of a log as fits in an error.
pub(super) fn log_tail(log: &Path) -> String {
    let log = fs::read_to_string(log).unwrap_or_default();
    let lines: Vec<_> = log.lines().collect();
    lines[lines.len().saturating_sub(LOG_LINES_IN_ERROR)..].join("\n")
}

/// A thread that ends leaves its namespace first, and closes its sockets and devices afterwards.
fn has_live_thread(pid: Pid) -> bool {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let mut stats = threads.filter_map(|thread| fs::read_to_string(thread.path().join("stat")).ok());
    stats.any(|stat| stat.rsplit_once(") ").is_some_and(|(_, state)| !state.starts_with(['Z', 'X'])))
}

/// Sends a signal to a process of a namespace, and waits until it has ended.
pub(super) fn end(netns: &Netns, pid: Pid, signal: Signal) -> Result<(), Error> {
    match kill(pid, signal) {
        Err(Errno::ESRCH) => {}
        sent => sent.doing(format_args!("signal process {pid}"))?,
    }
    let started = Instant::now();
    while netns.holds(pid) || has_live_thread(pid) {
        if started.elapsed() > PATIENCE {
            return Err(Error::Unstoppable(pid));
        }
        thread::sleep(POLL_INTERVAL / 4);
    }
    Ok(())
}
