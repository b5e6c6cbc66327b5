//! PISKES: the first packet proves its source.

pub mod proto;
