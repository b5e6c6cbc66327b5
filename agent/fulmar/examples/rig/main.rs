//! The traffic source and counter of `scripts/bench-rig`.
//!
//! A socket cannot send as fast as XDP forwards, so frames circle: `loop.bpf.c` counts each one that comes out of
//! the router and turns it into the next to go in. This program keeps adding frames to the loop, so that the router
//! always has a full queue, and the loop opens when it exits.

mod packets;

use std::net::{SocketAddrV4, UdpSocket};
use std::path::PathBuf;
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Context, Result, ensure};
use aya::maps::{Array, PerCpuArray};
use aya::programs::{Xdp, XdpMode};
use aya::{Ebpf, EbpfLoader};
use clap::{Parser, ValueEnum, value_parser};
use etherparse::PacketBuilder;
use serde_json::json;

use packets::Packets;

const FRAME_LEN: usize = 172;
/// Ethernet, IPv4 and UDP.
const UNDERLAY_LEN: usize = 14 + 20 + 8;
/// `struct frame`, with its padding.
type Frame = [u8; FRAME_LEN.next_multiple_of(8)];

/// The addresses that `scripts/bench-rig` gives the two ends of the link into the router.
const TESTER_MAC: [u8; 6] = [2, 0, 0, 0, 1, 2];
const ROUTER_MAC: [u8; 6] = [2, 0, 0, 0, 1, 1];
const TESTER: SocketAddrV4 = SocketAddrV4::new(std::net::Ipv4Addr::new(10, 0, 1, 2), 50000);
const ROUTER: SocketAddrV4 = SocketAddrV4::new(std::net::Ipv4Addr::new(10, 0, 1, 1), 50000);

const WARM_UP: Duration = Duration::from_millis(500);
/// Enough to replace what a full queue drops, and too few for the drops to cost the router much.
const TOP_UP: usize = 32;
const TOP_UP_EVERY: Duration = Duration::from_millis(4);

#[derive(Clone, Copy, ValueEnum)]
enum Kind {
    Plain,
    Reserved,
}

/// Keeps a router saturated, and prints how fast it forwarded as JSON.
#[derive(Parser)]
struct Args {
    /// The compiled loop.bpf.c
    #[arg(long)]
    object: PathBuf,
    /// The device on which forwarded frames come back
    #[arg(long)]
    device: String,
    /// The router's master0.key
    #[arg(long)]
    key: PathBuf,
    #[arg(long)]
    packets: Kind,
    /// How many paths, and reservations, take turns
    #[arg(long, value_parser = value_parser!(u32).range(1..=1_000_000))]
    flows: u32,
    #[arg(long, value_parser = value_parser!(u64).range(1..=30))]
    seconds: u64,
}

fn frame(packet: &[u8]) -> Result<Frame> {
    let mut frame = [0; size_of::<Frame>()];
    PacketBuilder::ethernet2(TESTER_MAC, ROUTER_MAC)
        .ipv4(TESTER.ip().octets(), ROUTER.ip().octets(), 64)
        .udp(TESTER.port(), ROUTER.port())
        .write(&mut &mut frame[..FRAME_LEN], packet)?;
    Ok(frame)
}

/// Attaches the program that recycles frames. It stays until the result is dropped.
fn close_loop(args: &Args, packets: &[Vec<u8>]) -> Result<Ebpf> {
    let mut bpf = EbpfLoader::new()
        .override_global("frame_count", &args.flows, true)
        .map_max_entries("frames", args.flows)
        .load_file(&args.object)?;
    let mut frames = Array::<_, Frame>::try_from(bpf.map_mut("frames").context("no map named frames")?)?;
    for (index, packet) in (0..).zip(packets) {
        frames.set(index, frame(packet)?, 0)?;
    }
    let program: &mut Xdp = bpf.program_mut("recycle").context("no program named recycle")?.try_into()?;
    program.load()?;
    program.attach(&args.device, XdpMode::Driver)?;
    Ok(bpf)
}

struct Reading {
    at: Instant,
    forwarded: u64,
    /// Of all CPUs together.
    idle: Duration,
    cpus: u32,
}

impl Reading {
    fn take(bpf: &Ebpf) -> Result<Self> {
        let arrivals = PerCpuArray::<_, u64>::try_from(bpf.map("arrivals").context("no map named arrivals")?)?;
        // Idle time is measured, where the kernel only samples the time spent in softirqs.
        let uptime = fs::read_to_string("/proc/uptime")?;
        let idle = uptime.split_whitespace().nth(1).context("/proc/uptime has no idle time")?.parse()?;
        Ok(Self {
            at: Instant::now(),
            forwarded: arrivals.get(&0, 0)?.iter().sum(),
            idle: Duration::from_secs_f64(idle),
            cpus: aya::util::online_cpus().map_err(|(_, error)| error)?.len().try_into()?,
        })
    }
}

fn main() -> Result<()> {
    let args = Args::parse();
    let maker = Packets::new(&fulmar_keys::load_master_key(&args.key)?, FRAME_LEN - UNDERLAY_LEN);
    let make = match args.packets {
        Kind::Plain => Packets::plain,
        Kind::Reserved => Packets::reserved,
    };
    let packets = (0..args.flows).map(|number| make(&maker, number)).collect::<Result<Vec<_>>>()?;

    let socket = UdpSocket::bind(TESTER).context("this must run in the tester's namespace of scripts/bench-rig")?;
    let bpf = close_loop(&args, &packets)?;
    let mut fresh = packets.iter().cycle();
    let mut run_for = |time| {
        let start = Instant::now();
        while start.elapsed() < time {
            for packet in fresh.by_ref().take(TOP_UP) {
                socket.send_to(packet, ROUTER)?;
            }
            thread::sleep(TOP_UP_EVERY);
        }
        Reading::take(&bpf)
    };
    let first = run_for(WARM_UP)?;
    let last = run_for(Duration::from_secs(args.seconds))?;

    let forwarded = last.forwarded - first.forwarded;
    ensure!(forwarded > 0, "the router forwarded nothing");
    let elapsed = last.at - first.at;
    let busy = (elapsed * last.cpus).saturating_sub(last.idle - first.idle);
    let report = json!({
        "forwarded": last.forwarded,
        "pps": forwarded as f64 / elapsed.as_secs_f64(),
        "cpu_ns": busy.as_nanos() as f64 / forwarded as f64,
        "cores": busy.div_duration_f64(elapsed),
    });
    println!("{report}");
    Ok(())
}
