//! The names of ASes, their interfaces and the kinds of link between them.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_with::{DeserializeFromStr, SerializeDisplay};

use crate::ParseError;

/// An isolation domain (the top 16 bits) and an AS number (the low 48), written `1-ff00:0:110` or `64-559`.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, SerializeDisplay, DeserializeFromStr)]
pub struct IsdAs(pub u64);

impl IsdAs {
    /// The isolation domain.
    pub const fn isd(self) -> u16 {
        (self.0 >> 48) as u16
    }

    /// The AS number.
    pub const fn asn(self) -> u64 {
        self.0 & ((1 << 48) - 1)
    }

    /// Whether either part is 0, which stands for any and so is the address of no AS.
    pub const fn is_wildcard(self) -> bool {
        self.isd() == 0 || self.asn() == 0
    }

    fn parse(text: &str) -> Option<Self> {
        let (isd, asn) = text.split_once('-')?;
        let group = |digits| u16::from_str_radix(digits, 16).ok().map(u64::from);
        let asn = match asn.splitn(4, ':').collect::<Vec<_>>()[..] {
            [decimal] => u64::from(decimal.parse::<u32>().ok()?),
            [high, middle, low] => group(high)? << 32 | group(middle)? << 16 | group(low)?,
            _ => return None,
        };
        Some(Self(u64::from(isd.parse::<u16>().ok()?) << 48 | asn))
    }
}

impl FromStr for IsdAs {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        Self::parse(text.trim()).ok_or_else(|| ParseError::new(text, "an ISD-AS", "it like 1-ff00:0:110 or 64-559"))
    }
}

impl fmt::Display for IsdAs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (isd, asn) = (self.isd(), self.asn());
        // Numbers in BGP's range keep BGP's notation.
        f.pad(&match u32::try_from(asn) {
            Ok(bgp) => format!("{isd}-{bgp}"),
            Err(_) => format!("{isd}-{:x}:{:x}:{:x}", asn >> 32, (asn >> 16) as u16, asn as u16),
        })
    }
}

impl fmt::Debug for IsdAs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// An AS's number for one of its links. It is a number in JSON and TOML.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct InterfaceId(pub u16);

impl InterfaceId {
    /// The inside of the AS: its hosts and sibling routers.
    pub const INTERNAL: Self = Self(0);

    /// Whether this is [`INTERNAL`](Self::INTERNAL).
    pub const fn is_internal(self) -> bool {
        self.0 == 0
    }
}

impl FromStr for InterfaceId {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        text.trim().parse().map(Self).map_err(|_| ParseError::new(text, "an interface id", "a number from 0 to 65535"))
    }
}

impl fmt::Display for InterfaceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// What the AS at the far end of a link is to this one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, SerializeDisplay, DeserializeFromStr)]
pub enum LinkType {
    /// Another core AS.
    Core,
    /// A provider.
    Parent,
    /// A customer.
    Child,
    /// A peer.
    Peer,
}

impl LinkType {
    /// The same link as the far end sees it.
    pub const fn opposite(self) -> Self {
        match self {
            Self::Parent => Self::Child,
            Self::Child => Self::Parent,
            symmetric => symmetric,
        }
    }

    const fn name(self) -> &'static str {
        match self {
            Self::Core => "core",
            Self::Parent => "parent",
            Self::Child => "child",
            Self::Peer => "peer",
        }
    }
}

impl FromStr for LinkType {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        [Self::Core, Self::Parent, Self::Child, Self::Peer]
            .into_iter()
            .find(|kind| kind.name().eq_ignore_ascii_case(text.trim()))
            .ok_or_else(|| ParseError::new(text, "a link type", "core, parent, child or peer"))
    }
}

impl fmt::Display for LinkType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// One AS on a path, with the interfaces by which it is crossed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct AsHop {
    /// The AS.
    pub isd_as: IsdAs,
    /// The interface by which packets enter; 0 in the source AS.
    pub ingress: InterfaceId,
    /// The interface by which packets leave; 0 in the destination AS.
    pub egress: InterfaceId,
}

impl fmt::Display for AsHop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} from interface {} to {}", self.isd_as, self.ingress, self.egress)
    }
}
