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
use crate::xdp::{Program, XdpError, program_map_bytes, take_map, xdp_program};
use crate::{BURST, Pipeline, Settings, Tables, clock};

/// The usual length of a frame: that of upstream's router benchmark.
pub const FRAME_LEN: usize = 172;
/// The longest frame that the harness takes.
const MAX_FRAME_LEN: usize = 512;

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
    replay: &'static str,
    frame_len: usize,
}

impl Harness {
    pub fn new<const LEN: usize>(frames: &[[u8; LEN]]) -> Result<Self, XdpError> {
        const { assert!(LEN <= MAX_FRAME_LEN) };
        if LEN == FRAME_LEN {
            Self::load::<LEN, { FRAME_LEN.next_multiple_of(8) }>("replay", "templates", frames)
        } else {
            Self::load::<LEN, MAX_FRAME_LEN>("replay_other", "other_templates", frames)
        }
    }

    fn load<const LEN: usize, const PADDED: usize>(
        replay: &'static str,
        map: &'static str,
        frames: &[[u8; LEN]],
    ) -> Result<Self, XdpError> {
        let (count, len) = (frames.len() as u32, LEN as u32);
        let mut loader = EbpfLoader::new();
        loader.btf(None).map_max_entries(map, count);
        loader.override_global("template_count", &count, true).override_global("other_len", &len, true);
        let mut ebpf = loader.load(HARNESS).map_err(XdpError::kernel("create the harness's maps"))?;
        for name in [replay, "empty"] {
            xdp_program(&mut ebpf, name)?.load().map_err(XdpError::kernel("load the harness"))?;
        }
        let mut templates: Array<_, [u8; PADDED]> = take_map(&mut ebpf, map)?;
        for (index, frame) in (0..).zip(frames) {
            let mut padded = [0; PADDED];
            padded[..LEN].copy_from_slice(frame);
            templates.set(index, padded, 0).map_err(XdpError::kernel("store a frame"))?;
        }
        Ok(Self { subject: take_map(&mut ebpf, "subject")?, ebpf, replay, frame_len: LEN })
    }

    /// The time that the next `packets` frames take, in a program or in an empty one.
    pub fn time(&mut self, program: Option<&mut Xdp>, packets: u32) -> Result<Duration, XdpError> {
        let callee = match program {
            Some(program) => program,
            None => xdp_program(&mut self.ebpf, "empty")?,
        };
        let callee = callee.fd().map_err(XdpError::kernel("name the program"))?;
        self.subject.set(0, callee, 0).map_err(XdpError::kernel("choose the program"))?;
        let replay = xdp_program(&mut self.ebpf, self.replay)?;
        let frame = &[0; MAX_FRAME_LEN][..self.frame_len];
        let run = TestRunOptions { data_in: Some(frame), repeat: packets, ..Default::default() };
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
    pub fn new<const LEN: usize>(settings: Settings, now: UnixTime, frames: &[[u8; LEN]]) -> Result<Self, XdpError> {
        Ok(Self { program: Program::load(settings, now, None, false)?, harness: Harness::new(frames)? })
    }

    /// Goes round other frames from now on.
    pub fn load<const LEN: usize>(&mut self, frames: &[[u8; LEN]]) -> Result<(), XdpError> {
        Harness::new(frames).map(|harness| self.harness = harness)
    }

    /// The memory that GLWP's maps take now.
    pub fn glwp_map_bytes(&mut self) -> Result<u64, XdpError> {
        program_map_bytes(self.program.xdp()?, "glwp_")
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

/// The native build, in full bursts on this thread.
pub struct NativeSubject<const LEN: usize = FRAME_LEN> {
    tables: Arc<Tables>,
    pipeline: Pipeline,
    frames: Vec<[u8; LEN]>,
    next: usize,
}

impl<const LEN: usize> NativeSubject<LEN> {
    /// Sets up the pipeline as an engine would.
    pub fn new(settings: Settings, now: UnixTime, frames: &[[u8; LEN]]) -> Result<Self, XdpError> {
        let tables = Tables::native(settings, now, 1)?;
        let pipeline = Pipeline::new(Arc::clone(&tables)).map_err(XdpError::Memory)?;
        Ok(Self { tables, pipeline, frames: frames.to_vec(), next: 0 })
    }

    /// Goes round other frames from now on.
    pub fn load(&mut self, frames: &[[u8; LEN]]) {
        (self.frames, self.next) = (frames.to_vec(), 0);
    }
}

impl<const LEN: usize> Subject for NativeSubject<LEN> {
    fn tables(&self) -> &Tables {
        &self.tables
    }

    fn time(&mut self, packets: u32, with_pipeline: bool) -> Result<Duration, XdpError> {
        let mut buffers = [[0; HEADROOM + MAX_FRAME_LEN]; BURST];
        let start = Instant::now();
        for done in (0..packets as usize).step_by(BURST) {
            let count = BURST.min(packets as usize - done);
            for buffer in &mut buffers[..count] {
                buffer[HEADROOM..][..LEN].copy_from_slice(&self.frames[self.next]);
                self.next = if self.next + 1 < self.frames.len() { self.next + 1 } else { 0 };
            }
            let mut burst = buffers.each_mut().map(|it| crate::Frame::new(&mut it[..HEADROOM + LEN], INGRESS_DEVICE));
            let burst = black_box(&mut burst[..count]);
            if with_pipeline {
                self.pipeline.begin(clock::monotonic());
                self.pipeline.process_burst(burst);
            }
        }
        Ok(start.elapsed())
    }
}
