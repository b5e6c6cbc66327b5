//! Frames that the native pipeline takes several at a time.

use std::marker::PhantomData;
use std::ptr::NonNull;
use std::slice;

use crate::sys;
use crate::verdict::Verdict;

/// Bytes before a frame that the pipeline may grow it into.
pub const HEADROOM: usize = sys::HEADROOM as usize;
/// How many frames the pipeline works on together. It takes a longer burst in parts.
pub const BURST: usize = sys::BURST as usize;

/// An Ethernet frame in somebody else's buffer, and what the pipeline made of it.
#[repr(transparent)]
pub struct Frame<'a> {
    raw: sys::burst_frame,
    buffer: PhantomData<&'a mut [u8]>,
}

// SAFETY: it stands for a `&mut [u8]`.
unsafe impl Send for Frame<'_> {}

impl<'a> Frame<'a> {
    /// The frame that fills `buffer` after [`HEADROOM`], and arrived on the device with this index.
    #[inline]
    pub fn new(buffer: &'a mut [u8], device: u32) -> Self {
        let len = buffer[HEADROOM..].len().try_into().unwrap_or(u32::MAX);
        // SAFETY: the headroom and the frame are both in `buffer`, which stays borrowed.
        unsafe { Self::from_raw(NonNull::from(buffer).cast().add(HEADROOM), len, device, 0) }
    }

    /// The `len` bytes at `data`. The `tag` is the caller's name for the buffer.
    ///
    /// # Safety
    ///
    /// Those bytes and the [`HEADROOM`] before them must be initialised, and the frame's alone while it is used.
    #[inline]
    pub unsafe fn from_raw(data: NonNull<u8>, len: u32, device: u32, tag: u64) -> Self {
        let raw = sys::burst_frame { data: data.as_ptr(), len, device, tag, verdict: bytemuck::Zeroable::zeroed() };
        Self { raw, buffer: PhantomData }
    }

    /// The frame. The pipeline may move its start and change its length.
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the pipeline keeps the frame inside what the constructor was given.
        unsafe { slice::from_raw_parts(self.raw.data, self.raw.len as usize) }
    }

    /// Where it starts now.
    #[inline]
    pub fn as_ptr(&self) -> *mut u8 {
        self.raw.data
    }

    /// The device that it arrived on, or after a verdict of `Forward` the one that it leaves by.
    #[inline]
    pub fn device(&self) -> u32 {
        self.raw.device
    }

    /// What [`Self::from_raw`] was given.
    #[inline]
    pub fn tag(&self) -> u64 {
        self.raw.tag
    }

    /// The pipeline's decision.
    #[inline]
    pub fn verdict(&self) -> Verdict {
        Verdict(self.raw.verdict)
    }

    /// The SCION packet in it, after a verdict of `Agent`.
    pub fn packet(&self) -> &[u8] {
        udp_payload(self.bytes()).and_then(|rest| rest.get(..self.raw.verdict.len.into())).unwrap_or_default()
    }
}

/// What follows the underlay's headers, where the pipeline would look for SCION.
#[inline]
pub(crate) fn udp_payload(frame: &[u8]) -> Option<&[u8]> {
    let from_ethertype = match frame.get(12..)? {
        [0x81, 0x00, _, _, rest @ ..] | [0x88, 0xa8, _, _, rest @ ..] | rest => rest,
    };
    match *from_ethertype.first_chunk::<12>()? {
        [0x08, 0x00, .., 17] => from_ethertype.get(2 + 20 + 8..),
        [0x86, 0xdd, .., 17, _, _, _] => from_ethertype.get(2 + 40 + 8..),
        _ => None,
    }
}
