//! One worker's sockets, as the loop sees them.

use std::os::fd::{AsRawFd, BorrowedFd};
use std::time::Duration;

use nix::sys::time::TimeSpec;

use super::queue::Queue;
use crate::Pipeline;
use crate::engine::{BURST, Buffer, Buffers, Pool, Ports};

/// How soon a worker first tries again to send what a device would not take.
const FIRST_RETRY: Duration = Duration::from_micros(50);

/// A worker's sockets, and its share of the buffers.
pub struct Sockets {
    queues: Vec<Queue>,
    pool: Pool,
    /// The queues' descriptors, and last the bell's.
    descriptors: Vec<libc::pollfd>,
    /// The queue that comes first in the next burst.
    next: usize,
    retry: Duration,
    /// How many buffers the loop has been given, less those that it gave back here. With spreading, only the sum over
    /// all workers means anything.
    lent: i64,
    intake: Intake,
}

#[derive(PartialEq)]
enum Intake {
    Open,
    /// Until the queues are empty.
    Closing,
    Closed,
}

impl Sockets {
    pub fn new(mut queues: Vec<Queue>, mut pool: Pool) -> Self {
        queues.iter_mut().for_each(|queue| queue.refill(&mut pool));
        let descriptors = queues.iter().map(|queue| queue.socket.as_raw_fd()).chain([-1]);
        let descriptors = descriptors.map(|fd| libc::pollfd { fd, events: libc::POLLIN, revents: 0 }).collect();
        Self { queues, pool, descriptors, next: 0, retry: FIRST_RETRY, lent: 0, intake: Intake::Open }
    }

    /// Those of a worker that rests.
    pub fn none() -> Self {
        Self::new(Vec::new(), Pool::shared(1, 0).remove(0))
    }

    /// Receives what has arrived and then no more. Once that is done, returns this worker's count of lent buffers,
    /// which from then on can only fall.
    pub fn close(&mut self) -> Option<i64> {
        if self.intake == Intake::Open {
            self.intake = Intake::Closing;
        }
        (self.intake == Intake::Closed).then_some(self.lent)
    }

    fn tidy(&mut self) {
        self.queues.iter_mut().for_each(|queue| queue.flush(&mut self.pool));
        self.pool.exchange();
        self.queues.iter_mut().for_each(|queue| queue.refill(&mut self.pool));
    }
}

impl Ports for Sockets {
    #[inline]
    fn receive(&mut self, burst: &mut Vec<Buffer>) {
        if self.intake == Intake::Closed {
            return;
        }
        for _ in 0..self.queues.len() {
            self.queues[self.next].receive(burst);
            self.next = if self.next + 1 == self.queues.len() { 0 } else { self.next + 1 };
            if burst.len() == BURST {
                break;
            }
        }
        self.lent += burst.len() as i64;
        if burst.is_empty() && self.intake == Intake::Closing {
            self.intake = Intake::Closed;
        }
    }

    #[inline]
    fn send(&mut self, buffer: Buffer) -> Result<(), Buffer> {
        let Some(queue) = self.queues.iter_mut().find(|queue| queue.device == buffer.device()) else {
            return Err(buffer);
        };
        queue.send(buffer).inspect(|()| self.lent -= 1)
    }

    /// The first stage has left the kernel its frames. One gets here only if its link was removed meanwhile.
    fn pass(&mut self, buffer: Buffer) -> Result<(), Buffer> {
        Err(buffer)
    }

    #[inline]
    fn free(&mut self, buffer: Buffer) {
        self.pool.put(buffer.token() as u32);
        self.lent -= 1;
    }

    #[inline]
    fn flush(&mut self, _: &mut Pipeline) -> bool {
        self.tidy();
        self.intake == Intake::Closing
    }

    fn wait(&mut self, bell: BorrowedFd<'_>, longest: Duration) {
        // A busy device soon takes frames again, and one that is down does not: the pauses grow.
        let stalled = self.queues.iter().any(|queue| queue.has_backlog() || queue.receiving() == 0);
        let timeout = TimeSpec::from(if stalled { self.retry.min(longest) } else { longest });
        self.retry = if stalled { (2 * self.retry).min(longest) } else { FIRST_RETRY };

        self.descriptors[self.queues.len()].fd = bell.as_raw_fd();
        let watched = &mut self.descriptors[if self.intake == Intake::Closed { self.queues.len() } else { 0 }..];
        // SAFETY: the kernel stays within the slice. An interruption is only an early wake-up.
        unsafe { libc::ppoll(watched.as_mut_ptr(), watched.len() as _, timeout.as_ref(), std::ptr::null()) };
    }

    fn buffers(&mut self) -> Buffers {
        self.tidy();
        Buffers {
            total: self.pool.total(),
            free: self.pool.free(),
            receiving: self.queues.iter().map(|queue| u64::from(queue.receiving())).sum(),
            sending: self.queues.iter().map(|queue| u64::from(queue.sending())).sum(),
        }
    }
}
