//! A whole SCION network from one short file.
//!
//! There are three layers, and each knows only those before it:
//!
//! 1. [`network`] reads and checks the network file: ASes, routers, hosts and links.
//! 2. [`plan`] derives what each machine needs: addresses, `topology.json`, router configurations and paths. It does
//!    no I/O and reads no clock.
//! 3. [`namespaces`] builds a plan on this machine, with a network namespace for each router and host. [`bundle`]
//!    writes one out for real machines instead, and [`guests`] for virtual ones.

pub mod accounts;
pub mod bundle;
pub mod guests;
pub mod namespaces;
pub mod network;
pub mod plan;
