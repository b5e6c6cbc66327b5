//! A bounded queue from one thread to one other, which costs an atomic store a batch.

use std::cell::UnsafeCell;
use std::mem::MaybeUninit;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Release};

/// On cache lines of its own: CPUs fetch them in pairs.
#[derive(Default)]
#[repr(align(128))]
struct Position(AtomicUsize);

/// Items that are still in it at the end are forgotten, not dropped.
struct Ring<T> {
    slots: Box<[UnsafeCell<MaybeUninit<T>>]>,
    written: Position,
    read: Position,
}

// SAFETY: the positions give each slot to one of the two ends at a time.
unsafe impl<T: Send> Sync for Ring<T> {}

impl<T> Ring<T> {
    fn slot(&self, position: usize) -> *mut T {
        UnsafeCell::raw_get(self.slots[position & (self.slots.len() - 1)..].as_ptr()).cast()
    }

    /// The slots of `count` items from `position` on: those up to the end, and the rest from the start.
    fn runs(&self, position: usize, count: usize) -> [(*mut T, usize); 2] {
        let first = count.min(self.slots.len() - (position & (self.slots.len() - 1)));
        [(self.slot(position), first), (self.slot(0), count - first)]
    }
}

/// A queue with room for at least `capacity` items.
pub(crate) fn ring<T>(capacity: usize) -> (Producer<T>, Consumer<T>) {
    // SAFETY: a slot may be uninitialised. So its page takes no room before it is used.
    let slots = unsafe { Box::new_uninit_slice(capacity.next_power_of_two()).assume_init() };
    let ring = Arc::new(Ring { slots, written: Position::default(), read: Position::default() });
    (Producer { ring: Arc::clone(&ring), written: 0, published: 0, read: 0 }, Consumer { ring, written: 0, read: 0 })
}

/// A queue from each of `count` threads to each, itself too. Both ends are in the order of the threads.
pub(crate) fn mesh<T>(count: usize, capacity: usize) -> Vec<Ends<T>> {
    let mut all: Vec<_> = (0..count).map(|_| Ends { to: Vec::new(), from: Vec::new() }).collect();
    for from in 0..count {
        for to in 0..count {
            let (producer, consumer) = ring(capacity);
            all[from].to.push(producer);
            all[to].from.push(consumer);
        }
    }
    all
}

/// One thread's part of a [`mesh`].
pub(crate) struct Ends<T> {
    pub to: Vec<Producer<T>>,
    pub from: Vec<Consumer<T>>,
}

#[repr(align(64))]
pub(crate) struct Producer<T> {
    ring: Arc<Ring<T>>,
    written: usize,
    published: usize,
    /// As last seen.
    read: usize,
}

impl<T> Producer<T> {
    #[inline]
    pub fn has_room(&mut self, items: usize) -> bool {
        let fits = |read: usize| self.written.wrapping_sub(read) + items <= self.ring.slots.len();
        if !fits(self.read) {
            self.read = self.ring.read.0.load(Acquire);
        }
        fits(self.read)
    }

    /// The consumer sees the item after the next [`Self::publish`].
    #[inline]
    pub fn push(&mut self, item: T) -> Result<(), T> {
        if !self.has_room(1) {
            return Err(item);
        }
        // SAFETY: the consumer has left the slot, and does not come back before it is published.
        unsafe { self.ring.slot(self.written).write(item) };
        self.written = self.written.wrapping_add(1);
        Ok(())
    }

    /// Returns whether there was anything new.
    #[inline]
    pub fn publish(&mut self) -> bool {
        let news = self.published != self.written;
        if news {
            self.published = self.written;
            self.ring.written.0.store(self.written, Release);
        }
        news
    }
}

#[repr(align(64))]
pub(crate) struct Consumer<T> {
    ring: Arc<Ring<T>>,
    /// As last seen.
    written: usize,
    read: usize,
}

impl<T> Consumer<T> {
    pub fn is_empty(&self) -> bool {
        self.ring.written.0.load(Acquire) == self.read
    }

    /// Appends up to `most` items to `into`.
    #[inline]
    pub fn take(&mut self, most: usize, into: &mut Vec<T>) {
        if self.written.wrapping_sub(self.read) < most {
            self.written = self.ring.written.0.load(Acquire);
        }
        let count = self.written.wrapping_sub(self.read).min(most);
        if count > 0 {
            into.reserve(count);
            for (slots, len) in self.ring.runs(self.read, count) {
                // SAFETY: the producer has published these slots, and each is moved out once before it gets them back.
                unsafe {
                    slots.copy_to_nonoverlapping(into.as_mut_ptr().add(into.len()), len);
                    into.set_len(into.len() + len);
                }
            }
            self.read = self.read.wrapping_add(count);
            self.ring.read.0.store(self.read, Release);
        }
    }
}

impl Producer<u8> {
    /// Writes all of `parts` end to end, or nothing.
    pub fn write(&mut self, parts: [&[u8]; 2]) -> bool {
        if !self.has_room(parts[0].len() + parts[1].len()) {
            return false;
        }
        for mut part in parts {
            for (slots, len) in self.ring.runs(self.written, part.len()) {
                // SAFETY: as in `push`, and the two runs together are as long as the part.
                unsafe { slots.copy_from_nonoverlapping(part.as_ptr(), len) };
                (part, self.written) = (&part[len..], self.written.wrapping_add(len));
            }
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn items_cross_threads_once_and_in_order() {
        const ITEMS: u32 = 20_000;
        let (mut producer, mut consumer) = ring(256);
        let mut taken = Vec::new();
        std::thread::scope(|scope| {
            scope.spawn(|| {
                for item in 0..ITEMS {
                    while producer.push(item).is_err() {
                        std::thread::yield_now();
                    }
                    producer.publish();
                }
            });
            while taken.len() < ITEMS as usize {
                consumer.take(100, &mut taken);
                if consumer.is_empty() {
                    std::thread::yield_now();
                }
            }
        });
        assert!(taken.into_iter().eq(0..ITEMS));
    }

    #[test]
    fn bytes_wrap_around_and_a_record_fits_whole_or_not_at_all() {
        let (mut producer, mut consumer) = ring(8);
        for round in 0..16 {
            let mut taken = Vec::new();
            assert!(producer.write([&[round, 1], &[2, 3, 4]]));
            assert!(!producer.write([&[9, 9], &[9, 9]]));
            assert!(consumer.is_empty());
            producer.publish();
            consumer.take(8, &mut taken);
            assert_eq!(taken, [round, 1, 2, 3, 4]);
        }
    }
}
