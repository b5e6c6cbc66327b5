//! Knowing who sent a packet, from the first one on: SCION's packet authenticator option under DRKeys.
//!
//! A [`Session`] holds the keys between two hosts. [`Flow::authenticated`](crate::Flow::authenticated) signs with it,
//! [`Session::verify`] checks what arrives, and a [`ReplayWindow`] lets each packet through once. [`Scmp`] does the
//! same between a host and routers. None of them waits for a key.

mod replay;
mod scmp;
mod session;

use fulmar_wire::drkey::Epoch;
use fulmar_wire::spao::{Spao, Spi};
use fulmar_wire::{Packet, UnixTime};

pub use replay::ReplayWindow;
pub use scmp::Scmp;
pub use session::Session;

/// Why a packet is not taken as its sender's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Rejection {
    /// It has no authenticator.
    #[error("the packet has no authenticator")]
    Unsigned,
    /// Its time is too far from ours.
    #[error("the packet's time is more than {} s from this host's; check both clocks", Spao::WINDOW.as_secs())]
    Stale,
    /// The key source has no key for it, or not yet.
    #[error("there is no key with which to verify the packet")]
    NoKey,
    /// Its tag is wrong, or is made for other hosts or another purpose.
    #[error("the packet's tag is wrong")]
    Forged,
    /// It has been seen before, or is too old to tell.
    #[error("the packet has been received before")]
    Replayed,
}

/// The packet's option and its key's epoch, if it is fresh and names a key of the kind `spi`.
fn fresh_option(packet: &Packet<'_>, spi: Spi, now: UnixTime) -> Result<(Spao, Epoch), Rejection> {
    let option = Spao::find(packet).ok_or(Rejection::Unsigned)?;
    if option.spi != spi {
        return Err(Rejection::Forged);
    }
    Ok((option, option.epoch(now).ok_or(Rejection::Stale)?))
}

/// Each epoch whose key a packet may need now or within the next minutes.
fn epochs_in_use(now: UnixTime) -> impl Iterator<Item = Epoch> {
    let (first, last) = (Epoch::at(now - Spao::WINDOW), Epoch::at(now + 4 * Spao::WINDOW));
    std::iter::once(first).chain((last != first).then_some(last))
}
