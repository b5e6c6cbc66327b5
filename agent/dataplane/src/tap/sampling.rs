//! What each reservation carries, estimated from a sample whose size does not grow with the traffic.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use fulmar_wire::{BandwidthCode, InterfaceId, ResId, UNDERLAY_OVERHEAD};

use super::{State, Tap};
use crate::xdp::XdpError;
use crate::{Slot, clock, sys};

/// The period is the shortest that gives no more than this.
const SAMPLES_PER_SECOND: f64 = 4000.0;
/// A reader's table takes no new reservation beyond this. A busy one is among the first to be sampled.
const MAX_RESERVATIONS: usize = 1 << 16;
/// A shorter look says too little about the rate.
const LEAST_LOOK: Duration = Duration::from_millis(40);

/// What a packet's header says of its reservation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Reservation {
    /// Its ResID.
    pub id: ResId,
    /// Its bandwidth.
    pub bandwidth: BandwidthCode,
    /// The link that its packets arrive on.
    pub from: Slot,
    /// The interface by which they leave the AS.
    pub egress: InterfaceId,
}

/// An estimate. Bytes count as the policer charges them.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Usage {
    /// All of its packets.
    pub packets: f64,
    /// The bytes of those that had priority.
    pub priority_bytes: f64,
    /// The bytes of the others.
    pub demoted_bytes: f64,
    /// How many samples this rests on.
    pub samples: u64,
}

/// All readers share the samples.
#[derive(Default)]
pub(super) struct Sampler {
    readers: BTreeMap<u64, HashMap<Reservation, Usage>>,
    /// One packet in so many is sampled.
    period: u32,
    missed: u64,
    /// The packets that were estimated since the period was chosen, and when that was.
    seen: (f64, Duration),
}

/// One reader of a router's samples. It needs [`Self::poll`] some twenty times a second.
pub struct Sampling {
    tap: Arc<Tap>,
    reader: u64,
}

impl Sampling {
    /// Switches sampling on, until the last reader is dropped.
    pub fn start(tap: &Arc<Tap>) -> Result<Self, XdpError> {
        let mut state = tap.lock();
        collect(tap, &mut state)?;
        let sampler = &mut state.sampler;
        if sampler.readers.is_empty() {
            (sampler.period, sampler.seen) = (1, (0.0, clock::monotonic()));
        }
        let reader = sampler.readers.last_key_value().map_or(0, |(last, _)| last + 1);
        sampler.readers.insert(reader, HashMap::new());
        drop(state);
        let sampling = Self { tap: Arc::clone(tap), reader };
        sampling.poll()?;
        Ok(sampling)
    }

    /// Takes the samples that are queued, fits the period to the traffic, and keeps the tap on.
    pub fn poll(&self) -> Result<(), XdpError> {
        let mut state = self.tap.lock();
        collect(&self.tap, &mut state)?;
        let period = state.sampler.fit_period(clock::monotonic());
        self.tap.set(&mut state, |switch| switch.sample_period = period)
    }

    /// What each reservation has carried since the last call, or since the start.
    pub fn take(&self) -> Result<HashMap<Reservation, Usage>, XdpError> {
        let mut state = self.tap.lock();
        collect(&self.tap, &mut state)?;
        Ok(state.sampler.readers.get_mut(&self.reader).map(std::mem::take).unwrap_or_default())
    }
}

impl Drop for Sampling {
    fn drop(&mut self) {
        let mut state = self.tap.lock();
        state.sampler.readers.remove(&self.reader);
        if state.sampler.readers.is_empty()
            && let Err(error) = self.tap.set(&mut state, |switch| switch.sample_period = 0)
        {
            tracing::warn!("{error}");
        }
    }
}

fn collect(tap: &Tap, state: &mut State) -> Result<(), XdpError> {
    let mut samples = tap.native.take_samples();
    state.kernel.iter_mut().for_each(|kernel| kernel.take_samples(&mut samples));
    let missed = tap.missed(state, sys::TAP_SAMPLES)?;
    let newly_missed = missed - std::mem::replace(&mut state.sampler.missed, missed);
    state.sampler.add(&samples, newly_missed);
    Ok(())
}

impl Sampler {
    /// The samples also stand for those that found the queue full.
    fn add(&mut self, samples: &[sys::sample], missed: u64) {
        let scale = 1.0 + missed as f64 / samples.len().max(1) as f64;
        for sample in samples {
            let id = ResId::try_from(sample.id_and_bw / sys::BANDWIDTH_CODES).unwrap_or_default();
            let bandwidth =
                BandwidthCode::try_from((sample.id_and_bw % sys::BANDWIDTH_CODES) as u16).unwrap_or_default();
            let reservation =
                Reservation { id, bandwidth, from: Slot(sample.from), egress: InterfaceId(sample.egress) };
            let packets = f64::from(sample.weight) * scale;
            let bytes = packets * (usize::from(sample.len) + UNDERLAY_OVERHEAD) as f64;
            self.seen.0 += packets;
            for table in self.readers.values_mut() {
                if table.len() < MAX_RESERVATIONS || table.contains_key(&reservation) {
                    let usage = table.entry(reservation).or_default();
                    usage.samples += 1;
                    usage.packets += packets;
                    *if sample.priority != 0 { &mut usage.priority_bytes } else { &mut usage.demoted_bytes } += bytes;
                }
            }
        }
    }

    /// It rises at once and falls by halves, so a pause in a flood does not bring a full queue.
    fn fit_period(&mut self, now: Duration) -> u32 {
        let (packets, since) = self.seen;
        if now >= since + LEAST_LOOK {
            let needed = (packets / (now - since).as_secs_f64() / SAMPLES_PER_SECOND).ceil() as u32;
            self.period = needed.min(sys::MAX_SAMPLE_PERIOD).next_power_of_two().max(self.period / 2);
            self.seen = (0.0, now);
        }
        self.period
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample(id: u32, weight: u32, priority: bool) -> sys::sample {
        let (id_and_bw, priority) = (id << 10, priority.into());
        sys::sample { id_and_bw, weight, len: 110, priority, ..bytemuck::Zeroable::zeroed() }
    }

    fn sampler() -> Sampler {
        Sampler { readers: [(0, HashMap::new())].into(), period: 1, ..Sampler::default() }
    }

    #[test]
    fn samples_stand_for_their_period_and_for_those_that_were_missed() {
        let mut sampler = sampler();
        sampler.add(&[sample(7, 8, true), sample(7, 4, false)], 2);
        let usage = Usage { packets: 24.0, priority_bytes: 3200.0, demoted_bytes: 1600.0, samples: 2 };
        assert_eq!(Vec::from_iter(sampler.readers[&0].values().copied()), [usage]);
    }

    #[test]
    fn the_period_rises_at_once_and_falls_by_halves() {
        let mut sampler = sampler();
        sampler.add(&[sample(1, 1, true)], 999_999);
        let periods = (1..12).map(|seconds| sampler.fit_period(Duration::from_secs(seconds)));
        assert_eq!(Vec::from_iter(periods), [256, 128, 64, 32, 16, 8, 4, 2, 1, 1, 1]);
    }

    #[test]
    fn a_full_table_goes_on_counting_those_that_it_has() {
        let mut sampler = sampler();
        let ids = (0..MAX_RESERVATIONS as u32 + 10).chain([0]);
        sampler.add(&Vec::from_iter(ids.map(|id| sample(id, 1, true))), 0);
        assert_eq!(sampler.readers[&0].len(), MAX_RESERVATIONS);
        assert_eq!(sampler.readers[&0].values().filter(|usage| usage.samples == 2).count(), 1);
    }

    #[test]
    fn the_last_reader_switches_it_off() {
        let tap = Tap::new(crate::tap::Role::Router, None);
        let mut readers = Vec::from_iter((0..3).map(|_| Sampling::start(&tap).unwrap()));
        readers.truncate(1);
        assert_eq!(tap.native.sample_period(), 1);
        readers.clear();
        assert_eq!(tap.native.sample_period(), 0);
    }
}
