//! Where DRKeys come from: the trait that every role asks, and the source that derives them from a master key.

mod id;
mod local;
mod number;

use std::fmt;
use std::pin::Pin;

use fulmar_wire::IsdAs;
pub use fulmar_wire::drkey::{Epoch, Protocol};
pub use id::{Key, KeyId, KeyKind};
pub use local::Master;
pub use number::{AsName, AsNameError};
use serde::{Deserialize, Serialize};

/// A key that is on its way.
pub type Fetch<'a> = Pin<Box<dyn Future<Output = Result<Key, KeyUnavailable>> + Send + 'a>>;

/// Gives the DRKeys that this host may have.
pub trait KeySource: fmt::Debug + Send + Sync {
    /// The AS that this host is in.
    fn local_as(&self) -> IsdAs;

    /// The key, if it can be had without waiting. Otherwise it starts to fetch it, and says so or why the last try
    /// failed. A key that is asked for is fetched for the next epoch before that begins.
    fn get(&self, id: &KeyId) -> Result<Key, KeyUnavailable>;

    /// The key, after waiting for it if need be. It never says [`KeyUnavailable::Pending`].
    fn fetch<'a>(&'a self, id: &KeyId) -> Fetch<'a> {
        Box::pin(std::future::ready(self.get(id)))
    }

    /// How the source is doing.
    fn status(&self) -> SourceStatus;
}

/// Why there is no key.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum KeyUnavailable {
    /// It is being fetched.
    #[error("the key is being fetched")]
    Pending,
    /// The source has no keys of this AS, which probably takes no part.
    #[error("no keys are known for AS {0}")]
    UnknownAs(IsdAs),
    /// This host may not have the key.
    #[error("the key was refused: {0}")]
    Refused(String),
    /// No server gave an answer.
    #[error("no key server answered: {0}")]
    Unreachable(String),
}

/// What a [`KeySource`] says about itself.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SourceStatus {
    /// Whether the local AS's keys derive from its master key.
    pub master: bool,
    /// The servers that it asks.
    pub servers: Vec<ServerStatus>,
    /// How many fetched keys it holds.
    pub cached: usize,
    /// How many fetches gave a key.
    pub fetched: u64,
    /// How many did not.
    pub failed: u64,
}

/// One of the servers of a [`KeySource`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ServerStatus {
    /// Where it listens.
    pub address: String,
    /// Why it did not answer when it was last asked.
    pub problem: Option<String>,
}
