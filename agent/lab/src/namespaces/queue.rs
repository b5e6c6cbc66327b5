//! What a rated link really carried, as the kernel's queue counted it.

use std::time::{SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use super::error::{Doing, Error};
use super::{Lab, find};
use crate::plan::cabling::FRAME_OVERHEAD;

/// The counters of one direction of a link at one moment.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct QueueReading {
    /// When it was read, in Unix seconds.
    pub time: f64,
    /// How fast the queue drains.
    pub rate_bps: u64,
    /// Frames sent.
    pub packets: u64,
    /// What they took on the wire.
    pub wire_bytes: u64,
    /// Frames that found the queue full.
    pub drops: u64,
}

impl QueueReading {
    /// The bytes that the link could have carried since an earlier reading.
    pub fn capacity_since(&self, earlier: &Self) -> f64 {
        (self.time - earlier.time) * self.rate_bps as f64 / 8.0
    }

    /// The fraction of them that it did carry.
    pub fn fill_since(&self, earlier: &Self) -> f64 {
        self.wire_bytes.saturating_sub(earlier.wire_bytes) as f64 / self.capacity_since(earlier)
    }
}

impl Lab {
    /// Reads the queue into which `from`, written `ROUTER#INTERFACE`, sends.
    pub fn queue(&self, from: &str) -> Result<QueueReading, Error> {
        #[derive(Deserialize)]
        struct Qdisc {
            bytes: u64,
            packets: u64,
            drops: u64,
        }
        let queue = find("rated link end", from, self.inventory.queues.iter().map(|queue| (&*queue.from, queue)))?;
        let show = ["-json", "-statistics", "qdisc", "show", "dev", &queue.device, "root"];
        let json = self.netns(&queue.namespace).run("tc", show)?;
        let [Qdisc { bytes, packets, drops }] = serde_json::from_slice(&json).doing("read the output of tc")?;
        Ok(QueueReading {
            time: SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64(),
            rate_bps: queue.rate.bps(),
            packets,
            wire_bytes: bytes + packets * FRAME_OVERHEAD,
            drops,
        })
    }
}
