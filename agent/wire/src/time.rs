//! Wall-clock times as values. Reading the clock is the caller's business.

use std::fmt;
use std::ops::{Add, Sub};
use std::str::FromStr;
use std::time::{Duration, SystemTime};

use serde_with::{DeserializeFromStr, SerializeDisplay};

use crate::ParseError;

const NANOS_PER_SEC: u64 = 1_000_000_000;
const NANOS_PER_MILLI: u64 = 1_000_000;

/// Nanoseconds since the Unix epoch. Arithmetic saturates.
///
/// It is written in RFC 3339 and UTC, and read from that or from Unix seconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, SerializeDisplay, DeserializeFromStr)]
pub struct UnixTime(u64);

impl UnixTime {
    /// The time `nanos` nanoseconds after the epoch.
    pub const fn from_nanos(nanos: u64) -> Self {
        Self(nanos)
    }

    /// The time `secs` seconds after the epoch.
    pub const fn from_secs(secs: u64) -> Self {
        Self(secs.saturating_mul(NANOS_PER_SEC))
    }

    /// The time `millis` milliseconds after the epoch.
    pub const fn from_millis(millis: u64) -> Self {
        Self(millis.saturating_mul(NANOS_PER_MILLI))
    }

    /// Whole milliseconds since the epoch.
    pub const fn as_millis(self) -> u64 {
        self.0 / NANOS_PER_MILLI
    }

    /// Nanoseconds since the epoch.
    pub const fn as_nanos(self) -> u64 {
        self.0
    }

    /// Whole seconds since the epoch.
    pub const fn as_secs(self) -> u64 {
        self.0 / NANOS_PER_SEC
    }

    /// Whole seconds as headers carry them, which wrap in 2106.
    pub const fn wire_secs(self) -> u32 {
        self.as_secs() as u32
    }

    /// Nanoseconds since the last whole second.
    pub const fn subsec_nanos(self) -> u32 {
        (self.0 % NANOS_PER_SEC) as u32
    }

    /// How long after `earlier` this is; zero if it is not.
    pub const fn since(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }

    /// Whether this lies in the `time` from `start`. Before `start` it does not, so a clock that is set back ends a pause.
    pub fn is_within(self, start: Self, time: Duration) -> bool {
        (start..start + time).contains(&self)
    }
}

fn saturating_nanos(duration: Duration) -> u64 {
    duration.as_nanos().try_into().unwrap_or(u64::MAX)
}

impl Add<Duration> for UnixTime {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(saturating_nanos(duration)))
    }
}

impl Sub<Duration> for UnixTime {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(saturating_nanos(duration)))
    }
}

impl Add<ClockOffset> for UnixTime {
    type Output = Self;

    fn add(self, offset: ClockOffset) -> Self {
        Self(self.0.saturating_add_signed(offset.0))
    }
}

impl From<SystemTime> for UnixTime {
    fn from(time: SystemTime) -> Self {
        Self(time.duration_since(SystemTime::UNIX_EPOCH).map_or(0, saturating_nanos))
    }
}

impl FromStr for UnixTime {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let time = match text.trim().parse::<u32>() {
            Ok(secs) => Some(Self::from_secs(secs.into())),
            Err(_) => humantime::parse_rfc3339_weak(text.trim()).ok().map(Self::from),
        };
        time.ok_or_else(|| ParseError::new(text, "a time", "UTC like 2030-01-31T12:00:00Z, or Unix seconds"))
    }
}

impl fmt::Display for UnixTime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&humantime::format_rfc3339(SystemTime::UNIX_EPOCH + Duration::from_nanos(self.0)).to_string())
    }
}

/// A signed duration to add to the wall clock, written `-5s` or `+250ms`, with which tests stage skew.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, SerializeDisplay, DeserializeFromStr)]
pub struct ClockOffset(i64);

impl ClockOffset {
    /// An offset of `nanos` nanoseconds.
    pub const fn from_nanos(nanos: i64) -> Self {
        Self(nanos)
    }

    /// The offset in nanoseconds.
    pub const fn as_nanos(self) -> i64 {
        self.0
    }
}

impl FromStr for ClockOffset {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let trimmed = text.trim();
        let sign = if trimmed.starts_with('-') { -1 } else { 1 };
        humantime::parse_duration(trimmed.strip_prefix(['-', '+']).unwrap_or(trimmed))
            .ok()
            .and_then(|size| i64::try_from(size.as_nanos()).ok())
            .map(|nanos| Self(sign * nanos))
            .ok_or_else(|| ParseError::new(text, "a clock offset", "a signed duration like -5s or 250ms"))
    }
}

impl fmt::Display for ClockOffset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = if self.0 < 0 { "-" } else { "" };
        write!(f, "{sign}{}", humantime::format_duration(Duration::from_nanos(self.0.unsigned_abs())))
    }
}
