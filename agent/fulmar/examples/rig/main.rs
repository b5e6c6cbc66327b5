//! The traffic source and counter of `scripts/bench-rig`.
//!
//! A socket cannot send as fast as XDP forwards, so frames circle: `loop.bpf.c` counts each one that comes out of
//! the router and turns it into the next to go in. This program keeps adding frames to the loop, so that the router
//! always has a full queue, and the loop opens when it exits. Before that it times single frames through the idle router.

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
use nix::time::{ClockId, clock_gettime};
use serde_json::json;

use packets::Packets;

/// The shortest frame, and how much of a longer one `loop.bpf.c` rewrites.
const HEAD_LEN: usize = 172;
/// Ethernet, IPv4 and UDP.
const UNDERLAY_LEN: usize = 14 + 20 + 8;
/// `struct frame`, with its padding.
type Frame = [u8; HEAD_LEN.next_multiple_of(8)];

/// The addresses that `scripts/rig.bash` gives the two ends of the link into the router.
const TESTER_MAC: [u8; 6] = [2, 0, 0, 0, 1, 2];
const ROUTER_MAC: [u8; 6] = [2, 0, 0, 0, 1, 1];
const TESTER: SocketAddrV4 = SocketAddrV4::new(std::net::Ipv4Addr::new(10, 0, 1, 2), 50000);
const ROUTER: SocketAddrV4 = SocketAddrV4::new(std::net::Ipv4Addr::new(10, 0, 1, 1), 50000);

const WARM_UP: Duration = Duration::from_millis(500);
/// Enough to replace what a full queue drops, and too few for the drops to cost the router much.
const TOP_UP: usize = 32;
const TOP_UP_EVERY: Duration = Duration::from_millis(4);

const PROBES: usize = 200;
const PROBE_EVERY: Duration = Duration::from_millis(1);
const PROBE_PATIENCE: Duration = Duration::from_secs(2);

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
    /// The length of each frame
    #[arg(long, default_value_t = HEAD_LEN as u32, value_parser = value_parser!(u32).range(HEAD_LEN as i64..=1700))]
    bytes: u32,
}

fn frame(packet: &[u8]) -> Result<Frame> {
    let mut whole = Vec::new();
    PacketBuilder::ethernet2(TESTER_MAC, ROUTER_MAC)
        .ipv4(TESTER.ip().octets(), ROUTER.ip().octets(), 64)
        .udp(TESTER.port(), ROUTER.port())
        .write(&mut whole, packet)?;
    whole.resize(size_of::<Frame>(), 0);
    Ok(whole[..].try_into()?)
}

fn load(args: &Args, packets: &[Vec<u8>]) -> Result<Ebpf> {
    let mut bpf = EbpfLoader::new()
        .override_global("frame_count", &args.flows, true)
        .override_global("frame_len", &args.bytes, true)
        .map_max_entries("frames", args.flows)
        .load_file(&args.object)?;
    let mut frames = Array::<_, Frame>::try_from(bpf.map_mut("frames").context("no map named frames")?)?;
    for (index, packet) in (0..).zip(packets) {
        frames.set(index, frame(packet)?, 0)?;
    }
    Ok(bpf)
}

fn program<'a>(bpf: &'a mut Ebpf, name: &str) -> Result<&'a mut Xdp> {
    let program: &mut Xdp = bpf.program_mut(name).with_context(|| format!("no program named {name}"))?.try_into()?;
    program.load()?;
    Ok(program)
}

/// The median time from the call that sends a lone frame until it has come out of the router.
fn idle_delay(bpf: &Ebpf, socket: &UdpSocket, packets: &[Vec<u8>]) -> Result<Duration> {
    let probed = Array::<_, u64>::try_from(bpf.map("probed").context("no map named probed")?)?;
    let now = || clock_gettime(ClockId::CLOCK_MONOTONIC).map(Duration::from);
    let probe = |packet: &Vec<u8>| {
        let sent = now()?;
        socket.send_to(packet, ROUTER)?;
        loop {
            thread::sleep(PROBE_EVERY);
            if let Some(delay) = Duration::from_nanos(probed.get(&0, 0)?).checked_sub(sent) {
                return Ok(delay);
            }
            ensure!(now()? < sent + PROBE_PATIENCE, "the idle router lost a frame");
        }
    };
    let mut delays = packets.iter().cycle().take(PROBES).map(probe).collect::<Result<Vec<_>>>()?;
    Ok(*delays.select_nth_unstable(PROBES / 2).1)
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
    let maker = Packets::new(&fulmar_keys::load_master_key(&args.key)?, args.bytes as usize - UNDERLAY_LEN);
    let make = match args.packets {
        Kind::Plain => Packets::plain,
        Kind::Reserved => Packets::reserved,
    };
    let packets = (0..args.flows).map(|number| make(&maker, number)).collect::<Result<Vec<_>>>()?;

    let socket = UdpSocket::bind(TESTER).context("this must run in the tester's namespace of scripts/bench-rig")?;
    let mut bpf = load(&args, &packets)?;
    let timer = program(&mut bpf, "time_probe")?;
    let link = timer.attach(&args.device, XdpMode::Driver)?;
    let link = timer.take_link(link)?;
    let delay = idle_delay(&bpf, &socket, &packets)?;
    program(&mut bpf, "recycle")?.attach_to_link(link)?;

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
        "delay_us": delay.as_secs_f64() * 1e6,
        "cores": busy.div_duration_f64(elapsed),
    });
    println!("{report}");
    Ok(())
}
