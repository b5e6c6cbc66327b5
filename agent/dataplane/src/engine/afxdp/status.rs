//! What the agent knows of the sockets that its workers use.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use socket2::Socket;

use super::layout::Nic;
use super::queue::Queue;
use super::steering::Steering;
use super::{Mode, sys};
use crate::engine::Report;
use crate::xdp::XdpError;

/// The state of the AF_XDP engine.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Status {
    /// The workers' counts, and the account of the buffers.
    #[serde(flatten)]
    pub report: Report,
    /// Whether the workers never sleep.
    pub busy_poll: bool,
    /// The size of all buffers.
    pub memory_bytes: u64,
    /// Each queue that has a socket.
    pub queues: Vec<QueueStatus>,
    /// Why there are no sockets, so that XDP forwards.
    pub trouble: Option<String>,
}

/// A queue with a socket. The counts are the kernel's, since the socket was opened.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct QueueStatus {
    /// The device's name.
    pub device: String,
    /// The queue's index.
    pub queue: u32,
    /// The CPU of its worker.
    pub cpu: usize,
    /// Zero-copy or copy.
    pub mode: Mode,
    /// Frames that were lost because the worker was behind.
    pub dropped: u64,
    /// Entries of the rings that the kernel refused.
    pub invalid: u64,
}

pub(super) struct Bound {
    socket: Arc<Socket>,
    device: u32,
    description: QueueStatus,
}

impl Bound {
    pub fn new(nic: &Nic, index: u32, cpu: usize, queue: &Queue) -> Self {
        let mode = if queue.zero_copy { Mode::ZeroCopy } else { Mode::Copy };
        let description = QueueStatus { device: nic.name.clone(), queue: index, cpu, mode, dropped: 0, invalid: 0 };
        Self { socket: Arc::clone(&queue.socket), device: nic.index, description }
    }

    pub fn steer(&self, steering: &mut Steering, max_len: u32) -> Result<(), XdpError> {
        steering.add(self.device, self.description.queue, &self.socket, max_len)
    }

    /// A socket outlives a link flap. It dies when its device leaves the namespace, even if that comes back.
    pub fn is_alive(&self) -> bool {
        matches!(self.socket.take_error(), Ok(None))
    }

    pub fn status(&self) -> Result<QueueStatus, XdpError> {
        let counts = sys::statistics(&self.socket).map_err(XdpError::kernel("read an AF_XDP socket's counters"))?;
        Ok(QueueStatus {
            dropped: counts.rx_dropped + counts.rx_ring_full,
            invalid: counts.rx_invalid_descs + counts.tx_invalid_descs,
            ..self.description.clone()
        })
    }
}
