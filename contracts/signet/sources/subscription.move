/// One notifier's promise to one recipient, the money behind it, and the disputes about it. Times are Unix ms.
///
/// Only what is due is taken from a `payment`. Payouts go to the parties' accounts, whoever calls.
module signet::subscription;

use signet::endpoint::{Self, Endpoint};
use signet::profile::{Profile, Terms};
use signet::proof::{Self, Root};
use signet::topic::Event;
use signet::witness::{Schedule, Witness};
use sui::{balance::{Self, Balance}, clock::Clock, coin::Coin, event::emit, sui::SUI, table::{Self, Table}};

/// The subscription belongs to another version of the package.
const EWrongVersion: u64 = 0;
/// There are no topics, or more than `MAX_TOPICS`.
const EBadTopics: u64 = 1;
/// There are no witnesses, more than `MAX_WITNESSES`, or one twice.
const EBadWitnesses: u64 = 2;
const EInsufficientPayment: u64 = 3;
const ENotRecipient: u64 = 4;
const ENotNotifier: u64 = 5;
/// The subscription has been accepted or retracted.
const ENotPending: u64 = 6;
/// The subscription has not been accepted, or has ended.
const ENotActive: u64 = 7;
/// The subscription was made from another profile.
const EWrongProfile: u64 = 8;
/// By the profile's copy, a witness lacks key chains for some of the term and the SLA after it.
const EChainsTooShort: u64 = 9;
/// The subscription has had `MAX_ADDRESSES`.
const ETooManyAddresses: u64 = 10;
/// This is not the address that the recipient last proposed.
const ENotProposed: u64 = 11;
const ENotSubscribed: u64 = 12;
/// The event was before or after the term.
const EOutOfTerm: u64 = 13;
/// The notifier still has time to send.
const ESlaRunning: u64 = 14;
const EWindowClosed: u64 = 15;
const EAlreadyChallenged: u64 = 16;
/// The event has no open challenge.
const ENoChallenge: u64 = 17;
const EDeadlinePassed: u64 = 18;
/// The witness is not one of the subscription's.
const EWrongWitness: u64 = 19;
/// The stamp is older than the event, by more than `SKEW`.
const EStampTooEarly: u64 = 20;
/// The stamp was made after the SLA.
const EStampTooLate: u64 = 21;
const EKeyUndisclosed: u64 = 22;
/// When the root was committed, the key may have been public.
const ERootTooLate: u64 = 23;
/// The root holds no stamp on this notification, between these addresses, at this time.
const EBadProof: u64 = 24;
/// The notifier can still dispute.
const EDeadlineRunning: u64 = 25;
/// Events of the term can still be challenged.
const EWindowOpen: u64 = 26;
const EChallengesOpen: u64 = 27;

const VERSION: u64 = 1;
const MAX_TOPICS: u64 = 16;
/// As many as a packet has slots.
const MAX_WITNESSES: u64 = 4;
const MAX_ADDRESSES: u64 = 16;
/// How far a witness's clock may be behind the chain's.
const SKEW: u64 = 500;

const PENDING: u8 = 0;
const ACTIVE: u8 = 1;
const RETRACTED: u8 = 2;
const CLAIMED: u8 = 3;
const CLOSED: u8 = 4;

public struct Subscription has key {
    id: UID,
    version: u64,
    profile: ID,
    notifier: address,
    recipient: address,
    source: Endpoint,
    terms: Terms,
    topics: vector<ID>,
    witnesses: vector<Schedule>,
    /// The recipient's, oldest first. The first one's `since` is `begin`.
    addresses: vector<Destination>,
    proposed: Option<Endpoint>,
    /// The term holds the events with begin < ts <= end. Both are 0 until it is accepted.
    begin: u64,
    end: u64,
    /// The fee, the deposit and the bonds of open challenges.
    funds: Balance<SUI>,
    state: u8,
    /// How many challenges are open.
    open: u64,
    /// By event. Closed ones stay, so that none is repeated.
    challenges: Table<ID, Challenge>,
}

/// Where the events after `since` go.
public struct Destination has copy, drop, store { endpoint: Endpoint, since: u64 }

public struct Challenge has store { deadline: u64, open: bool }

public struct Subscribed has copy, drop { subscription: ID, profile: ID, recipient: address }

public struct Retracted has copy, drop { subscription: ID }

public struct Accepted has copy, drop { subscription: ID, begin: u64, end: u64 }

public struct AddressProposed has copy, drop { subscription: ID, endpoint: Endpoint }

public struct AddressAccepted has copy, drop { subscription: ID, endpoint: Endpoint, since: u64 }

public struct Challenged has copy, drop { subscription: ID, event: ID, deadline: u64 }

public struct Disputed has copy, drop { subscription: ID, event: ID, witness: ID, ts: u64 }

public struct Claimed has copy, drop { subscription: ID, event: ID, amount: u64 }

public struct Closed has copy, drop { subscription: ID, amount: u64 }

/// Pays the fee and shares a subscription, which binds nobody until the notifier accepts it.
public fun subscribe(
    profile: &mut Profile,
    topics: vector<ID>,
    witnesses: vector<ID>,
    isd_as: u64,
    host: vector<u8>,
    port: u16,
    payment: &mut Coin<SUI>,
    ctx: &mut TxContext,
) {
    let (notifier, source, terms) = profile.offer();
    assert!(!topics.is_empty() && topics.length() <= MAX_TOPICS, EBadTopics);
    assert!(!witnesses.is_empty() && witnesses.length() <= MAX_WITNESSES, EBadWitnesses);
    assert!(witnesses.all!(|one| witnesses.count!(|other| one == other) == 1), EBadWitnesses);
    let witnesses = witnesses.map!(|witness| profile.schedule_of(witness));
    let addresses = vector[Destination { endpoint: endpoint::new(isd_as, host, port), since: 0 }];
    let recipient = ctx.sender();
    let mut self = Subscription {
        id: object::new(ctx),
        version: VERSION,
        profile: object::id(profile),
        notifier,
        recipient,
        source,
        terms,
        topics,
        witnesses,
        addresses,
        proposed: option::none(),
        begin: 0,
        end: 0,
        funds: balance::zero(),
        state: PENDING,
        open: 0,
        challenges: table::new(ctx),
    };
    self.take(payment, terms.fee());
    profile.enrol(object::id(&self));
    emit(Subscribed { subscription: object::id(&self), profile: self.profile, recipient });
    transfer::share_object(self);
}

/// Refunds the fee of a subscription that has not been accepted.
public fun retract(self: &mut Subscription, ctx: &mut TxContext) {
    self.check_pending();
    assert!(ctx.sender() == self.recipient, ENotRecipient);
    self.finish(RETRACTED, ctx);
    emit(Retracted { subscription: object::id(self) });
}

/// Locks the deposit and starts the term. A notifier first makes sure that it can reach the address by the witnesses.
public fun accept(self: &mut Subscription, profile: &Profile, payment: &mut Coin<SUI>, clock: &Clock, ctx: &TxContext) {
    self.check_pending();
    assert!(ctx.sender() == self.notifier, ENotNotifier);
    assert!(object::id(profile) == self.profile, EWrongProfile);
    let (terms, begin) = (self.terms, clock.timestamp_ms());
    let end = begin + terms.term();
    self.witnesses = self.witnesses.map!(|schedule| profile.schedule_of(schedule.witness_id()));
    assert!(self.witnesses.all!(|schedule| schedule.covers(begin, end + terms.sla())), EChainsTooShort);
    self.take(payment, terms.deposit());
    self.addresses[0].since = begin;
    self.begin = begin;
    self.end = end;
    self.state = ACTIVE;
    emit(Accepted { subscription: object::id(self), begin, end });
}

/// Asks for a new address, in place of any earlier proposal. The old address counts until the notifier accepts.
public fun propose_address(self: &mut Subscription, isd_as: u64, host: vector<u8>, port: u16, ctx: &TxContext) {
    self.check_active();
    assert!(ctx.sender() == self.recipient, ENotRecipient);
    assert!(self.addresses.length() < MAX_ADDRESSES, ETooManyAddresses);
    let endpoint = endpoint::new(isd_as, host, port);
    self.proposed = option::some(endpoint);
    emit(AddressProposed { subscription: object::id(self), endpoint });
}

/// The notifier names the address that it probed, or the recipient could slip in another just before.
public fun accept_address(
    self: &mut Subscription,
    isd_as: u64,
    host: vector<u8>,
    port: u16,
    clock: &Clock,
    ctx: &TxContext,
) {
    self.check_active();
    assert!(ctx.sender() == self.notifier, ENotNotifier);
    let (endpoint, since) = (endpoint::new(isd_as, host, port), clock.timestamp_ms());
    assert!(self.proposed.contains(&endpoint), ENotProposed);
    self.proposed = option::none();
    self.addresses.push_back(Destination { endpoint, since });
    emit(AddressAccepted { subscription: object::id(self), endpoint, since });
}

/// Stakes the bond on the notifier having no proof for the event.
public fun challenge(self: &mut Subscription, event: &Event, payment: &mut Coin<SUI>, clock: &Clock, ctx: &TxContext) {
    self.check_active();
    assert!(ctx.sender() == self.recipient, ENotRecipient);
    let (terms, now, id) = (self.terms, clock.timestamp_ms(), object::id(event));
    assert!(self.topics.contains(&event.topic()), ENotSubscribed);
    assert!(self.begin < event.ts() && event.ts() <= self.end, EOutOfTerm);
    assert!(event.ts() + terms.sla() < now, ESlaRunning);
    assert!(now <= event.ts() + terms.window(), EWindowClosed);
    assert!(!self.challenges.contains(id), EAlreadyChallenged);
    self.take(payment, terms.bond());

    // The notifier's time starts only when the key of the last stamp that could clear it is due.
    let lag = self.witnesses.fold!(0u64, |longest, schedule| longest.max(schedule.lag()));
    let deadline = now.max(event.ts() + terms.sla() + lag) + terms.timeout();
    self.challenges.add(id, Challenge { deadline, open: true });
    self.open = self.open + 1;
    emit(Challenged { subscription: object::id(self), event: id, deadline });
}

/// Answers a challenge with the place of a stamp, made at `ts`, under a root. The bond goes to the notifier.
public fun dispute(
    self: &mut Subscription,
    event: &Event,
    witness: &Witness,
    root: &Root,
    ts: u64,
    siblings: vector<vector<u8>>,
    sides: u32,
    clock: &Clock,
    ctx: &mut TxContext,
) {
    let id = object::id(event);
    assert!(clock.timestamp_ms() <= self.deadline(id), EDeadlinePassed);
    assert!(self.witnesses.any!(|schedule| schedule.witness_id() == object::id(witness)), EWrongWitness);
    assert!(event.ts() <= SKEW || event.ts() - SKEW <= ts, EStampTooEarly);
    assert!(ts <= event.ts() + self.terms.sla(), EStampTooLate);
    let key = witness.stamp_key(ts).destroy_or!(abort EKeyUndisclosed);
    assert!(root.ts() < witness.release(ts), ERootTooLate);
    let message = self.source.message(self.destination(event.ts()), ts, event.notification());
    assert!(root.includes(proof::leaf(proof::tag(key, message), message), siblings, sides), EBadProof);

    self.challenges[id].open = false;
    self.open = self.open - 1;
    transfer::public_transfer(self.funds.split(self.terms.bond()).into_coin(ctx), self.notifier);
    emit(Disputed { subscription: object::id(self), event: id, witness: object::id(witness), ts });
}

/// Ends the subscription over a challenge that went unanswered. The recipient gets deposit, fee and open bonds.
public fun claim(self: &mut Subscription, event: ID, clock: &Clock, ctx: &mut TxContext) {
    assert!(clock.timestamp_ms() > self.deadline(event), EDeadlineRunning);
    let amount = self.finish(CLAIMED, ctx);
    emit(Claimed { subscription: object::id(self), event, amount });
}

/// Ends a subscription that can no longer be challenged. The notifier gets deposit and fee.
public fun close(self: &mut Subscription, clock: &Clock, ctx: &mut TxContext) {
    self.check_active();
    assert!(clock.timestamp_ms() > self.end + self.terms.window(), EWindowOpen);
    assert!(self.open == 0, EChallengesOpen);
    let amount = self.finish(CLOSED, ctx);
    emit(Closed { subscription: object::id(self), amount });
}

/// Of an open challenge in an active subscription.
fun deadline(self: &Subscription, event: ID): u64 {
    self.check_active();
    assert!(self.challenges.contains(event) && self.challenges[event].open, ENoChallenge);
    self.challenges[event].deadline
}

/// For an event of the term, which is later than the first address.
fun destination(self: &Subscription, ts: u64): &Endpoint {
    &self.addresses[self.addresses.count!(|destination| destination.since < ts) - 1].endpoint
}

fun take(self: &mut Subscription, payment: &mut Coin<SUI>, amount: u64) {
    assert!(payment.value() >= amount, EInsufficientPayment);
    self.funds.join(payment.balance_mut().split(amount));
}

/// Pays out everything, and returns how much that was.
fun finish(self: &mut Subscription, state: u8, ctx: &mut TxContext): u64 {
    let amount = self.funds.value();
    let payee = if (state == CLOSED) self.notifier else self.recipient;
    transfer::public_transfer(self.funds.withdraw_all().into_coin(ctx), payee);
    self.state = state;
    amount
}

fun check_pending(self: &Subscription) {
    assert!(self.version == VERSION, EWrongVersion);
    assert!(self.state == PENDING, ENotPending);
}

fun check_active(self: &Subscription) {
    assert!(self.version == VERSION, EWrongVersion);
    assert!(self.state == ACTIVE, ENotActive);
}

#[test_only]
public fun set_version_for_testing(self: &mut Subscription, version: u64) { self.version = version }

#[test_only]
public fun funds_for_testing(self: &Subscription): u64 { self.funds.value() }
