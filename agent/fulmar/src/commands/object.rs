//! `fulmar object`.

use std::io::{self, IsTerminal, Write};

use crate::exit::OrBadInput;

/// Write the embedded BPF object to standard output
#[derive(clap::Args)]
#[command(after_help = "Example:\n  fulmar object > fulmar.bpf.o\n  \
    ip link set dev eth0 xdp object fulmar.bpf.o program fulmar\n\n\
    Loaded this way the program has no configuration, and passes everything.")]
pub struct Args {}

pub fn run(_: Args) -> anyhow::Result<()> {
    if io::stdout().is_terminal() {
        return Err(anyhow::anyhow!("the object is binary; redirect it to a file")).or_bad_input();
    }
    Ok(io::stdout().write_all(fulmar_dataplane::xdp::OBJECT)?)
}
