//! The way from the workers to the agent's threads: a bounded queue for each worker and kind of packet, as in XDP.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;

use crate::bell::Bell;
use crate::ring::{Consumer, Producer, ring};
use crate::{Verdict, sys};

const KINDS: usize = sys::QUEUE_COUNT as usize;

fn queue_bytes(kind: usize) -> usize {
    match kind as u32 {
        sys::QUEUE_PRIORITY | sys::QUEUE_BEST_EFFORT => 512 << 10,
        sys::QUEUE_REPLY => 256 << 10,
        _ => 128 << 10,
    }
}

/// What an engine's workers hand to the agent. [`crate::worker::Workers::start_with`] serves it.
pub struct Inboxes {
    /// BFD, which has a thread to itself.
    pub bfd: Inbox,
    /// All other kinds.
    pub others: Inbox,
}

impl Inboxes {
    pub(super) fn new() -> io::Result<Self> {
        let inbox = || Bell::new().map(|bell| Inbox { queues: Vec::new(), bell: Arc::new(bell), record: Vec::new() });
        Ok(Self { bfd: inbox()?, others: inbox()? })
    }

    /// Adds the queues of one more worker.
    pub(super) fn outbox(&mut self) -> Outbox {
        Outbox(std::array::from_fn(|kind| {
            let inbox = if kind == sys::QUEUE_BFD as usize { &mut self.bfd } else { &mut self.others };
            let (producer, consumer) = ring(queue_bytes(kind));
            inbox.queues.push(consumer);
            (producer, Arc::clone(&inbox.bell))
        }))
    }
}

/// The queues that one thread serves.
pub struct Inbox {
    queues: Vec<Consumer<u8>>,
    bell: Arc<Bell>,
    record: Vec<u8>,
}

impl Inbox {
    /// Whether all queues are empty. If so, the next packet makes the descriptor readable.
    pub fn may_sleep(&self) -> bool {
        self.bell.arm();
        self.queues.iter().all(Consumer::is_empty)
    }

    /// Gives up to `most` SCION packets from every queue to `each`.
    pub fn take(&mut self, most: usize, mut each: impl FnMut(Verdict, &[u8])) {
        self.bell.disarm();
        for queue in &mut self.queues {
            for _ in 0..most {
                self.record.clear();
                queue.take(size_of::<sys::verdict>(), &mut self.record);
                let Ok(verdict) = bytemuck::try_pod_read_unaligned(&self.record).map(Verdict) else { break };
                self.record.clear();
                queue.take(verdict.packet_len(), &mut self.record);
                each(verdict, &self.record);
            }
        }
    }
}

impl AsFd for Inbox {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.bell.as_fd()
    }
}

/// One worker's ends of the queues.
pub(super) struct Outbox([(Producer<u8>, Arc<Bell>); KINDS]);

impl Outbox {
    /// Copies a packet to the queue that its verdict names, if there is room.
    pub fn push(&mut self, verdict: &Verdict, packet: &[u8]) -> bool {
        let Some((queue, _)) = self.0.get_mut(usize::from(verdict.0.queue)) else { return false };
        packet.len() == verdict.packet_len() && queue.write([bytemuck::bytes_of(&verdict.0), packet])
    }

    #[inline]
    pub fn publish(&mut self) {
        for (queue, bell) in &mut self.0 {
            if queue.publish() {
                bell.ring();
            }
        }
    }
}
