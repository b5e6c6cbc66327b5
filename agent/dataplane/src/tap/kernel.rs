//! The tap's maps in a BPF object.

use aya::Ebpf;
use aya::maps::{Array, MapData, RingBuf};

use super::Role;
use crate::sys;
use crate::xdp::{XdpError, take_map};

pub(crate) struct Kernel {
    switch: Array<MapData, sys::tap_switch>,
    missed: Array<MapData, u64>,
    capture: RingBuf<MapData>,
    samples: Option<RingBuf<MapData>>,
}

impl Kernel {
    pub fn take(ebpf: &mut Ebpf, role: Role) -> Result<Self, XdpError> {
        Ok(Self {
            switch: take_map(ebpf, ".data.tap")?,
            missed: take_map(ebpf, "tap_missed")?,
            capture: take_map(ebpf, "tap_capture")?,
            samples: (role == Role::Router).then(|| take_map(ebpf, "tap_samples")).transpose()?,
        })
    }

    pub(super) fn set(&mut self, switch: sys::tap_switch) -> Result<(), XdpError> {
        self.switch.set(0, switch, 0).map_err(XdpError::kernel("switch the tap"))
    }

    pub(super) fn missed(&self, queue: sys::tap_queue) -> Result<u64, XdpError> {
        self.missed.get(&queue, 0).map_err(XdpError::kernel("read the tap's counters"))
    }

    pub(super) fn take_arrivals(&mut self, each: impl FnMut(&[u8])) {
        drain(&mut self.capture, sys::CAPTURE_QUEUE_BYTES, each);
    }

    pub(super) fn take_samples(&mut self, samples: &mut Vec<sys::sample>) {
        let Some(ring) = &mut self.samples else { return };
        drain(ring, sys::SAMPLE_QUEUE_BYTES, |record| {
            samples.extend(bytemuck::try_pod_read_unaligned::<sys::sample>(record))
        });
    }
}

/// Takes no more than the ring holds, so it ends even if the program writes faster than this reads.
fn drain(ring: &mut RingBuf<MapData>, capacity: u32, mut each: impl FnMut(&[u8])) {
    let mut taken = 0;
    while taken < capacity as usize
        && let Some(record) = ring.next()
    {
        taken += record.len();
        each(&record);
    }
}
