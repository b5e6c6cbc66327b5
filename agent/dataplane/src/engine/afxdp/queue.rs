//! One socket, on one queue of a device.

use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;

use memmap2::MmapRaw;
use socket2::Socket;

use super::ring::{Consumer, Producer, Ring};
use super::{Config, sys};
use crate::engine::{BURST, Buffer, Pool};

/// Options of `SOL_SOCKET` that the libc crate lacks on most machines.
const SO_PREFER_BUSY_POLL: i32 = 69;
const SO_BUSY_POLL_BUDGET: i32 = 70;
const BUSY_POLL_MICROSECONDS: i32 = 20;

/// A run of the engine's buffers. Each socket registers one for itself, so frames go from socket to socket by their
/// address while each device keeps its own mode. Under `XDP_SHARED_UMEM`, all would have the mode of the first.
#[derive(Clone)]
pub struct Span {
    pub memory: Arc<MmapRaw>,
    /// The number of its first buffer.
    pub first: u32,
    pub buffers: u32,
    /// The logarithm of a buffer's size.
    pub shift: u32,
}

impl Span {
    #[inline]
    fn start(&self) -> *mut u8 {
        self.memory.as_mut_ptr().wrapping_add((self.first as usize) << self.shift)
    }

    #[inline]
    fn number(&self, address: u64) -> u32 {
        self.first + (address >> self.shift) as u32
    }
}

pub struct Queue {
    pub socket: Arc<Socket>,
    pub device: u32,
    pub zero_copy: bool,
    busy_poll: bool,
    span: Span,
    ring_len: u32,
    fill: Producer<u64>,
    received: Consumer<libc::xdp_desc>,
    send: Producer<libc::xdp_desc>,
    completed: Consumer<u64>,
}

impl Queue {
    pub fn open(device: u32, queue: u32, mode: u16, span: &Span, config: &Config) -> io::Result<Self> {
        let (socket, len) = (sys::socket()?, config.ring);
        sys::register_buffers(&socket, span.start(), (span.buffers as usize) << span.shift, 1 << span.shift)?;
        for ring in [libc::XDP_UMEM_FILL_RING, libc::XDP_RX_RING, libc::XDP_TX_RING, libc::XDP_UMEM_COMPLETION_RING] {
            sys::set(&socket, libc::SOL_XDP, ring, len)?;
        }
        // In copy mode each frame under way is charged to the socket. The ring is limit enough.
        sys::set(&socket, libc::SOL_SOCKET, libc::SO_SNDBUFFORCE, len << (span.shift + 1))?;
        if config.busy_poll {
            sys::set(&socket, libc::SOL_SOCKET, SO_PREFER_BUSY_POLL, 1)?;
            sys::set(&socket, libc::SOL_SOCKET, libc::SO_BUSY_POLL, BUSY_POLL_MICROSECONDS)?;
            sys::set(&socket, libc::SOL_SOCKET, SO_BUSY_POLL_BUDGET, 2 * BURST as i32)?;
        }
        let (at, fd) = (sys::ring_layouts(&socket)?, socket.as_fd());
        let fill = Producer(Ring::map(fd, libc::XDP_UMEM_PGOFF_FILL_RING, at.fr, len)?);
        let received = Consumer(Ring::map(fd, libc::XDP_PGOFF_RX_RING as u64, at.rx, len)?);
        let send = Producer(Ring::map(fd, libc::XDP_PGOFF_TX_RING as u64, at.tx, len)?);
        let completed = Consumer(Ring::map(fd, libc::XDP_UMEM_PGOFF_COMPLETION_RING, at.cr, len)?);
        sys::bind(&socket, device, queue, mode)?;
        Ok(Self {
            zero_copy: sys::is_zero_copy(&socket)?,
            socket: Arc::new(socket),
            device,
            busy_poll: config.busy_poll,
            span: span.clone(),
            ring_len: len,
            fill,
            received,
            send,
            completed,
        })
    }

    /// How many buffers the kernel has to receive into, or has received into.
    #[inline]
    pub fn receiving(&self) -> u32 {
        self.fill.ahead_of(&self.received)
    }

    /// How many buffers the kernel has to send, or has sent.
    #[inline]
    pub fn sending(&self) -> u32 {
        self.send.ahead_of(&self.completed)
    }

    /// Whether frames wait that the kernel has not taken.
    #[inline]
    pub fn has_backlog(&self) -> bool {
        self.sending() > 0 && self.send.waiting() > 0
    }

    /// Adds what has arrived to a burst, as far as that has room.
    #[inline]
    pub fn receive(&mut self, burst: &mut Vec<Buffer>) {
        let (span, device) = (&self.span, self.device);
        let count = self.received.take(BURST - burst.len(), |frame| {
            let data = span.start().wrapping_add(frame.addr as usize);
            // SAFETY: the kernel has given back a buffer of the span, with the frame after its headroom. The memory
            // is not unmapped until every such buffer has come back.
            burst.push(unsafe { Buffer::new(span.number(frame.addr).into(), data, frame.len, device) });
        });
        if count == 0 && (self.busy_poll || self.fill.0.needs_wakeup()) {
            sys::wake_receiver(&self.socket);
        }
    }

    #[inline]
    pub fn send(&mut self, buffer: Buffer) -> Result<(), Buffer> {
        if self.sending() == self.ring_len {
            return Err(buffer);
        }
        let addr = (buffer.data().addr() - self.span.start().addr()) as u64;
        self.send.push(libc::xdp_desc { addr, len: buffer.frame().len() as u32, options: 0 });
        Ok(())
    }

    /// Has the kernel send what is queued, and frees what it has sent.
    #[inline]
    pub fn flush(&mut self, pool: &mut Pool) {
        if self.sending() == 0 {
            return;
        }
        self.send.publish();
        // In copy mode the system call does the sending, of at most 32 frames, and stops at the first that is dropped.
        loop {
            let waiting = self.send.waiting();
            if waiting > 0 && (self.busy_poll || self.send.0.needs_wakeup()) {
                sys::wake_sender(&self.socket);
            }
            let freed = self.completed.take(usize::MAX, |address| pool.put(self.span.number(address)));
            let left = self.send.waiting();
            if self.zero_copy || left == 0 || (left == waiting && freed == 0) {
                return;
            }
        }
    }

    /// Gives the kernel buffers to receive into.
    #[inline]
    pub fn refill(&mut self, pool: &mut Pool) {
        let room = self.ring_len - self.receiving();
        if room > 0 {
            for buffer in (0..room).map_while(|_| pool.take()) {
                self.fill.push(u64::from(buffer - self.span.first) << self.span.shift);
            }
            self.fill.publish();
        }
    }
}
