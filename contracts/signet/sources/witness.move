/// A witness's TESLA keys. Times are Unix ms.
///
/// Time is cut into intervals, numbered from the epoch, and `length` of them make a chain: chain c starts at
/// `c * length * interval`. Its key i, from 1 to `length`, stamps during interval `c * length + i - 1` and is released
/// `delay` after that ends. One object holds chain after chain, so the subscriptions that name it outlive each.
///
/// Anyone can register any ISD-AS. A witness is trusted by its id.
module signet::witness;

use std::hash::sha2_256;
use sui::{clock::Clock, event, table::{Self, Table}};

/// The witness belongs to another version of the package.
const EWrongVersion: u64 = 0;
/// The interval, delay or length is zero, or the delay or a whole chain lasts longer than `MAX_DURATION`.
const EBadSchedule: u64 = 1;
/// Only the account that registered the witness adds chains.
const ENotOwner: u64 = 2;
/// An anchor or key does not have 32 bytes.
const EBadKeyLength: u64 = 3;
/// This chain or a later one is registered already.
const EChainOrder: u64 = 4;
/// The chain ends after the last time that a stamp can carry.
const EChainTooLate: u64 = 5;
/// The chain is not registered.
const ENoChain: u64 = 6;
/// The key is disclosed already, more than `MAX_STEP` after the last one, or past the chain's end.
const EBadIndex: u64 = 7;
/// The key's release time has not come.
const ETooEarly: u64 = 8;
/// The key does not hash down to the last one.
const EWrongKey: u64 = 9;

const VERSION: u64 = 1;
/// Ten years, so that sums of times cannot overflow.
const MAX_DURATION: u64 = 3650 * 86_400_000;
/// A stamp's time has 48 bits.
const END_OF_TIME: u64 = 1 << 48;
/// Each key is a dynamic field, and a transaction may touch only so many.
const MAX_STEP: u64 = 256;
const CHAIN_PREFIX: u8 = 2;
const STAMP_PREFIX: u8 = 3;

public struct Witness has key {
    id: UID,
    version: u64,
    owner: address,
    isd_as: u64,
    interval: u64,
    delay: u64,
    length: u64,
    /// The latest run of chains without a gap is `first..next`.
    first: u64,
    next: u64,
    chains: Table<u64, Chain>,
    /// Disclosed keys by the number of their interval, `ts / interval`.
    keys: Table<u64, vector<u8>>,
}

public struct Chain has store {
    /// K_0.
    anchor: vector<u8>,
    /// The index of the last disclosed key, or 0.
    last: u64,
}

/// What a profile and a subscription keep of a witness.
public struct Schedule has copy, drop, store {
    witness: ID,
    isd_as: u64,
    interval: u64,
    delay: u64,
    /// When the copy was made, chains were registered for the times `from..until`.
    from: u64,
    until: u64,
}

public struct WitnessRegistered has copy, drop {
    witness: ID,
    owner: address,
    isd_as: u64,
}

public struct ChainAdded has copy, drop {
    witness: ID,
    chain: u64,
    anchor: vector<u8>,
}

public struct Disclosed has copy, drop {
    witness: ID,
    chain: u64,
    index: u64,
    key: vector<u8>,
}

/// Shares a witness with its first chain.
public fun register_witness(
    isd_as: u64,
    interval: u64,
    delay: u64,
    length: u64,
    chain: u64,
    anchor: vector<u8>,
    ctx: &mut TxContext,
) {
    assert!(0 < interval && 0 < delay && 0 < length, EBadSchedule);
    assert!(delay <= MAX_DURATION && length <= MAX_DURATION / interval, EBadSchedule);
    let owner = ctx.sender();
    let mut witness = Witness {
        id: object::new(ctx),
        version: VERSION,
        owner,
        isd_as,
        interval,
        delay,
        length,
        first: 0,
        next: 0,
        chains: table::new(ctx),
        keys: table::new(ctx),
    };
    event::emit(WitnessRegistered { witness: object::id(&witness), owner, isd_as });
    witness.add_chain(chain, anchor, ctx);
    transfer::share_object(witness);
}

/// Fixes the anchor of a later chain for good. Chains that are skipped can never be added.
public fun add_chain(witness: &mut Witness, chain: u64, anchor: vector<u8>, ctx: &TxContext) {
    witness.check_version();
    assert!(ctx.sender() == witness.owner, ENotOwner);
    assert!(anchor.length() == 32, EBadKeyLength);
    assert!(chain >= witness.next, EChainOrder);
    assert!(chain < END_OF_TIME / witness.span(), EChainTooLate);
    if (chain > witness.next) witness.first = chain;
    witness.next = chain + 1;
    witness.chains.add(chain, Chain { anchor, last: 0 });
    event::emit(ChainAdded { witness: object::id(witness), chain, anchor });
}

/// Stores key `index` of a chain, and those between it and the last one disclosed.
///
/// A transaction that aborts shows the key too. Send it only once the chain's clock has reached the release time.
public fun disclose(witness: &mut Witness, chain: u64, index: u64, key: vector<u8>, clock: &Clock) {
    witness.check_version();
    assert!(key.length() == 32, EBadKeyLength);
    assert!(witness.chains.contains(chain), ENoChain);
    let last = witness.chains[chain].last;
    assert!(last < index && index <= witness.length.min(last + MAX_STEP), EBadIndex);
    let base = chain * witness.length;
    assert!(clock.timestamp_ms() >= (base + index) * witness.interval + witness.delay, ETooEarly);

    let known = if (last == 0) witness.chains[chain].anchor else witness.keys[base + last - 1];
    let mut earlier = key;
    (index - last).do!(|back| {
        witness.keys.add(base + index - back - 1, earlier);
        earlier = derive(CHAIN_PREFIX, earlier);
    });
    assert!(earlier == known, EWrongKey);
    witness.chains[chain].last = index;
    event::emit(Disclosed { witness: object::id(witness), chain, index, key });
}

public(package) fun schedule(witness: &Witness): Schedule {
    witness.check_version();
    Schedule {
        witness: object::id(witness),
        isd_as: witness.isd_as,
        interval: witness.interval,
        delay: witness.delay,
        from: witness.first * witness.span(),
        until: witness.next * witness.span(),
    }
}

/// K', under which stamps with this time were made, if it is out.
public(package) fun stamp_key(witness: &Witness, ts: u64): Option<vector<u8>> {
    witness.check_version();
    let number = ts / witness.interval;
    if (witness.keys.contains(number)) option::some(derive(STAMP_PREFIX, witness.keys[number])) else option::none()
}

/// From when anyone may know the key of stamps with this time.
public(package) fun release(witness: &Witness, ts: u64): u64 {
    (ts / witness.interval + 1) * witness.interval + witness.delay
}

public(package) fun witness_id(schedule: &Schedule): ID { schedule.witness }

/// The longest time from a stamp to the release of its key.
public(package) fun lag(schedule: &Schedule): u64 { schedule.interval + schedule.delay }

/// Whether every time from `begin` to `end`, both included, has a chain.
public(package) fun covers(schedule: &Schedule, begin: u64, end: u64): bool {
    schedule.from <= begin && end < schedule.until
}

fun span(witness: &Witness): u64 { witness.length * witness.interval }

fun derive(prefix: u8, key: vector<u8>): vector<u8> {
    let mut bytes = vector[prefix];
    bytes.append(key);
    sha2_256(bytes)
}

fun check_version(witness: &Witness) {
    assert!(witness.version == VERSION, EWrongVersion);
}

#[test_only]
public fun set_version_for_testing(witness: &mut Witness, version: u64) { witness.version = version }

#[test_only]
public fun keys_for_testing(witness: &Witness): &Table<u64, vector<u8>> { &witness.keys }
