//! The book, its store and the issuer, the last against a ledger.

mod answers;
mod book;
mod crashes;
mod grants;
mod keys;
mod restore;
mod shelves;
mod world;
