/// Turns a pair of assets into a reservation: the owner redeems them, and the AS delivers the key.
///
/// The desk holds the assets in between, so that they come back if the AS does not answer.
module hummingbird::redemption;

use hummingbird::asset::{Self, Asset};
use hummingbird::bandwidth;
use hummingbird::registry::{AsCap, Registry};
use sui::clock::Clock;
use sui::event;
use sui::table::{Self, Table};

// === Errors ===

const EWrongVersion: u64 = 0;
const EDifferentAs: u64 = 1;
const EWrongDirection: u64 = 2;
const ESameInterface: u64 = 3;
const EMismatchedPair: u64 = 4;
const EDuration: u64 = 5;
const EBandwidth: u64 = 6;
const EExpired: u64 = 7;
const EBadKey: u64 = 8;
const ENoRequest: u64 = 9;
const EBadDelivery: u64 = 10;
const ENotRequester: u64 = 11;
const ETooEarly: u64 = 12;

// === Constants ===

const VERSION: u64 = 1;
/// An X25519 public key.
const KEY_LENGTH: u64 = 32;
const MAX_SEALED_LENGTH: u64 = 256;

// === Structs ===

public struct Desk has key {
    id: UID,
    version: u64,
    /// The number of the next request.
    next: u64,
    /// Open requests by ISD-AS and number, so that an AS reads only its own.
    inboxes: Table<u64, Table<u64, Request>>,
}

public struct Request has store {
    requester: address,
    ingress: Asset,
    egress: Asset,
    public_key: vector<u8>,
    deadline_ms: u64,
}

/// The AS's answer. The contract fills in what was paid for; `sealed` is the AS's word alone, and
/// the requester compares the two.
public struct Delivery has key, store {
    id: UID,
    request: u64,
    isd_as: u64,
    ingress: u16,
    egress: u16,
    bandwidth: u64,
    start: u64,
    end: u64,
    public_key: vector<u8>,
    /// The reservation and its key, encrypted to `public_key`.
    sealed: vector<u8>,
}

// === Events ===

public struct Requested has copy, drop {
    request: u64,
    isd_as: u64,
    requester: address,
    public_key: vector<u8>,
}

public struct Delivered has copy, drop {
    request: u64,
    isd_as: u64,
    requester: address,
}

public struct Withdrawn has copy, drop {
    request: u64,
    isd_as: u64,
}

// === Public functions ===

/// Asks the assets' AS for a reservation, to be sealed to `public_key`. Returns the request's number.
public fun redeem(
    desk: &mut Desk,
    ingress: Asset,
    egress: Asset,
    public_key: vector<u8>,
    clock: &Clock,
    ctx: &mut TxContext,
): u64 {
    desk.assert_version();
    assert_flyover(&ingress, &egress);
    assert!(!asset::has_passed(ingress.end(), clock), EExpired);
    assert!(public_key.length() == KEY_LENGTH, EBadKey);

    let (request, isd_as, requester) = (desk.next, ingress.isd_as(), ctx.sender());
    let deadline_ms = clock.timestamp_ms() + 1000 * ingress.answer_time().max(egress.answer_time());
    desk.next = request + 1;
    if (!desk.inboxes.contains(isd_as)) desk.inboxes.add(isd_as, table::new(ctx));
    desk.inboxes[isd_as].add(request, Request { requester, ingress, egress, public_key, deadline_ms });
    event::emit(Requested { request, isd_as, requester, public_key });
    request
}

/// Answers a request, and so uses up its assets. An AS whose certificate has expired can still keep its promises.
public fun deliver(
    desk: &mut Desk,
    registry: &Registry,
    cap: &AsCap,
    request: u64,
    sealed: vector<u8>,
    ctx: &mut TxContext,
) {
    desk.assert_version();
    let isd_as = registry.holder(cap);
    let Request { requester, ingress, egress, public_key, .. } = desk.take(isd_as, request);
    assert!(!sealed.is_empty() && sealed.length() <= MAX_SEALED_LENGTH, EBadDelivery);

    let delivery = Delivery {
        id: object::new(ctx),
        request,
        isd_as,
        ingress: ingress.interface(),
        egress: egress.interface(),
        bandwidth: ingress.bandwidth(),
        start: ingress.start(),
        end: ingress.end(),
        public_key,
        sealed,
    };
    ingress.burn();
    egress.burn();
    transfer::transfer(delivery, requester);
    event::emit(Delivered { request, isd_as, requester });
}

/// Takes back the ingress and egress assets of a request that was not answered in time.
public fun withdraw(desk: &mut Desk, isd_as: u64, request: u64, clock: &Clock, ctx: &TxContext): (Asset, Asset) {
    desk.assert_version();
    let Request { requester, ingress, egress, deadline_ms, .. } = desk.take(isd_as, request);
    assert!(requester == ctx.sender(), ENotRequester);
    assert!(clock.timestamp_ms() > deadline_ms, ETooEarly);
    event::emit(Withdrawn { request, isd_as });
    (ingress, egress)
}

/// Removes a request whose assets have ended. They are worth nothing, so anyone may.
public fun sweep(desk: &mut Desk, isd_as: u64, request: u64, clock: &Clock) {
    desk.assert_version();
    let Request { ingress, egress, .. } = desk.take(isd_as, request);
    assert!(asset::has_passed(ingress.end(), clock), ETooEarly);
    ingress.burn();
    egress.burn();
}

/// Deletes a delivery that has been read, for the storage rebate.
public fun discard(delivery: Delivery) {
    let Delivery { id, .. } = delivery;
    id.delete();
}

// === Private functions ===

fun init(ctx: &mut TxContext) {
    transfer::share_object(Desk { id: object::new(ctx), version: VERSION, next: 0, inboxes: table::new(ctx) });
}

fun assert_version(desk: &Desk) {
    assert!(desk.version == VERSION, EWrongVersion);
}

/// The two make one reservation that a packet's header can state.
fun assert_flyover(ingress: &Asset, egress: &Asset) {
    assert!(ingress.isd_as() == egress.isd_as(), EDifferentAs);
    assert!(ingress.is_ingress() && !egress.is_ingress(), EWrongDirection);
    assert!(ingress.interface() != egress.interface(), ESameInterface);
    assert!(ingress.bandwidth() == egress.bandwidth() && ingress.same_time(egress), EMismatchedPair);
    assert!(ingress.encoding() == egress.encoding(), EMismatchedPair);
    assert!(ingress.end() - ingress.start() <= ingress.max_duration().min(egress.max_duration()), EDuration);
    assert!(bandwidth::is_expressible(ingress.encoding(), ingress.bandwidth()), EBandwidth);
}

fun take(desk: &mut Desk, isd_as: u64, request: u64): Request {
    assert!(desk.inboxes.contains(isd_as) && desk.inboxes[isd_as].contains(request), ENoRequest);
    desk.inboxes[isd_as].remove(request)
}

// === Test functions ===

#[test_only]
public fun init_for_testing(ctx: &mut TxContext) { init(ctx) }

#[test_only]
public fun set_version_for_testing(desk: &mut Desk, version: u64) { desk.version = version }
