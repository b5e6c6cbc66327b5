//! The native build of the pipeline.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;
use std::{io, ptr};

use fulmar_wire::UnixTime;

use crate::burst::{BURST, Frame};
use crate::counters::TrafficType;
use crate::snapshot::{Slot, Snapshot};
use crate::state::THREAD_COUNTER_BYTES;
use crate::tables::Tables;
use crate::verdict::Verdict;
use crate::{clock, sys};

pub(crate) use crate::burst::HEADROOM;

/// How a link admits a packet that the agent sends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum TrafficClass {
    /// Within BFD's allowance.
    Bfd = sys::CLASS_BFD,
    /// Within the allowance of one-hop packets.
    OneHop = sys::CLASS_ONE_HOP,
    /// Within the allowance of the router's answers.
    Reply = sys::CLASS_REPLY,
    /// Within the allowance of the messages between GLWP services.
    Glwp = sys::CLASS_GLWP,
    /// While the link's queue is short.
    BestEffort = sys::CLASS_BEST_EFFORT,
}

/// One thread's instance of the native pipeline, with its own caches and counters.
pub struct Pipeline {
    tables: Arc<Tables>,
    snapshot: Arc<Snapshot>,
    caches: Box<sys::caches>,
    thread: usize,
    now: Duration,
    hardware_aes: bool,
    vector_aes: bool,
    hardware_sha: bool,
}

impl Pipeline {
    /// An instance over `tables`, if they have room for another thread.
    pub fn new(tables: Arc<Tables>) -> io::Result<Self> {
        Ok(Self {
            thread: tables.take_thread()?,
            snapshot: tables.snapshot(),
            tables,
            caches: bytemuck::zeroed_box(),
            now: clock::monotonic(),
            // SAFETY: it only asks the CPU.
            hardware_aes: unsafe { sys::fulmar_hardware_aes() },
            // SAFETY: as above.
            vector_aes: unsafe { sys::fulmar_vector_aes() },
            // SAFETY: as above.
            hardware_sha: unsafe { sys::fulmar_hardware_sha() },
        })
    }

    /// Uses the portable AES and SHA-256, whatever the CPU offers.
    pub(crate) fn portable(self) -> Self {
        Self { hardware_aes: false, hardware_sha: false, ..self }
    }

    /// Uses AES-NI in bursts, even if the CPU offers VAES.
    pub(crate) fn narrow(self) -> Self {
        Self { vector_aes: false, ..self }
    }

    /// Starts a batch of packets: takes up the current configuration, and `now` as the monotonic time.
    pub fn begin(&mut self, now: Duration) {
        self.now = now;
        let current = self.tables.snapshot.load();
        if !Arc::ptr_eq(&current, &self.snapshot) {
            self.snapshot = Arc::clone(&current);
        }
    }

    /// The configuration of this batch.
    pub fn snapshot(&self) -> &Arc<Snapshot> {
        &self.snapshot
    }

    /// The monotonic time of this batch.
    pub fn now(&self) -> Duration {
        self.now
    }

    /// The wall time of this batch.
    pub fn wall(&self) -> UnixTime {
        self.snapshot.settings().wall_offset.wall(self.now)
    }

    /// Processes, in place, the payload of a datagram that came from `remote` to `local`.
    pub fn process_datagram(&mut self, remote: SocketAddr, local: SocketAddr, packet: &mut [u8]) -> Verdict {
        let len = packet.len().min(u16::MAX.into());
        let tap = &self.tables.tap().native;
        let kept = tap.is_capturing().then(|| tap.keep_datagram(self.now, remote, local, &packet[..len])).flatten();
        let mut env = self.env(&mut packet[..len]);
        // SAFETY: `env` points to live tables of the sizes that the header states, and the pipeline stays inside the
        // packet, as the kernel's verifier proves of the same source.
        unsafe { sys::fulmar_process_datagram(&mut env, &sys::tuple::new(remote, local)) };
        self.hand_in_samples();
        if let Some(kept) = kept {
            self.tables.tap().native.capture([(kept, self.verdict())]);
        }
        self.verdict()
    }

    /// Processes the Ethernet frame that fills `buffer` after [`HEADROOM`], and returns where it lies afterwards.
    #[inline]
    pub(crate) fn process_frame<'a>(&mut self, device: u32, buffer: &'a mut [u8]) -> (Verdict, &'a [u8]) {
        let len = buffer[HEADROOM..].len();
        let mut env = self.env(buffer);
        let base = env.data;
        (env.data, env.len, env.device) = (base.wrapping_add(HEADROOM), len as u32, device);
        // SAFETY: as in `process_datagram`; the frame grows by at most the headroom.
        unsafe { sys::fulmar_process_frame(&mut env) };
        (self.verdict(), &buffer[env.data.addr() - base.addr()..][..env.len as usize])
    }

    /// Processes Ethernet frames in place and in order, at the time given to [`Self::begin`], and gives each its verdict.
    ///
    /// A frame that was forwarded has used its headroom, and must not be processed again.
    pub fn process_burst(&mut self, frames: &mut [Frame<'_>]) {
        if self.tables.tap().native.is_capturing() { self.capture_burst(frames) } else { self.run_burst(frames) }
    }

    #[inline]
    fn run_burst(&mut self, frames: &mut [Frame<'_>]) {
        for part in frames.chunks_mut(BURST) {
            // SAFETY: as in `process_frame`; a `Frame` is a `burst_frame` that owns its bytes and their headroom.
            unsafe { sys::fulmar_process_burst(&mut self.env(&mut []), part.as_mut_ptr().cast(), part.len() as u32) };
            self.hand_in_samples();
        }
    }

    #[cold]
    fn capture_burst(&mut self, frames: &mut [Frame<'_>]) {
        let tap = &self.tables.tap().native;
        let kept = Vec::from_iter(frames.iter().map(|frame| tap.keep(self.now, frame.device(), frame.bytes())));
        self.run_burst(frames);
        let judged = kept.into_iter().zip(&*frames).filter_map(|(kept, frame)| Some((kept?, frame.verdict())));
        self.tables.tap().native.capture(judged);
    }

    #[inline]
    fn hand_in_samples(&mut self) {
        if self.caches.sample_count != 0 {
            let count = std::mem::take(&mut self.caches.sample_count);
            self.tables.tap().native.add_samples(&self.caches.samples[..count as usize]);
        }
    }

    /// Admits and counts a packet that the agent wants to send on a link.
    pub fn admit(&mut self, link: Slot, len: u16, class: TrafficClass, kind: TrafficType) -> bool {
        // SAFETY: `env` points to live tables, which have room for every slot.
        unsafe { sys::fulmar_admit(&mut self.env(&mut []), link.0, len, class as u32, kind as u32) }
    }

    fn verdict(&self) -> Verdict {
        Verdict(self.caches.scratch.job.verdict)
    }

    fn env(&mut self, data: &mut [u8]) -> sys::native_env {
        let state = &self.tables.state;
        sys::native_env {
            config: &*self.snapshot.raw,
            policer: state.policer.as_mut_ptr().cast(),
            link_states: state.link_states.as_mut_ptr().cast(),
            counters: state.counters.as_mut_ptr().wrapping_add(self.thread * THREAD_COUNTER_BYTES).cast(),
            glwp_words: state.glwp.as_ref().map_or(ptr::null_mut(), |memory| memory.words.as_mut_ptr().cast()),
            suspects: state.glwp.as_ref().map_or(ptr::null_mut(), |memory| memory.suspects.as_mut_ptr().cast()),
            caches: &mut *self.caches,
            records: self.tables.records.raw(self.thread),
            now: self.now.as_nanos() as u64,
            data: data.as_mut_ptr(),
            len: data.len() as u32,
            device: 0,
            sample_period: self.tables.tap().native.sample_period(),
            hardware_aes: self.hardware_aes,
            vector_aes: self.vector_aes,
            hardware_sha: self.hardware_sha,
        }
    }
}
