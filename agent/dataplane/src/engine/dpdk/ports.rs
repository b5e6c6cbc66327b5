//! One worker's queues.

use std::os::fd::{AsFd, BorrowedFd};
use std::sync::mpsc::SyncSender;
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, ppoll};

use super::shim::{Batch, Pool, Queue};
use super::tap::FromKernel;
use crate::Pipeline;
use crate::engine::{BURST, Buffer, Buffers, Ports};

/// No port wakes a worker, so one that may sleep takes naps. They double from the first to the longest.
const FIRST_NAP: Duration = Duration::from_micros(16);
const LONGEST_NAP: Duration = Duration::from_millis(1);

pub struct DpdkPorts {
    pool: Pool,
    queues: Vec<Queue>,
    /// The queue that comes first in the next turn.
    next: usize,
    outputs: Vec<Output>,
    scratch: Batch,
    to_kernel: SyncSender<Buffer>,
    from_kernel: Option<FromKernel>,
    nap: Duration,
    /// The forwarded frames among those that the outputs have refused. The rest were the kernel's.
    lost: u64,
}

/// The way out by one port.
struct Output {
    device: u32,
    queue: usize,
    waiting: Batch,
    /// Frames that the transmit queue had no room for.
    refused: u64,
}

impl DpdkPorts {
    pub fn new(pool: Pool, to_kernel: SyncSender<Buffer>, from_kernel: Option<FromKernel>) -> Self {
        let (queues, outputs) = Default::default();
        Self { pool, queues, next: 0, outputs, scratch: Batch::new(), to_kernel, from_kernel, nap: FIRST_NAP, lost: 0 }
    }

    /// Has the worker receive from a queue of `device`, and send by it if it is its first there.
    pub fn add(&mut self, device: u32, queue: Queue) {
        if self.outputs.iter().all(|output| output.device != device) {
            self.outputs.push(Output { device, queue: self.queues.len(), waiting: Batch::new(), refused: 0 });
        }
        self.queues.push(queue);
    }

    /// How many frames each port's transmit queue has refused, in the order of the ports.
    pub fn refused(&self) -> Vec<u64> {
        self.outputs.iter().map(|output| output.refused).collect()
    }

    /// Sends a burst of what the kernel has sent, which the tc filter has admitted. Returns whether there was any.
    /// Due only while no forwarded frame waits, so that those are counted apart.
    fn send_for_kernel(&mut self) -> bool {
        let (lost, mut any) = (self.lost, false);
        for _ in 0..BURST {
            let Some(Ok(buffer)) = self.from_kernel.as_ref().map(|kernel| kernel.frames.try_recv()) else { break };
            self.send(buffer).unwrap_or_else(|buffer| self.free(buffer));
            any = true;
        }
        if any {
            self.transmit_all();
        }
        self.lost = lost;
        any
    }

    #[inline]
    fn transmit_all(&mut self) {
        for output in &mut self.outputs {
            self.lost += output.transmit(&mut self.queues);
        }
    }
}

impl Output {
    /// Returns how many frames were refused.
    #[inline]
    fn transmit(&mut self, queues: &mut [Queue]) -> u64 {
        let refused = u64::from(queues[self.queue].transmit(&mut self.waiting));
        self.refused += refused;
        refused
    }
}

impl Ports for DpdkPorts {
    /// A burst is from one queue, since vector drivers return nothing to a caller with room for only a few.
    #[inline]
    fn receive(&mut self, burst: &mut Vec<Buffer>) {
        for _ in 0..self.queues.len() {
            self.queues[self.next].receive(&mut self.scratch, burst);
            self.next = if self.next + 1 < self.queues.len() { self.next + 1 } else { 0 };
            if !burst.is_empty() {
                self.nap = FIRST_NAP;
                return;
            }
        }
    }

    #[inline]
    fn send(&mut self, buffer: Buffer) -> Result<(), Buffer> {
        let Some(output) = self.outputs.iter_mut().find(|output| output.device == buffer.device()) else {
            return Err(buffer);
        };
        if output.waiting.push(buffer) {
            self.lost += output.transmit(&mut self.queues);
        }
        Ok(())
    }

    fn pass(&mut self, buffer: Buffer) -> Result<(), Buffer> {
        use std::sync::mpsc::TrySendError::{Disconnected, Full};
        self.to_kernel.try_send(buffer).map_err(|(Full(buffer) | Disconnected(buffer))| buffer)
    }

    #[inline]
    fn free(&mut self, buffer: Buffer) {
        self.pool.release(buffer);
    }

    #[inline]
    fn flush(&mut self, _: &mut Pipeline) -> bool {
        self.transmit_all();
        self.send_for_kernel()
    }

    fn wait(&mut self, bell: BorrowedFd<'_>, longest: Duration) {
        self.from_kernel.iter().for_each(|kernel| kernel.bell.arm());
        if !self.send_for_kernel() {
            let kernel = self.from_kernel.as_ref().map_or(bell, |kernel| kernel.bell.as_fd());
            let mut fds = [bell, kernel].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
            // An interruption is only an early wake-up.
            let _ = ppoll(&mut fds, Some(self.nap.min(longest).into()), None);
            self.nap = (self.nap * 2).min(LONGEST_NAP);
        }
        self.from_kernel.iter().for_each(|kernel| kernel.bell.disarm());
    }

    /// The pool is no one worker's, so the engine accounts for it.
    fn buffers(&mut self) -> Buffers {
        Buffers::default()
    }

    fn lost(&self) -> u64 {
        self.lost
    }
}
