/// A notifier's offer: where it sends from, its terms, and the witnesses that it trusts.
module signet::profile;

use signet::{endpoint::{Self, Endpoint}, witness::{Schedule, Witness}};
use sui::{event, table::{Self, Table}};

/// The profile belongs to another version of the package.
const EWrongVersion: u64 = 0;
/// A duration is zero or longer than `MAX_DURATION`, or the window does not outlast the SLA.
const EBadTerms: u64 = 1;
/// Only the notifier changes its profile.
const ENotOwner: u64 = 2;
/// The profile has `MAX_WITNESSES` already.
const ETooManyWitnesses: u64 = 3;
/// The witness is not in the profile.
const EUnknownWitness: u64 = 4;

const VERSION: u64 = 1;
/// Ten years, so that sums of times cannot overflow.
const MAX_DURATION: u64 = 3650 * 86_400_000;
const MAX_WITNESSES: u64 = 32;

public struct Profile has key {
    id: UID,
    version: u64,
    owner: address,
    source: Endpoint,
    terms: Terms,
    witnesses: vector<Schedule>,
    /// All that were ever asked for, numbered from 0.
    subscriptions: Table<u64, ID>,
}

/// Amounts are MIST and durations ms.
public struct Terms has copy, drop, store {
    /// What the recipient pays for a term.
    fee: u64,
    /// What the notifier stakes on each subscription.
    deposit: u64,
    /// What the recipient stakes on each challenge.
    bond: u64,
    /// How long a subscription lasts.
    term: u64,
    /// How soon after an event its notification must pass a witness.
    sla: u64,
    /// How long after an event it can be challenged.
    window: u64,
    /// How long the notifier has to dispute, once the keys are due.
    timeout: u64,
}

public struct ProfileCreated has copy, drop {
    profile: ID,
    owner: address,
}

public struct WitnessAdded has copy, drop {
    profile: ID,
    witness: ID,
}

/// Shares a profile. Its address and terms never change.
public fun create_profile(
    isd_as: u64,
    host: vector<u8>,
    port: u16,
    fee: u64,
    deposit: u64,
    bond: u64,
    term: u64,
    sla: u64,
    window: u64,
    timeout: u64,
    ctx: &mut TxContext,
) {
    let source = endpoint::new(isd_as, host, port);
    assert!(vector[term, sla, window, timeout].all!(|ms| 0 < *ms && *ms <= MAX_DURATION) && window > sla, EBadTerms);
    let terms = Terms { fee, deposit, bond, term, sla, window, timeout };
    let owner = ctx.sender();
    let profile = Profile {
        id: object::new(ctx),
        version: VERSION,
        owner,
        source,
        terms,
        witnesses: vector[],
        subscriptions: table::new(ctx),
    };
    event::emit(ProfileCreated { profile: object::id(&profile), owner });
    transfer::share_object(profile);
}

/// Copies a witness's schedule. For one that is there already, this takes in the chains that it has added since, which
/// `subscription::accept` goes by.
public fun add_witness(profile: &mut Profile, witness: &Witness, ctx: &TxContext) {
    profile.check_version();
    assert!(ctx.sender() == profile.owner, ENotOwner);
    let schedule = witness.schedule();
    let place = profile.place_of(object::id(witness));
    if (place.is_some()) {
        *&mut profile.witnesses[place.destroy_some()] = schedule;
    } else {
        assert!(profile.witnesses.length() < MAX_WITNESSES, ETooManyWitnesses);
        profile.witnesses.push_back(schedule);
    };
    event::emit(WitnessAdded { profile: object::id(profile), witness: object::id(witness) });
}

/// The notifier's account, address and terms.
public(package) fun offer(profile: &Profile): (address, Endpoint, Terms) {
    profile.check_version();
    (profile.owner, profile.source, profile.terms)
}

public(package) fun schedule_of(profile: &Profile, witness: ID): Schedule {
    profile.check_version();
    profile.witnesses[profile.place_of(witness).destroy_or!(abort EUnknownWitness)]
}

public(package) fun enrol(profile: &mut Profile, subscription: ID) {
    let number = profile.subscriptions.length();
    profile.subscriptions.add(number, subscription);
}

public(package) fun fee(terms: &Terms): u64 { terms.fee }

public(package) fun deposit(terms: &Terms): u64 { terms.deposit }

public(package) fun bond(terms: &Terms): u64 { terms.bond }

public(package) fun term(terms: &Terms): u64 { terms.term }

public(package) fun sla(terms: &Terms): u64 { terms.sla }

public(package) fun window(terms: &Terms): u64 { terms.window }

public(package) fun timeout(terms: &Terms): u64 { terms.timeout }

fun place_of(profile: &Profile, witness: ID): Option<u64> {
    profile.witnesses.find_index!(|schedule| schedule.witness_id() == witness)
}

fun check_version(profile: &Profile) {
    assert!(profile.version == VERSION, EWrongVersion);
}

#[test_only]
public fun set_version_for_testing(profile: &mut Profile, version: u64) { profile.version = version }

#[test_only]
public fun subscriptions_for_testing(profile: &Profile): &Table<u64, ID> { &profile.subscriptions }
