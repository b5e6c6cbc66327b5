//! Reusable buffers for as many packets as one system call moves.

use std::net::SocketAddr;

use fulmar_wire::UnixTime;

/// The most packets in a batch.
pub const BATCH_SIZE: usize = 64;
/// The largest packet that a batch holds: a jumbo frame's worth.
pub const MAX_PACKET_LEN: usize = 9216;

/// Packets waiting for [`Socket::send`](crate::Socket::send).
#[derive(Debug)]
pub struct SendBatch {
    /// The packets, back to back.
    bytes: Box<[u8]>,
    /// Where each one ends.
    ends: Vec<usize>,
}

impl SendBatch {
    /// An empty batch.
    pub fn new() -> Self {
        Self { bytes: vec![0; BATCH_SIZE * MAX_PACKET_LEN].into(), ends: Vec::with_capacity(BATCH_SIZE) }
    }

    /// Adds the packet that `build` writes to the front of a buffer, and whose length it returns.
    ///
    /// # Panics
    ///
    /// If the batch [is full](Self::is_full), or the length returned exceeds the buffer.
    pub fn push_with<E>(&mut self, build: impl FnOnce(&mut [u8]) -> Result<usize, E>) -> Result<(), E> {
        assert!(!self.is_full(), "a full batch must be sent first");
        let start = self.ends.last().copied().unwrap_or(0);
        let len = build(&mut self.bytes[start..start + MAX_PACKET_LEN])?;
        assert!(len <= MAX_PACKET_LEN, "a packet cannot be longer than its buffer");
        self.ends.push(start + len);
        Ok(())
    }

    /// Whether it holds [`BATCH_SIZE`] packets.
    pub fn is_full(&self) -> bool {
        self.ends.len() == BATCH_SIZE
    }

    /// Empties the batch and gives out its packets.
    pub(crate) fn drain(&mut self) -> impl ExactSizeIterator<Item = &[u8]> {
        let (bytes, mut start) = (&self.bytes, 0);
        self.ends.drain(..).map(move |end| &bytes[std::mem::replace(&mut start, end)..end])
    }
}

impl Default for SendBatch {
    fn default() -> Self {
        Self::new()
    }
}

/// One packet of a [`ReceiveBatch`].
#[derive(Clone, Copy, Debug)]
pub struct Received<'a> {
    /// The SCION packet.
    pub bytes: &'a [u8],
    /// The underlay address of the router that delivered it, where a reply goes.
    pub from: SocketAddr,
    /// When the kernel received it, however long it then waited in the socket.
    pub at: UnixTime,
}

/// What the kernel said about the packet in one buffer.
#[derive(Debug)]
pub(crate) struct Arrival {
    pub buffer: usize,
    pub len: usize,
    pub from: SocketAddr,
    pub at: UnixTime,
}

/// The packets of the last [`Socket::receive`](crate::Socket::receive).
#[derive(Debug)]
pub struct ReceiveBatch {
    pub(crate) buffers: Box<[u8]>,
    pub(crate) arrivals: Vec<Arrival>,
}

impl ReceiveBatch {
    /// An empty batch.
    pub fn new() -> Self {
        Self { buffers: vec![0; BATCH_SIZE * MAX_PACKET_LEN].into(), arrivals: Vec::with_capacity(BATCH_SIZE) }
    }

    /// The packets, in order of arrival.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Received<'_>> {
        self.arrivals.iter().map(|arrival| Received {
            bytes: &self.buffers[arrival.buffer * MAX_PACKET_LEN..][..arrival.len],
            from: arrival.from,
            at: arrival.at,
        })
    }
}

impl Default for ReceiveBatch {
    fn default() -> Self {
        Self::new()
    }
}
