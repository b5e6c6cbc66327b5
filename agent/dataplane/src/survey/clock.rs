//! What the kernel knows of its own clock.

use std::time::Duration;
use std::{fs, io, mem};

use nix::errno::Errno;

/// The error that the kernel reports of a clock that nobody looks after.
const UNKNOWN_ERROR: Duration = Duration::from_secs(16);

/// The state of the wall clock.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Clock {
    /// The most that it can be off by, if a daemon keeps it synchronised.
    pub max_error: Option<Duration>,
    /// The counter that the kernel reads for the time, such as `tsc`.
    pub source: Option<String>,
}

impl Clock {
    /// Reads it, which needs no privilege.
    pub fn read() -> io::Result<Self> {
        // SAFETY: the struct is integers alone.
        let mut state: libc::timex = unsafe { mem::zeroed() };
        // SAFETY: with no mode set, the kernel changes nothing and fills in the struct.
        Errno::result(unsafe { libc::adjtimex(&raw mut state) })?;
        // `STA_UNSYNC` would not do: chrony leaves it set unless it is to look after the hardware clock too.
        let max_error = u64::try_from(state.maxerror).ok().map(Duration::from_micros);
        let source = fs::read_to_string("/sys/devices/system/clocksource/clocksource0/current_clocksource");
        Ok(Self {
            max_error: max_error.filter(|&error| error < UNKNOWN_ERROR),
            source: source.ok().map(|name| name.trim().to_owned()),
        })
    }
}
