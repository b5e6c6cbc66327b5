//! The configuration and state that every build of the pipeline in one router shares.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use arc_swap::ArcSwap;
use fulmar_wire::UnixTime;

use crate::counters::Counters;
use crate::glwp::Blocked;
use crate::settings::Settings;
use crate::snapshot::{Slot, Snapshot};
use crate::state::State;
use crate::tap::{Role, Tap};
use crate::witness::{KernelQueue, Record, Records};
use crate::xdp::{Maps, XdpError};

/// A router's tables: its current [`Snapshot`], meters and counters.
pub struct Tables {
    pub(crate) snapshot: ArcSwap<Snapshot>,
    pub(crate) state: State,
    pub(crate) records: Records,
    tap: Arc<Tap>,
    maps: Option<Maps>,
    threads_taken: AtomicUsize,
}

impl Tables {
    /// Tables for the native pipeline alone, on up to `threads` threads.
    pub fn native(settings: Settings, now: UnixTime, threads: usize) -> Result<Arc<Self>, XdpError> {
        Self::new(State::anonymous(threads, settings.glwp.as_ref()).map_err(XdpError::Memory)?, None, settings, now)
    }

    pub(crate) fn new(
        state: State,
        kernel: Option<(Maps, KernelQueue)>,
        settings: Settings,
        now: UnixTime,
    ) -> Result<Arc<Self>, XdpError> {
        let (maps, queue) = kernel.unzip();
        let snapshot = lay_out(&state, maps.as_ref(), settings, now)?;
        if let Some(maps) = &maps {
            maps.publish(&snapshot)?;
        }
        Ok(Arc::new(Self {
            snapshot: ArcSwap::from_pointee(snapshot),
            records: Records::new(queue, state.threads()).map_err(XdpError::kernel("make the witness's queue"))?,
            state,
            tap: maps.as_ref().map_or_else(|| Tap::new(Role::Router, None), |maps| Arc::clone(&maps.tap)),
            maps,
            threads_taken: AtomicUsize::new(0),
        }))
    }

    /// Makes `settings` current, with the secrets that are due around `now`. Costs little if nothing has changed.
    pub fn update(&self, settings: Settings, now: UnixTime) -> Result<(), XdpError> {
        let snapshot = Arc::new(lay_out(&self.state, self.maps.as_ref(), settings, now)?);
        if let Some(maps) = &self.maps
            && snapshot.bytes() != self.snapshot.load().bytes()
        {
            maps.publish(&snapshot)?;
        }
        self.snapshot.store(snapshot);
        Ok(())
    }

    /// The current configuration.
    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.snapshot.load_full()
    }

    /// The way to see the packets.
    #[inline]
    pub fn tap(&self) -> &Arc<Tap> {
        &self.tap
    }

    /// A link's counters, summed over all CPUs and threads.
    pub fn counters(&self, slot: Slot) -> Result<Counters, XdpError> {
        let mut sum = Counters::default();
        for thread in self.state.counters(slot) {
            sum.add(thread.iter().map(|word| word.load(Relaxed)));
        }
        if let Some(maps) = &self.maps {
            maps.add_counters(slot, &mut sum)?;
        }
        Ok(sum)
    }

    /// The guaranteed flows that are blocked at `now`.
    pub fn blocked(&self, now: UnixTime) -> Vec<Blocked> {
        self.state.glwp.as_ref().map(|memory| memory.blocked(now)).unwrap_or_default()
    }

    /// Gives the witness's records to `each`, until none is left.
    pub fn drain_records(&self, mut each: impl FnMut(&Record<'_>)) {
        while self.records.take(&mut each) > 0 {}
    }

    /// The index of a block of counters that no other thread has.
    pub(crate) fn take_thread(&self) -> io::Result<usize> {
        let thread = self.threads_taken.fetch_add(1, Relaxed);
        let limit = self.state.threads();
        if thread < limit {
            Ok(thread)
        } else {
            Err(io::Error::other(format!("the tables have room for {limit} threads")))
        }
    }
}

fn lay_out(state: &State, maps: Option<&Maps>, settings: Settings, now: UnixTime) -> Result<Snapshot, XdpError> {
    let links: Vec<_> = settings.links.iter().map(|link| link.id).collect();
    let (slots, cleared) = state.assign_slots(&links)?;
    if let Some(maps) = maps {
        cleared.into_iter().try_for_each(|slot| maps.clear_counters(slot))?;
    }
    let mut snapshot = Snapshot::new(settings, slots, now);
    state.glwp.iter().for_each(|memory| memory.equip(&mut snapshot));
    Ok(snapshot)
}
