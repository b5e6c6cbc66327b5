//! Rust's view of the Move package `signet`.
//!
//! The structs mirror the package's field for field, so that their BCS is the chain's. A [`Deployment`] names one
//! published copy, [`Calls`] adds its functions to a transaction, and a [`Reader`] reads its state.

mod calls;
mod codes;
mod endpoint;
mod profile;
mod proof;
mod reader;
mod subscription;
mod topic;
mod witness;

pub use calls::Calls;
pub use codes::*;
pub use endpoint::Endpoint;
pub use profile::{Profile, ProfileCreated, Terms, WitnessAdded};
pub use proof::{Committed, Evidence, Root};
pub use reader::Reader;
use serde::{Deserialize, Serialize};
pub use subscription::*;
pub use topic::{Event, Published, Topic, TopicCreated};
pub use witness::{Chain, ChainAdded, Disclosed, Schedule, Witness, WitnessRegistered};

use crate::package::{isd_as, named};
use crate::{Abort, Address, Error, Named, Receipt, StructTag, Tx, struct_tag};

/// The version that the package expects of its shared objects.
pub const VERSION: u64 = 1;

/// The longest duration in a schedule or in terms, in ms: ten years.
pub const MAX_DURATION: u64 = 3650 * 86_400_000;

/// A published package. It has no objects of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Deployment {
    /// The package.
    pub package: Address,
}

impl Deployment {
    /// The id on every local ledger.
    pub const LOCAL: Self = Self { package: Address::from_static("0xf101") };

    /// A builder of calls to this deployment in `tx`.
    pub fn calls(self, tx: &mut Tx) -> Calls<'_> {
        Calls { tx, package: self.package }
    }

    /// The Move type of `T` in this deployment.
    pub fn tag<T: Named>(&self) -> StructTag {
        struct_tag(self.package, T::MODULE, T::NAME)
    }

    /// What `abort` means, if it comes from this deployment's package.
    pub fn code(&self, abort: &Abort) -> Option<Code> {
        Code::of(abort).filter(|_| abort.package == self.package)
    }

    /// Why the package refused a transaction, if that is what `error` is.
    pub fn refusal(&self, error: &Error) -> Option<Code> {
        self.code(error.abort()?)
    }

    /// The id of the `T` that a transaction made.
    pub fn created<T: Named>(&self, receipt: &Receipt) -> Result<Address, Error> {
        let missing = || Error::Malformed(format!("transaction {} made no {}", receipt.digest, T::NAME));
        receipt.created(&self.tag::<T>()).pop().ok_or_else(missing)
    }
}

impl Default for Deployment {
    fn default() -> Self {
        Self::LOCAL
    }
}

named! {
    "witness": Witness, WitnessRegistered, ChainAdded, Disclosed;
    "topic": Topic, Event, TopicCreated, Published;
    "proof": Root, Committed;
    "profile": Profile, ProfileCreated, WitnessAdded;
    "subscription": Subscription, Subscribed, Retracted, Accepted, AddressProposed, AddressAccepted, Challenged,
        Disputed, Claimed, Closed;
}
