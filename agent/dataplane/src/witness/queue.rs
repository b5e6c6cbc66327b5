//! The records' two ways to the agent: XDP's ring buffer, and its twin for the native pipeline.

use std::ffi::c_void;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixDatagram;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use aya::maps::{MapData, RingBuf};
use memmap2::MmapRaw;
use nix::poll::{PollFd, PollFlags, ppoll};

use super::{QUEUE_BYTES, Record};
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
    /// Records end to end. The reader swaps it for an empty one, so writers never wait for its work.
    pending: Mutex<Vec<u8>>,
    /// Of the pending records, and of those that the reader has yet to get to.
    bytes: AtomicU64,
    shares: Box<[AtomicU64]>,
    bell: UnixDatagram,
    reader: Mutex<Reader>,
}

struct Reader {
    taken: Vec<u8>,
    bell: UnixDatagram,
    kernel: Option<KernelQueue>,
}

impl Records {
    pub fn new(kernel: Option<KernelQueue>) -> io::Result<Self> {
        let (bell, heard) = UnixDatagram::pair()?;
        bell.set_nonblocking(true)?;
        heard.set_nonblocking(true)?;
        Ok(Self {
            pending: Mutex::default(),
            bytes: AtomicU64::new(0),
            shares: (0..sys::RECORD_SHARES).map(|_| AtomicU64::new(0)).collect(),
            bell,
            reader: Mutex::new(Reader { taken: Vec::new(), bell: heard, kernel }),
        })
    }

    /// The native pipeline's view, which holds for as long as `self` stays where it is.
    pub fn raw(&self) -> sys::native_records {
        unsafe extern "C" fn push(queue: *const c_void, record: *const u8, len: u32) -> bool {
            // SAFETY: the pipeline passes the pointer given below, and `len` bytes of its scratch.
            let (queue, record) =
                unsafe { (&*queue.cast::<Records>(), std::slice::from_raw_parts(record, len as usize)) };
            queue.push(record)
        }
        sys::native_records {
            queue: std::ptr::from_ref(self).cast(),
            push: Some(push),
            bytes: self.bytes.as_ptr(),
            shares: self.shares.as_ptr().cast_mut().cast(),
        }
    }

    fn push(&self, record: &[u8]) -> bool {
        let mut pending = lock(&self.pending);
        if self.bytes.load(Relaxed) as usize + record.len() > QUEUE_BYTES {
            return false;
        }
        let first = pending.is_empty();
        self.bytes.fetch_add(record.len() as u64, Relaxed);
        pending.extend_from_slice(record);
        drop(pending);
        if first {
            // If the socket is full, the reader is woken already.
            let _ = self.bell.send(&[0]);
        }
        true
    }

    /// Sleeps until there may be a record.
    pub fn wait(&self, longest: Duration) {
        let reader = lock(&self.reader);
        let fds = reader.kernel.iter().map(|kernel| kernel.ring.as_fd()).chain([reader.bell.as_fd()]);
        let mut fds: Vec<_> = fds.map(|fd| PollFd::new(fd, PollFlags::POLLIN)).collect();
        // An interruption is only an early wake-up.
        let _ = ppoll(&mut fds, Some(longest.into()), None);
    }

    /// Gives a batch of the oldest records to `each`, and returns their number.
    pub fn take(&self, mut each: impl FnMut(&Record<'_>)) -> usize {
        let Reader { taken, bell, kernel } = &mut *lock(&self.reader);
        let mut count = 0;
        if let Some(KernelQueue { ring, shares }) = kernel {
            while count < TURN
                && let Some(bytes) = ring.next()
            {
                deliver(&bytes, words(shares), &mut each);
                count += 1;
            }
        }

        let _ = bell.recv(&mut [0]);
        std::mem::swap(taken, &mut lock(&self.pending));
        let mut rest = &taken[..];
        while let Some(len) = deliver(rest, &self.shares, &mut each) {
            self.bytes.fetch_sub(len as u64, Relaxed);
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
