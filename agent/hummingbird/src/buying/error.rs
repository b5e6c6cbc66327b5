//! Why a buyer's call failed.

use fulmar_chain::Address;
use fulmar_chain::hummingbird::Code;
use fulmar_keys::file::FileError;

use super::Refusal;

/// A buyer's call failed. Unless it [is in doubt](Self::is_in_doubt), nothing but gas was spent.
#[derive(Debug, thiserror::Error)]
pub enum BuyError {
    /// It cannot be bought or redeemed.
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// The listings changed under every attempt.
    #[error("the listings changed under each of {0} attempts, and nothing was bought; try again")]
    Contended(usize),
    /// The account does not hold the asset.
    #[error("this account holds no asset {0}; `fulmar reserve list` shows what it holds")]
    NoAsset(Address),
    /// The account has no such listing.
    #[error("this account has no listing {0}; `fulmar reserve list` shows what it has on sale")]
    NoListing(u64),
    /// The package refused the transaction.
    #[error("the chain refused it: {0}")]
    Aborted(Code),
    /// The chain could not be asked, or refused for a reason of its own.
    #[error(transparent)]
    Chain(#[from] fulmar_chain::Error),
    /// A file could not be used.
    #[error(transparent)]
    File(#[from] FileError),
    /// A transaction is in the account's journal, and its outcome is not in the list of purchases yet.
    #[error("{0}; the transaction is safe in the journal, so mend that and run this again")]
    Unrecorded(Box<dyn std::error::Error + Send + Sync>),
    /// The list of purchases names a transaction that the account's journal does not hold.
    #[error(
        "the purchase {0:?} was sent, and the account's journal does not tell what became of it; use the journal and \
         state folder that it was made with, or buy under another name"
    )]
    Unknown(String),
}

impl BuyError {
    /// A fixed word for programs and metrics.
    pub const fn name(&self) -> &'static str {
        match self {
            Self::Refused(refusal) => refusal.name(),
            Self::Contended(_) => "contended",
            Self::NoAsset(_) => "no_asset",
            Self::NoListing(_) => "no_listing",
            Self::Aborted(_) => "aborted",
            _ if self.is_in_doubt() => "in_doubt",
            Self::Chain(fulmar_chain::Error::Funds { .. }) => "funds",
            Self::Chain(_) => "chain",
            Self::File(_) | Self::Unrecorded(_) | Self::Unknown(_) => "file",
        }
    }

    /// Whether money may have moved. The buyer's next call finds out.
    pub const fn is_in_doubt(&self) -> bool {
        matches!(self, Self::Chain(fulmar_chain::Error::InDoubt { .. }) | Self::Unrecorded(_) | Self::Unknown(_))
    }

    /// Whether the request is at fault, whatever is on sale.
    pub const fn is_bad_input(&self) -> bool {
        match self {
            Self::Refused(refusal) => refusal.is_bad_input(),
            _ => matches!(self, Self::NoAsset(_) | Self::NoListing(_)),
        }
    }
}
