//! The model of `contracts/signet`, a module for each Move module.
//!
//! It stores the very structs that clients read, those of [`fulmar_chain::signet`].

mod profile;
mod proof;
mod subscription;
mod topic;
mod witness;

use fulmar_chain::signet::{
    Code, Deployment, Endpoint, EndpointCode, ProfileCode, ProofCode, SubscriptionCode, TopicCode, WitnessCode,
};

use super::aborts;
use crate::runtime::{Address, Module, Package, Result};

const PACKAGE: Address = Deployment::LOCAL.package;

/// The package, with the id of [`Deployment::LOCAL`].
pub fn package() -> Package {
    let endpoint = Module::new("endpoint");
    let modules =
        vec![endpoint, witness::module(), topic::module(), proof::module(), profile::module(), subscription::module()];
    Package::new(PACKAGE, modules)
}

aborts!(EndpointCode, WitnessCode, TopicCode, ProofCode, ProfileCode, SubscriptionCode);

/// `endpoint::new`.
fn endpoint(isd_as: u64, host: &[u8], port: u16) -> Result<Endpoint> {
    Ok(Endpoint::from_fields(isd_as, host, port).ok_or(EndpointCode::BadHost)?)
}
