//! An AS as people write it, on the Internet or in SCION.

use std::fmt;
use std::str::FromStr;

use fulmar_wire::IsdAs;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

const EXPECTED: &str =
    "an AS number from 1 to 4294967295, like 64496 or \"AS64496\", or an ISD-AS like \"1-ff00:0:110\"";

/// An AS written `64496`, `AS64496` or `1-ff00:0:110`. Internet AS n is ISD-AS `0-n`, as no SCION AS has ISD 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AsName(pub IsdAs);

/// The text names no AS.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected {EXPECTED}")]
pub struct AsNameError;

impl AsName {
    /// Its number, if it is an Internet AS.
    pub fn number(self) -> Option<u32> {
        self.0.0.try_into().ok()
    }
}

impl FromStr for AsName {
    type Err = AsNameError;

    fn from_str(text: &str) -> Result<Self, AsNameError> {
        let digits = text.strip_prefix("AS").or_else(|| text.strip_prefix("as")).unwrap_or(text);
        let isd_as = digits.parse::<u32>().map(|number| IsdAs(number.into())).or_else(|_| text.parse());
        // AS 0 is a wildcard in SCION and reserved on the Internet.
        isd_as.ok().filter(|isd_as| isd_as.0 << 16 != 0).map(Self).ok_or(AsNameError)
    }
}

impl fmt::Display for AsName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.number() {
            Some(number) => write!(f, "AS{number}"),
            None => self.0.fmt(f),
        }
    }
}

impl Serialize for AsName {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for AsName {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Visitor)
    }
}

struct Visitor;

impl de::Visitor<'_> for Visitor {
    type Value = AsName;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(EXPECTED)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<AsName, E> {
        text.parse().map_err(E::custom)
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<AsName, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<AsName, E> {
        self.visit_u64(number.try_into().map_err(|_| E::custom(AsNameError))?)
    }
}
