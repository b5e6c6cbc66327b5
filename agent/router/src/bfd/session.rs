//! One BFD session (RFC 5880), with no socket and no clock. Times are monotonic.

use std::num::NonZeroU32;
use std::time::Duration;

use serde::Serialize;

use super::message::{Message, State};
use crate::topology::BfdOptions;

/// The least interval while a session is down.
const SLOW: Duration = Duration::from_secs(1);

/// A session's timing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Timing {
    /// How many of our intervals without a packet take the link down at the neighbour.
    pub detect_mult: u8,
    /// How often we would like to send.
    pub desired_min_tx_interval: Duration,
    /// How often the neighbour may send.
    pub required_min_rx_interval: Duration,
}

impl Timing {
    /// Upstream's defaults.
    pub const DEFAULT: Self = Self {
        detect_mult: 3,
        desired_min_tx_interval: Duration::from_millis(200),
        required_min_rx_interval: Duration::from_millis(200),
    };

    /// The timing of an interface's session. `None` if BFD is disabled.
    pub fn from_options(interface: BfdOptions, router: BfdOptions) -> Option<Self> {
        let disabled = interface.disable.or(router.disable).unwrap_or(false);
        (!disabled).then(|| Self::inherited(interface, router))
    }

    /// Each value from an interface's own options, or else the router's, or else the default.
    pub fn inherited(interface: BfdOptions, router: BfdOptions) -> Self {
        fn first_set<T: Default + PartialEq>(interface: T, router: T, default: T) -> T {
            [interface, router].into_iter().find(|value| *value != T::default()).unwrap_or(default)
        }
        macro_rules! inherited {
            ($($field:ident),+) => { Self { $($field: first_set(interface.$field, router.$field, Self::DEFAULT.$field)),+ } };
        }
        inherited!(detect_mult, desired_min_tx_interval, required_min_rx_interval)
    }
}

#[derive(Clone, Debug)]
pub struct Session {
    timing: Timing,
    state: State,
    discriminator: NonZeroU32,
    remote_discriminator: u32,
    remote_min_rx: Duration,
    /// The receive interval that we asked for before, and until when the neighbour may still keep to it.
    former_min_rx: (Duration, Duration),
    send_at: Duration,
    expires_at: Option<Duration>,
}

impl Session {
    pub fn new(timing: Timing, discriminator: NonZeroU32, now: Duration) -> Self {
        Self {
            timing,
            state: State::Down,
            discriminator,
            remote_discriminator: 0,
            remote_min_rx: Duration::ZERO,
            former_min_rx: Default::default(),
            send_at: now,
            expires_at: None,
        }
    }

    /// Carries on from the last Up message of a predecessor. If the neighbour has given up meanwhile, it says so or
    /// stays silent, and either takes the session down.
    pub fn resume(timing: Timing, last: &Message, now: Duration) -> Option<Self> {
        let former = Timing { required_min_rx_interval: last.required_min_rx, ..timing };
        let mut session = Self::new(former, last.my_discriminator.try_into().ok()?, now);
        (session.state, session.remote_discriminator) = (State::Up, last.your_discriminator);
        // How often the neighbour sends is not known until it does.
        session.expires_at = Some(now + last.required_min_rx.max(SLOW) * u32::from(timing.detect_mult));
        session.set_timing(timing, now);
        Some(session)
    }

    pub fn state(&self) -> State {
        self.state
    }

    pub fn timing(&self) -> Timing {
        self.timing
    }

    /// SCION routers discard the Poll sequence that would announce this, so the next message simply says it.
    pub fn set_timing(&mut self, timing: Timing, now: Duration) {
        if timing != self.timing {
            let former = self.timing.required_min_rx_interval;
            self.former_min_rx = (former, now + former * u32::from(self.timing.detect_mult));
            (self.timing, self.send_at) = (timing, now);
        }
    }

    /// The link says which session a message is for. Its `your_discriminator` cannot: upstream's router keeps
    /// quoting the first one that it heard.
    pub fn receive(&mut self, message: &Message, now: Duration) {
        (self.remote_discriminator, self.remote_min_rx) = (message.my_discriminator, message.required_min_rx);
        let (former, until) = self.former_min_rx;
        let floor = if now < until { former } else { Duration::ZERO };
        let interval = self.timing.required_min_rx_interval.max(message.desired_min_tx).max(floor);
        self.expires_at = Some(now + interval * u32::from(message.detect_mult));
        self.send_at = self.send_at.min(now + self.interval());
        let next = match (self.state, message.state) {
            (_, None) | (State::Up, Some(State::Down)) | (State::Down, Some(State::Up)) => State::Down,
            (_, Some(State::Down)) => State::Init,
            (_, Some(State::Init | State::Up)) => State::Up,
        };
        self.enter(next, now);
    }

    /// Takes the session down if nothing has been heard for the detection time before `heard_until`.
    pub fn expire(&mut self, heard_until: Duration) {
        if self.expires_at.take_if(|expiry| *expiry <= heard_until).is_some() {
            self.remote_discriminator = 0;
            self.enter(State::Down, heard_until);
        }
    }

    fn enter(&mut self, state: State, now: Duration) {
        if state != self.state {
            (self.state, self.send_at) = (state, now);
        }
    }

    fn desired_min_tx(&self) -> Duration {
        let floor = if self.state == State::Down { SLOW } else { Duration::ZERO };
        self.timing.desired_min_tx_interval.max(floor)
    }

    /// The longest time between two of our messages.
    pub fn interval(&self) -> Duration {
        self.desired_min_tx().max(self.remote_min_rx)
    }

    /// The message that is due, if one is. `jitter`, from 0 to 1, keeps sessions from falling into step.
    pub fn poll_transmit(&mut self, now: Duration, jitter: f64) -> Option<Message> {
        if now < self.send_at {
            return None;
        }
        let most = if self.timing.detect_mult == 1 { 0.9 } else { 1.0 };
        self.send_at = now + self.interval().mul_f64(0.75 + (most - 0.75) * jitter);
        Some(Message {
            state: Some(self.state),
            detect_mult: self.timing.detect_mult,
            my_discriminator: self.discriminator.get(),
            your_discriminator: self.remote_discriminator,
            desired_min_tx: self.desired_min_tx(),
            required_min_rx: self.timing.required_min_rx_interval,
        })
    }

    /// When [`Session::expire`] or [`Session::poll_transmit`] next has something to do.
    pub fn deadline(&self) -> Duration {
        self.expires_at.map_or(self.send_at, |expiry| expiry.min(self.send_at))
    }
}
