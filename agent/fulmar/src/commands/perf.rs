//! `fulmar perf`.

use std::io::{self, Write};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use anyhow::{Context, anyhow};
use fulmar_endhost::perf::{Delays, Outcome, Server, Test};
use fulmar_endhost::{Path, Reservation, Socket};
use fulmar_wire::{Bandwidth, ClockOffset, ScionSocketAddr, UnixTime};
use serde_json::json;

use super::glwp;
use crate::exit::OrBadInput;

/// Measure the rate, loss and delay of a path, with or without reservations
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fulmar perf server --listen 1-ff00:0:112,10.0.0.2:31000
  fulmar perf client 1-ff00:0:112,10.0.0.2:31000 --path path.json --rate 10mbit --time 3s
  fulmar perf client 1-ff00:0:112,10.0.0.2:31000 --path path.json --reservation a.json --reservation b.json
  fulmar perf client 1-ff00:0:112,10.0.0.2:31000 --path path.json --guarantee")]
pub struct Args {
    #[command(subcommand)]
    role: Role,
}

#[derive(clap::Subcommand)]
enum Role {
    Server(ServerArgs),
    Client(ClientArgs),
}

/// Count the packets of any number of clients, and report to each
#[derive(clap::Args)]
#[command(after_help = "Example:\n  fulmar perf server --listen 1-ff00:0:112,10.0.0.2:31000 --time 60s")]
struct ServerArgs {
    /// This host's SCION address, with a port among its AS's dispatched_ports
    #[arg(long, value_name = "ISD-AS,IP:PORT")]
    listen: ScionSocketAddr,
    /// Stop after this long [default: never]
    #[arg(long, value_parser = humantime::parse_duration)]
    time: Option<Duration>,
}

/// Send a steady load to a server, and print what arrived
#[derive(clap::Args)]
#[command(after_help = "Example:
  fulmar perf client 1-ff00:0:112,10.0.0.2:31000 --path path.json --reservation a.json --rate 10mbit --json")]
struct ClientArgs {
    /// The server
    #[arg(value_name = "ISD-AS,IP:PORT")]
    server: ScionSocketAddr,
    /// The path file
    #[arg(long, value_name = "FILE")]
    path: PathBuf,
    /// A reservation file; repeat it for each AS that has granted one
    #[arg(long = "reservation", value_name = "FILE")]
    reservations: Vec<PathBuf>,
    /// Send over the path's GLWP guarantee, in place of reservations
    #[arg(long, conflicts_with_all = ["reservations", "hop_by_hop"])]
    guarantee: bool,
    #[command(flatten)]
    service: glwp::ServiceArg,
    /// The rate, counting each packet's SCION length plus 90 bytes, as the policer does
    #[arg(long, default_value = "1mbit")]
    rate: Bandwidth,
    /// The UDP payload of each packet, at least 16
    #[arg(long, value_name = "BYTES", default_value_t = 1200)]
    size: usize,
    /// How long to send, at most 24h
    #[arg(long, default_value = "3s", value_parser = humantime::parse_duration)]
    time: Duration,
    /// Send at --rate even when a reservation or the guarantee is smaller
    #[arg(long)]
    overuse: bool,
    /// Add this to the time in the packets' headers
    #[arg(long, value_name = "OFFSET", default_value = "0s", allow_hyphen_values = true)]
    clock_offset: ClockOffset,
    /// Leave this much slack after the path, a multiple of 4; routers then give no priority
    #[arg(long = "padding", value_name = "BYTES", default_value = "0", value_parser = parse_lines)]
    slack_lines: u8,
    /// Put this hop-by-hop extension header, whose next header is UDP, into each packet
    #[arg(long, value_name = "HEX", value_parser = |text: &str| hex::decode(text).map(Vec::into_boxed_slice))]
    hop_by_hop: Option<Box<[u8]>>,
    /// Send from this address [default: the one that reaches the first router, and a port in 31744-32767]
    #[arg(long, value_name = "IP:PORT")]
    bind: Option<SocketAddr>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

fn parse_lines(bytes: &str) -> Result<u8, &'static str> {
    let lines =
        bytes.parse::<usize>().ok().filter(|bytes| bytes % 4 == 0).and_then(|bytes| (bytes / 4).try_into().ok());
    lines.ok_or("write a multiple of 4, up to 1020")
}

pub fn run(args: Args) -> anyhow::Result<()> {
    match args.role {
        Role::Server(args) => serve(&args),
        Role::Client(args) => measure(&args),
    }
}

fn serve(args: &ServerArgs) -> anyhow::Result<()> {
    let socket = bind(args.listen.underlay())?;
    eprintln!("Listening on {}", ScionSocketAddr::new(args.listen.isd_as, socket.local_addr()?));
    Server::new(args.listen.isd_as).run(&socket, args.time).context("cannot receive")
}

fn bind(address: SocketAddr) -> anyhow::Result<Socket> {
    Socket::bind(address).with_context(|| format!("cannot listen on {address}, which must be this host's and free"))
}

fn measure(args: &ClientArgs) -> anyhow::Result<()> {
    let reservations = args.reservations.iter().map(|file| Reservation::load(file));
    let path = Path::load(&args.path).or_bad_input()?;
    let test = Test {
        server: args.server,
        guarantee: args.guarantee.then(|| args.service.discover(&path)?.guarantee()).transpose()?,
        path,
        reservations: reservations.collect::<Result<_, _>>().or_bad_input()?,
        rate: args.rate,
        overuse: args.overuse,
        size: args.size,
        time: args.time,
        clock_offset: args.clock_offset,
        slack_lines: args.slack_lines,
        hop_by_hop: args.hop_by_hop.as_deref().map(Vec::from),
    };
    let next_hop = test.path.next_hop();
    let socket = match args.bind {
        Some(address) if address.ip().is_unspecified() => {
            return Err(anyhow!(
                "--bind {address}: the server cannot reply to that; name one of this host's addresses"
            ))
            .or_bad_input();
        }
        Some(address) => bind(address)?,
        None => Socket::bind_towards(next_hop)
            .with_context(|| format!("cannot reach {next_hop}, the first router of {}", args.path.display()))?,
    };

    let end = UnixTime::from(SystemTime::now()) + args.clock_offset + args.time;
    for (file, reservation) in args.reservations.iter().zip(&test.reservations) {
        let ends_at = reservation.terms.ends_at();
        if ends_at < end {
            eprintln!("fulmar: {} gives no priority after {ends_at}, which is before the test ends", file.display());
        }
    }

    let outcome = match test.run(&socket) {
        Err(error) if error.is_bad_input() => Err(error).or_bad_input()?,
        outcome => outcome?,
    };
    Ok(if args.json { print_json(&outcome) } else { print_text(&test, &outcome) }?)
}

fn millis(delays: Delays) -> [f64; 4] {
    [delays.p50, delays.p90, delays.p99, delays.max].map(|delay| delay.as_micros() as f64 / 1e3)
}

fn print_json(outcome: &Outcome) -> io::Result<()> {
    let [p50, p90, p99, max] = outcome.delays.map_or([None; 4], |delays| millis(delays).map(Some));
    let report = json!({
        "sent": outcome.sent,
        "received": outcome.received,
        "loss": outcome.loss(),
        "offered_bps": outcome.offered.bps(),
        "received_bps": outcome.delivered.bps(),
        "delay_ms": { "p50": p50, "p90": p90, "p99": p99, "max": max },
    });
    writeln!(io::stdout(), "{report}")
}

fn print_text(test: &Test, outcome: &Outcome) -> io::Result<()> {
    let mut out = io::stdout().lock();
    let mbit = |rate: Bandwidth| rate.bps() as f64 / 1e6;
    let limit = if test.guarantee.is_some() { "guarantee" } else { "smallest reservation" };
    let paced = if test.paced_rate() < test.rate { format!(" (paced to the {limit})") } else { String::new() };
    match test.guarantee {
        Some(guarantee) => writeln!(out, "Guarantee {}", guarantee.bandwidth)?,
        None => writeln!(out, "Reserved  in {} of {} ASes", test.reservations.len(), test.path.ases().len())?,
    }
    writeln!(out, "Sent      {} packets, {:.3} Mbit/s{paced}", outcome.sent, mbit(outcome.offered))?;
    writeln!(out, "Received  {} packets, {:.3} Mbit/s", outcome.received, mbit(outcome.delivered))?;
    writeln!(out, "Loss      {:.3}%", outcome.loss() * 100.0)?;
    if let Some([p50, p90, p99, max]) = outcome.delays.map(millis) {
        writeln!(out, "Delay     p50 {p50:.2} ms, p90 {p90:.2} ms, p99 {p99:.2} ms, max {max:.2} ms")?;
    }
    Ok(())
}
