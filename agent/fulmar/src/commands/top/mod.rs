//! `fulmar top`.

mod page;
mod screen;

use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use anyhow::Context;
use clap::value_parser;

use crate::config::{Config, ConfigArg};
use crate::daemon::Instance;
use crate::daemon::control::Stream;
use crate::daemon::control::top::{LEAST_INTERVAL, MOST_INTERVAL, MOST_RESERVATIONS, Request};
use crate::output;

/// Watch a running agent's rates: each link by class, the busiest reservations, and drops by reason
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  fulmar top\n  fulmar top --count 1 --interval 5s\n  \
    fulmar top --json | jq -c .drops\n\n\
    On a terminal it fills the screen: q quits, space pauses, and the arrow keys scroll.\n\
    In a pipe, or with --count, it prints one reading after another.")]
pub struct Args {
    #[command(flatten)]
    config: ConfigArg,
    /// The time between readings, from 100ms to 1m
    #[arg(long, short, value_name = "TIME", default_value = "1s", value_parser = parse_interval)]
    interval: Duration,
    /// Print this many readings, and stop
    #[arg(long, short = 'n', value_name = "N", value_parser = value_parser!(u64).range(1..))]
    count: Option<u64>,
    /// How many of the busiest reservations to show, up to 1000. With 0 no packet is sampled
    #[arg(long, value_name = "N", default_value_t = 10,
        value_parser = value_parser!(u16).range(..=i64::from(MOST_RESERVATIONS)))]
    reservations: u16,
    /// Print a JSON object for each reading
    #[arg(long)]
    json: bool,
}

fn parse_interval(text: &str) -> Result<Duration, &'static str> {
    let interval = humantime::parse_duration(text).ok();
    interval.filter(|it| (LEAST_INTERVAL..=MOST_INTERVAL).contains(it)).ok_or("write a time from 100ms to 1m")
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let instance = Instance::existing(&Config::load(&args.config.config)?)?;
    let request = Request { interval: args.interval, reservations: args.reservations };
    let mut stream = Stream::open(&instance, &request)?;
    if !args.json && args.count.is_none() && io::stdout().is_terminal() && io::stdin().is_terminal() {
        return screen::run(instance, request, stream);
    }
    for _ in 0..args.count.unwrap_or(u64::MAX) {
        let reading = stream.receive()?.context("the agent has stopped, or these readings went unread for too long")?;
        if args.json {
            output::json(&reading)?;
            continue;
        }
        let lines = Vec::from_iter(page::lay_out(&reading).into_iter().map(|(_, text)| text));
        writeln!(io::stdout(), "{instance} at {}\n{}\n", reading.time, lines.join("\n"))?;
    }
    Ok(())
}
