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
    /// Each worker's share of the burst in hand.
    shares: Vec<Vec<Buffer>>,
}

impl Spreader {
    /// One for each of the workers that these bells wake.
    pub fn among(bells: &[Arc<Bell>]) -> Vec<Self> {
        let shares = || bells.iter().map(|_| Vec::with_capacity(BURST)).collect();
        let spreader = |(index, ends)| Self { index, ends, bells: bells.to_vec(), shares: shares() };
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
        let (own, workers) = (self.index, self.bells.len());
        for buffer in burst.drain(..) {
            let worker = flow_hash(buffer.frame()).map_or(own, |hash| worker_for(hash, own, workers));
            // No branch depends on the hash, so the reads of the frames overlap.
            self.shares[worker].push(buffer);
        }
        std::mem::swap(burst, &mut self.shares[self.index]);
        for ((share, queue), bell) in self.shares.iter_mut().zip(&mut self.ends.to).zip(&self.bells) {
            burst.extend(share.drain(..).filter_map(|buffer| queue.push(buffer).err()));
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
        burst.iter().for_each(claim_headers);
    }

    pub fn is_empty(&self) -> bool {
        self.ends.from.iter().all(|queue| queue.is_empty())
    }
}

/// The receiver also takes in and sorts every frame, so it keeps three flows for each five that another worker gets.
#[inline]
fn worker_for(hash: u64, receiver: usize, workers: usize) -> usize {
    const SHARE: usize = 5;
    const RELIEF: usize = 2;
    let place = ((hash * (SHARE * workers - RELIEF) as u64) >> 32) as usize;
    let worker = receiver + (place + RELIEF) / SHARE;
    if worker < workers { worker } else { worker - workers }
}

/// Starts to move a frame's headers from the receiving core's cache to this one's, for writing. Otherwise each
/// packet's atomic operation on its meter would wait for them.
#[inline]
fn claim_headers(buffer: &Buffer) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch is a hint, which changes nothing and never faults.
    unsafe {
        std::arch::asm!(
            "prefetchw [{0}]", "prefetchw [{0} + 64]", "prefetchw [{0} + 128]",
            in(reg) buffer.data(), options(nostack, readonly, preserves_flags),
        );
    }
    let _ = buffer;
}

/// 32 bits from the flow ID, both ASes and the first eight bytes of the hosts' addresses, since many senders give all
/// their packets one flow ID. It is `flow_hash` of bpf/spread.h. None for what cannot be SCION.
#[inline]
fn flow_hash(frame: &[u8]) -> Option<u64> {
    const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
    let header = crate::burst::udp_payload(frame)?.first_chunk::<36>()?;
    let flow = u32::from_be_bytes(*header.first_chunk()?) & 0xf_ffff;
    let words = header[12..].as_chunks().0.iter().map(|&word| u64::from_le_bytes(word));
    let folded = words.fold(u64::from(flow), |hash, word| hash.rotate_left(21) ^ word);
    let mix = |hash: u64| (hash ^ hash >> 32).wrapping_mul(ODD);
    Some(mix(mix(folded)) >> 32)
}
