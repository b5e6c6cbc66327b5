//! What the daemon tells systemd. Without `NOTIFY_SOCKET` nothing is sent.

use sd_notify::NotifyState;

/// Every role has started, or has finished a reload.
pub fn ready() {
    tell(&[NotifyState::Ready]);
}

/// A reload begins. The time lets systemd match this to the signal that it sent.
pub fn reloading() {
    let now = NotifyState::monotonic_usec_now().ok();
    tell(&[NotifyState::Reloading].into_iter().chain(now).collect::<Vec<_>>());
}

pub fn stopping() {
    tell(&[NotifyState::Stopping]);
}

/// Has systemd replace an agent whose main loop has stopped turning, if the unit sets `WatchdogSec`.
pub struct Watchdog {
    is_on: bool,
}

impl Watchdog {
    pub fn from_environment() -> Self {
        Self { is_on: sd_notify::watchdog_enabled().is_some() }
    }

    pub fn pet(&self) {
        if self.is_on {
            tell(&[NotifyState::Watchdog]);
        }
    }
}

fn tell(states: &[NotifyState]) {
    if let Err(error) = sd_notify::notify(states) {
        tracing::warn!("cannot reach the service manager at NOTIFY_SOCKET: {error}");
    }
}
