/// Bandwidth assets: an AS's promise of some bandwidth, into or out of one interface, for some time.
///
/// Only `issue` makes bandwidth times time. Splitting and fusing keep it, and keep every asset within
/// its issuer's rules. Times are Unix seconds, and bandwidth is in kbit/s.
module hummingbird::asset;

use hummingbird::bandwidth;
use hummingbird::registry::{AsCap, Registry};
use sui::clock::Clock;

// === Errors ===

const EBadRules: u64 = 1;
const EEmpty: u64 = 2;
const EGranularity: u64 = 3;
const EBelowMinimum: u64 = 4;
const EOverflow: u64 = 5;
const EExpired: u64 = 6;
const EOutOfRange: u64 = 7;
const EDifferentAs: u64 = 8;
const EDifferentLink: u64 = 9;
const EDifferentRules: u64 = 10;
const ENotAdjacent: u64 = 11;
const EDifferentBandwidth: u64 = 12;
const EDifferentTime: u64 = 13;

// === Constants ===

/// A flyover states its duration in 16 bits, and its start relative to a 32-bit timestamp.
const MAX_DURATION: u64 = 0xffff;
const MAX_TIME: u64 = 0xffff_ffff;
const MAX_BANDWIDTH: u64 = 1 << 40;
const MIN_ANSWER_TIME: u64 = 2;
const MAX_ANSWER_TIME: u64 = 3600;

// === Structs ===

/// The issuer's terms, which every part of an asset inherits.
public struct Rules has copy, drop, store {
    /// Start and end are multiples of this.
    granularity: u64,
    min_bandwidth: u64,
    /// The longest reservation that can be redeemed. An asset may be longer.
    max_duration: u64,
    /// How long the AS may take to deliver before the request can be withdrawn.
    answer_time: u64,
    /// What the AS's routers mean by a flyover's BW field: see `hummingbird::bandwidth`.
    encoding: u8,
}

public struct Asset has key, store {
    id: UID,
    isd_as: u64,
    interface: u16,
    ingress: bool,
    bandwidth: u64,
    start: u64,
    /// The first second that is not covered.
    end: u64,
    rules: Rules,
}

// === Public functions ===

public fun rules(granularity: u64, min_bandwidth: u64, max_duration: u64, answer_time: u64, encoding: u8): Rules {
    assert!(1 <= granularity && granularity <= max_duration && max_duration <= MAX_DURATION, EBadRules);
    assert!(min_bandwidth >= 1, EBadRules);
    assert!(MIN_ANSWER_TIME <= answer_time && answer_time <= MAX_ANSWER_TIME, EBadRules);
    assert!(bandwidth::is_encoding(encoding), EBadRules);
    Rules { granularity, min_bandwidth, max_duration, answer_time, encoding }
}

/// Makes an asset in the name of the AS that holds `cap`.
public fun issue(
    registry: &Registry,
    cap: &AsCap,
    interface: u16,
    ingress: bool,
    bandwidth: u64,
    start: u64,
    end: u64,
    rules: Rules,
    clock: &Clock,
    ctx: &mut TxContext,
): Asset {
    let isd_as = registry.certified(cap, clock);
    assert!(start < end, EEmpty);
    assert!(end <= MAX_TIME && bandwidth <= MAX_BANDWIDTH, EOverflow);
    assert!(start % rules.granularity == 0 && end % rules.granularity == 0, EGranularity);
    assert!(bandwidth >= rules.min_bandwidth, EBelowMinimum);
    assert!(!has_passed(end, clock), EExpired);
    Asset { id: object::new(ctx), isd_as, interface, ingress, bandwidth, start, end, rules }
}

/// Ends the asset at `at`, and returns the later part.
public fun split_time(self: &mut Asset, at: u64, ctx: &mut TxContext): Asset {
    assert!(self.start < at && at < self.end, EOutOfRange);
    assert!(at % self.rules.granularity == 0, EGranularity);
    let later = self.part(self.bandwidth, at, ctx);
    self.end = at;
    later
}

/// Takes `amount` out of the asset, and returns it.
public fun split_bandwidth(self: &mut Asset, amount: u64, ctx: &mut TxContext): Asset {
    assert!(0 < amount && amount < self.bandwidth, EOutOfRange);
    let rest = self.bandwidth - amount;
    assert!(amount.min(rest) >= self.rules.min_bandwidth, EBelowMinimum);
    self.bandwidth = rest;
    self.part(amount, self.start, ctx)
}

/// Extends the asset by `other`, which comes just before or just after it.
public fun fuse_time(self: &mut Asset, other: Asset) {
    self.assert_fusible(&other);
    assert!(self.bandwidth == other.bandwidth, EDifferentBandwidth);
    assert!(self.end == other.start || other.end == self.start, ENotAdjacent);
    self.start = self.start.min(other.start);
    self.end = self.end.max(other.end);
    other.burn();
}

/// Widens the asset by `other`, which covers the same time.
public fun fuse_bandwidth(self: &mut Asset, other: Asset) {
    self.assert_fusible(&other);
    assert!(self.same_time(&other), EDifferentTime);
    self.bandwidth = self.bandwidth + other.bandwidth;
    assert!(self.bandwidth <= MAX_BANDWIDTH, EOverflow);
    other.burn();
}

public fun burn(self: Asset) {
    let Asset { id, .. } = self;
    id.delete();
}

// === Package functions ===

public(package) fun isd_as(self: &Asset): u64 { self.isd_as }

public(package) fun interface(self: &Asset): u16 { self.interface }

public(package) fun is_ingress(self: &Asset): bool { self.ingress }

public(package) fun bandwidth(self: &Asset): u64 { self.bandwidth }

public(package) fun start(self: &Asset): u64 { self.start }

public(package) fun end(self: &Asset): u64 { self.end }

public(package) fun max_duration(self: &Asset): u64 { self.rules.max_duration }

public(package) fun answer_time(self: &Asset): u64 { self.rules.answer_time }

public(package) fun encoding(self: &Asset): u8 { self.rules.encoding }

public(package) fun same_time(self: &Asset, other: &Asset): bool {
    self.start == other.start && self.end == other.end
}

/// Whether something that lasts until the second `end` is over.
public(package) fun has_passed(end: u64, clock: &Clock): bool {
    end <= clock.timestamp_ms() / 1000
}

// === Private functions ===

fun part(self: &Asset, bandwidth: u64, start: u64, ctx: &mut TxContext): Asset {
    let Asset { isd_as, interface, ingress, end, rules, .. } = self;
    Asset {
        id: object::new(ctx),
        isd_as: *isd_as,
        interface: *interface,
        ingress: *ingress,
        bandwidth,
        start,
        end: *end,
        rules: *rules,
    }
}

fun assert_fusible(self: &Asset, other: &Asset) {
    assert!(self.isd_as == other.isd_as, EDifferentAs);
    assert!(self.interface == other.interface && self.ingress == other.ingress, EDifferentLink);
    assert!(self.rules == other.rules, EDifferentRules);
}
