//! What became of the frames that an engine received.

use std::iter::Sum;

use serde::{Deserialize, Serialize};

use super::ports::Buffers;

/// The counts of a worker or of all of them, since the start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Report {
    /// How many workers it covers.
    pub workers: u64,
    /// Where their buffers are.
    pub buffers: Buffers,
    /// Frames taken from the devices.
    pub received: u64,
    /// Of those, left to another worker.
    pub spread: u64,
    /// Queued on a device.
    pub sent: u64,
    /// Admitted, and lost because the device's queue was full or missing.
    pub unsent: u64,
    /// Given to the kernel.
    pub passed: u64,
    /// For the kernel, and lost.
    pub unpassed: u64,
    /// Queued for the agent.
    pub handed_over: u64,
    /// For the agent, and lost because its queue was full.
    pub shed: u64,
    /// Dropped by the pipeline, which counts the reasons.
    pub dropped: u64,
}

impl Report {
    /// How many frames have met their end. It equals `received` while none is between two workers.
    pub fn finished(&self) -> u64 {
        self.sent + self.unsent + self.passed + self.unpassed + self.handed_over + self.shed + self.dropped
    }
}

impl Sum for Report {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), |a, b| Self {
            workers: a.workers + b.workers,
            buffers: [a.buffers, b.buffers].into_iter().sum(),
            received: a.received + b.received,
            spread: a.spread + b.spread,
            sent: a.sent + b.sent,
            unsent: a.unsent + b.unsent,
            passed: a.passed + b.passed,
            unpassed: a.unpassed + b.unpassed,
            handed_over: a.handed_over + b.handed_over,
            shed: a.shed + b.shed,
            dropped: a.dropped + b.dropped,
        })
    }
}
