//! A local stand-in for a Sui node, with a model of Fulmar's Move packages.

#![forbid(unsafe_code)]

pub mod limits;
pub mod model;
pub mod runtime;
