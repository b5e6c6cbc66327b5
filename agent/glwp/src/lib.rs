//! GLWP: a small guarantee on every path, for free.
//!
//! [`gma`] turns the hop values of a path into its allocation, and each AS takes those from its [`Matrix`], as a
//! [`Schedule`] says. A [`Node`] is an AS's side of discovery, and a [`Relay`] stamps its hosts' packets. Both take
//! messages and the time as arguments; [`Service`] gives them sockets, threads and a clock.

#![forbid(unsafe_code)]

mod config;
mod discovery;
pub mod gma;
mod holdings;
mod matrix;
mod meter;
mod neighbour;
mod node;
mod one_hop;
mod relay;
mod schedule;
mod service;
mod site;
mod spreadsheet;
mod store;
mod turns;

pub use config::{Config, ConfigError};
pub use discovery::Dropped;
pub use holdings::{Guarantee, MAX_PATHS};
pub use matrix::{MAX_INTERFACES, Matrix, MatrixError, Routers};
pub use node::{NeighbourStatus, Node, Status};
pub use relay::Relay;
pub use schedule::Schedule;
pub use service::{Service, ServiceError, Surroundings};
pub use site::{Link, Site};
pub use store::{Agreed, Store};
