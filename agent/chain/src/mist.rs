//! Amounts of money as people write them.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

const DECIMALS: usize = 9;

/// An amount of Sui's currency, in its smallest unit. It reads `1.5 SUI` and `200 MIST`, and prints in SUI.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Mist(pub u64);

impl Mist {
    /// MIST in one SUI.
    pub const PER_SUI: u64 = 10u64.pow(DECIMALS as u32);
}

/// Text is not an amount.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadAmount {
    /// It is not a number and a unit.
    #[error("write an amount with its unit, such as \"1.5 SUI\" or \"2000 MIST\"")]
    Form,
    /// It has a fraction of a MIST.
    #[error("the smallest amount is 1 MIST, which is 0.000000001 SUI")]
    TooFine,
    /// It does not fit 64 bits.
    #[error("the largest amount is {}", Mist(u64::MAX))]
    TooLarge,
}

impl FromStr for Mist {
    type Err = BadAmount;

    fn from_str(text: &str) -> Result<Self, BadAmount> {
        let text = text.trim().to_ascii_lowercase();
        let (number, decimals) = match (text.strip_suffix("sui"), text.strip_suffix("mist")) {
            (Some(number), _) => (number.trim_end(), DECIMALS),
            (_, Some(number)) => (number.trim_end(), 0),
            _ => return Err(BadAmount::Form),
        };
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if whole.len() + fraction.len() == 0 || !whole.bytes().chain(fraction.bytes()).all(|b| b.is_ascii_digit()) {
            return Err(BadAmount::Form);
        }
        let fraction = fraction.trim_end_matches('0');
        if fraction.len() > decimals {
            return Err(BadAmount::TooFine);
        }
        format!("0{whole}{fraction:0<decimals$}").parse().map(Self).map_err(|_| BadAmount::TooLarge)
    }
}

impl fmt::Display for Mist {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let number = format!("{}.{:0DECIMALS$}", self.0 / Self::PER_SUI, self.0 % Self::PER_SUI);
        f.pad(&format!("{} SUI", number.trim_end_matches('0').trim_end_matches('.')))
    }
}

impl Serialize for Mist {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Mist {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}
