//! Why a well-formed network cannot be planned.

use std::net::SocketAddr;

use fulmar_endhost::source::DomainError;
use fulmar_hummingbird::GrantError;

use crate::network::Name;

/// What a network file lacks, or asks too much of.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum Error {
    #[error("link from {from:?} to {to:?}: give its two ends, as in addresses = [\"192.0.2.1\", \"192.0.2.2\"]")]
    NoLinkAddresses { from: String, to: String },
    #[error(
        "AS {as_name} has several machines, so each needs an address: add addresses.{node} = \"IP\" to [as.{as_name}]"
    )]
    NoAddress { node: Name, as_name: Name },
    #[error("{first} and {second} are both at {address}: give one another address or port")]
    SharedAddress { address: SocketAddr, first: String, second: String },
    #[error("the settings for AS {as_name} are wrong: {cause}")]
    Settings { as_name: Name, cause: String },
    #[error("gateway {0} has a route to no other gateway: add one for another site, and link their ASes")]
    NoPeer(Name),
    #[error("reservation between {0} and {1}: there is no route from one to the other: link their ASes")]
    NoRoute(Name, Name),
    #[error(
        "reservation between {first} and {second}: the link at {end} has no `rate`, so nothing on it can be protected: give it one"
    )]
    NoRate { first: Name, second: Name, end: String },
    #[error("reservation between {first} and {second}: it is too large for AS {as_name}: {cause}")]
    TooLarge { first: Name, second: Name, as_name: Name, cause: Box<GrantError> },
    #[error(transparent)]
    Domain(#[from] DomainError),
}
