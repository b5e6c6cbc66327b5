//! The slow path behind the real pipeline, in a simulated network.

mod authentication;
mod damage;
mod delivery;
mod epic;
mod network;
mod one_hop;
mod paths;
mod replies;
mod vectors;
