//! The guard and the signer: XDP verifies and strips trailers, and tc adds them. Both roles run the same two programs
//! over one set of [`Tables`]. [`Native`] is the verifying half, built from the same source into this crate.

mod attach;
mod counters;
mod dry_run;
mod key_requests;
mod native;
mod program;
pub(crate) mod segmenter;
mod settings;
mod snapshot;
mod tables;

pub use attach::{Attachment, Hooks};
pub use counters::{Counters, Reason, Report};
pub use dry_run::DryRun;
pub use key_requests::KeyRequests;
pub use native::{Action, Native};
pub use program::OBJECT;
pub(crate) use program::Program;
pub use settings::{
    Capacity, Destination, MAX_SERVICES, MAX_WINDOW, Rate, Roa, Rule, Service, Settings, Signer, Unsigned,
};
pub use tables::Tables;
