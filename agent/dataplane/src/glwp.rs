//! GLWP in the pipeline: what a router needs to honour guarantees, and the memory of its monitor and filter.

use std::collections::BTreeMap;
use std::io;
use std::mem::offset_of;
use std::sync::atomic::Ordering::Relaxed;

use fulmar_wire::glwp::{AllocationId, Secret};
use fulmar_wire::{Bandwidth, InterfaceId, IsdAs, UnixTime};
use memmap2::{Advice, MmapOptions, MmapRaw};
use zeroize::Zeroize;

use crate::snapshot::{Slot, Snapshot, byte_cost};
use crate::state::words;
use crate::sys;

pub(crate) const SUSPECTS: u32 = sys::SUSPECT_SETS * sys::SUSPECT_WAYS;

/// What makes a router honour guarantees.
#[derive(Clone, Debug)]
pub struct Settings {
    /// The secret of the current master key, and during a change that of the previous one.
    pub secrets: Vec<Secret>,
    /// The most that all guarantees from one interface to another may send. Other pairs get nothing.
    pub limits: Vec<(InterfaceId, InterfaceId, Bandwidth)>,
    /// The packets a second for which the duplicate filter is sized. Only the value at the start counts.
    pub packet_rate: u32,
}

/// A flow that has lost its priority for sending more than its guarantee.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Blocked {
    /// Its source.
    pub source: IsdAs,
    /// Its path.
    pub id: AllocationId,
    /// When the block ends.
    pub until: UnixTime,
}

/// How many words the monitor, the pairs' meters and the filter take. A router without GLWP has one.
pub(crate) fn word_count(settings: Option<&Settings>) -> u32 {
    let filter = |settings: &Settings| sys::GLWP_SECONDS * settings.packet_rate.clamp(1, 1 << 24).next_power_of_two();
    settings.map_or(1, |settings| sys::FILTER_AT + filter(settings))
}

/// How many parts each CPU's cache of hop keys has: fewer on a large machine, so that all of them take at most 16 MB.
pub(crate) fn cache_parts() -> u32 {
    let all = 16_000_000 / size_of::<sys::guarantee_cache_part>();
    1 << (all / aya::util::nr_cpus().unwrap_or(1)).clamp(1, sys::GUARANTEE_CACHE_PARTS as usize).ilog2()
}

/// With XDP it is the pinned maps.
pub(crate) struct Memory {
    pub words: MmapRaw,
    pub suspects: MmapRaw,
}

impl Memory {
    pub fn sizes(settings: &Settings) -> [usize; 2] {
        [word_count(Some(settings)) as usize * size_of::<u64>(), SUSPECTS as usize * size_of::<sys::suspect>()]
    }

    pub fn anonymous(settings: &Settings) -> io::Result<Self> {
        let [words, suspects] = Self::sizes(settings).map(|len| MmapOptions::new().len(len).map_anon());
        // Each packet goes to a word anywhere in the filter, and on small pages it would also miss the TLB.
        let words = words.inspect(|words| drop(words.advise(Advice::HugePage)))?;
        Ok(Self { words: words.into(), suspects: suspects?.into() })
    }

    /// Turns GLWP on in a snapshot that has links, and sets the rate of each pair of them.
    pub fn equip(&self, snapshot: &mut Snapshot) {
        let Some(settings) = snapshot.settings().glwp.clone() else { return };
        let mut slots = BTreeMap::from([(InterfaceId::INTERNAL, Slot::INTERNAL)]);
        slots.extend(snapshot.links().flat_map(|(slot, link)| link.interfaces.iter().map(move |&(id, _)| (id, slot))));
        // A sibling's link stands for all of its interfaces.
        let mut rates = BTreeMap::<_, u64>::new();
        for (from, to, rate) in &settings.limits {
            let sum = rates.entry((slots.get(from).copied(), slots.get(to).copied())).or_default();
            *sum = sum.saturating_add(rate.bps());
        }
        let all = words(&self.words);
        for (from, to) in snapshot.links().flat_map(|(from, _)| snapshot.links().map(move |(to, _)| (from, to))) {
            let pair = from.index() * sys::LINK_SLOTS as usize + to.index();
            let rate = Bandwidth::from_bps(rates.get(&(Some(from), Some(to))).copied().unwrap_or(0));
            // Nothing smaller carries a guarantee, and the cost of a packet would overflow.
            let cost = if rate < fulmar_wire::glwp::LEAST { 0 } else { byte_cost(rate) };
            all[sys::PAIRS_AT as usize + pair * sys::PAIR_WORDS as usize + 1].store(cost, Relaxed);
        }

        let raw = &mut snapshot.raw.glwp;
        raw.cache_mask = u64::from(cache_parts() - 1);
        raw.filter_mask = (all.len() as u32 - sys::FILTER_AT) / sys::GLWP_SECONDS - 1;
        for (key, secret) in raw.secrets.iter_mut().zip(&settings.secrets) {
            raw.secret_count += 1;
            // SAFETY: it writes one struct from the other.
            unsafe { sys::fulmar_expand_key(key, &sys::block { word: bytemuck::cast(*secret.expose()) }) };
        }
    }

    pub fn blocked(&self, now: UnixTime) -> Vec<Blocked> {
        let tags = &words(&self.words)[sys::SUSPECT_TAGS_AT as usize..];
        let suspects = words(&self.suspects).chunks_exact(size_of::<sys::suspect>() / size_of::<u64>());
        let blocked = suspects.zip(tags).filter_map(|(suspect, tag)| {
            let word = |offset: usize| suspect[offset / size_of::<u64>()].load(Relaxed);
            let blocked = word(offset_of!(sys::suspect, blocked));
            let until = UnixTime::from_secs(blocked & u64::from(u32::MAX));
            (blocked >> 32 == tag.load(Relaxed) >> 32 && now < until).then(|| Blocked {
                source: IsdAs(u64::from_be(word(offset_of!(sys::suspect, source)))),
                id: AllocationId(word(offset_of!(sys::suspect, id)).to_ne_bytes()),
                until,
            })
        });
        blocked.collect()
    }
}

impl sys::glwp_config {
    pub(crate) fn wipe(&mut self) {
        self.secrets.iter_mut().for_each(|key| key.word.zeroize());
    }
}
