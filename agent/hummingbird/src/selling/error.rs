//! Why the issuer cannot go on with something.

use std::path::PathBuf;

use fulmar_chain::Address;
use fulmar_chain::hummingbird::Link;
use fulmar_chain::hummingbird::registration::RegistrationError;
use fulmar_keys::KeyError;
use fulmar_keys::file::FileError;
use fulmar_wire::{IsdAs, UnixTime};

use crate::GrantError;

/// A step of selling failed. It can be tried again.
#[derive(Debug, thiserror::Error)]
pub enum SellError {
    /// The configuration cannot be used.
    #[error("{0}")]
    Config(String),
    /// Another issuer uses the store.
    #[error("{}: another issuer of this AS is running; keep [issuer] on one of its routers only", .0.display())]
    Running(PathBuf),
    /// Another account speaks for the AS.
    #[error(
        "{isd_as} is registered to the account {owner}; to take over, stop that issuer, bring its store here, \
         and run `fulmar issuer register`"
    )]
    Superseded {
        /// The AS.
        isd_as: IsdAs,
        /// The account.
        owner: Address,
    },
    /// The store is not the one that the listings were made from.
    #[error(
        "{link} is on sale until {until}, and the store does not know of it, so nothing more is issued; \
         bring back the store, or wait until then"
    )]
    NotOnRecord {
        /// A listing's link.
        link: Link,
        /// Its end.
        until: UnixTime,
    },
    /// The AS could not be registered.
    #[error(transparent)]
    Registration(#[from] RegistrationError),
    /// The chain could not be reached, or refused.
    #[error(transparent)]
    Chain(#[from] fulmar_chain::Error),
    /// The book refused.
    #[error(transparent)]
    Book(#[from] GrantError),
    /// The master keys could not be read.
    #[error(transparent)]
    Key(#[from] KeyError),
    /// A file could not be read or written.
    #[error(transparent)]
    File(#[from] FileError),
}
