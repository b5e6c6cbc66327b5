//! What can go wrong between a program and the chain.

use std::path::PathBuf;

use fulmar_keys::file::FileError;
use sui_sdk_types::{Address, Digest};

use crate::{Abort, Failure, Mist};

/// A read or a transaction did not succeed. Except for [`Error::InDoubt`], nothing has changed on the chain but that
/// a failed transaction's gas was paid.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The transaction failed, in simulation or for good.
    #[error(transparent)]
    Failed(#[from] Failure),
    /// A transaction was sent and may yet execute. It stays in the journal, and must not be built anew.
    #[error(
        "the fate of transaction {digest} is not known yet: {reason}; it is kept in {}, \
         and is settled before this account sends anything else",
        file.display()
    )]
    InDoubt {
        /// The transaction.
        digest: Digest,
        /// What stands in the way.
        reason: String,
        /// Where it is kept.
        file: PathBuf,
    },
    /// The account cannot pay.
    #[error(
        "account {address} has {} to spend, and this needs at least {} with its gas; see `fulmar account fund`",
        Mist(*has), Mist(*needs)
    )]
    Funds {
        /// The account.
        address: Address,
        /// What its coins are worth.
        has: u64,
        /// The least that could be enough.
        needs: u64,
    },
    /// The transaction costs more gas than the configuration allows.
    #[error("the transaction needs more than {0} of gas; raise chain.max_gas")]
    GasLimit(Mist),
    /// The transaction exceeds one of Sui's limits.
    #[error("the transaction has {found} {what}, and Sui allows {limit}; do less at once")]
    TooLarge {
        /// What was counted.
        what: &'static str,
        /// How many there are.
        found: usize,
        /// How many there may be.
        limit: usize,
    },
    /// The node could not be reached, or answered with an error.
    #[error("cannot {action} at {url}: {reason}")]
    Rpc {
        /// What was asked.
        action: &'static str,
        /// The node.
        url: String,
        /// gRPC's name for the error.
        code: tonic::Code,
        /// What happened.
        reason: String,
    },
    /// No object has this id.
    #[error("there is no object {0} on this chain; it was used up, or [chain] names the ids of another network")]
    NoObject(Address),
    /// An id is not that of an object of the expected type.
    #[error("there is no {kind} with the id {id} on this chain; check the id, and the packages in [chain]")]
    NoSuch {
        /// The struct's name.
        kind: &'static str,
        /// The id.
        id: Address,
    },
    /// A transaction names an object that its sender cannot use.
    #[error("object {id} does not belong to account {sender}")]
    NotOwned {
        /// The object.
        id: Address,
        /// The account.
        sender: Address,
    },
    /// The node's answer is not what was expected.
    #[error("the node's answer makes no sense: {0}; check the URL and the ids in [chain]")]
    Malformed(String),
    /// Another sender has held the account for too long.
    #[error("another process is sending for this account and holds {}; try again", .0.display())]
    Busy(PathBuf),
    /// A setting cannot be used.
    #[error("{0}")]
    Config(String),
    /// The faucet gave nothing.
    #[error("{0}")]
    Faucet(String),
    /// The keystore, the journal or the CA file.
    #[error(transparent)]
    File(#[from] FileError),
}

impl Error {
    /// The Move abort behind this error, if there is one.
    pub fn abort(&self) -> Option<&Abort> {
        match self {
            Self::Failed(failure) => failure.abort(),
            _ => None,
        }
    }

    /// Whether a transaction may have executed, or may yet.
    pub fn is_in_doubt(&self) -> bool {
        matches!(self, Self::InDoubt { .. })
    }

    pub(crate) fn malformed(cause: impl ToString) -> Self {
        Self::Malformed(cause.to_string())
    }
}
