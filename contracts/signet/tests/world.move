/// What the tests share: a clock, a topic, witnesses, a profile and a subscription, each party with its own account.
///
/// The notifier is @0xa, the recipient @0xb, the witnesses' owner @0xc and the publisher @0xd. @0xe is a stranger.
#[test_only]
module signet::world;

use signet::endpoint;
use signet::profile::{Self, Profile};
use signet::proof::{Self, Root};
use signet::subscription::{Self, Subscription};
use signet::topic::{Self, Event, Topic};
use signet::witness::{Self, Witness};
use std::hash::sha2_256;
use std::unit_test::{assert_eq, destroy};
use sui::{clock::{Self, Clock}, coin::{Self, Coin}, sui::SUI, test_scenario::{Self, Scenario}};

/// Tests count time from here, where a chain of ten one-minute keys begins.
const START: u64 = 1_800_000_000_000;

public struct World {
    scenario: Scenario,
    clock: Clock,
    /// Pays for everything.
    purse: Coin<SUI>,
    topics: vector<Topic>,
    witnesses: vector<Witness>,
    /// The last of each of these three is in use.
    profiles: vector<Profile>,
    subscriptions: vector<Subscription>,
    roots: vector<Root>,
    events: vector<Event>,
}

/// Two topics, and a profile that is yet without witnesses.
public fun new(): World {
    let mut scenario = test_scenario::begin(@0xd);
    let (clock, purse) = (clock::create_for_testing(scenario.ctx()), coin::mint_for_testing(5000, scenario.ctx()));
    let mut world = World {
        scenario,
        clock,
        purse,
        topics: vector[],
        witnesses: vector[],
        profiles: vector[],
        subscriptions: vector[],
        roots: vector[],
        events: vector[],
    };
    2u8.do!(|_| {
        topic::create_topic(world.scenario.ctx());
        world.by(@0xd);
        let topic = world.scenario.take_from_sender();
        world.topics.push_back(topic);
    });
    world.at(0).offer(x"0a000001", 300_000, 5000, 200_000, 20_000);
    world
}

/// The profile has witnesses 0 and 1. The recipient has asked for topic 0 with witness 0.
public fun pending(): World {
    let mut world = new();
    2u64.do!(|which| world.register(60_000, 30_000, 10).by(@0xa).add_witness(which));
    world.subscribe(vector[0], vector[0]);
    world
}

/// Accepted at 0.
public fun active(): World {
    let mut world = pending();
    world.by(@0xa).accept();
    world
}

/// Event 0 was published at 10,000.
public fun published(): World {
    let mut world = active();
    world.at(10_000).publish(0, b"news");
    world
}

/// Event 0 was challenged at 20,000, so the deadline is 125,000.
public fun challenged(): World {
    let mut world = published();
    world.at(20_000).by(@0xb).challenge(0);
    world
}

public fun end(world: World) { destroy(world) }

public fun by(world: &mut World, sender: address): &mut World {
    world.scenario.next_tx(sender);
    world
}

public fun at(world: &mut World, ms: u64): &mut World {
    world.clock.set_for_testing(START + ms);
    world
}

public fun time(ms: u64): u64 { START + ms }

public fun ctx(world: &mut World): &mut TxContext { world.scenario.ctx() }

public fun hash(prefix: u8, bytes: vector<u8>): vector<u8> { sha2_256(vector[vector[prefix], bytes].flatten()) }

/// Key `index` of the chain of `length` keys that witness `which` has.
public fun key(which: u64, length: u64, index: u64): vector<u8> {
    let mut key = vector::tabulate!(32, |_| 0x11 + (which as u8));
    (length - index).do!(|_| key = hash(2, key));
    key
}

/// Adds a witness whose only chain holds time 0.
public fun register(world: &mut World, interval: u64, delay: u64, length: u64): &mut World {
    let anchor = key(world.witnesses.length(), length, 0);
    witness::register_witness(7, interval, delay, length, START / interval / length, anchor, world.by(@0xc).ctx());
    world.by(@0xc);
    world.witnesses.push_back(world.scenario.take_shared());
    world
}

public fun witness(world: &mut World, which: u64): (&mut Witness, &Clock, &mut TxContext) {
    (&mut world.witnesses[which], &world.clock, world.scenario.ctx())
}

/// For a witness with the usual schedule.
public fun disclose(world: &mut World, which: u64, index: u64): &mut World {
    world.witnesses[which].disclose(START / 600_000, index, key(which, 10, index), &world.clock);
    world
}

/// A profile with a fee of 10, a deposit of 1000 and a bond of 3.
public fun offer(world: &mut World, host: vector<u8>, term: u64, sla: u64, window: u64, timeout: u64) {
    let ctx = world.by(@0xa).ctx();
    profile::create_profile(0x1_ff00_0000_0111, host, 31000, 10, 1000, 3, term, sla, window, timeout, ctx);
    world.by(@0xa);
    world.profiles.push_back(world.scenario.take_shared());
}

macro fun last<$T>($items: &mut vector<$T>): &mut $T {
    let items = $items;
    let index = items.length() - 1;
    &mut items[index]
}

public fun profile(world: &mut World): &mut Profile { last!(&mut world.profiles) }

public fun subscription(world: &mut World): (&mut Subscription, &Clock, &mut TxContext) {
    (last!(&mut world.subscriptions), &world.clock, world.scenario.ctx())
}

public fun add_witness(world: &mut World, which: u64) {
    last!(&mut world.profiles).add_witness(&world.witnesses[which], world.scenario.ctx());
}

public fun subscribe(world: &mut World, topics: vector<u64>, witnesses: vector<u64>) {
    let topics = topics.map!(|which| object::id(&world.topics[which]));
    let witnesses = witnesses.map!(|which| object::id(&world.witnesses[which]));
    let World { profiles, purse, scenario, subscriptions, .. } = world.by(@0xb);
    let (isd_as, host) = (0x1_ff00_0000_0112, x"0a000002");
    subscription::subscribe(last!(profiles), topics, witnesses, isd_as, host, 31001, purse, scenario.ctx());
    scenario.next_tx(@0xb);
    subscriptions.push_back(scenario.take_shared());
}

public fun accept(world: &mut World) {
    let World { subscriptions, profiles, purse, clock, scenario, .. } = world;
    last!(subscriptions).accept(last!(profiles), purse, clock, scenario.ctx());
}

public fun retract(world: &mut World) { last!(&mut world.subscriptions).retract(world.scenario.ctx()) }

public fun propose(world: &mut World, host: vector<u8>) {
    last!(&mut world.subscriptions).propose_address(0x1_ff00_0000_0112, host, 31001, world.scenario.ctx());
}

public fun accept_host(world: &mut World, host: vector<u8>) {
    last!(&mut world.subscriptions).accept_address(0x1_ff00_0000_0112, host, 31001, &world.clock, world.scenario.ctx());
}

public fun publish(world: &mut World, topic: u64, data: vector<u8>): &mut World {
    world.by(@0xd);
    world.topics[topic].publish(data, &world.clock, world.scenario.ctx());
    world.by(@0xd);
    world.events.push_back(world.scenario.take_immutable());
    world
}

public fun topic(world: &World, which: u64): &Topic { &world.topics[which] }

public fun event(world: &World, which: u64): &Event { &world.events[which] }

public fun challenge(world: &mut World, event: u64) {
    let World { subscriptions, events, purse, clock, scenario, .. } = world;
    last!(subscriptions).challenge(&events[event], purse, clock, scenario.ctx());
}

/// What a witness hashes when the notifier sends the event to `host`.
public fun message(world: &World, event: u64, host: vector<u8>, ts: u64): vector<u8> {
    let source = endpoint::new(0x1_ff00_0000_0111, x"0a000001", 31000);
    source.message(&endpoint::new(0x1_ff00_0000_0112, host, 31001), START + ts, world.events[event].notification())
}

/// The leaf of the stamp that a witness with the usual schedule puts on the message at `ts`.
public fun stamp(which: u64, ts: u64, message: vector<u8>): vector<u8> {
    proof::leaf(proof::tag(hash(3, key(which, 10, ts / 60_000 + 1)), message), message)
}

public fun commit(world: &mut World, hash: vector<u8>): &mut World {
    proof::commit(hash, &world.clock, world.scenario.ctx());
    world.by(@0xa);
    world.roots.push_back(world.scenario.take_immutable());
    world
}

public fun root(world: &mut World): &Root { last!(&mut world.roots) }

/// Commits a tree of one leaf: the witness's stamp on the event, sent to the recipient's first address.
public fun prove(world: &mut World, event: u64, which: u64, ts: u64): &mut World {
    let leaf = stamp(which, ts, world.message(event, x"0a000002", ts));
    world.commit(leaf)
}

public fun dispute_with(world: &mut World, event: u64, which: u64, ts: u64, siblings: vector<vector<u8>>, sides: u32) {
    let World { subscriptions, events, witnesses, roots, clock, scenario, .. } = world;
    let (event, witness) = (&events[event], &witnesses[which]);
    last!(subscriptions).dispute(event, witness, last!(roots), START + ts, siblings, sides, clock, scenario.ctx());
}

public fun dispute(world: &mut World, event: u64, which: u64, ts: u64) {
    world.dispute_with(event, which, ts, vector[], 0)
}

public fun claim(world: &mut World, event: u64) {
    last!(&mut world.subscriptions).claim(object::id(&world.events[event]), &world.clock, world.scenario.ctx());
}

public fun close(world: &mut World) { last!(&mut world.subscriptions).close(&world.clock, world.scenario.ctx()) }

/// Leaves only so much to pay with.
public fun keep(world: &mut World, amount: u64): &mut World {
    let rest = world.purse.value() - amount;
    destroy(world.purse.balance_mut().split(rest));
    world
}

/// Checks what the notifier and the recipient have been paid and what the subscription holds, and that the purse lacks
/// exactly that.
public fun expect_funds(world: &mut World, notifier: u64, recipient: u64, held: u64) {
    world.by(@0xe);
    let paid = vector[@0xa, @0xb].map!(|owner| {
        test_scenario::ids_for_address<Coin<SUI>>(owner).fold!(0u64, |sum, id| {
            let coin: Coin<SUI> = world.scenario.take_from_address_by_id(owner, id);
            let value = coin.value();
            test_scenario::return_to_address(owner, coin);
            sum + value
        })
    });
    assert_eq!(paid, vector[notifier, recipient]);
    assert_eq!(last!(&mut world.subscriptions).funds_for_testing(), held);
    assert_eq!(world.purse.value(), 5000 - notifier - recipient - held);
}

/// The last Sui event of this type in the transaction so far, to be read field by field.
public fun emitted<T: copy + drop>(): sui::bcs::BCS {
    sui::bcs::new(sui::bcs::to_bytes(&sui::event::events_by_type<T>().pop_back()))
}
