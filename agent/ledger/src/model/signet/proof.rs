//! Merkle roots over stamps.

use fulmar_chain::signet::ProofCode::*;
use fulmar_chain::signet::{Committed, Root};
use sha2::{Digest, Sha256};

use super::PACKAGE;
use crate::move_types;
use crate::runtime::{Clock, Ctx, Module, Result, ensure};

const HASH_LENGTH: usize = 32;
const MAX_SIBLINGS: usize = 32;
const NODE_PREFIX: u8 = 1;

move_types!(PACKAGE, "proof":
    Root has key;
    Committed has copy, drop;
);

pub fn module() -> Module {
    Module::new("proof").function("commit", commit)
}

fn commit(ctx: &mut Ctx, hash: Vec<u8>, clock: &Clock) -> Result<()> {
    ensure(hash.len() == HASH_LENGTH, BadHash)?;
    let root = Root { id: ctx.new_id(), hash, ts: clock.timestamp_ms };
    ctx.emit(&Committed { root: root.id, sender: ctx.sender(), hash: root.hash.clone(), ts: root.ts });
    ctx.freeze(root);
    Ok(())
}

/// Whether the siblings lead from the leaf to the root. Bit j of `sides` puts sibling j on the left.
pub fn includes(root: &Root, mut hash: [u8; HASH_LENGTH], siblings: &[Vec<u8>], sides: u32) -> Result<bool> {
    ensure(siblings.len() <= MAX_SIBLINGS, TooDeep)?;
    for (j, sibling) in siblings.iter().enumerate() {
        ensure(sibling.len() == HASH_LENGTH, BadHash)?;
        let (left, right) = if sides >> j & 1 == 1 { (&sibling[..], &hash[..]) } else { (&hash[..], &sibling[..]) };
        hash = Sha256::digest([&[NODE_PREFIX], left, right].concat()).into();
    }
    Ok(root.hash == hash)
}
