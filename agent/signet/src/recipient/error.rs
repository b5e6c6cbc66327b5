//! What can stand in a recipient's way.

use std::io;
use std::path::PathBuf;

use fulmar_chain::Address;
use fulmar_wire::ScionSocketAddr;

/// Why a recipient could not do something.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages explain the variants and their fields")]
pub enum Error {
    #[error("{0}")]
    Config(&'static str),
    #[error(transparent)]
    Chain(fulmar_chain::Error),
    #[error("the contract refuses: {0}")]
    Refused(fulmar_chain::signet::Code),
    #[error("{0}")]
    Order(String),
    #[error("subscription {subscription} belongs to account {recipient}; see chain.address")]
    NotOurs { subscription: Address, recipient: Address },
    #[error("cannot listen on {address}: {cause}; check recipient.address")]
    Listen { address: ScionSocketAddr, cause: io::Error },
    #[error("cannot run recipient.command {program:?}: {cause}")]
    Command { program: String, cause: io::Error },
    #[error("cannot write {}: {cause}", path.display())]
    Write { path: PathBuf, cause: io::Error },
    #[error("cannot use {}: {cause}", path.display())]
    Store { path: PathBuf, cause: rusqlite::Error },
    #[error("{} has version {found}, which only a newer Fulmar reads", path.display())]
    Version { path: PathBuf, found: u32 },
}

impl From<fulmar_chain::Error> for Error {
    fn from(error: fulmar_chain::Error) -> Self {
        Self::Chain(error)
    }
}
