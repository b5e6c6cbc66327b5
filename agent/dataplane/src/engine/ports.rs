//! What the loop asks of an engine: frames in, frames out, and an account of its buffers.

use std::iter::Sum;
use std::os::fd::BorrowedFd;
use std::ptr::NonNull;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Frame, Pipeline};

/// An Ethernet frame in a buffer of an engine's. The buffer is lost unless this goes back to the engine's [`Ports`].
#[must_use]
#[derive(Debug)]
pub struct Buffer {
    token: u64,
    data: *mut u8,
    len: u32,
    device: u32,
}

// SAFETY: it is the only way to its bytes, as `new` demands.
unsafe impl Send for Buffer {}

impl Buffer {
    /// The `len` bytes at `data`, which arrived on `device`. `token` is the engine's own name for the buffer.
    ///
    /// # Safety
    ///
    /// These bytes and the [`crate::HEADROOM`] before them stay valid, and are this buffer's alone, while it is used.
    #[inline]
    pub unsafe fn new(token: u64, data: *mut u8, len: u32, device: u32) -> Self {
        Self { token, data, len, device }
    }

    /// The engine's name for the buffer.
    #[inline]
    pub fn token(&self) -> u64 {
        self.token
    }

    /// Where the frame starts. The pipeline moves it when it changes the IP version.
    #[inline]
    pub fn data(&self) -> *mut u8 {
        self.data
    }

    /// The frame.
    #[inline]
    pub fn frame(&self) -> &[u8] {
        // SAFETY: see `new`.
        unsafe { std::slice::from_raw_parts(self.data, self.len as usize) }
    }

    /// The index of the device that the frame arrived on or, once it is forwarded, leaves by.
    #[inline]
    pub fn device(&self) -> u32 {
        self.device
    }

    #[inline]
    pub(super) fn into_frame(self) -> Frame<'static> {
        // SAFETY: see `new`. The frame takes this buffer's place.
        unsafe { Frame::from_raw(NonNull::new_unchecked(self.data), self.len, self.device, self.token) }
    }

    #[inline]
    pub(super) fn from_frame(frame: &Frame<'static>) -> Self {
        Self { token: frame.tag(), data: frame.as_ptr(), len: frame.bytes().len() as u32, device: frame.device() }
    }
}

/// Where an engine's buffers are. Summed over its workers while no frame is under way, the parts make the total.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Buffers {
    /// How many there are.
    pub total: u64,
    /// Unused.
    pub free: u64,
    /// With a device, to receive into.
    pub receiving: u64,
    /// With a device, to be sent.
    pub sending: u64,
}

impl Sum for Buffers {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), |a, b| Self {
            total: a.total + b.total,
            free: a.free + b.free,
            receiving: a.receiving + b.receiving,
            sending: a.sending + b.sending,
        })
    }
}

/// One worker's queues: some to receive from, and one to send by on every device.
///
/// With spreading, a worker sends, passes and frees buffers that another has received.
pub trait Ports: Send + 'static {
    /// Fills the empty `burst` with up to [`crate::BURST`] frames, without waiting. Takes its queues in turn.
    fn receive(&mut self, burst: &mut Vec<Buffer>);

    /// Queues a frame on its device, or gives it back if there is no room or no such device.
    fn send(&mut self, buffer: Buffer) -> Result<(), Buffer>;

    /// Gives a frame to the kernel as if it had arrived on its device, or gives it back.
    fn pass(&mut self, buffer: Buffer) -> Result<(), Buffer>;

    /// Takes a buffer back.
    fn free(&mut self, buffer: Buffer);

    /// Ends every turn, an empty one too: sends what is queued, reaps what was sent and refills the receive queues.
    /// `pipeline` has the turn's time and configuration. Returns whether there is reason not to sleep yet.
    fn flush(&mut self, pipeline: &mut Pipeline) -> bool;

    /// Sleeps until a frame arrives, `bell` is readable or `longest` has passed. It may return early.
    fn wait(&mut self, bell: BorrowedFd<'_>, longest: Duration);

    /// This worker's part of the account.
    fn buffers(&mut self) -> Buffers;

    /// How many of the frames that [`Self::send`] took were turned away by their device afterwards.
    fn lost(&self) -> u64 {
        0
    }
}
