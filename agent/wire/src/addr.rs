//! The addresses of hosts and sockets.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::str::FromStr;

use serde_with::{DeserializeFromStr, SerializeDisplay};

use crate::reader::Reader;
use crate::{IsdAs, ParseError, WireError};

/// A service that any of its instances in an AS may answer for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Service(pub u16);

impl Service {
    /// The discovery service, written `DS`.
    pub const DISCOVERY: Self = Self(1);
    /// The control service, written `CS`.
    pub const CONTROL: Self = Self(2);
}

/// A host within an AS.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, SerializeDisplay, DeserializeFromStr)]
pub enum HostAddr {
    /// An IPv4 host.
    V4(Ipv4Addr),
    /// An IPv6 host.
    V6(Ipv6Addr),
    /// A service, written `CS`, `DS` or `SVC:number`.
    Service(Service),
}

impl HostAddr {
    const TYPE_V4: u8 = 0b0000;
    const TYPE_V6: u8 = 0b0011;
    const TYPE_SERVICE: u8 = 0b0100;

    /// The IP address, unless this is a service.
    pub const fn ip(self) -> Option<IpAddr> {
        match self {
            Self::V4(ip) => Some(IpAddr::V4(ip)),
            Self::V6(ip) => Some(IpAddr::V6(ip)),
            Self::Service(_) => None,
        }
    }

    /// The four type and length bits of the common header.
    pub const fn type_bits(self) -> u8 {
        match self {
            Self::V4(_) => Self::TYPE_V4,
            Self::V6(_) => Self::TYPE_V6,
            Self::Service(_) => Self::TYPE_SERVICE,
        }
    }

    /// The bytes that it takes in the address header.
    pub const fn encoded_len(self) -> usize {
        if matches!(self, Self::V6(_)) { 16 } else { 4 }
    }

    pub(crate) fn read(type_bits: u8, reader: &mut Reader<'_>) -> Result<Self, WireError> {
        match type_bits {
            Self::TYPE_V4 => Ok(Self::V4(reader.array::<4>()?.into())),
            Self::TYPE_V6 => Ok(Self::V6(reader.array::<16>()?.into())),
            Self::TYPE_SERVICE => Ok(Self::Service(Service((reader.u32()? >> 16) as u16))),
            unknown => Err(WireError::AddressType(unknown)),
        }
    }

    pub(crate) fn write(self, out: &mut Vec<u8>) {
        match self {
            Self::V4(ip) => out.extend(ip.octets()),
            Self::V6(ip) => out.extend(ip.octets()),
            Self::Service(service) => out.extend((u32::from(service.0) << 16).to_be_bytes()),
        }
    }
}

impl From<IpAddr> for HostAddr {
    fn from(ip: IpAddr) -> Self {
        match ip {
            IpAddr::V4(ip) => Self::V4(ip),
            IpAddr::V6(ip) => Self::V6(ip),
        }
    }
}

impl FromStr for HostAddr {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let host = match text.trim() {
            "DS" => Some(Self::Service(Service::DISCOVERY)),
            "CS" => Some(Self::Service(Service::CONTROL)),
            other => match other.strip_prefix("SVC:") {
                Some(number) => number.parse().ok().map(|number| Self::Service(Service(number))),
                None => other.parse::<IpAddr>().ok().map(Self::from),
            },
        };
        host.ok_or_else(|| ParseError::new(text, "a host address", "an IPv4 or IPv6 address, CS or DS"))
    }
}

impl fmt::Display for HostAddr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::V4(ip) => ip.fmt(f),
            Self::V6(ip) => ip.fmt(f),
            Self::Service(Service::DISCOVERY) => f.pad("DS"),
            Self::Service(Service::CONTROL) => f.pad("CS"),
            Self::Service(Service(number)) => write!(f, "SVC:{number}"),
        }
    }
}

/// A host and its AS, written `1-ff00:0:110,10.0.0.1`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, SerializeDisplay, DeserializeFromStr)]
pub struct ScionAddr {
    /// The AS.
    pub isd_as: IsdAs,
    /// The host within it.
    pub host: HostAddr,
}

impl ScionAddr {
    /// The address of `host` in `isd_as`.
    pub fn new(isd_as: IsdAs, host: impl Into<HostAddr>) -> Self {
        Self { isd_as, host: host.into() }
    }
}

impl FromStr for ScionAddr {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let (isd_as, host) = text
            .split_once(',')
            .ok_or_else(|| ParseError::new(text, "a SCION address", "it like 1-ff00:0:110,10.0.0.1"))?;
        Ok(Self { isd_as: isd_as.parse()?, host: host.parse()? })
    }
}

impl fmt::Display for ScionAddr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{},{}", self.isd_as, self.host)
    }
}

/// A SCION/UDP endpoint, written `1-ff00:0:110,10.0.0.1:31000` or `1-ff00:0:110,[fd00::1]:31000`.
///
/// Upstream's other spelling, `[1-ff00:0:110,fd00::1]:31000`, is read too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, SerializeDisplay, DeserializeFromStr)]
pub struct ScionSocketAddr {
    /// The AS.
    pub isd_as: IsdAs,
    /// The host within it.
    pub ip: IpAddr,
    /// The UDP port.
    pub port: u16,
}

impl ScionSocketAddr {
    /// The endpoint at `socket` in `isd_as`.
    pub const fn new(isd_as: IsdAs, socket: SocketAddr) -> Self {
        Self { isd_as, ip: socket.ip(), port: socket.port() }
    }

    /// The address without the port.
    pub fn addr(self) -> ScionAddr {
        ScionAddr::new(self.isd_as, self.ip)
    }

    /// The address without the AS, at which its routers deliver to it.
    pub const fn underlay(self) -> SocketAddr {
        SocketAddr::new(self.ip, self.port)
    }

    fn parse(text: &str) -> Option<Self> {
        let (isd_as, socket) = text.split_once(',')?;
        let Some(isd_as) = isd_as.strip_prefix('[') else {
            return Some(Self::new(isd_as.parse().ok()?, socket.trim().parse().ok()?));
        };
        let (ip, port) = socket.split_once("]:")?;
        Some(Self { isd_as: isd_as.parse().ok()?, ip: ip.parse().ok()?, port: port.parse().ok()? })
    }
}

impl FromStr for ScionSocketAddr {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let hint = "it like 1-ff00:0:110,10.0.0.1:31000 or 1-ff00:0:110,[fd00::1]:31000";
        Self::parse(text.trim()).ok_or_else(|| ParseError::new(text, "a SCION socket address", hint))
    }
}

impl fmt::Display for ScionSocketAddr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{},{}", self.isd_as, self.underlay())
    }
}
