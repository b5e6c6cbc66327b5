//! Counts by outcome.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use fulmar_keys::drkey::KeyUnavailable;

#[derive(Default)]
pub struct Counters(Mutex<BTreeMap<&'static str, u64>>);

impl Counters {
    pub fn add(&self, outcome: &'static str) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner).entry(outcome).or_default() += 1;
    }

    pub fn read(&self) -> BTreeMap<&'static str, u64> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

/// The outcome under which a missing level-1 key is counted.
pub const fn unavailable(cause: &KeyUnavailable) -> &'static str {
    match cause {
        KeyUnavailable::UnknownAs(_) => "unknown_as",
        KeyUnavailable::Refused(_) => "peer_refused",
        KeyUnavailable::Pending | KeyUnavailable::Unreachable(_) => "peer_unreachable",
    }
}
