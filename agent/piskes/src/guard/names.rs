//! Addresses and ASes as an admin writes them.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use fulmar_keys::drkey::AsName;
use ipnet::IpNet;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// An Internet AS, which is all that a trailer can name: `64497` or `"AS64497"`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Asn(pub u32);

/// `"192.0.2.0/24"`, or one address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Prefix(pub IpNet);

/// Where packets come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// The AS that signed them.
    As(Asn),
    /// Their source address.
    Prefix(Prefix),
}

/// `"192.0.2.53:53"`, `"[2001:db8::53]:53"`, or the same with a prefix. `0.0.0.0` and `::` are every address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Listen {
    /// The addresses.
    pub addresses: IpNet,
    /// The UDP port.
    pub port: u16,
}

impl FromStr for Asn {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let number = text.parse().ok().and_then(AsName::number);
        number.map(Self).ok_or_else(|| format!("{text:?} is not an AS number like \"AS64497\""))
    }
}

impl FromStr for Prefix {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.parse::<IpNet>().or_else(|_| text.parse::<IpAddr>().map(IpNet::from)) {
            Ok(net) if net == net.trunc() => Ok(Self(net)),
            Ok(net) => Err(format!("{net} has bits set past its length; write {} or {}", net.trunc(), net.addr())),
            Err(_) => Err(format!("{text:?} is not a prefix like \"192.0.2.0/24\"")),
        }
    }
}

impl FromStr for Source {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.contains(['.', ':']) { text.parse().map(Self::Prefix) } else { text.parse().map(Self::As) }
    }
}

impl FromStr for Listen {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parts = || {
            let (host, port) = text.rsplit_once(':')?;
            let bracketed = host.strip_prefix('[').and_then(|host| host.strip_suffix(']'));
            Some((bracketed.or((!host.contains(':')).then_some(host))?, port.parse().ok().filter(|&port| port != 0)?))
        };
        let (host, port) =
            parts().ok_or_else(|| format!("{text:?} is not like \"192.0.2.53:53\" or \"[2001:db8::53]:53\""))?;
        let Prefix(net) = host.parse()?;
        let every = IpNet::new_assert(net.addr(), 0);
        Ok(Self { addresses: if net.addr().is_unspecified() && !host.contains('/') { every } else { net }, port })
    }
}

impl fmt::Display for Asn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "AS{}", self.0)
    }
}

impl fmt::Display for Prefix {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if super::config::is_host(self.0) { self.0.addr().fmt(f) } else { self.0.fmt(f) }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::As(asn) => asn.fmt(f),
            Self::Prefix(prefix) => prefix.fmt(f),
        }
    }
}

impl fmt::Display for Listen {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (Prefix(self.addresses), self.port) {
            (prefix @ Prefix(IpNet::V4(_)), port) => write!(f, "{prefix}:{port}"),
            (prefix, port) => write!(f, "[{prefix}]:{port}"),
        }
    }
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a string or an AS number")]
enum Written {
    Text(String),
    Number(u64),
}

macro_rules! as_text {
    ($($name:ident),+) => {$(
        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                match Written::deserialize(deserializer)? {
                    Written::Text(text) => text.parse(),
                    Written::Number(number) => number.to_string().parse(),
                }
                .map_err(de::Error::custom)
            }
        }
    )+};
}

as_text!(Asn, Prefix, Source, Listen);
