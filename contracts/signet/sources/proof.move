/// Merkle roots over stamps. A root's time shows that its stamps were known while their key was still secret.
module signet::proof;

use std::hash::sha2_256;
use sui::{clock::Clock, event};

/// A root or sibling does not have 32 bytes.
const EBadHash: u64 = 0;
/// There are more siblings than `MAX_SIBLINGS`.
const ETooDeep: u64 = 1;

const MAX_SIBLINGS: u64 = 32;
const TAG_LENGTH: u64 = 16;
const SHA256_BLOCK: u64 = 64;
const LEAF_PREFIX: u8 = 0;
const NODE_PREFIX: u8 = 1;

public struct Root has key {
    id: UID,
    hash: vector<u8>,
    ts: u64,
}

public struct Committed has copy, drop {
    root: ID,
    sender: address,
    hash: vector<u8>,
    ts: u64,
}

/// Freezes a `Root` with the present time.
public fun commit(hash: vector<u8>, clock: &Clock, ctx: &mut TxContext) {
    assert!(hash.length() == 32, EBadHash);
    let root = Root { id: object::new(ctx), hash, ts: clock.timestamp_ms() };
    event::emit(Committed { root: object::id(&root), sender: ctx.sender(), hash, ts: root.ts });
    transfer::freeze_object(root);
}

public(package) fun ts(root: &Root): u64 { root.ts }

/// Whether the siblings lead from the leaf to the root. Bit j of `sides` puts sibling j on the left.
public(package) fun includes(root: &Root, leaf: vector<u8>, siblings: vector<vector<u8>>, sides: u32): bool {
    assert!(siblings.length() <= MAX_SIBLINGS, ETooDeep);
    let mut hash = leaf;
    siblings.length().do!(|j| {
        let sibling = siblings[j];
        assert!(sibling.length() == 32, EBadHash);
        hash = if (sides >> (j as u8) & 1 == 1) node(sibling, hash) else node(hash, sibling);
    });
    hash == root.hash
}

/// HMAC-SHA256, cut short, for a key of at most one block. Sui's own HMAC is over SHA3.
public(package) fun tag(key: vector<u8>, message: vector<u8>): vector<u8> {
    let mac = keyed(&key, 0x5c, keyed(&key, 0x36, message));
    vector::tabulate!(TAG_LENGTH, |i| mac[i])
}

public(package) fun leaf(tag: vector<u8>, message: vector<u8>): vector<u8> { join(LEAF_PREFIX, tag, message) }

public(package) fun node(left: vector<u8>, right: vector<u8>): vector<u8> { join(NODE_PREFIX, left, right) }

fun keyed(key: &vector<u8>, pad: u8, data: vector<u8>): vector<u8> {
    let mut bytes = vector::tabulate!(SHA256_BLOCK, |i| if (i < key.length()) key[i] ^ pad else pad);
    bytes.append(data);
    sha2_256(bytes)
}

fun join(prefix: u8, first: vector<u8>, second: vector<u8>): vector<u8> {
    let mut bytes = vector[prefix];
    bytes.append(first);
    bytes.append(second);
    sha2_256(bytes)
}
