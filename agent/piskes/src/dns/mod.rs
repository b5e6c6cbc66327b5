//! PISKES for DNS: an EDNS(0) option, added and removed by a proxy at each end.

mod batch;
mod config;
mod gate;
mod keys;
mod message;
mod option;
mod pending;
mod proxies;
mod reason;
mod signer;
mod sockets;
mod stream;
mod verifier;
mod worker;

use std::io;
use std::net::SocketAddr;

pub use batch::Datagram;
pub use config::{Config, Sign, Unsigned, Verify};
use fulmar_keys::drkey::{Epoch, KeyId};
use fulmar_wire::UnixTime;
pub use gate::{Gate, Rates};
use message::Layout;
pub use proxies::{Proxies, Status};
pub use reason::Reason;
pub use signer::Signer;
pub use verifier::Verifier;

/// The largest UDP message that is carried, without the option.
pub const MAX_MESSAGE_LEN: usize = 4096;

/// Why the proxies cannot start.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say what each is")]
pub enum DnsError {
    #[error("{key}: {rule}")]
    Config { key: String, rule: &'static str },
    #[error("cannot {action} {address}: {cause}")]
    Socket { action: &'static str, address: SocketAddr, cause: io::Error },
}

/// What a proxy does to messages. With `Ok`, the datagram has been rewritten and addressed to go on.
pub trait End: Send {
    /// The key that it needs in an epoch.
    fn key_id(&self, epoch: Epoch) -> KeyId;

    /// After [`Reason::Waiting`] the query is unchanged, to be offered again. After [`Reason::Failed`] it is the reply.
    fn query(&mut self, datagram: &mut Datagram, now: UnixTime, may_wait: bool) -> Result<Reason, Reason>;

    /// Takes what came from the server's side.
    fn answer(&mut self, datagram: &mut Datagram, now: UnixTime) -> Result<Reason, Reason>;
}

fn millis(time: UnixTime) -> u64 {
    time.as_nanos() / 1_000_000
}

fn query_layout(message: &[u8]) -> Result<Layout, Reason> {
    Layout::of(message)
        .filter(|layout| !layout.is_response && message.len() <= MAX_MESSAGE_LEN)
        .ok_or(Reason::Malformed)
}
