//! A rate limit on the wall clock.

use std::time::Duration;

use fulmar_wire::UnixTime;

/// No backlog is so long, so a meter that is further ahead has seen the clock set back.
const HORIZON: Duration = Duration::from_secs(5);

/// The time at which all that it let through will have been paid for.
#[derive(Clone, Copy, Debug, Default)]
pub struct Meter(UnixTime);

impl Meter {
    pub fn backlog(self, now: UnixTime) -> Duration {
        Some(self.0.since(now)).filter(|&backlog| backlog <= HORIZON).unwrap_or_default()
    }

    pub fn charge(&mut self, cost: Duration, now: UnixTime) {
        self.0 = now + (self.backlog(now) + cost).min(HORIZON);
    }
}
