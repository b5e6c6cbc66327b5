//! What becomes of a message.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

macro_rules! reasons {
    ($($variant:ident $name:literal $doc:literal)+) => {
        /// What a proxy did with a message.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Reason {
            $(#[doc = $doc] $variant,)+
        }

        impl Reason {
            /// The name of each, in the status and the metrics.
            pub const NAMES: &[&str] = &[$($name),+];
        }
    };
}

reasons! {
    SignedQuery "signed_query" "A query went on, signed or verified."
    PlainQuery "plain_query" "A query went on without the option."
    SignedAnswer "signed_answer" "An answer went on, signed or verified."
    PlainAnswer "plain_answer" "An answer went on without the option."
    Waiting "waiting" "A query was held while its key was fetched."
    Failed "failed" "A query got SERVFAIL for want of a key."
    NoKey "no_key" "The secret value is missing."
    Unsigned "unsigned" "The option is required."
    BadTag "bad_tag" "The tag is wrong."
    Stale "stale" "The time is too far off."
    Replay "replay" "The query has been seen."
    AsRate "as_rate" "Its AS is over its rate."
    Malformed "malformed" "It is not a DNS message of the expected kind and size."
    Unexpected "unexpected" "No query awaits this answer."
    Busy "busy" "A table is full."
    SendFailed "send_failed" "The kernel would not send it."
    Stream "stream" "A TCP connection was relayed."
    StreamRefused "stream_refused" "A TCP connection was over the limit, or the server did not take it."
}

/// One thread's counts.
#[derive(Default)]
#[repr(align(64))]
pub(super) struct Counters([AtomicU64; Reason::NAMES.len()]);

impl Counters {
    pub fn add(&self, reason: Reason, count: usize) {
        self.0[reason as usize].fetch_add(count as u64, Relaxed);
    }

    pub fn sum<'a>(all: impl Iterator<Item = &'a Self> + Clone) -> BTreeMap<&'static str, u64> {
        let total = |index: usize| all.clone().map(|counters| counters.0[index].load(Relaxed)).sum();
        Reason::NAMES.iter().enumerate().map(|(index, &name)| (name, total(index))).collect()
    }
}
