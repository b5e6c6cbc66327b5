//! One module for each subcommand: its arguments, and how it prints its result.

mod completions;
mod demo;
mod lab;
mod perf;

/// The subcommands.
#[derive(clap::Subcommand)]
pub enum Command {
    Completions(completions::Args),
    Demo(demo::Args),
    Lab(lab::Args),
    Perf(perf::Args),
}

impl Command {
    /// Runs the subcommand to its end.
    pub fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Completions(args) => completions::run(args),
            Self::Demo(args) => demo::run(args),
            Self::Lab(args) => lab::run(args),
            Self::Perf(args) => perf::run(args),
        }
    }
}
