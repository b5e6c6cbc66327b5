//! The tree over one window's stamps, as the contract checks it. Its leaves are
//! [`Message::leaf`](fulmar_wire::signet::Message::leaf).

use sha2::{Digest, Sha256};

const NODE_PREFIX: u8 = 1;

/// A leaf, a node or a root.
pub type Hash = [u8; 32];

fn node(left: &Hash, right: &Hash) -> Hash {
    Sha256::new().chain_update([NODE_PREFIX]).chain_update(left).chain_update(right).finalize().into()
}

/// Every level of a tree, at 64 bytes a leaf. A node without a sibling moves up unchanged.
#[derive(Clone, Debug)]
pub struct Tree {
    below: Vec<Vec<Hash>>,
    root: Hash,
}

/// The way from a leaf to the root.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Branch {
    /// The siblings, from the leaf up.
    pub siblings: Vec<Hash>,
    /// Bit j is set if sibling j is on the left.
    pub sides: u64,
}

impl Tree {
    /// The tree over `leaves`, unless there are none.
    pub fn new(leaves: Vec<Hash>) -> Option<Self> {
        let (mut below, mut level) = (Vec::new(), leaves);
        while level.len() > 1 {
            let (pairs, odd) = level.as_chunks();
            let above = pairs.iter().map(|[left, right]| node(left, right)).chain(odd.iter().copied()).collect();
            below.push(std::mem::replace(&mut level, above));
        }
        Some(Self { below, root: level.pop()? })
    }

    /// What is committed.
    pub const fn root(&self) -> Hash {
        self.root
    }

    /// The branch of the leaf at `position`, if there is one.
    pub fn branch(&self, position: usize) -> Option<Branch> {
        (position < self.below.first().map_or(1, Vec::len)).then_some(())?;
        let mut branch = Branch::default();
        for (height, level) in self.below.iter().enumerate() {
            let at = position >> height;
            if let Some(sibling) = level.get(at ^ 1) {
                branch.sides |= (at as u64 & 1) << branch.siblings.len();
                branch.siblings.push(*sibling);
            }
        }
        Some(branch)
    }
}

impl Branch {
    /// The root to which it leads from `leaf`.
    pub fn root(&self, leaf: Hash) -> Hash {
        let step = |(hash, sides): (Hash, u64), sibling| {
            (if sides & 1 == 1 { node(sibling, &hash) } else { node(&hash, sibling) }, sides >> 1)
        };
        self.siblings.iter().fold((leaf, self.sides), step).0
    }
}
