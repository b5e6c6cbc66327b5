//! Signet's formats: the hop-by-hop option, what its tags cover, receipts and a witness's key chains.
//!
//! A notifier puts a [`Slot`] for each witness into a [`Notification`], and tags it as a request. The witness checks
//! nothing on the way: it overwrites the slot with a stamp under its [`StampKey`], and later answers a genuine request
//! with a [`Receipt`]. Once the [`ChainKey`] is disclosed, anybody can check the stamp. Times are Unix milliseconds.

mod chain;
mod message;
mod option;
mod receipt;

pub use chain::{ChainKey, KeyChain, KeyId, Midstates, Schedule, StampKey};
pub use message::Message;
pub use option::{Notification, Slot, State};
pub use receipt::Receipt;

/// A request's or a stamp's tag.
pub type Tag = [u8; 16];

/// The most slots in one option.
pub const MAX_SLOTS: usize = 4;
/// The most bytes of UDP payload that a witness stamps.
pub const MAX_NOTIFICATION_LEN: usize = 512;
/// The largest SCION packet that a witness stamps.
pub const MAX_PACKET_LEN: usize = 1232;
/// How far from a witness's clock a request's time may be, in milliseconds, for it to get a receipt.
pub const REQUEST_WINDOW_MS: u64 = 2000;

/// The six bytes in which a time is sent.
fn time_bytes(ts: u64) -> [u8; 6] {
    let [_, _, low @ ..] = ts.to_be_bytes();
    low
}
