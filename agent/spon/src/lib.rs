//! SPON: an overlay of relays that delivers while one path of honest ones exists.
//!
//! A [`Node`] is one relay's protocol, with no socket and no clock. The [`relay`] runs it over QUIC, and the [`adapter`]
//! carries Interledger connectors over it.

pub mod adapter;
mod config;
pub mod frame;
mod identity;
mod inbox;
mod link_states;
mod node;
mod paths;
mod priority;
pub mod relay;
mod reliable;
mod seen;
mod status;
mod topology;
mod turns;

pub use config::{Config, ConfigError, PeerConfig};
pub use identity::{Identity, PublicKey};
pub use inbox::Delivery;
pub use node::{Lane, Node, Options, SendError, Service};
pub use status::{Counts, LinkStatus, Refusal, RelayStatus};
pub use topology::{Link, LinkId, Member, RelayId, Topology, TopologyError};
