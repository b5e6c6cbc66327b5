/// What the tests of assets, redemption and the market share: an AS, a clock, a desk and a market.
#[test_only]
module hummingbird::world;

use hummingbird::asset::{Self, Asset, Rules};
use hummingbird::market::{Self, Market};
use hummingbird::redemption::{Self, Desk};
use hummingbird::registry::{Self, AsCap, Registry};
use std::unit_test::{assert_eq, destroy};
use sui::clock::{Self, Clock};
use sui::test_scenario::{Self, Scenario, TransactionEffects};

const NOT_AFTER: u64 = 100_000;

public struct World {
    scenario: Scenario,
    clock: Clock,
    registry: Registry,
    /// The last is in use.
    caps: vector<AsCap>,
    desk: Desk,
    market: Market,
}

/// It is second 600. @0xa sends, and acts for AS 1, whose certificate lasts until second 100,000.
public fun new(): World {
    let mut scenario = test_scenario::begin(@0xa);
    redemption::init_for_testing(scenario.ctx());
    market::init_for_testing(scenario.ctx());
    scenario.next_tx(@0xa);
    let mut clock = clock::create_for_testing(scenario.ctx());
    clock.set_for_testing(600_000);
    let mut registry = registry::new_for_testing(scenario.ctx());
    let caps = vector[registry.register_for_testing(1, NOT_AFTER, scenario.ctx())];
    let (desk, market) = (scenario.take_shared(), scenario.take_shared());
    World { scenario, clock, registry, caps, desk, market }
}

public fun end(world: World) { destroy(world) }

public fun send_as(world: &mut World, sender: address): TransactionEffects { world.scenario.next_tx(sender) }

public fun set_ms(world: &mut World, now: u64) { world.clock.set_for_testing(now) }

public fun act_for(world: &mut World, isd_as: u64) {
    world.caps.push_back(world.registry.register_for_testing(isd_as, NOT_AFTER, world.scenario.ctx()));
}

/// Somebody else registers AS 1.
public fun supersede(world: &mut World) {
    destroy(world.registry.register_for_testing(1, NOT_AFTER, world.scenario.ctx()));
}

public fun ctx(world: &mut World): &mut TxContext { world.scenario.ctx() }

public fun take<T: key>(world: &World, owner: address): T { world.scenario.take_from_address(owner) }

public fun desk(world: &mut World): (&mut Desk, &Clock, &mut TxContext) {
    (&mut world.desk, &world.clock, world.scenario.ctx())
}

public fun market(world: &mut World): (&mut Market, &Clock, &mut TxContext) {
    (&mut world.market, &world.clock, world.scenario.ctx())
}

public fun deliver(world: &mut World, request: u64, sealed: vector<u8>) {
    let cap = &world.caps[world.caps.length() - 1];
    world.desk.deliver(&world.registry, cap, request, sealed, world.scenario.ctx());
}

/// Whole minutes, at least 10 kbit/s, reservations of up to an hour, an answer in 30 s, the float encoding.
public fun terms(): Rules { asset::rules(60, 10, 3600, 30, 0) }

public fun issue_with(
    world: &mut World,
    interface: u16,
    ingress: bool,
    bandwidth: u64,
    start: u64,
    end: u64,
    rules: Rules,
): Asset {
    let World { registry, caps, clock, scenario, .. } = world;
    let cap = &caps[caps.length() - 1];
    asset::issue(registry, cap, interface, ingress, bandwidth, start, end, rules, clock, scenario.ctx())
}

/// Into interface 1.
public fun ingress(world: &mut World, bandwidth: u64, start: u64, end: u64): Asset {
    world.issue_with(1, true, bandwidth, start, end, terms())
}

/// Out of interface 2.
public fun egress(world: &mut World, bandwidth: u64, start: u64, end: u64): Asset {
    world.issue_with(2, false, bandwidth, start, end, terms())
}

/// Checks what an asset covers, and burns it.
public fun expect(asset: Asset, bandwidth: u64, start: u64, end: u64) {
    assert_eq!(vector[asset.bandwidth(), asset.start(), asset.end()], vector[bandwidth, start, end]);
    asset.burn();
}

/// The one event of this type in the transaction so far, to be read field by field.
public fun event<T: copy + drop>(): sui::bcs::BCS {
    let events = sui::event::events_by_type<T>();
    assert_eq!(events.length(), 1);
    sui::bcs::new(sui::bcs::to_bytes(&events[0]))
}
