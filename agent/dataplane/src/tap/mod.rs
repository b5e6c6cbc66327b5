//! Shows the agent the packets that tcpdump cannot see: a [`Capture`] of whole frames with their verdicts, and a
//! [`Sampling`] of the reservations' packets. XDP and the native pipeline feed both.

mod capture;
mod filter;
mod kernel;
mod native;
mod sampling;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use bytemuck::Zeroable;

pub use capture::{Capture, Packet};
pub use filter::{Fate, Filter, Role};
pub(crate) use kernel::Kernel;
pub use sampling::{Reservation, Sampling, Usage};

use self::native::Native;
use self::sampling::Sampler;
use crate::clock;
use crate::sys;
use crate::xdp::XdpError;

/// How long XDP keeps the tap on without hearing from the agent.
const LEASE: Duration = Duration::from_secs(5);

/// Why a tap cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum TapError {
    /// It has one queue of frames.
    #[error("another capture is running, and there can be one at a time; end it first")]
    Capturing,
    /// A map could not be read or written.
    #[error(transparent)]
    Kernel(#[from] XdpError),
}

/// The tap of one router, or of one guard and signer.
pub struct Tap {
    role: Role,
    pub(crate) native: Native,
    state: Mutex<State>,
}

struct State {
    switch: sys::tap_switch,
    kernel: Option<Kernel>,
    /// The number of the latest capture.
    captures: u32,
    /// How often XDP may have switched itself off while the agent was held up.
    lapses: u64,
    sampler: Sampler,
}

impl Tap {
    pub(crate) fn new(role: Role, kernel: Option<Kernel>) -> Arc<Self> {
        let state = State { switch: Zeroable::zeroed(), kernel, captures: 0, lapses: 0, sampler: Sampler::default() };
        Arc::new(Self { role, native: Native::default(), state: Mutex::new(state) })
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Changes the switch for both builds, and renews the lease.
    fn set(&self, state: &mut State, change: impl FnOnce(&mut sys::tap_switch)) -> Result<(), XdpError> {
        let (now, before) = (clock::monotonic(), state.switch);
        if state.kernel.is_some() && before.capture != 0 && now > Duration::from_nanos(before.until) {
            state.lapses += 1;
        }
        change(&mut state.switch);
        state.switch.until = (now + LEASE).as_nanos() as u64;
        self.native.set(state.switch);
        let Some(kernel) = &mut state.kernel else { return Ok(()) };
        // The kernel's copy is not atomic, so the filter and the lease go before what turns the tap on.
        kernel.set(sys::tap_switch { capture: before.capture, sample_period: before.sample_period, ..state.switch })?;
        kernel.set(state.switch)
    }

    /// How many records have ever found one of the queues full.
    fn missed(&self, state: &State, queue: sys::tap_queue) -> Result<u64, XdpError> {
        Ok(self.native.missed(queue) + state.kernel.as_ref().map_or(Ok(0), |kernel| kernel.missed(queue))?)
    }
}
