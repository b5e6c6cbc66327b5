//! Module `proof`: Merkle roots over stamps.

use serde::{Deserialize, Serialize};

use crate::{Address, Uid};

/// A frozen root. Its time shows that its stamps were known while their key was still secret.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Root {
    /// The object's id.
    pub id: Uid,
    /// The top of the tree.
    pub hash: Vec<u8>,
    /// When it was committed, in Unix ms.
    pub ts: u64,
}

/// Where a stamp is: what a dispute shows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Evidence {
    /// The witness that stamped.
    pub witness: Address,
    /// The [`Root`] that holds the stamp.
    pub root: Address,
    /// The stamp's time.
    pub ts: u64,
    /// The hashes beside the way from the leaf to the root.
    pub siblings: Vec<[u8; 32]>,
    /// Bit j puts sibling j on the left.
    pub sides: u32,
}

/// Event: there is a new root.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Committed {
    /// Its id.
    pub root: Address,
    /// Who committed it.
    pub sender: Address,
    /// The top of the tree.
    pub hash: Vec<u8>,
    /// When.
    pub ts: u64,
}
