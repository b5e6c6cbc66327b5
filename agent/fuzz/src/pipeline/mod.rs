//! The C code, and the Rust that takes over what it hands to the agent.

mod agent;
mod guard;
mod router;
pub mod seeds;
pub mod sender;

use crate::Parser;

pub const PARSERS: &[Parser] = &[
    Parser { name: "frames", run: router::frames, seeds: seeds::frames },
    Parser { name: "flows", run: router::flows, seeds: seeds::flows },
    Parser { name: "datagrams", run: router::datagrams, seeds: seeds::datagrams },
    Parser { name: "guard", run: guard::run, seeds: guard::seeds },
];
