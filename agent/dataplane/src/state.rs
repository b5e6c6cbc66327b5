//! The memory that the pipeline writes: meters and the agent's counters. With XDP it is the pinned maps.

use std::io;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use memmap2::{MmapOptions, MmapRaw};

use crate::settings::LinkId;
use crate::snapshot::{MAX_LINKS, Slot, TooManyLinks};
use crate::{glwp, sys};

const SLOTS: usize = sys::LINK_SLOTS as usize;
pub(crate) const POLICER_BYTES: usize = sys::RESERVATION_IDS as usize * size_of::<u64>();
pub(crate) const LINK_STATE_BYTES: usize = SLOTS * size_of::<sys::link_state>();
pub(crate) const THREAD_COUNTER_BYTES: usize = SLOTS * size_of::<sys::link_counters>();

type Owner = [u64; 3];

/// Other threads and the kernel write all of this at any time, so Rust sees it only as atomics.
pub(crate) struct State {
    pub policer: MmapRaw,
    pub link_states: MmapRaw,
    /// A block of [`THREAD_COUNTER_BYTES`] for each thread.
    pub counters: MmapRaw,
    pub glwp: Option<glwp::Memory>,
}

impl State {
    /// Private memory, of which only the pages in use take room.
    pub fn anonymous(threads: usize, glwp: Option<&glwp::Settings>) -> io::Result<Self> {
        let map = |len| MmapOptions::new().len(len).map_anon().map(MmapRaw::from);
        Ok(Self {
            policer: map(POLICER_BYTES)?,
            link_states: map(LINK_STATE_BYTES)?,
            counters: map(threads * THREAD_COUNTER_BYTES)?,
            glwp: glwp.map(glwp::Memory::anonymous).transpose()?,
        })
    }

    pub fn threads(&self) -> usize {
        self.counters.len() / THREAD_COUNTER_BYTES
    }

    /// Each thread's counters of a link.
    pub fn counters(&self, slot: Slot) -> impl Iterator<Item = &[AtomicU64]> {
        let per_link = size_of::<sys::link_counters>() / size_of::<u64>();
        words(&self.counters).chunks_exact(per_link).skip(slot.index()).step_by(SLOTS)
    }

    pub fn link_state(&self, slot: Slot) -> &[AtomicU64] {
        let per_link = size_of::<sys::link_state>() / size_of::<u64>();
        &words(&self.link_states)[slot.index() * per_link..][..per_link]
    }

    fn owner(&self, slot: Slot) -> &[AtomicU64] {
        &self.link_state(slot)[std::mem::offset_of!(sys::link_state, owner) / size_of::<u64>()..][..3]
    }

    /// Gives each link the slot that it had, so that its queue and counters carry on, or else a cleared one.
    /// Returns the links' slots, and those that were cleared.
    pub fn assign_slots(&self, links: &[LinkId]) -> Result<(Vec<Slot>, Vec<Slot>), TooManyLinks> {
        let wanted: Vec<Owner> = links.iter().copied().map(owner_of).collect();
        let owners: Vec<(Slot, Owner)> = (1..MAX_LINKS as u8)
            .map(|slot| (Slot(slot), std::array::from_fn(|word| self.owner(Slot(slot))[word].load(Relaxed))))
            .collect();
        // Untouched slots first: a link that has just gone may still have packets in flight.
        let mut free: Vec<_> = owners.iter().filter(|(_, owner)| !wanted.contains(owner)).collect();
        free.sort_by_key(|(_, owner)| *owner != Owner::default());
        let mut free = free.into_iter().map(|&(slot, _)| slot);

        let (mut slots, mut cleared) = (Vec::new(), Vec::new());
        for (&id, wanted) in links.iter().zip(&wanted) {
            let kept = owners.iter().find_map(|(slot, owner)| (owner == wanted).then_some(*slot));
            slots.push(match kept {
                _ if id == LinkId::Internal => Slot::INTERNAL,
                Some(slot) => slot,
                None => {
                    let slot = free.next().ok_or(TooManyLinks(links.len()))?;
                    self.counters(slot).flatten().chain(self.link_state(slot)).for_each(|word| word.store(0, Relaxed));
                    self.owner(slot).iter().zip(wanted).for_each(|(word, &value)| word.store(value, Relaxed));
                    cleared.push(slot);
                    slot
                }
            });
        }
        Ok((slots, cleared))
    }
}

fn owner_of(link: LinkId) -> Owner {
    let tagged = |kind: u32, number: u16| u64::from(kind) << 16 | u64::from(number);
    let address = |at: SocketAddr| sys::address::from(at.ip()).word;
    match link {
        LinkId::Internal => [tagged(sys::LINK_INTERNAL, 0), 0, 0],
        LinkId::External(interface) => [tagged(sys::LINK_EXTERNAL, interface.0), 0, 0],
        LinkId::Sibling(at) => [tagged(sys::LINK_SIBLING, at.port()), address(at)[0], address(at)[1]],
    }
}

pub(crate) fn words(memory: &MmapRaw) -> &[AtomicU64] {
    // SAFETY: the mapping is page-aligned, lives as long as the borrow, and any bits are a valid atomic.
    unsafe { std::slice::from_raw_parts(memory.as_ptr().cast(), memory.len() / size_of::<u64>()) }
}

#[cfg(test)]
mod tests {
    use fulmar_wire::InterfaceId;

    use super::*;

    fn links(interfaces: impl IntoIterator<Item = u16>) -> Vec<LinkId> {
        let external = interfaces.into_iter().map(|id| LinkId::External(InterfaceId(id)));
        [LinkId::Internal].into_iter().chain(external).collect()
    }

    #[test]
    fn a_link_keeps_its_slot_and_a_new_one_gets_an_untouched_slot() {
        let state = State::anonymous(1, None).unwrap();
        state.assign_slots(&links([7, 8])).unwrap();
        let (slots, cleared) = state.assign_slots(&links([9, 8])).unwrap();
        assert_eq!((slots, cleared), (vec![Slot(0), Slot(3), Slot(2)], vec![Slot(3)]));
    }

    #[test]
    fn a_reused_slot_starts_from_zero_and_the_limit_holds() {
        let state = State::anonymous(1, None).unwrap();
        state.assign_slots(&links(1..255)).unwrap();
        state.counters(Slot(1)).next().unwrap()[0].store(5, Relaxed);
        assert_eq!(state.assign_slots(&links(2..256)).unwrap().1, [Slot(1)]);
        assert_eq!(state.counters(Slot(1)).next().unwrap()[0].load(Relaxed), 0);
        assert_eq!(state.assign_slots(&links(1..256)).unwrap_err().0, 256);
    }
}
