//! More than one core for one link: the worker that receives a frame leaves it to the one that its SCION flow belongs
//! to. A flow has one worker, so it stays in order, and the meters are shared, so every limit holds.

use std::sync::Arc;

use super::ports::Buffer;
use crate::BURST;
use crate::bell::Bell;
use crate::ring::{Ends, mesh};

/// How many frames may wait on their way from one worker to another.
pub const SPREAD_QUEUE: usize = 256;

/// One worker's queues to and from the others.
pub(super) struct Spreader {
    index: usize,
    ends: Ends<Buffer>,
    bells: Vec<Arc<Bell>>,
    own: Vec<Buffer>,
}

impl Spreader {
    /// One for each of the workers that these bells wake.
    pub fn among(bells: &[Arc<Bell>]) -> Vec<Self> {
        let spreader = |(index, ends)| Self { index, ends, bells: bells.to_vec(), own: Vec::with_capacity(BURST) };
        mesh(bells.len(), SPREAD_QUEUE).into_iter().enumerate().map(spreader).collect()
    }

    /// Whether any burst would fit. Until one does, frames wait in the device, and none is lost between workers.
    #[inline]
    pub fn has_room(&mut self) -> bool {
        self.ends.to.iter_mut().all(|queue| queue.has_room(BURST))
    }

    /// Takes the other workers' frames out of a burst, for which there must be room.
    #[inline]
    pub fn steer(&mut self, burst: &mut Vec<Buffer>) {
        let workers = self.bells.len() as u64;
        for buffer in burst.drain(..) {
            let worker = flow_hash(buffer.frame()).map_or(self.index, |hash| ((hash * workers) >> 32) as usize);
            if worker == self.index {
                self.own.push(buffer);
            } else if let Err(buffer) = self.ends.to[worker].push(buffer) {
                self.own.push(buffer);
            }
        }
        std::mem::swap(burst, &mut self.own);
        for (queue, bell) in self.ends.to.iter_mut().zip(&self.bells) {
            if queue.publish() {
                bell.ring();
            }
        }
    }

    pub fn workers(&self) -> usize {
        self.bells.len()
    }

    /// Fills the empty `burst` with what a worker has left to this one.
    #[inline]
    pub fn collect(&mut self, from: usize, burst: &mut Vec<Buffer>) {
        self.ends.from[from].take(BURST, burst);
    }

    pub fn is_empty(&self) -> bool {
        self.ends.from.iter().all(|queue| queue.is_empty())
    }
}

/// 32 bits from the flow ID, both ASes and the first eight bytes of the hosts' addresses, since many senders give all
/// their packets one flow ID. It is `flow_hash` of bpf/spread.h. None for what cannot be SCION.
#[inline]
fn flow_hash(frame: &[u8]) -> Option<u64> {
    const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
    let underlay = match *frame.get(12..)?.first_chunk::<12>()? {
        [0x08, 0x00, .., 17] => 42,
        [0x86, 0xdd, .., 17, _, _, _] => 62,
        _ => return None,
    };
    let header = frame.get(underlay..)?.first_chunk::<36>()?;
    let flow = u32::from_be_bytes(*header.first_chunk()?) & 0xf_ffff;
    let words = header[12..].as_chunks().0.iter().map(|&word| u64::from_le_bytes(word));
    let folded = words.fold(u64::from(flow), |hash, word| hash.rotate_left(21) ^ word);
    Some((folded ^ folded >> 32).wrapping_mul(ODD) >> 32)
}
