//! The overlay's protocols, on a virtual clock.

mod adapter;
mod faults;
mod frames;
mod services;
mod world;
