//! `fulmar completions`.

use std::io::{self, Write};

use clap::CommandFactory;

/// Print a shell's completion script
#[derive(clap::Args)]
#[command(after_help = "Example:\n  fulmar completions bash > /etc/bash_completion.d/fulmar")]
pub struct Args {
    /// The shell to complete for
    shell: clap_complete::Shell,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut crate::Cli::command(), "fulmar", &mut script);
    Ok(io::stdout().write_all(&script)?)
}
