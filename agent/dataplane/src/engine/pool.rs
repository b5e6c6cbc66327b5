//! Numbered buffers that any worker may free, and that find their way back to the one that receives into them.

use crate::ring::{Ends, mesh};

/// One worker's free buffers. Worker `w` is the home of the numbers from `w * each` up to `(w + 1) * each`.
pub struct Pool {
    home: usize,
    each: u32,
    /// The last freed is the first taken, while it is still in the cache.
    free: Vec<u32>,
    ends: Ends<u32>,
}

impl Pool {
    /// The pools of `workers` workers, with `each` buffers each.
    pub fn shared(workers: usize, each: u32) -> Vec<Self> {
        let pool = |(home, ends)| {
            let first = home as u32 * each;
            Self { home, each, free: (first..first + each).rev().collect(), ends }
        };
        mesh(workers, each as usize).into_iter().enumerate().map(pool).collect()
    }

    /// A free buffer of this worker's.
    #[inline]
    pub fn take(&mut self) -> Option<u32> {
        self.free.pop()
    }

    /// Frees a buffer of any worker's.
    #[inline]
    pub fn put(&mut self, buffer: u32) {
        if buffer.wrapping_sub(self.home as u32 * self.each) < self.each {
            self.free.push(buffer);
        } else {
            let sent_home = self.ends.to[(buffer / self.each) as usize].push(buffer);
            debug_assert!(sent_home.is_ok(), "a ring has room for all of a worker's buffers");
        }
    }

    /// Sends the others' buffers home and takes in this worker's. Due once a turn.
    #[inline]
    pub fn exchange(&mut self) {
        for (to, from) in self.ends.to.iter_mut().zip(&mut self.ends.from) {
            to.publish();
            from.take(self.each as usize, &mut self.free);
        }
    }

    /// How many buffers are at home here when none is in use.
    pub fn total(&self) -> u64 {
        self.each.into()
    }

    /// How many buffers there are to take.
    pub fn free(&mut self) -> u64 {
        self.exchange();
        self.free.len() as u64
    }
}
