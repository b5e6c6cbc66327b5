//! The tap's twin for the native pipeline. Unlike the rest of a worker's path it allocates and locks, while it is on.

use std::net::{IpAddr, SocketAddr};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use arc_swap::ArcSwapOption;
use bytemuck::Zeroable;
use etherparse::PacketBuilder;

use crate::{Verdict, sys};

const MAX_SAMPLES: usize = sys::SAMPLE_QUEUE_BYTES as usize / size_of::<sys::sample>();

#[derive(Default)]
pub(crate) struct Native {
    capturing: AtomicBool,
    sample_period: AtomicU32,
    switch: ArcSwapOption<sys::tap_switch>,
    queues: Mutex<Queues>,
}

#[derive(Default)]
struct Queues {
    arrivals: Vec<Kept>,
    arrival_bytes: usize,
    samples: Vec<sys::sample>,
    missed: [u64; sys::TAP_QUEUES as usize],
}

/// A frame as it arrived.
pub(crate) struct Kept {
    pub(super) arrival: sys::arrival,
    pub(super) bytes: Vec<u8>,
}

impl Native {
    #[inline]
    pub fn is_capturing(&self) -> bool {
        self.capturing.load(Relaxed)
    }

    #[inline]
    pub fn sample_period(&self) -> u32 {
        self.sample_period.load(Relaxed)
    }

    /// Copies a frame that the capture may want, before the pipeline rewrites it.
    pub fn keep(&self, now: Duration, device: u32, frame: &[u8]) -> Option<Kept> {
        let switch = self.switch.load();
        let switch = switch.as_ref().filter(|switch| [0, device].contains(&switch.device))?;
        let bytes = frame[..frame.len().min(switch.snap_len as usize)].to_vec();
        let (time, len, kept) = (now.as_nanos() as u64, frame.len() as u32, bytes.len() as u32);
        Some(Kept {
            arrival: sys::arrival { time, capture: switch.capture, device, len, kept, ..Zeroable::zeroed() },
            bytes,
        })
    }

    /// The same for a datagram, under headers made up from its addresses: the kernel has taken off the real ones.
    pub fn keep_datagram(&self, now: Duration, remote: SocketAddr, local: SocketAddr, payload: &[u8]) -> Option<Kept> {
        const HOP_LIMIT: u8 = 64;
        let ethernet = PacketBuilder::ethernet2([0; 6], [0; 6]);
        let ip = match (remote.ip().to_canonical(), local.ip().to_canonical()) {
            (IpAddr::V4(from), IpAddr::V4(to)) => ethernet.ipv4(from.octets(), to.octets(), HOP_LIMIT),
            (from, to) => {
                let octets = |ip: IpAddr| bytemuck::cast(sys::address::from(ip).word);
                ethernet.ipv6(octets(from), octets(to), HOP_LIMIT)
            }
        };
        let mut frame = Vec::new();
        ip.udp(remote.port(), local.port()).write(&mut frame, payload).ok()?;
        self.keep(now, 0, &frame)
    }

    /// Queues the frames whose verdicts the capture wants.
    pub fn capture(&self, frames: impl IntoIterator<Item = (Kept, Verdict)>) {
        let Some(switch) = self.switch.load_full() else { return };
        let mut queues = None;
        for (mut kept, Verdict(verdict)) in frames {
            let sys::verdict { action, reason, from, to, scmp_type, scmp_code, .. } = verdict;
            let is_on = |link: u32, slot: u8| link == sys::ANY_LINK || link == u32::from(slot);
            if switch.wanted[usize::from(action)] >> reason & 1 == 0
                || !(is_on(switch.from, from) && is_on(switch.to, to))
            {
                continue;
            }
            kept.arrival.outcome = sys::outcome { action, reason, from, to, scmp_type, scmp_code };
            let (queues, size) = (queues.get_or_insert_with(|| self.lock()), size_of::<Kept>() + kept.bytes.len());
            if queues.arrival_bytes + size > sys::CAPTURE_QUEUE_BYTES as usize {
                queues.missed[sys::TAP_CAPTURE as usize] += 1;
            } else {
                queues.arrival_bytes += size;
                queues.arrivals.push(kept);
            }
        }
    }

    #[cold]
    pub fn add_samples(&self, samples: &[sys::sample]) {
        let mut queues = self.lock();
        if queues.samples.len() + samples.len() > MAX_SAMPLES {
            queues.missed[sys::TAP_SAMPLES as usize] += samples.len() as u64;
        } else {
            queues.samples.extend_from_slice(samples);
        }
    }

    pub(super) fn set(&self, switch: sys::tap_switch) {
        self.switch.store((switch.capture != 0).then(|| Arc::new(switch)));
        self.capturing.store(switch.capture != 0, Relaxed);
        self.sample_period.store(switch.sample_period, Relaxed);
    }

    pub(super) fn missed(&self, queue: sys::tap_queue) -> u64 {
        self.lock().missed[queue as usize]
    }

    pub(super) fn take_arrivals(&self) -> Vec<Kept> {
        let mut queues = self.lock();
        queues.arrival_bytes = 0;
        std::mem::take(&mut queues.arrivals)
    }

    pub(super) fn take_samples(&self) -> Vec<sys::sample> {
        std::mem::take(&mut self.lock().samples)
    }

    fn lock(&self) -> MutexGuard<'_, Queues> {
        self.queues.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
