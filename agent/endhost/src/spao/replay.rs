//! Letting each of one sender's packets through once.

use std::collections::VecDeque;

use fulmar_wire::UnixTime;

use super::Rejection;

/// The times of a sender's latest packets, which differ from packet to packet.
///
/// It is exact: it never admits a time twice, and refuses a new one only if [`CAPACITY`](Self::CAPACITY) later packets
/// have overtaken it. It grows to 512 KiB. Give it only times that a tag has proved.
#[derive(Clone, Debug, Default)]
pub struct ReplayWindow {
    /// In ascending order.
    seen: VecDeque<UnixTime>,
    /// The latest time that has been dropped from them.
    forgotten: Option<UnixTime>,
}

impl ReplayWindow {
    /// How many packets it remembers.
    pub const CAPACITY: usize = 1 << 16;

    /// Notes the packet that was sent at `sent`, unless it may have been noted before.
    pub fn admit(&mut self, sent: UnixTime) -> Result<(), Rejection> {
        if self.forgotten.is_some_and(|forgotten| sent <= forgotten) {
            return Err(Rejection::Replayed);
        }
        let mut place = match self.seen.back() {
            Some(&latest) if sent <= latest => self.seen.binary_search(&sent).err().ok_or(Rejection::Replayed)?,
            _ => self.seen.len(),
        };
        if self.seen.len() == Self::CAPACITY {
            place = place.checked_sub(1).ok_or(Rejection::Replayed)?;
            self.forgotten = self.seen.pop_front();
        }
        self.seen.insert(place, sent);
        Ok(())
    }
}
