//! The Sui client, and Rust's view of Fulmar's Move packages.

#![forbid(unsafe_code)]
