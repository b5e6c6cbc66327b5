//! What the guard pays for a signed request, however many hosts send them.

use std::hint::black_box;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use fulmar_dataplane::bench::{FRAME_LEN, Frame};
use fulmar_dataplane::clock::{self, WallOffset};
use fulmar_dataplane::guard::{Capacity, Counters, DryRun, Native, Reason, Service, Settings, Unsigned};
use fulmar_dataplane::{BURST, trace};
use fulmar_wire::drkey::{Epoch, Protocol, SecretValue};
use fulmar_wire::trailer::Trailer;
use fulmar_wire::{IsdAs, MasterKey, UnixTime};
use serde::Serialize;

use super::{PACKETS_PER_ROUND, STRAYS, median};

/// With a million, every packet is the first from its host.
const SOURCES: [u32; 4] = [1, 1000, 50_000, 1_000_000];
/// Each is a second of traffic, freshly signed, since the guard refuses a repeat.
const ROUNDS: u32 = 10;
const ASES: u32 = 50_000;
const START: UnixTime = UnixTime::from_secs(1_800_000_000);
const SERVER: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::new(192, 0, 2, 1)), 53);
const PAYLOAD: [u8; FRAME_LEN - 42 - Trailer::LEN] = [0x5a; _];

/// In ns a packet.
#[derive(Clone, Copy, Serialize)]
pub struct Row {
    pub sources: u32,
    pub xdp: f64,
    pub native: f64,
    /// After the last packet.
    pub map_bytes: u64,
}

/// From the fewest sources to the most.
pub fn measure() -> anyhow::Result<Vec<Row>> {
    let epoch = Epoch::at(START);
    let secret = SecretValue::derive(&MasterKey::new([0; 16]), Protocol::GUARD, epoch);
    let settings = Settings {
        wall_offset: WallOffset::between(Duration::ZERO, START),
        secrets: vec![(epoch, secret.clone())],
        services: vec![Service::new(SERVER.ip().into(), SERVER.port(), Unsigned::Drop)],
        ..Settings::default()
    };
    let row = |sources| measure_row(sources, &settings, &secret).with_context(|| format!("{sources} sources"));
    SOURCES.into_iter().map(row).collect()
}

fn measure_row(sources: u32, settings: &Settings, secret: &SecretValue) -> anyhow::Result<Row> {
    let mut xdp = DryRun::new(Capacity::default(), settings.clone())?;
    let mut native = Native::new(Capacity::default(), settings, &[])?;
    let (mut xdp_costs, mut native_costs) = (Vec::new(), Vec::new());
    for round in 0..ROUNDS {
        let packets = round * PACKETS_PER_ROUND..(round + 1) * PACKETS_PER_ROUND;
        let frames: Option<Vec<_>> = packets.map(|packet| frame(secret, packet, packet % sources)).collect();
        let (frames, now) = (frames.context("a frame has the wrong length")?, Duration::from_secs(round.into()));
        let set_clock = |settings: &mut Settings| {
            settings.wall_offset = WallOffset::between(clock::monotonic(), START + now);
        };
        xdp_costs.push(xdp.cost(&frames, set_clock)?);
        let empty = time(&frames, |_| {});
        native_costs.push(
            time(&frames, |burst| native.process_burst(now, burst, |action, _, _| _ = black_box(action))) - empty,
        );
    }
    check_counters(&xdp.tables().counters()?.services[0].1, sources).context("xdp")?;
    check_counters(&native.counters(), sources).context("native")?;
    Ok(Row { sources, xdp: median(xdp_costs), native: median(native_costs), map_bytes: xdp.map_bytes()? })
}

fn frame(secret: &SecretValue, packet: u32, source: u32) -> Option<Frame> {
    // An odd multiplier scatters the hosts over 10.0.0.0/8 and repeats none.
    let client = IpAddr::from(Ipv4Addr::from_bits(10 << 24 | source.wrapping_mul(0x9e_3779) & 0xff_ffff));
    let client_as = 1 + source % ASES;
    let key = secret.level1(IsdAs(client_as.into())).as_host(Protocol::GUARD, client.into());
    let time = START + Duration::from_secs(1) / PACKETS_PER_ROUND * packet;
    let trailer = Trailer { client_as, time, reply: false, covered: false }.sign(&key, SERVER, &PAYLOAD);
    trace::frame((client, 40_000).into(), SERVER, &[&PAYLOAD[..], &trailer].concat())?.try_into().ok()
}

fn time(frames: &[Frame], mut process: impl FnMut(&mut [Frame])) -> f64 {
    let mut buffers = [[0; FRAME_LEN]; BURST];
    let start = Instant::now();
    for burst in frames.chunks(BURST) {
        let buffers = &mut buffers[..burst.len()];
        buffers.copy_from_slice(burst);
        process(black_box(buffers));
    }
    start.elapsed().as_nanos() as f64 / frames.len() as f64
}

/// The replay filter takes a few packets in 100,000 for repeats.
fn check_counters(counters: &Counters, sources: u32) -> anyhow::Result<()> {
    let (packets, verified) = (u64::from(ROUNDS * PACKETS_PER_ROUND), counters.get(Reason::VERIFIED));
    ensure!(verified >= packets - packets / 10_000, "only {verified} of {packets} packets were verified");
    let misses = counters.key_misses();
    let expected = (1.0 - STRAYS) * f64::from(sources);
    ensure!(misses as f64 >= expected, "only {misses} of {packets} packets missed the key cache");
    Ok(())
}
