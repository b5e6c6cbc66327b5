/// What the generated replays call. A check that fails aborts with the number of its step.
#[test_only]
module PACKAGE::replay;

use std::bcs::to_bytes;
use std::unit_test::destroy;
use sui::clock::{Self, Clock};
use sui::test_scenario::{Self, Scenario};
use sui::{dynamic_field, event};

/// Starts a transaction with the digest that it had on the ledger, so that new objects get the same ids.
public fun begin(s: &mut Scenario, sender: address, digest: vector<u8>, time_ms: u64): Clock {
    s.next_tx(sender);
    let mut clock = clock::create_for_testing(s.ctx());
    clock.set_for_testing(time_ms);
    *s.ctx() = tx_context::new(sender, digest, 0, 0, 0);
    clock
}

public fun event<T: copy + drop>(step: u64, index: u64, contents: vector<u8>) {
    let events = event::events_by_type<T>();
    assert!(index < events.length() && to_bytes(&events[index]) == contents, step);
}

/// Ends the transaction. The counts show that it made nothing beyond what the other checks look for.
public fun end(s: &mut Scenario, step: u64, events: u64, owned: u64, shared: u64, frozen: u64) {
    let effects = s.next_tx(@0x0);
    assert!(effects.num_user_events() == events, step);
    assert!(effects.transferred_to_account().length() == owned, step);
    assert!(effects.shared().length() == shared, step);
    assert!(effects.frozen().length() == frozen, step);
}

public fun owned<T: key>(s: &Scenario, step: u64, owner: address, contents: vector<u8>) {
    assert!(test_scenario::ids_for_address<T>(owner).contains(&id(contents)), step);
    let object = s.take_from_address_by_id<T>(owner, id(contents));
    assert!(to_bytes(&object) == contents, step);
    test_scenario::return_to_address(owner, object);
}

public fun shared<T: key>(s: &Scenario, step: u64, contents: vector<u8>) {
    let object = s.take_shared_by_id<T>(id(contents));
    assert!(to_bytes(&object) == contents, step);
    test_scenario::return_shared(object);
}

public fun frozen<T: key>(s: &Scenario, step: u64, contents: vector<u8>) {
    let object = s.take_immutable_by_id<T>(id(contents));
    assert!(to_bytes(&object) == contents, step);
    test_scenario::return_immutable(object);
}

/// Checks an entry of the table that got the `n`th id of transaction `digest`. Tables lie in private fields, so this
/// makes that UID a second time. The table's size is checked with what holds it.
public fun entry<K: copy + drop + store, V: store>(step: u64, digest: vector<u8>, n: u64, key: K, value: vector<u8>) {
    let table = object::new(&mut tx_context::new(@0x0, digest, 0, 0, n));
    assert!(dynamic_field::exists_with_type<K, V>(&table, key), step);
    assert!(to_bytes(dynamic_field::borrow<K, V>(&table, key)) == value, step);
    destroy(table);
}

fun id(contents: vector<u8>): ID {
    object::id_from_bytes(vector::tabulate!(32, |i| contents[i]))
}
