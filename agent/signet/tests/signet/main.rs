//! The witness, the notifier and the recipient, against a ledger in this process.

mod recipient;
mod witness;

mod merkle;
mod notifier;
