//! The rings that a socket shares with the kernel. Each has one producer and one consumer, and we are one of them.

use std::io;
use std::marker::PhantomData;
use std::os::fd::BorrowedFd;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use memmap2::{MmapOptions, MmapRaw};

/// A mapped ring of `T`. Positions count up for ever, modulo 2^32.
pub struct Ring<T> {
    memory: MmapRaw,
    layout: libc::xdp_ring_offset,
    mask: u32,
    /// Our position, which the kernel sees once it is published.
    position: u32,
    entries: PhantomData<T>,
}

impl<T: Copy> Ring<T> {
    /// Maps the ring at `offset` of a socket. `len` is a power of two, and what the socket was told.
    pub fn map(socket: BorrowedFd<'_>, offset: u64, layout: libc::xdp_ring_offset, len: u32) -> io::Result<Self> {
        let bytes = layout.desc as usize + len as usize * size_of::<T>();
        let memory = MmapOptions::new().offset(offset).len(bytes).populate().map_raw(&socket)?;
        Ok(Self { memory, layout, mask: len - 1, position: 0, entries: PhantomData })
    }

    #[inline]
    fn word(&self, offset: u64) -> &AtomicU32 {
        // SAFETY: the kernel put an aligned word at each offset of the layout, and uses it atomically too.
        unsafe { AtomicU32::from_ptr(self.memory.as_mut_ptr().add(offset as usize).cast()) }
    }

    /// The entry at our position, which it moves on.
    #[inline]
    fn advance(&mut self) -> *mut T {
        let index = self.position & self.mask;
        self.position = self.position.wrapping_add(1);
        self.memory.as_mut_ptr().wrapping_add(self.layout.desc as usize).cast::<T>().wrapping_add(index as usize)
    }

    /// Whether the kernel will not look at the ring without a system call.
    #[inline]
    pub fn needs_wakeup(&self) -> bool {
        self.word(self.layout.flags).load(Relaxed) & libc::XDP_RING_NEED_WAKEUP != 0
    }
}

/// A ring that we write. Its user counts what it has in flight, and so never overruns it.
pub struct Producer<T>(pub Ring<T>);

impl<T: Copy> Producer<T> {
    #[inline]
    pub fn push(&mut self, entry: T) {
        // SAFETY: the mask keeps the entry inside the mapping.
        unsafe { self.0.advance().write(entry) }
    }

    /// Shows the kernel what was pushed.
    #[inline]
    pub fn publish(&self) {
        self.0.word(self.0.layout.producer).store(self.0.position, Release);
    }

    /// How many entries the kernel has yet to take.
    #[inline]
    pub fn waiting(&self) -> u32 {
        self.0.position.wrapping_sub(self.0.word(self.0.layout.consumer).load(Acquire))
    }

    /// How many entries have not come back by the ring that answers this one.
    #[inline]
    pub fn ahead_of<U>(&self, answers: &Consumer<U>) -> u32 {
        self.0.position.wrapping_sub(answers.0.position)
    }
}

/// A ring that we read.
pub struct Consumer<T>(pub Ring<T>);

impl<T: Copy> Consumer<T> {
    /// Gives up to `most` entries to `each`, and returns how many.
    #[inline]
    pub fn take(&mut self, most: usize, mut each: impl FnMut(T)) -> usize {
        let ring = &mut self.0;
        let count = most.min(ring.word(ring.layout.producer).load(Acquire).wrapping_sub(ring.position) as usize);
        if count > 0 {
            // SAFETY: the entry is inside the mapping, and the kernel wrote it before it moved its position.
            (0..count).for_each(|_| each(unsafe { ring.advance().read() }));
            ring.word(ring.layout.consumer).store(ring.position, Release);
        }
        count
    }
}
