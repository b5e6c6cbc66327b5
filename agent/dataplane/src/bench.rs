//! Timing the pipeline over a set of frames, less the same harness with an empty pipeline.

use std::hint::black_box;
use std::sync::Arc;
use std::time::{Duration, Instant};

use aya::maps::{Array, MapData, ProgramArray};
use aya::programs::{TestRun, TestRunOptions, Xdp};
use aya::{Ebpf, EbpfLoader};
use fulmar_wire::UnixTime;

use crate::native::HEADROOM;
use crate::trace::INGRESS_DEVICE;
use crate::xdp::{Program, XdpError, take_map, xdp_program};
use crate::{Pipeline, Settings, Tables, clock};

/// The length of every frame: that of upstream's router benchmark.
pub const FRAME_LEN: usize = 172;
/// The native engines read the clock once for this many packets.
const BATCH: u32 = 32;

static HARNESS: &[u8] = aya::include_bytes_aligned!(concat!(env!("OUT_DIR"), "/bench.o"));

/// A frame to time.
pub type Frame = [u8; FRAME_LEN];

/// A pipeline that goes round a set of frames.
pub trait Subject {
    /// Its tables, whose counters say what became of the frames.
    fn tables(&self) -> &Tables;

    /// The time that the next `packets` frames take, with the pipeline or with the harness alone.
    fn time(&mut self, packets: u32, with_pipeline: bool) -> Result<Duration, XdpError>;
}

/// Feeds a set of frames to an XDP program, in test runs of the kernel.
pub(crate) struct Harness {
    ebpf: Ebpf,
    subject: ProgramArray<MapData>,
}

impl Harness {
    pub fn new(frames: &[Frame]) -> Result<Self, XdpError> {
        let count = frames.len() as u32;
        let mut loader = EbpfLoader::new();
        loader.btf(None).map_max_entries("templates", count).override_global("template_count", &count, true);
        let mut ebpf = loader.load(HARNESS).map_err(XdpError::kernel("create the harness's maps"))?;
        for name in ["replay", "empty"] {
            xdp_program(&mut ebpf, name)?.load().map_err(XdpError::kernel("load the harness"))?;
        }
        let mut templates: Array<_, [u8; FRAME_LEN.next_multiple_of(8)]> = take_map(&mut ebpf, "templates")?;
        for (index, frame) in (0..).zip(frames) {
            let mut padded = [0; FRAME_LEN.next_multiple_of(8)];
            padded[..FRAME_LEN].copy_from_slice(frame);
            templates.set(index, padded, 0).map_err(XdpError::kernel("store a frame"))?;
        }
        Ok(Self { subject: take_map(&mut ebpf, "subject")?, ebpf })
    }

    /// The time that the next `packets` frames take, in a program or in an empty one.
    pub fn time(&mut self, program: Option<&mut Xdp>, packets: u32) -> Result<Duration, XdpError> {
        let callee = match program {
            Some(program) => program,
            None => xdp_program(&mut self.ebpf, "empty")?,
        };
        let callee = callee.fd().map_err(XdpError::kernel("name the program"))?;
        self.subject.set(0, callee, 0).map_err(XdpError::kernel("choose the program"))?;
        let replay = xdp_program(&mut self.ebpf, "replay")?;
        let run = TestRunOptions { data_in: Some(&[0; FRAME_LEN]), repeat: packets, ..Default::default() };
        // The kernel reports the mean of the repeats.
        Ok(replay.test_run(run).map_err(XdpError::kernel("run the harness"))?.duration * packets)
    }
}

/// The XDP program, in test runs of the kernel.
pub struct XdpSubject {
    program: Program,
    harness: Harness,
}

impl XdpSubject {
    /// Loads the program as a router would, and the frames.
    pub fn new(settings: Settings, now: UnixTime, frames: &[Frame]) -> Result<Self, XdpError> {
        Ok(Self { program: Program::load(settings, now, None, false)?, harness: Harness::new(frames)? })
    }

    /// The memory that the router's maps take.
    pub fn map_bytes(&self) -> u64 {
        self.program.map_bytes
    }

    /// How many instructions the verifier went through.
    pub fn verified_instructions(&mut self) -> Result<u32, XdpError> {
        self.program.verified_instructions()
    }
}

impl Subject for XdpSubject {
    fn tables(&self) -> &Tables {
        &self.program.tables
    }

    fn time(&mut self, packets: u32, with_pipeline: bool) -> Result<Duration, XdpError> {
        self.harness.time(with_pipeline.then(|| self.program.xdp()).transpose()?, packets)
    }
}

/// The native build, on this thread.
pub struct NativeSubject<'a> {
    tables: Arc<Tables>,
    pipeline: Pipeline,
    frames: std::iter::Cycle<std::slice::Iter<'a, Frame>>,
}

impl<'a> NativeSubject<'a> {
    /// Sets up the pipeline as an engine would.
    pub fn new(settings: Settings, now: UnixTime, frames: &'a [Frame]) -> Result<Self, XdpError> {
        let tables = Tables::native(settings, now, 1)?;
        let pipeline = Pipeline::new(Arc::clone(&tables)).map_err(XdpError::Memory)?;
        Ok(Self { tables, pipeline, frames: frames.iter().cycle() })
    }
}

impl Subject for NativeSubject<'_> {
    fn tables(&self) -> &Tables {
        &self.tables
    }

    fn time(&mut self, packets: u32, with_pipeline: bool) -> Result<Duration, XdpError> {
        let mut buffer = [0; HEADROOM + FRAME_LEN];
        let start = Instant::now();
        for (index, frame) in (0..packets).zip(&mut self.frames) {
            buffer[HEADROOM..].copy_from_slice(frame);
            black_box(&mut buffer);
            if with_pipeline {
                if index % BATCH == 0 {
                    self.pipeline.begin(clock::monotonic());
                }
                black_box(self.pipeline.process_frame(INGRESS_DEVICE, &mut buffer).0.action());
            }
        }
        Ok(start.elapsed())
    }
}
