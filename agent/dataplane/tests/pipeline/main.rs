//! The pipeline's behaviour, held in all of its builds at once: XDP in the kernel, native, and native with portable AES.
//!
//! Loading the XDP program needs root.

mod admission;
#[path = "../../../endhost/tests/endhost/allocations.rs"]
mod allocations;
mod bursts;
mod differential;
mod draft;
mod engine;
mod fixture;
mod glwp;
mod guard;
mod keys;
mod links;
mod model;
mod policer;
mod rig;
mod table;
mod underlay;
mod vlan;
mod walks;
mod witness;
