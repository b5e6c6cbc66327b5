//! The `fulmar` command line, and the daemon that wires the roles together.

mod commands;
mod config;
mod daemon;
mod exit;
mod output;

use std::process::ExitCode;

use clap::Parser;

/// A SCION border router in XDP that gives critical traffic bandwidth a flood cannot take.
#[derive(Parser)]
#[command(name = "fulmar", version)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
}

fn main() -> ExitCode {
    exit::report(Cli::parse().command.run())
}
