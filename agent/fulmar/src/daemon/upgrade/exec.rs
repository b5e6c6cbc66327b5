//! Executing another program in this process, and what the programs tell each other.

use std::ffi::{CStr, OsStr};
use std::fs::{self, File};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, io};

use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::sys::prctl;
use nix::sys::signal::{SigHandler, Signal, signal};
use nix::unistd::Pid;
use serde::{Deserialize, Serialize};

use super::Upgrades;

/// It opens the running program even if the file has been replaced.
pub const OWN_PROGRAM: &str = "/proc/self/exe";
/// Holds a [`Legacy`]. A change that other versions could not read takes another name.
pub const LEGACY_VARIABLE: &str = "FULMAR_UPGRADE_V1";
const THIS_THREAD: Pid = Pid::from_raw(0);

/// What one program leaves the next.
#[derive(Serialize, Deserialize)]
pub struct Legacy {
    /// A child that inherits the variable is not meant.
    pid: u32,
    /// The path by which the process was started.
    pub program: PathBuf,
    pub upgrades: Upgrades,
    /// The previous program, while an upgrade can still be undone.
    fallback: Option<RawFd>,
}

impl Legacy {
    pub fn inherit() -> io::Result<Self> {
        let pid = std::process::id();
        let left = env::var(LEGACY_VARIABLE).ok().and_then(|text| serde_json::from_str::<Self>(&text).ok());
        let Some(legacy) = left.filter(|legacy| legacy.pid == pid) else {
            return Ok(Self { pid, program: started_as()?, upgrades: Upgrades::default(), fallback: None });
        };
        // After a retreat, `ps` would show a descriptor's number.
        prctl::set_name(c"fulmar")?;
        Ok(legacy)
    }

    pub fn fallback(&self) -> Option<PathBuf> {
        self.fallback.map(|fd| format!("/proc/self/fd/{fd}").into())
    }

    /// Returns whether there was one.
    pub fn drop_fallback(&mut self) -> bool {
        self.fallback.take().map(nix::unistd::close).is_some()
    }
}

/// Symbolic links are left in the path, since an upgrade may be made by changing one.
fn started_as() -> io::Result<PathBuf> {
    // SAFETY: it only reads the auxiliary vector.
    let name = unsafe { libc::getauxval(libc::AT_EXECFN) } as usize;
    // SAFETY: unless it is missing, that entry is a string which lasts as long as the program.
    let name = (name != 0).then(|| unsafe { CStr::from_ptr(std::ptr::with_exposed_provenance(name)) });
    let path = name.and_then(|name| std::path::absolute(OsStr::from_bytes(name.to_bytes())).ok());
    path.filter(|path| !path.starts_with("/proc") && is_running(path)).map_or_else(env::current_exe, Ok)
}

/// Whether a path leads to the file that this process runs.
pub fn is_running(program: &Path) -> bool {
    let identity = |path: &Path| fs::metadata(path).ok().map(|file| (file.dev(), file.ino()));
    identity(program).is_some_and(|file| Some(file) == identity(OWN_PROGRAM.as_ref()))
}

/// A program, with the arguments of this one.
pub fn command(program: &Path) -> Command {
    let (mut command, mut arguments) = (Command::new(program), env::args_os());
    command.arg0(arguments.next().unwrap_or_default()).args(arguments);
    command
}

/// What the next program should find as this one did.
pub struct Process {
    cpus: Option<CpuSet>,
}

impl Process {
    pub fn current() -> Self {
        Self { cpus: sched_getaffinity(THIS_THREAD).ok() }
    }

    /// Executes the new program, with this one to fall back on. Returns only if it cannot.
    pub fn advance(&self, legacy: &mut Legacy) -> io::Error {
        close_all_on_exec();
        let own = File::options().read(true).custom_flags(libc::O_PATH).open(OWN_PROGRAM);
        match own.and_then(|own| Ok(fcntl(&own, FcntlArg::F_SETFD(FdFlag::empty())).map(|_| own)?)) {
            Ok(own) => {
                legacy.fallback = Some(own.as_raw_fd());
                self.exec(&legacy.program, legacy)
            }
            Err(error) => error,
        }
    }

    /// Executes a program that has run before, with nothing to fall back on. Returns only if it cannot.
    pub fn retreat(&self, program: &Path, legacy: &mut Legacy) -> io::Error {
        close_all_on_exec();
        legacy.fallback = None;
        self.exec(program, legacy)
    }

    fn exec(&self, program: &Path, legacy: &Legacy) -> io::Error {
        // DPDK pins the thread that starts it.
        let _ = self.cpus.map(|cpus| sched_setaffinity(THIS_THREAD, &cpus));
        for request in [Signal::SIGHUP, Signal::SIGUSR2] {
            // SAFETY: no handler is installed. Either signal would kill a program that does not listen yet.
            let _ = unsafe { signal(request, SigHandler::SigIgn) };
        }
        match serde_json::to_string(legacy) {
            Ok(legacy) => command(program).env(LEGACY_VARIABLE, legacy).exec(),
            Err(error) => error.into(),
        }
    }
}

/// From here on nobody would see these signals, and the next program would not hear of them.
pub fn stop_at_once_if_asked() {
    for request in [Signal::SIGTERM, Signal::SIGINT] {
        // SAFETY: no handler is installed.
        let _ = unsafe { signal(request, SigHandler::SigDfl) };
    }
}

/// C libraries leave descriptors open that would keep the next program from their devices.
fn close_all_on_exec() {
    // SAFETY: with this flag it closes nothing yet.
    unsafe { libc::syscall(libc::SYS_close_range, 3u32, u32::MAX, libc::CLOSE_RANGE_CLOEXEC) };
}
