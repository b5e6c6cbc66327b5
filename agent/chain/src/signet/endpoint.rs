//! Module `endpoint`: SCION addresses.

use std::fmt;
use std::net::IpAddr;

use fulmar_wire::{IsdAs, ScionSocketAddr};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// An AS, host and port. It is the package's struct in BCS, and has the usual notation in JSON.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Endpoint(pub ScionSocketAddr);

impl Endpoint {
    /// The endpoint with these fields, if the host has 4 or 16 bytes.
    pub fn from_fields(isd_as: u64, host: &[u8], port: u16) -> Option<Self> {
        let ip = <[u8; 4]>::try_from(host).map(IpAddr::from).or_else(|_| <[u8; 16]>::try_from(host).map(IpAddr::from));
        Some(Self(ScionSocketAddr { isd_as: IsdAs(isd_as), ip: ip.ok()?, port }))
    }

    /// The ISD-AS, the host and the port, as the package's functions take them.
    pub fn fields(self) -> (u64, Vec<u8>, u16) {
        let host = match self.0.ip {
            IpAddr::V4(ip) => ip.octets().to_vec(),
            IpAddr::V6(ip) => ip.octets().to_vec(),
        };
        (self.0.isd_as.0, host, self.0.port)
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Serialize for Endpoint {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() { self.0.serialize(serializer) } else { self.fields().serialize(serializer) }
    }
}

impl<'de> Deserialize<'de> for Endpoint {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            return ScionSocketAddr::deserialize(deserializer).map(Self);
        }
        let (isd_as, host, port) = <(u64, Vec<u8>, u16)>::deserialize(deserializer)?;
        Self::from_fields(isd_as, &host, port).ok_or_else(|| D::Error::custom("a host has neither 4 nor 16 bytes"))
    }
}
