//! The records' two ways to the agent: XDP's ring buffer, and its twin for the native pipeline.

use std::cell::UnsafeCell;
use std::ffi::c_void;
use std::io;
use std::os::fd::AsFd;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use aya::maps::{MapData, RingBuf};
use memmap2::MmapRaw;
use nix::poll::{PollFd, PollFlags, ppoll};

use super::{QUEUE_BYTES, Record};
use crate::bell::Bell;
use crate::ring::{Consumer, Producer, ring};
use crate::state::words;
use crate::{Verdict, sys};

/// How many records are taken from the ring before the native queue has its turn.
const TURN: usize = 256;

/// The XDP program's maps.
pub(crate) struct KernelQueue {
    pub ring: RingBuf<MapData>,
    pub shares: MmapRaw,
}

/// Records from any number of threads and CPUs, for one reader.
pub(crate) struct Records {
    lanes: Box<[Lane]>,
    common: Arc<Common>,
    shares: Box<[AtomicU64]>,
    reader: Mutex<Reader>,
}

/// One thread's way in, so that it waits for nobody.
struct Lane {
    queue: UnsafeCell<Producer<u8>>,
    common: Arc<Common>,
}

// SAFETY: a lane is written only by the one pipeline that took its thread's index, while that is borrowed mutably.
unsafe impl Sync for Lane {}

struct Common {
    /// Of the records in all lanes, and of those that the reader has yet to get to.
    bytes: AtomicU64,
    bell: Bell,
}

struct Reader {
    lanes: Vec<Consumer<u8>>,
    taken: Vec<u8>,
    kernel: Option<KernelQueue>,
}

impl Common {
    fn push(&self, lane: &mut Producer<u8>, record: &[u8], limit: usize) -> bool {
        if self.bytes.load(Relaxed) as usize + record.len() > limit || !lane.write([record, &[]]) {
            return false;
        }
        self.bytes.fetch_add(record.len() as u64, Relaxed);
        lane.publish();
        self.bell.ring();
        true
    }
}

impl Records {
    pub fn new(kernel: Option<KernelQueue>, threads: usize) -> io::Result<Self> {
        let common = Arc::new(Common { bytes: AtomicU64::new(0), bell: Bell::new()? });
        let (queues, lanes): (Vec<_>, _) = (0..threads).map(|_| ring(QUEUE_BYTES)).unzip();
        Ok(Self {
            lanes: queues.into_iter().map(|queue| Lane { queue: queue.into(), common: Arc::clone(&common) }).collect(),
            common,
            shares: (0..sys::RECORD_SHARES).map(|_| AtomicU64::new(0)).collect(),
            reader: Mutex::new(Reader { lanes, taken: Vec::new(), kernel }),
        })
    }

    /// The view of the native pipeline that has this thread's index. It holds for as long as `self` lives.
    pub fn raw(&self, thread: usize) -> sys::native_records {
        unsafe extern "C" fn push<const LIMIT: usize>(queue: *const c_void, records: *const u8, len: u32) -> bool {
            // SAFETY: the pipeline passes the pointer given below, and `len` bytes of its own memory.
            let (lane, records) =
                unsafe { (&*queue.cast::<Lane>(), std::slice::from_raw_parts(records, len as usize)) };
            // SAFETY: only this pipeline writes the lane.
            lane.common.push(unsafe { &mut *lane.queue.get() }, records, LIMIT)
        }
        sys::native_records {
            queue: std::ptr::from_ref(&self.lanes[thread]).cast(),
            push: Some(push::<QUEUE_BYTES>),
            append: Some(push::<{ usize::MAX }>),
            bytes: self.common.bytes.as_ptr(),
            shares: self.shares.as_ptr().cast_mut().cast(),
        }
    }

    /// Sleeps until there may be a record.
    pub fn wait(&self, longest: Duration) {
        let (reader, bell) = (lock(&self.reader), &self.common.bell);
        bell.arm();
        if reader.lanes.iter().all(Consumer::is_empty) {
            let fds = reader.kernel.iter().map(|kernel| kernel.ring.as_fd()).chain([bell.as_fd()]);
            let mut fds: Vec<_> = fds.map(|fd| PollFd::new(fd, PollFlags::POLLIN)).collect();
            // An interruption is only an early wake-up.
            let _ = ppoll(&mut fds, Some(longest.into()), None);
        }
        bell.disarm();
    }

    /// Gives a batch of the oldest records to `each`, and returns their number.
    pub fn take(&self, mut each: impl FnMut(&Record<'_>)) -> usize {
        let Reader { lanes, taken, kernel } = &mut *lock(&self.reader);
        let mut count = 0;
        if let Some(KernelQueue { ring, shares }) = kernel {
            while count < TURN
                && let Some(bytes) = ring.next()
            {
                deliver(&bytes, words(shares), &mut each);
                count += 1;
            }
        }

        lanes.iter_mut().for_each(|lane| lane.take(usize::MAX, taken));
        let mut rest = &taken[..];
        while let Some(len) = deliver(rest, &self.shares, &mut each) {
            self.common.bytes.fetch_sub(len as u64, Relaxed);
            (rest, count) = (&rest[len..], count + 1);
        }
        taken.clear();
        count
    }
}

/// Gives the record at the start of `bytes` to `each`, and its charge back to its share. Returns its length.
fn deliver(bytes: &[u8], shares: &[AtomicU64], each: &mut impl FnMut(&Record<'_>)) -> Option<usize> {
    let (note, rest) = bytes.split_at_checked(size_of::<sys::stamp_note>())?;
    let (verdict, rest) = rest.split_at_checked(size_of::<sys::verdict>())?;
    let note: sys::stamp_note = bytemuck::pod_read_unaligned(note);
    let verdict = Verdict(bytemuck::pod_read_unaligned(verdict));
    let (packet, rest) = rest.split_at_checked(verdict.packet_len())?;
    let stamp = *packet.get(note.slot_at.into()..)?.first_chunk()?;
    each(&Record { verdict, packet, request: bytemuck::cast(note.request), stamp });
    if note.charge != 0 {
        shares.get(usize::from(note.share))?.fetch_sub(note.charge.into(), Relaxed);
    }
    Some(bytes.len() - rest.len())
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
