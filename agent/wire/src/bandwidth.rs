//! Bandwidths, and the 10-bit codes by which a flyover states one.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_with::{DeserializeFromStr, SerializeDisplay};

use crate::ParseError;

/// Decimal prefixes and their powers of ten, largest first.
const PREFIXES: [(&str, u32); 5] = [("T", 12), ("G", 9), ("M", 6), ("k", 3), ("", 0)];

/// A rate in bits per second, read from `100mbit`, `1.5 Gbps` or `64 kbit/s` and written without rounding.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, SerializeDisplay, DeserializeFromStr)]
pub struct Bandwidth(u64);

impl Bandwidth {
    /// No bandwidth.
    pub const ZERO: Self = Self(0);

    /// A rate of `bps` bit/s.
    pub const fn from_bps(bps: u64) -> Self {
        Self(bps)
    }

    /// A rate of `kbps` kbit/s.
    pub const fn from_kbps(kbps: u64) -> Self {
        Self(kbps.saturating_mul(1000))
    }

    /// A rate of `mbps` Mbit/s.
    pub const fn from_mbps(mbps: u64) -> Self {
        Self(mbps.saturating_mul(1_000_000))
    }

    /// The rate at which `bytes` pass in `time`; zero if no time passed.
    pub fn of(bytes: u64, time: Duration) -> Self {
        let bps = (u128::from(bytes) * 8_000_000_000).checked_div(time.as_nanos()).unwrap_or(0);
        Self(bps.try_into().unwrap_or(u64::MAX))
    }

    /// The rate in bit/s.
    pub const fn bps(self) -> u64 {
        self.0
    }

    /// This rate times `factor`, to the nearest bit/s.
    pub fn scaled(self, factor: f64) -> Self {
        Self((self.0 as f64 * factor).round() as u64)
    }

    fn parse(text: &str) -> Option<Self> {
        let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.')?);
        // To most people "MBps" means bytes. Refusing it is better than being wrong by a factor of eight.
        if unit.ends_with("Bps") {
            return None;
        }
        let unit = unit.trim_start().to_ascii_lowercase();
        let prefix = ["bit/s", "bit", "bps"].iter().find_map(|bits| unit.strip_suffix(bits))?;
        let (_, power) = PREFIXES.iter().find(|(name, _)| name.eq_ignore_ascii_case(prefix))?;

        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let fraction = fraction.trim_end_matches('0');
        let zeros = power.checked_sub(fraction.len().try_into().ok()?)?;
        format!("{whole}{fraction}").parse::<u64>().ok()?.checked_mul(10u64.pow(zeros)).map(Self)
    }
}

impl FromStr for Bandwidth {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        Self::parse(text.trim()).ok_or_else(|| {
            ParseError::new(text, "a bandwidth", "bits per second with a unit, like 100mbit or 1.5 Gbps")
        })
    }
}

impl fmt::Display for Bandwidth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (prefix, power) = PREFIXES.into_iter().find(|&(_, power)| self.0 >= 10u64.pow(power)).unwrap_or(("", 0));
        let unit = 10u64.pow(power);
        let number = format!("{}.{:0width$}", self.0 / unit, self.0 % unit, width = power as usize);
        f.pad(&format!("{} {prefix}bit/s", number.trim_end_matches('0').trim_end_matches('.')))
    }
}

/// The BW field of a flyover. What it means is the issuing AS's choice of [`BandwidthEncoding`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "u16")]
pub struct BandwidthCode(pub(crate) u16);

impl BandwidthCode {
    /// The largest code.
    pub const MAX: Self = Self((1 << 10) - 1);

    /// Every code, in rising order of number and so of bandwidth.
    pub fn all() -> impl DoubleEndedIterator<Item = Self> {
        (0..=Self::MAX.0).map(Self)
    }

    /// The code as a number.
    pub const fn get(self) -> u16 {
        self.0
    }
}

impl TryFrom<u16> for BandwidthCode {
    type Error = ParseError;

    fn try_from(code: u16) -> Result<Self, ParseError> {
        if code > Self::MAX.0 {
            return Err(ParseError::new(&code.to_string(), "a bandwidth code", "a number from 0 to 1023"));
        }
        Ok(Self(code))
    }
}

/// What an AS means by a [`BandwidthCode`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, SerializeDisplay, DeserializeFromStr)]
pub enum BandwidthEncoding {
    /// The paper's floating point, in kbit/s: five bits of exponent and five of mantissa.
    #[default]
    Float,
    /// 10 kbit/s to 10 Gbit/s: steps of 1 kbit/s up to 70 kbit/s, and of 1.2% from there.
    Log,
}

impl BandwidthEncoding {
    /// The bandwidth that `code` stands for.
    pub fn decode(self, code: BandwidthCode) -> Bandwidth {
        let code = u64::from(code.0);
        Bandwidth::from_kbps(match self {
            Self::Float => match (code >> 5, code & 31) {
                (0, mantissa) => mantissa,
                (exponent, mantissa) => (32 + mantissa) << (exponent - 1),
            },
            Self::Log if code < 60 => 10 + code,
            Self::Log => {
                // In this form both ends of the range come out exact, so `ceil` cannot overshoot them.
                let position = (code - 60) as f64 / 963.0;
                (70f64.powf(1.0 - position) * 1e7f64.powf(position)).ceil() as u64
            }
        })
    }

    /// The smallest code that gives at least `bandwidth`, if any does.
    pub fn code_at_least(self, bandwidth: Bandwidth) -> Option<BandwidthCode> {
        BandwidthCode::all().find(|&code| self.decode(code) >= bandwidth)
    }

    /// The largest code that gives at most `bandwidth`, if any does.
    pub fn code_at_most(self, bandwidth: Bandwidth) -> Option<BandwidthCode> {
        BandwidthCode::all().rfind(|&code| self.decode(code) <= bandwidth)
    }
}

impl FromStr for BandwidthEncoding {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        match text.trim().to_ascii_lowercase().as_str() {
            "float" => Ok(Self::Float),
            "log" => Ok(Self::Log),
            _ => Err(ParseError::new(text, "a bandwidth encoding", "float or log")),
        }
    }
}

impl fmt::Display for BandwidthEncoding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Float => "float",
            Self::Log => "log",
        })
    }
}
