//! Congestion control for a link whose rate is known: loss there says nothing about congestion.

use std::any::Any;
use std::sync::Arc;
use std::time::{Duration, Instant};

use fulmar_wire::Bandwidth;
use quinn::congestion::{Controller, ControllerFactory};

const LEAST_WINDOW: u64 = 8 * 1200;
/// What an ack may be held back for, at both ends' timers.
const ACK_DELAY: Duration = Duration::from_millis(2);

/// A window of the rate times the least round trip. The link's own queue then holds the sender to the rate.
#[derive(Clone)]
pub struct Fixed {
    rate: Bandwidth,
    round_trip: Option<Duration>,
}

impl Fixed {
    pub const fn new(rate: Bandwidth) -> Self {
        Self { rate, round_trip: None }
    }
}

impl Controller for Fixed {
    fn on_ack(&mut self, _: Instant, _: Instant, _: u64, _: bool, rtt: &quinn_proto::RttEstimator) {
        self.round_trip = Some(rtt.min());
    }

    fn on_congestion_event(&mut self, _: Instant, _: Instant, _: bool, _: u64) {}

    fn on_mtu_update(&mut self, _: u16) {}

    fn window(&self) -> u64 {
        let bytes = |time: Duration| (self.rate.bps() as f64 / 8.0 * (time + ACK_DELAY).as_secs_f64()) as u64;
        self.round_trip.map_or(0, bytes).max(LEAST_WINDOW)
    }

    fn clone_box(&self) -> Box<dyn Controller> {
        Box::new(self.clone())
    }

    fn initial_window(&self) -> u64 {
        LEAST_WINDOW
    }

    fn into_any(self: Box<Self>) -> Box<dyn Any> {
        self
    }
}

impl ControllerFactory for Fixed {
    fn build(self: Arc<Self>, _: Instant, _: u16) -> Box<dyn Controller> {
        self.clone_box()
    }
}
