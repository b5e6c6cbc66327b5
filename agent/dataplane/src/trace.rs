//! Running single frames through either build of the pipeline, at a chosen time and on no device.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use aya::maps::{Array, MapData};
use aya::programs::{TestRun, TestRunOptions};
use bytemuck::Zeroable;
use etherparse::PacketBuilder;
use fulmar_wire::UnixTime;

use crate::burst::udp_payload;
use crate::clock::WallOffset;
use crate::native::HEADROOM;
use crate::xdp::{Program, XdpError, take_map};
use crate::{Frame, Link, NextHop, Pipeline, Settings, Snapshot, Tables, Verdict, sys};

/// The kernel's test runs arrive on the loopback device.
pub(crate) const INGRESS_DEVICE: u32 = 1;
/// The kernel runs no shorter frame.
const ETHERNET_LEN: usize = 14;
/// The longest frame that a test run takes on every kernel.
pub const MAX_FRAME_LEN: usize = 65_535;

/// A next hop that stands in for a real one.
pub const SOME_NEXT_HOP: NextHop = NextHop::untagged(2, u16::MAX as u32, [2, 0, 0, 0, 0, 1], [2, 0, 0, 0, 0, 2]);

/// A build of the pipeline.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Build {
    /// The XDP program, in the kernel.
    Xdp,
    /// The native code.
    Native,
    /// The native code, without the CPU's vector AES instructions, which only bursts use.
    Narrow,
    /// The native code, without the CPU's AES and SHA instructions.
    Portable,
}

impl Link {
    /// Puts the link where a [`Tracer`]'s frames arrive, and resolves its other end.
    #[must_use]
    pub fn traced(self) -> Self {
        Self { device: Some(INGRESS_DEVICE), next_hop: self.remote.map(|_| SOME_NEXT_HOP), ..self }
    }
}

/// Wraps a packet in Ethernet, IP and UDP. `None` if it is too long, or the addresses are of two families.
pub fn frame(from: SocketAddr, to: SocketAddr, packet: &[u8]) -> Option<Vec<u8>> {
    let ethernet = PacketBuilder::ethernet2(SOME_NEXT_HOP.destination, SOME_NEXT_HOP.source);
    let ip = match (from, to) {
        (SocketAddr::V4(from), SocketAddr::V4(to)) => ethernet.ipv4(from.ip().octets(), to.ip().octets(), 64),
        (SocketAddr::V6(from), SocketAddr::V6(to)) => ethernet.ipv6(from.ip().octets(), to.ip().octets(), 64),
        _ => return None,
    };
    let mut frame = Vec::new();
    ip.udp(from.port(), to.port()).write(&mut frame, packet).ok()?;
    (frame.len() <= MAX_FRAME_LEN).then_some(frame)
}

/// What the pipeline made of a frame.
#[derive(Clone, Debug, PartialEq)]
pub struct Outcome {
    /// Its decision.
    pub verdict: Verdict,
    /// The frame afterwards.
    pub frame: Vec<u8>,
}

impl Outcome {
    /// The SCION packet in the frame.
    pub fn packet(&self) -> &[u8] {
        udp_payload(&self.frame).and_then(|rest| rest.get(..self.verdict.packet_len())).unwrap_or_default()
    }
}

/// Headroom, then the frame at a length that the kernel would run.
fn buffer(frame: &[u8]) -> Vec<u8> {
    let mut buffer = [&[0; HEADROOM], frame].concat();
    buffer.resize(buffer.len().clamp(HEADROOM + ETHERNET_LEN, HEADROOM + MAX_FRAME_LEN), 0);
    buffer
}

enum Engine {
    Xdp(Box<Program>, Array<MapData, sys::trace>),
    Native(Pipeline),
}

/// A router that exists only to be asked what it would do.
pub struct Tracer {
    engine: Engine,
    tables: Arc<Tables>,
    /// The monotonic clock's latest reading.
    clock: Duration,
}

impl Tracer {
    /// Longer than any meter's backlog.
    const LULL: Duration = Duration::from_secs(3600);

    /// A router with `settings`, whose links should be [`Link::traced`], at the time `now`.
    pub fn new(build: Build, mut settings: Settings, now: UnixTime) -> Result<Self, XdpError> {
        settings.wall_offset = WallOffset::between(Self::LULL, now);
        let (tables, engine) = if build == Build::Xdp {
            let mut program = Program::load(settings, now, None, true)?;
            let trace = take_map(&mut program.ebpf, "trace")?;
            (Arc::clone(&program.tables), Engine::Xdp(Box::new(program), trace))
        } else {
            let tables = Tables::native(settings, now, 1)?;
            let pipeline = Pipeline::new(Arc::clone(&tables)).map_err(XdpError::Memory)?;
            let pipeline = match build {
                Build::Portable => pipeline.portable(),
                Build::Narrow => pipeline.narrow(),
                _ => pipeline,
            };
            (tables, Engine::Native(pipeline))
        };
        Ok(Self { engine, tables, clock: Self::LULL })
    }

    /// Becomes another router at another time, with every meter drained.
    pub fn reset(&mut self, mut settings: Settings, now: UnixTime) -> Result<(), XdpError> {
        self.clock += Self::LULL;
        settings.wall_offset = WallOffset::between(self.clock, now);
        self.tables.update(settings, now)
    }

    /// Its tables, for the counters and the configuration.
    pub fn tables(&self) -> &Arc<Tables> {
        &self.tables
    }

    /// Its configuration.
    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.tables.snapshot()
    }

    /// How many instructions the kernel's verifier went through, if the kernel runs this build.
    pub fn verified_instructions(&mut self) -> Result<Option<u32>, XdpError> {
        match &mut self.engine {
            Engine::Xdp(program, _) => program.verified_instructions().map(Some),
            Engine::Native(_) => Ok(None),
        }
    }

    /// Runs frames that arrive together at `now`: natively as a burst, and in XDP one by one.
    pub fn run_burst(&mut self, frames: &[Vec<u8>], now: UnixTime) -> Result<Vec<Outcome>, XdpError> {
        self.advance(now);
        let Engine::Native(pipeline) = &mut self.engine else {
            return frames.iter().map(|frame| self.run(frame, now)).collect();
        };
        let mut buffers: Vec<_> = frames.iter().map(|frame| buffer(frame)).collect();
        let mut burst: Vec<_> = buffers.iter_mut().map(|buffer| Frame::new(buffer, INGRESS_DEVICE)).collect();
        pipeline.begin(self.clock);
        pipeline.process_burst(&mut burst);
        Ok(burst.iter().map(|frame| Outcome { verdict: frame.verdict(), frame: frame.bytes().to_vec() }).collect())
    }

    fn advance(&mut self, now: UnixTime) {
        self.clock += now.since(self.snapshot().settings().wall_offset.wall(self.clock));
    }

    /// Runs a frame that arrives at `now`. The clock does not go back, so an earlier time counts as the latest.
    pub fn run(&mut self, frame: &[u8], now: UnixTime) -> Result<Outcome, XdpError> {
        self.advance(now);
        let mut buffer = buffer(frame);
        match &mut self.engine {
            Engine::Native(pipeline) => {
                pipeline.begin(self.clock);
                let (verdict, frame) = pipeline.process_frame(INGRESS_DEVICE, &mut buffer);
                Ok(Outcome { verdict, frame: frame.to_vec() })
            }
            Engine::Xdp(program, trace) => {
                let staged = sys::trace { now: self.clock.as_nanos() as u64, verdict: sys::verdict::zeroed() };
                trace.set(0, staged, 0).map_err(XdpError::kernel("set the program's clock"))?;
                let mut frame = vec![0; buffer.len()];
                let run = TestRunOptions {
                    data_in: Some(&buffer[HEADROOM..]),
                    data_out: Some(&mut frame),
                    ..Default::default()
                };
                let result = program.xdp()?.test_run(run).map_err(XdpError::kernel("run the XDP program"))?;
                frame.truncate(result.data_size_out as usize);
                let verdict = trace.get(&0, 0).map_err(XdpError::kernel("read the verdict"))?.verdict;
                Ok(Outcome { verdict: Verdict(verdict), frame })
            }
        }
    }
}
