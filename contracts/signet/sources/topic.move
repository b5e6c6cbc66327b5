/// What notifications are about. Move cannot read Sui events, so each event is also a frozen object.
module signet::topic;

use sui::{clock::Clock, event, table::{Self, Table}};

/// The data is longer than `MAX_DATA`.
const EDataTooLong: u64 = 0;

/// With the event's id, a notification has at most 512 bytes.
const MAX_DATA: u64 = 480;

/// The right to publish. Without `store`, it can neither be hidden inside another object nor be shared.
public struct Topic has key {
    id: UID,
    /// Numbered from 0, so that a party that was away finds what it missed.
    events: Table<u64, ID>,
}

public struct Event has key {
    id: UID,
    topic: ID,
    ts: u64,
    data: vector<u8>,
}

public struct TopicCreated has copy, drop {
    topic: ID,
    publisher: address,
}

public struct Published has copy, drop {
    event: ID,
    topic: ID,
    ts: u64,
    data: vector<u8>,
}

/// Gives the sender a topic.
public fun create_topic(ctx: &mut TxContext) {
    let topic = Topic { id: object::new(ctx), events: table::new(ctx) };
    event::emit(TopicCreated { topic: object::id(&topic), publisher: ctx.sender() });
    transfer::transfer(topic, ctx.sender());
}

/// Freezes an `Event` with the present time.
public fun publish(topic: &mut Topic, data: vector<u8>, clock: &Clock, ctx: &mut TxContext) {
    assert!(data.length() <= MAX_DATA, EDataTooLong);
    let (ts, number) = (clock.timestamp_ms(), topic.events.length());
    let published = Event { id: object::new(ctx), topic: object::id(topic), ts, data };
    topic.events.add(number, object::id(&published));
    event::emit(Published { event: object::id(&published), topic: object::id(topic), ts, data });
    transfer::freeze_object(published);
}

public(package) fun topic(event: &Event): ID { event.topic }

public(package) fun ts(event: &Event): u64 { event.ts }

/// The UDP payload that tells of the event.
public(package) fun notification(event: &Event): vector<u8> {
    let mut bytes = event.id.to_bytes();
    bytes.append(event.data);
    bytes
}

#[test_only]
public fun events_for_testing(topic: &Topic): &Table<u64, ID> { &topic.events }
