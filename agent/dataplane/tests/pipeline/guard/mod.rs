//! The guard and the signer's verifying half, held in XDP and natively at once.

mod differential;
mod dns;
mod headers;
mod policy;
mod rig;
mod trailers;
