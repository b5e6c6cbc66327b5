//! What a SCION border router does outside the fast path.

pub mod bfd;
pub mod hindrances;
pub mod next_hops;
pub mod slow_path;
pub mod topology;

pub use slow_path::SlowPath;
