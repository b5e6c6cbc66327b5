//! The packets that wait for their turn on a reservation.

use std::collections::VecDeque;
use std::time::Duration;

use fulmar_wire::Bandwidth;

/// Traffic that outruns its reservation waits this long at most. With no queue at all, TCP could not fill it.
const QUEUE_TIME: Duration = Duration::from_millis(20);
/// So many packets may wait whatever the rate.
const LEAST_QUEUE: usize = 4;
/// Room for all that the ledger sends at once in answer to a purchase.
const URGENT_BYTES: usize = 128 << 10;
/// A guarantee is so small that those limits could come to a minute, and keep the gateway from buying.
const GUARANTEE_TIME: Duration = Duration::from_millis(250);
/// While both kinds wait, ordinary packets get so many bytes for each urgent one.
const ORDINARY_WEIGHT: usize = 3;

/// A packet's claim to the reservation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Ordinary,
    /// It has a queue of its own, so that traffic which fills the reservation cannot keep it from being renewed.
    Urgent,
}

#[derive(Default)]
struct Line {
    packets: VecDeque<Vec<u8>>,
    bytes: usize,
}

#[derive(Default)]
pub struct Queue {
    lines: [Line; 2],
    /// The bytes of ordinary packets that go before the next urgent one.
    owed: usize,
}

impl Queue {
    pub fn is_empty(&self) -> bool {
        self.lines.iter().all(|line| line.packets.is_empty())
    }

    /// Whether there was room for the packet in a queue that drains at `rate`.
    pub fn push(&mut self, packet: &[u8], class: Class, rate: Bandwidth) -> bool {
        let line = &mut self.lines[class as usize];
        let has_room = match class {
            Class::Ordinary => line.packets.len() < LEAST_QUEUE || Bandwidth::of(line.bytes as u64, QUEUE_TIME) < rate,
            Class::Urgent => line.bytes < URGENT_BYTES,
        };
        if has_room {
            line.bytes += packet.len();
            line.packets.push_back(packet.to_vec());
        }
        has_room
    }

    /// Whether a further packet would wait too long for a guarantee of this `rate`.
    pub fn outlasts_guarantee(&self, class: Class, rate: Bandwidth) -> bool {
        Bandwidth::of(self.lines[class as usize].bytes as u64, GUARANTEE_TIME) >= rate
    }

    /// The length of the packet that [`Self::pop`] would give.
    pub fn next_len(&self) -> Option<usize> {
        self.lines[self.turn() as usize].packets.front().map(Vec::len)
    }

    pub fn pop(&mut self) -> Option<Vec<u8>> {
        let class = self.turn();
        let line = &mut self.lines[class as usize];
        let packet = line.packets.pop_front()?;
        line.bytes -= packet.len();
        self.owed = match class {
            Class::Ordinary => self.owed.saturating_sub(packet.len()),
            Class::Urgent => ORDINARY_WEIGHT * packet.len(),
        };
        Some(packet)
    }

    fn turn(&self) -> Class {
        let [ordinary, urgent] = self.lines.each_ref().map(|line| !line.packets.is_empty());
        if urgent && (!ordinary || self.owed == 0) { Class::Urgent } else { Class::Ordinary }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RATE: Bandwidth = Bandwidth::from_mbps(4);

    fn fill(queue: &mut Queue, class: Class) -> usize {
        (0..1000).take_while(|_| queue.push(&[class as u8; 1000], class, RATE)).count()
    }

    #[test]
    fn a_full_queue_still_takes_urgent_packets_and_gives_them_a_quarter() {
        let mut queue = Queue::default();
        assert_eq!(fill(&mut queue, Class::Ordinary), 10);
        assert_eq!(fill(&mut queue, Class::Urgent), 132);
        let order = Vec::from_iter(std::iter::from_fn(|| queue.pop()).map(|packet| packet[0]));
        assert_eq!(order[..16], [1, 0, 0, 0, 1, 0, 0, 0, 1, 0, 0, 0, 1, 0, 1, 1]);
        assert!(order.len() == 142 && queue.is_empty());
    }
}
