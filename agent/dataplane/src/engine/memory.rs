//! Ports without devices, for tests and benchmarks.

use std::io;
use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::time::Duration;

use memmap2::{MmapOptions, MmapRaw};
use nix::poll::{PollFd, PollFlags, ppoll};

use super::{Buffer, Buffers, Pool, Ports};
use crate::{BURST, Pipeline};

/// An odd number of cache lines, so that the frames' headers do not compete for a few sets of the cache.
const BUFFER_BYTES: usize = 33 * 64;
const FRAME_AT: usize = 64;
/// How often an idle worker asks its wire, which cannot wake it.
const POLL: Duration = Duration::from_millis(1);

/// What stands in for one worker's devices.
pub trait Wire: Send + 'static {
    /// Writes the next frame into `room`, if there is one, and returns its length and device.
    fn arrive(&mut self, room: &mut [u8]) -> Option<(usize, u32)>;

    /// Takes a frame that leaves by a device, or with none goes to the kernel. False stands for a full queue.
    fn leave(&mut self, frame: &[u8], device: Option<u32>) -> bool;
}

/// One worker's ports over a [`Wire`].
pub struct Memory<W> {
    /// Its devices.
    pub wire: W,
    arena: Arc<MmapRaw>,
    pool: Pool,
}

impl<W: Wire> Memory<W> {
    /// The ports of one engine, with `each` buffers for every wire.
    pub fn over(wires: Vec<W>, each: u32) -> io::Result<Vec<Self>> {
        let bytes = wires.len() * each as usize * BUFFER_BYTES;
        let arena = Arc::new(MmapRaw::from(MmapOptions::new().len(bytes).map_anon()?));
        let pools = Pool::shared(wires.len(), each);
        Ok(wires.into_iter().zip(pools).map(|(wire, pool)| Self { wire, arena: Arc::clone(&arena), pool }).collect())
    }

    #[inline]
    fn leave(&mut self, buffer: Buffer, device: Option<u32>) -> Result<(), Buffer> {
        if !self.wire.leave(buffer.frame(), device) {
            return Err(buffer);
        }
        self.free(buffer);
        Ok(())
    }
}

impl<W: Wire> Ports for Memory<W> {
    #[inline]
    fn receive(&mut self, burst: &mut Vec<Buffer>) {
        while burst.len() < BURST
            && let Some(number) = self.pool.take()
        {
            let data = self.arena.as_mut_ptr().wrapping_add(number as usize * BUFFER_BYTES + FRAME_AT);
            // SAFETY: the buffer lies in the arena, and the pool gives each number to one holder at a time.
            let room = unsafe { std::slice::from_raw_parts_mut(data, BUFFER_BYTES - FRAME_AT) };
            let Some((len, device)) = self.wire.arrive(room) else { return self.pool.put(number) };
            // SAFETY: as above, and the crew keeps the arena until all of its workers have stopped.
            burst.push(unsafe { Buffer::new(number.into(), data, room[..len].len() as u32, device) });
        }
    }

    #[inline]
    fn send(&mut self, buffer: Buffer) -> Result<(), Buffer> {
        let device = buffer.device();
        self.leave(buffer, Some(device))
    }

    fn pass(&mut self, buffer: Buffer) -> Result<(), Buffer> {
        self.leave(buffer, None)
    }

    #[inline]
    fn free(&mut self, buffer: Buffer) {
        self.pool.put(buffer.token() as u32);
    }

    #[inline]
    fn flush(&mut self, _: &mut Pipeline) -> bool {
        self.pool.exchange();
        false
    }

    fn wait(&mut self, bell: BorrowedFd<'_>, longest: Duration) {
        // An interruption is only an early wake-up.
        let _ = ppoll(&mut [PollFd::new(bell, PollFlags::POLLIN)], Some(longest.min(POLL).into()), None);
    }

    fn buffers(&mut self) -> Buffers {
        Buffers { total: self.pool.total(), free: self.pool.free(), ..Buffers::default() }
    }
}
