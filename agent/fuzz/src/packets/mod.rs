//! What the Rust code reads from packets and from the overlay's connections.

mod adapter;
pub mod dns;
mod glwp;
mod payloads;
mod relay;
pub mod scion;

use crate::Parser;

pub const PARSERS: &[Parser] = &[
    Parser { name: "scion", run: scion::run, seeds: scion::seeds },
    Parser { name: "receipt", run: scion::receipt, seeds: scion::receipt_seeds },
    Parser { name: "bfd", run: payloads::bfd, seeds: payloads::bfd_seeds },
    Parser { name: "stun", run: payloads::stun, seeds: payloads::stun_seeds },
    Parser { name: "gateway", run: payloads::gateway, seeds: payloads::gateway_seeds },
    Parser { name: "perf", run: payloads::perf, seeds: payloads::perf_seeds },
    Parser { name: "dns", run: dns::run, seeds: dns::seeds },
    Parser { name: "glwp-message", run: glwp::message, seeds: glwp::message_seeds },
    Parser { name: "glwp-node", run: glwp::node, seeds: glwp::node_seeds },
    Parser { name: "relay", run: relay::run, seeds: relay::seeds },
    Parser { name: "btp", run: adapter::btp, seeds: adapter::btp_seeds },
    Parser { name: "notes", run: adapter::notes, seeds: adapter::note_seeds },
];

pub use glwp::{converse as glwp_conversation, restore as restore_glwp};
pub use relay::topology as overlay;
