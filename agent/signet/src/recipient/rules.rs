//! When a notification is late or missing, and when that is worth a bond. Times are Unix ms.

use std::ops::RangeInclusive;

use super::Config;

/// What a subscription promises about each event.
#[derive(Clone, Copy, Debug)]
pub struct Promise {
    sla: u64,
    window: u64,
    grace: u64,
}

impl Promise {
    /// The grace is cut to leave at least half of the time in which a challenge is allowed.
    pub fn new(sla: u64, window: u64, config: &Config) -> Self {
        Self { sla, window, grace: (config.grace.as_millis() as u64).min(window.saturating_sub(sla) / 2) }
    }

    /// When the notification of an event is expected. It is late or missing after that.
    pub const fn expected(self, published: u64) -> RangeInclusive<u64> {
        published..=published.saturating_add(self.sla + self.grace)
    }

    /// Whether the contract takes a challenge at the chain's time `now`. `None` means that it will later.
    pub const fn allows_challenge(self, published: u64, now: u64) -> Option<bool> {
        let age = now.saturating_sub(published);
        if age <= self.sla { None } else { Some(age <= self.window) }
    }
}

/// Whether a breach is to be challenged. An honest notifier wins the bond for whatever it sent to a deaf recipient.
pub const fn is_worth_a_bond(config: &Config, watched: bool) -> bool {
    config.challenge && (watched || config.challenge_unwatched)
}
