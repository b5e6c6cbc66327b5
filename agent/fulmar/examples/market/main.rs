//! The measurements of `scripts/bench-market`. Each prints one JSON object.

mod purchase;
mod res_ids;
mod stock;

use std::path::PathBuf;

use anyhow::Result;
use clap::{Parser, Subcommand, value_parser};

/// Measures the market's control plane.
#[derive(Parser)]
struct Args {
    /// How often to measure; the median stands
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u8).range(1..100))]
    rounds: u8,
    #[command(subcommand)]
    what: What,
}

#[derive(Subcommand)]
enum What {
    /// What a 16-hop purchase uses of Sui's limits
    Size,
    /// The time of a 16-hop purchase and of a 1-hop one
    Time {
        /// The program whose `ledger` command serves them
        fulmar: PathBuf,
        /// How long the ledger takes to make a transaction final
        #[arg(long, default_value = "0s")]
        finality: String,
    },
    /// The time of assigning 100,000 ResIDs and of 10,000, and the peak memory
    ResIds {
        demand: res_ids::Demand,
        /// Through the store, and not only in memory
        #[arg(long)]
        on_disk: bool,
    },
}

fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values = Vec::from_iter(values);
    values.sort_unstable_by(f64::total_cmp);
    values[(values.len() - 1) / 2].midpoint(values[values.len() / 2])
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let Args { rounds, what } = Args::parse();
    let report = match what {
        What::Size => serde_json::to_value(purchase::size().await?)?,
        What::Time { fulmar, finality } => purchase::time(&fulmar, &finality, rounds.into()).await?,
        What::ResIds { demand, on_disk } => res_ids::measure(demand, on_disk, rounds.into())?,
    };
    println!("{report}");
    Ok(())
}
