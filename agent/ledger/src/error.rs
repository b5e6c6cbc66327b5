//! What stops the ledger, and what makes it refuse a transaction.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;

use sui_sdk_types::{Address, Digest};

use crate::gas;

/// Why the ledger did not do what it was asked.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum Error {
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("another process has {} open; stop it, or choose another store", .0.display())]
    InUse(PathBuf),
    #[error("{} is not a ledger's store; it is unchanged, so choose another file", .0.display())]
    NotAStore(PathBuf),
    #[error("{} has version {version} of the ledger's format; open it with a newer fulmar", path.display())]
    Newer { path: PathBuf, version: u32 },
    #[error("cannot open the store {}: {cause}", path.display())]
    Open { path: PathBuf, cause: rusqlite::Error },
    #[error("the store's admin is {0} and cannot change; name that address or none, or choose another store")]
    OtherAdmin(Address),
    #[error("the ledger's store failed: {0}")]
    Store(String),
    #[error("the package {0} cannot be initialised: {1}")]
    Init(Address, String),
    #[error("cannot listen on {address}: {cause}")]
    Listen { address: SocketAddr, cause: io::Error },
    #[error("the TLS certificate and key are not a PEM chain and its private key")]
    Tls(#[source] tonic::transport::Error),
    #[error("cannot start the ledger: {0}")]
    Start(io::Error),
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        Self::Store(error.to_string())
    }
}

impl From<bcs::Error> for Error {
    fn from(error: bcs::Error) -> Self {
        Self::Store(format!("a record is damaged: {error}"))
    }
}

/// Why a transaction was not run. It is not recorded, and costs nothing.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum Refusal {
    #[error("invalid user signature: {0}")]
    Signature(String),
    #[error("the local ledger does not support {0}")]
    Unsupported(&'static str),
    #[error("size limit exceeded: {what} is at most {limit}")]
    Limit { what: &'static str, limit: usize },
    #[error("a command has an empty list of arguments")]
    EmptyCommand,
    #[error("the transaction has expired, or is not valid yet: this is epoch {0}")]
    Expired(u64),
    #[error("the transaction is for another chain than {0}")]
    OtherChain(Digest),
    #[error("could not find the referenced object {0}")]
    NoObject(Address),
    #[error("could not find the package {0}")]
    NoPackage(Address),
    #[error("object {0} is among the inputs twice")]
    Duplicate(Address),
    // Clients know a stale reference by these words.
    #[error("object {id} version {given:#x} is not available for consumption, current version: {current:#x}")]
    Version { id: Address, given: u64, current: u64 },
    #[error("invalid object digest for object {0}")]
    ObjectDigest(Address),
    #[error("object {id} is not owned by {signer}")]
    NotOwner { id: Address, signer: Address },
    #[error("object {0} is a package, a shared object or a dynamic field, and is given as an owned one")]
    NotOwned(Address),
    #[error("object {0} is not shared, or not since the version given")]
    NotShared(Address),
    #[error("the clock can only be given as immutable")]
    MutableClock,
    #[error("the transaction has no gas coin")]
    NoGas,
    #[error("object {0} cannot pay for gas: it is not an owned SUI coin")]
    NotGas(Address),
    #[error("gas price {0} is under the reference gas price, {price}", price = gas::PRICE)]
    GasPrice(u64),
    #[error("gas budget {budget} is not between {least} and {most}", most = gas::MAX_BUDGET)]
    GasBudget { budget: u64, least: u64 },
    #[error("balance of gas object {balance} is lower than the needed amount: {budget}")]
    GasBalance { balance: u64, budget: u64 },
}
