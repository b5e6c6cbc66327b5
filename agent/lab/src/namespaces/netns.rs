//! A network namespace, kept alive by a bind mount.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{io, panic, slice, thread};

use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, setns, unshare};
use nix::unistd::Pid;

use super::error::{Doing, Error};

/// Without duplicate address detection, IPv6 works as soon as a device is up.
const DETECT_DUPLICATES: &str = "/proc/sys/net/ipv6/conf/default/accept_dad";

#[derive(Debug)]
pub(super) struct Netns(PathBuf);

impl Netns {
    /// The namespace that is, or will be, mounted at `path`.
    pub fn at(path: PathBuf) -> Self {
        Self(path)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn create(&self) -> Result<(), Error> {
        let in_thread = || -> io::Result<()> {
            File::create_new(&self.0)?;
            unshare(CloneFlags::CLONE_NEWNET)?;
            mount(Some("/proc/thread-self/ns/net"), &self.0, None::<&str>, MsFlags::MS_BIND, None::<&str>)?;
            // A kernel without IPv6 has no such file, and can still run IPv4 labs.
            if fs::exists(DETECT_DUPLICATES)? { fs::write(DETECT_DUPLICATES, "0") } else { Ok(()) }
        };
        aside(in_thread).doing(format_args!("create the network namespace {}", self.0.display()))?;
        self.run("ip", ["link", "set", "dev", "lo", "up"]).map(drop)
    }

    /// Calls a function in this namespace.
    pub fn within<T: Send>(&self, work: impl FnOnce() -> io::Result<T> + Send) -> io::Result<T> {
        aside(|| {
            setns(File::open(&self.0)?, CloneFlags::CLONE_NEWNET)?;
            work()
        })
    }

    /// A command that will run in this namespace. Unlike under `ip netns exec`, it sees the caller's mounts.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Result<Command, Error> {
        let namespace = File::open(&self.0).doing(format_args!("open {}", self.0.display()))?;
        let mut command = Command::new(program);
        // SAFETY: the closure makes one system call, and neither allocates nor locks.
        unsafe { command.pre_exec(move || Ok(setns(&namespace, CloneFlags::CLONE_NEWNET)?)) };
        Ok(command)
    }

    /// Runs a program to its end and returns its output. A failure carries what it wrote to standard error.
    pub fn run<'a>(
        &self,
        program: impl AsRef<OsStr>,
        args: impl IntoIterator<Item = &'a str>,
    ) -> Result<Vec<u8>, Error> {
        let (program, args) = (program.as_ref(), Vec::from_iter(args));
        let output = (self.command(program)?.args(&args).stdin(Stdio::null()).output())
            .doing(format_args!("run {}, which the lab needs on PATH", program.display()))?;
        if output.status.success() {
            return Ok(output.stdout);
        }
        Err(Error::Command {
            command: format!("{} {}", program.display(), args.join(" ")),
            namespace: self.0.display().to_string(),
            stderr: String::from_utf8_lossy(&output.stderr).trim().into(),
        })
    }

    /// Whether a process is alive and in this namespace. So a process id that was used again is not mistaken for ours.
    pub fn holds(&self, pid: Pid) -> bool {
        Self::holding(slice::from_ref(self), pid).is_some()
    }

    /// The one of `namespaces` in which a process is alive.
    pub fn holding(namespaces: &[Self], pid: Pid) -> Option<&Self> {
        let identity = |file: fs::Metadata| (file.dev(), file.ino());
        // The first thread can end before the others have let go of the process's files.
        let mut threads = fs::read_dir(format!("/proc/{pid}/task")).ok()?.flatten();
        let theirs = threads.find_map(|thread| fs::metadata(thread.path().join("ns/net")).ok()).map(identity)?;
        namespaces.iter().find(|netns| fs::symlink_metadata(&netns.0).is_ok_and(|file| identity(file) == theirs))
    }
}

/// A namespace belongs to a thread, so one that ends straight away leaves the caller where it was.
fn aside<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    thread::scope(|scope| scope.spawn(work).join()).unwrap_or_else(|payload| panic::resume_unwind(payload))
}
