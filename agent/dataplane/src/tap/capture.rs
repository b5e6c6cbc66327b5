//! Frames as they arrived, each with its verdict.

use std::sync::Arc;
use std::time::Duration;

use super::{Fate, Filter, Role, Tap, TapError};
use crate::xdp::XdpError;
use crate::{Slot, sys};

/// A running capture. It needs [`Self::renew`] every second or so, and dropping it switches it off.
pub struct Capture {
    tap: Arc<Tap>,
    number: u32,
    missed_before: u64,
    lapses_before: u64,
}

/// A captured frame.
pub struct Packet {
    /// When it arrived, on the monotonic clock.
    pub time: Duration,
    /// The index of its device. Without one it came by a socket, and its Ethernet, IP and UDP headers are made up.
    pub device: Option<u32>,
    /// Its whole length.
    pub len: u32,
    /// Its first bytes.
    pub bytes: Vec<u8>,
    /// Who judged it.
    pub role: Role,
    /// What became of it.
    pub fate: Fate,
    /// Why.
    pub reason: &'static str,
    /// The router's link that it arrived on.
    pub from: Option<Slot>,
    /// The link that it was routed to.
    pub to: Option<Slot>,
    /// The type and code of the SCMP error that the agent was asked to send.
    pub scmp: Option<(u8, u8)>,
}

impl Capture {
    /// Switches the tap on.
    pub fn start(tap: &Arc<Tap>, filter: &Filter) -> Result<Self, TapError> {
        let mut state = tap.lock();
        if state.switch.capture != 0 {
            return Err(TapError::Capturing);
        }
        // What the last capture left would take this one's room.
        tap.native.take_arrivals();
        state.kernel.iter_mut().for_each(|kernel| kernel.take_arrivals(|_| {}));
        state.captures = state.captures.checked_add(1).unwrap_or(1);
        let (number, missed_before) = (state.captures, tap.missed(&state, sys::TAP_CAPTURE)?);
        let capture = Self { tap: Arc::clone(tap), number, missed_before, lapses_before: state.lapses };
        let started = tap.set(&mut state, |switch| {
            filter.write(tap.role, switch);
            switch.capture = number;
        });
        drop(state);
        started?;
        Ok(capture)
    }

    /// Keeps it on.
    pub fn renew(&self) -> Result<(), XdpError> {
        self.tap.set(&mut self.tap.lock(), |_| {})
    }

    /// Lets no more frames in. Those that are queued can still be taken.
    pub fn stop(&self) -> Result<(), XdpError> {
        self.tap.set(&mut self.tap.lock(), |switch| switch.wanted.fill(0))
    }

    /// Appends the frames that are queued.
    pub fn take(&self, packets: &mut Vec<Packet>) {
        let mut add = |arrival: sys::arrival, bytes: Vec<u8>| {
            packets.extend((arrival.capture == self.number).then(|| Packet::new(self.tap.role, arrival, bytes)));
        };
        if let Some(kernel) = &mut self.tap.lock().kernel {
            kernel.take_arrivals(|record| {
                if let Some((arrival, bytes)) = record.split_at_checked(size_of::<sys::arrival>()) {
                    add(bytemuck::pod_read_unaligned(arrival), bytes.to_vec());
                }
            });
        }
        self.tap.native.take_arrivals().into_iter().for_each(|kept| add(kept.arrival, kept.bytes));
    }

    /// How many frames that it wanted have found the queue full.
    pub fn missed(&self) -> Result<u64, XdpError> {
        Ok(self.tap.missed(&self.tap.lock(), sys::TAP_CAPTURE)? - self.missed_before)
    }

    /// Whether it went without renewal for so long that XDP may have let frames by uncounted.
    pub fn has_lapsed(&self) -> bool {
        self.tap.lock().lapses != self.lapses_before
    }
}

impl Drop for Capture {
    fn drop(&mut self) {
        if let Err(error) = self.tap.set(&mut self.tap.lock(), |switch| switch.capture = 0) {
            tracing::warn!("{error}");
        }
        self.tap.native.take_arrivals();
    }
}

impl Packet {
    fn new(role: Role, arrival: sys::arrival, bytes: Vec<u8>) -> Self {
        let sys::outcome { action, reason, from, to, scmp_type, scmp_code } = arrival.outcome;
        let is_router = role == Role::Router;
        Self {
            time: Duration::from_nanos(arrival.time),
            device: Some(arrival.device).filter(|&device| device != 0),
            len: arrival.len,
            bytes,
            role: if !is_router && u32::from(from) == sys::GUARD_SIGNER { Role::Signer } else { role },
            fate: Fate::of(role, action.into(), reason),
            reason: role.reason_name(reason),
            from: Some(Slot(from)).filter(|&slot| is_router && slot != Slot::NONE),
            to: role.has_routed(reason).then_some(Slot(to)),
            scmp: (scmp_type != 0 && u32::from(action) == sys::ACTION_AGENT).then_some((scmp_type, scmp_code)),
        }
    }
}
