//! What became of the packets, and why.

use std::ffi::CStr;
use std::fmt;

use bytemuck::Zeroable;

use super::Service;
use crate::sys;

/// Why a packet ended as it did. It displays as its public name, such as `bad_tag`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Reason(pub(super) u8);

impl Reason {
    /// Its trailer held, and is gone.
    pub const VERIFIED: Self = Self(sys::GUARD_VERIFIED as u8);

    /// Every reason.
    pub fn all() -> impl Iterator<Item = Self> {
        (1..sys::GUARD_REASON_COUNT as u8).map(Self)
    }

    /// The reason with a public name.
    pub fn named(name: &str) -> Option<Self> {
        Self::all().find(|reason| reason.name() == name)
    }

    /// Its public name.
    pub fn name(self) -> &'static str {
        // SAFETY: the function takes any number, and returns null or a static C string.
        let name = unsafe { sys::fulmar_guard_reason_name(self.0.into()).as_ref().map(|name| CStr::from_ptr(name)) };
        name.and_then(|name| name.to_str().ok()).unwrap_or("unknown")
    }

    /// Whether it keeps the packet from its receiver, unless the service only reports.
    pub fn refuses(self) -> bool {
        // SAFETY: the function takes any number.
        unsafe { sys::fulmar_guard_reason_refuses(self.0.into()) }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl fmt::Debug for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// The packets of one service, or of the signer.
#[derive(Clone, Copy)]
pub struct Counters(pub(super) sys::guard_counters);

impl Default for Counters {
    fn default() -> Self {
        Self(Zeroable::zeroed())
    }
}

impl Counters {
    /// Those that ended for a reason.
    pub fn get(&self, reason: Reason) -> u64 {
        self.0.reasons[usize::from(reason.0)]
    }

    /// Every reason with its count.
    pub fn reasons(&self) -> impl Iterator<Item = (Reason, u64)> {
        Reason::all().map(|reason| (reason, self.get(reason)))
    }

    /// Those whose key had to be derived.
    pub fn key_misses(&self) -> u64 {
        self.0.key_misses
    }

    /// The first fragments among those that arrived. They count as unsigned too.
    pub fn fragments(&self) -> u64 {
        self.0.fragments
    }

    /// Adds another's counts.
    pub fn add(&mut self, other: &Self) {
        let sums: &mut [u64] = bytemuck::cast_slice_mut(std::slice::from_mut(&mut self.0));
        let words: &[u64] = bytemuck::cast_slice(std::slice::from_ref(&other.0));
        sums.iter_mut().zip(words).for_each(|(sum, word)| *sum += word);
    }
}

/// All counters.
pub struct Report {
    /// Of each service, in the order of the settings.
    pub services: Vec<(Service, Counters)>,
    /// Of the signer.
    pub signer: Counters,
    /// Of what was sent on behalf of neither.
    pub other: Counters,
}
