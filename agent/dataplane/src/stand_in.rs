//! The BFD packet that XDP sends while the agent is away.

use std::mem::offset_of;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;

use crate::snapshot::ticks;
use crate::{Slot, Tables, sys};

/// One link's stand-in. It is pinned, so it is also how a session passes from one agent to the next.
pub struct StandIn<'a>(&'a [AtomicU64]);

macro_rules! word {
    ($field:ident) => {
        offset_of!(sys::stand_in, $field) / size_of::<u64>()
    };
}

impl Tables {
    /// A link's stand-in.
    pub fn stand_in(&self, link: Slot) -> StandIn<'_> {
        let first = offset_of!(sys::link_state, stand_in) / size_of::<u64>();
        StandIn(&self.state.link_state(link)[first..][..size_of::<sys::stand_in>() / size_of::<u64>()])
    }
}

impl StandIn<'_> {
    /// From the monotonic time `from` and for `grace`, has XDP answer the neighbour's Up packets with `packet`, at
    /// most once in `spacing`.
    pub fn arm(&self, packet: &[u8], from: Duration, grace: Duration, spacing: Duration) {
        for (word, bytes) in self.0[word!(packet)..].iter().zip(packet.chunks(size_of::<u64>())) {
            word.store(u64::from_ne_bytes(std::array::from_fn(|at| bytes.get(at).copied().unwrap_or(0))), Relaxed);
        }
        self.0[word!(len)].store(packet.len() as u64, Relaxed);
        self.0[word!(spacing)].store(ticks(spacing), Relaxed);
        self.0[word!(from)].store(from.as_nanos() as u64, Relaxed);
        self.0[word!(until)].store((from + grace).as_nanos() as u64, Release);
    }

    /// Has XDP answer nothing.
    pub fn disarm(&self) {
        self.0[word!(until)].store(0, Release);
    }

    /// The packet that it was last armed with, and the end of its grace.
    pub fn armed(&self) -> Option<(Vec<u8>, Duration)> {
        let until = Some(self.0[word!(until)].load(Acquire)).filter(|&until| until != 0)?;
        let bytes = self.0[word!(packet)..].iter().flat_map(|word| word.load(Relaxed).to_ne_bytes());
        Some((bytes.take(self.0[word!(len)].load(Relaxed) as usize).collect(), Duration::from_nanos(until)))
    }
}
