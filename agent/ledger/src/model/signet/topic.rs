//! Topics, and their events as frozen objects.

use fulmar_chain::signet::TopicCode::DataTooLong;
use fulmar_chain::signet::{Event, Published, Topic, TopicCreated};

use super::PACKAGE;
use crate::move_types;
use crate::runtime::{Clock, Ctx, Id, Module, Result, ensure};

move_types!(PACKAGE, "topic":
    Topic has key;
    Event has key;
    TopicCreated has copy, drop;
    Published has copy, drop;
);

pub fn module() -> Module {
    Module::new("topic").function("create_topic", create_topic).function("publish", publish)
}

fn create_topic(ctx: &mut Ctx) -> Result<()> {
    let (topic, publisher) = (Topic { id: ctx.new_id(), events: ctx.table() }, ctx.sender());
    ctx.emit(&TopicCreated { topic: topic.id, publisher });
    ctx.transfer(topic, publisher);
    Ok(())
}

fn publish(ctx: &mut Ctx, topic: &mut Topic, data: Vec<u8>, clock: &Clock) -> Result<()> {
    ensure(data.len() <= Event::MAX_DATA, DataTooLong)?;
    let published = Published { event: ctx.new_id(), topic: topic.id, ts: clock.timestamp_ms, data };
    let number = topic.events.size;
    ctx.add(&mut topic.events, &number, Id(published.event))?;
    ctx.emit(&published);
    ctx.freeze(Event::from(published));
    Ok(())
}
