//! Which packets get a reservation.

use std::fmt;
use std::ops::RangeInclusive;

use etherparse::IpNumber;
use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use crate::ip::Summary;

/// A packet matches if it meets every condition that is given.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    source: Option<IpNet>,
    destination: Option<IpNet>,
    protocol: Option<Protocol>,
    /// Either of the packet's two ports.
    ports: Option<Ports>,
    dscp: Option<Dscp>,
}

impl Rule {
    pub(crate) fn matches(&self, packet: &Summary) -> bool {
        let in_range =
            |Ports(range): &Ports| packet.ports.is_some_and(|ports| ports.iter().any(|port| range.contains(port)));
        self.source.is_none_or(|prefix| prefix.contains(&packet.source))
            && self.destination.is_none_or(|prefix| prefix.contains(&packet.destination))
            && self.protocol.is_none_or(|protocol| protocol == Protocol::of(packet.protocol))
            && self.ports.as_ref().is_none_or(in_range)
            && self.dscp.is_none_or(|Dscp(dscp)| dscp == packet.dscp)
    }
}

/// People write a number with or without quotes.
#[derive(Clone, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a number or a string")]
enum Written {
    Number(i64),
    Text(String),
}

impl fmt::Display for Written {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Text(text) => text.trim().to_lowercase().escape_debug().fmt(f),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Written")]
struct Protocol(u8);

impl Protocol {
    /// ICMP is one protocol to a rule, whichever IP carries it.
    fn of(number: IpNumber) -> Self {
        Self(if number == IpNumber::IPV6_ICMP { IpNumber::ICMP } else { number }.0)
    }
}

impl TryFrom<Written> for Protocol {
    type Error = String;

    fn try_from(written: Written) -> Result<Self, String> {
        Ok(Self::of(match written.to_string().as_str() {
            "tcp" => IpNumber::TCP,
            "udp" => IpNumber::UDP,
            "icmp" => IpNumber::ICMP,
            other => {
                IpNumber(other.parse().map_err(|_| format!("{written} is not tcp, udp, icmp or a number up to 255"))?)
            }
        }))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Written", into = "String")]
struct Ports(RangeInclusive<u16>);

impl TryFrom<Written> for Ports {
    type Error = String;

    fn try_from(written: Written) -> Result<Self, String> {
        let text = written.to_string();
        let (first, last) = text.split_once('-').unwrap_or((&text, &text));
        let range = first.trim().parse().ok().zip(last.trim().parse().ok()).map(|(first, last)| first..=last);
        let range = range.filter(|range| !range.is_empty());
        range.map(Self).ok_or_else(|| format!("{text} is no port or range of ports, such as 5060 or \"10000-20000\""))
    }
}

impl From<Ports> for String {
    fn from(Ports(range): Ports) -> Self {
        format!("{}-{}", range.start(), range.end())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Written")]
struct Dscp(u8);

impl TryFrom<Written> for Dscp {
    type Error = String;

    fn try_from(written: Written) -> Result<Self, String> {
        let dscp = written.to_string().parse().ok().filter(|&dscp| dscp < 64);
        dscp.map(Self).ok_or_else(|| format!("{written} is no DSCP from 0 to 63; expedited forwarding is 46"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_matches_when_all_its_conditions_do() {
        let (source, destination) = ("192.168.1.5".parse().unwrap(), "192.168.2.9".parse().unwrap());
        let voice = Summary { source, destination, protocol: IpNumber::UDP, dscp: 46, ports: Some([40_000, 10_000]) };
        for (rule, expected) in [
            ("", true),
            ("protocol = 'UDP'\nports = '10000-20000'\ndscp = 46", true),
            ("protocol = 17\nports = 40000", true),
            ("protocol = 'udp'\nports = '10001 - 20000'", false),
            ("protocol = 'tcp'", false),
            ("dscp = 0", false),
            ("source = '192.168.1.5/32'\ndestination = '192.168.2.0/25'", true),
            ("source = '192.168.2.0/24'", false),
            ("destination = '::/0'", false),
        ] {
            assert_eq!(toml::from_str::<Rule>(rule).unwrap().matches(&voice), expected, "{rule}");
        }
        let ping = Summary { protocol: IpNumber::IPV6_ICMP, ports: None, ..voice };
        assert!(toml::from_str::<Rule>("protocol = 'icmp'").unwrap().matches(&ping));
        assert!(!toml::from_str::<Rule>("ports = '0-65535'").unwrap().matches(&ping));
    }

    #[test]
    fn a_bad_condition_is_refused() {
        for rule in [
            "ports = '20-10'",
            "ports = 65536",
            "ports = -1",
            "dscp = 64",
            "protocol = 'sip'",
            "port = 1",
            "dscp = true",
        ] {
            assert!(toml::from_str::<Rule>(rule).is_err(), "{rule}");
        }
    }
}
