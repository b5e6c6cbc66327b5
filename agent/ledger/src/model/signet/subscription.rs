//! Subscriptions, the money behind them, and the disputes about them.

use fulmar_chain::signet::SubscriptionCode::*;
use fulmar_chain::signet::{
    Accepted, AddressAccepted, AddressProposed, Challenge, Challenged, Claimed, Closed, Destination, Disputed, Event,
    Profile, Retracted, Root, State, Subscribed, Subscription, VERSION, Witness,
};
use fulmar_wire::signet::Message;

use super::{PACKAGE, endpoint, profile, proof, witness};
use crate::move_types;
use crate::runtime::{Address, Clock, Coin, Ctx, Fault, Id, Module, Result, ensure};

move_types!(PACKAGE, "subscription":
    Subscription has key;
    Challenge has store;
    Subscribed has copy, drop;
    Retracted has copy, drop;
    Accepted has copy, drop;
    AddressProposed has copy, drop;
    AddressAccepted has copy, drop;
    Challenged has copy, drop;
    Disputed has copy, drop;
    Claimed has copy, drop;
    Closed has copy, drop;
);

pub fn module() -> Module {
    Module::new("subscription")
        .function("subscribe", subscribe)
        .function("retract", retract)
        .function("accept", accept)
        .function("propose_address", propose_address)
        .function("accept_address", accept_address)
        .function("challenge", challenge)
        .function("dispute", dispute)
        .function("claim", claim)
        .function("close", close)
}

#[expect(clippy::too_many_arguments, reason = "the Move function's")]
fn subscribe(
    ctx: &mut Ctx,
    profile: &mut Profile,
    topics: Vec<Id>,
    witnesses: Vec<Id>,
    isd_as: u64,
    host: Vec<u8>,
    port: u16,
    payment: &mut Coin,
) -> Result<()> {
    profile::ensure_version(profile)?;
    ensure((1..=Subscription::MAX_TOPICS).contains(&topics.len()), BadTopics)?;
    ensure((1..=Subscription::MAX_WITNESSES).contains(&witnesses.len()), BadWitnesses)?;
    ensure(witnesses.iter().enumerate().all(|(n, one)| !witnesses[..n].contains(one)), BadWitnesses)?;
    let witnesses = witnesses.iter().map(|id| profile::schedule_of(profile, id.0)).collect::<Result<_>>()?;
    let addresses = vec![Destination { endpoint: endpoint(isd_as, &host, port)?, since: 0 }];
    let mut this = Subscription {
        id: ctx.new_id(),
        version: VERSION,
        profile: profile.id,
        notifier: profile.owner,
        recipient: ctx.sender(),
        source: profile.source,
        terms: profile.terms,
        topics: topics.iter().map(|id| id.0).collect(),
        witnesses,
        addresses,
        proposed: None,
        begin: 0,
        end: 0,
        funds: 0,
        state: State::Pending,
        open: 0,
        challenges: ctx.table(),
    };
    take(&mut this, payment, profile.terms.fee)?;
    let number = profile.subscriptions.size;
    ctx.add(&mut profile.subscriptions, &number, Id(this.id))?;
    ctx.emit(&Subscribed { subscription: this.id, profile: profile.id, recipient: this.recipient });
    ctx.share(this);
    Ok(())
}

fn retract(ctx: &mut Ctx, this: &mut Subscription) -> Result<()> {
    ensure_pending(this)?;
    ensure(ctx.sender() == this.recipient, NotRecipient)?;
    finish(ctx, this, State::Retracted);
    ctx.emit(&Retracted { subscription: this.id });
    Ok(())
}

fn accept(ctx: &mut Ctx, this: &mut Subscription, profile: &Profile, payment: &mut Coin, clock: &Clock) -> Result<()> {
    ensure_pending(this)?;
    ensure(ctx.sender() == this.notifier, NotNotifier)?;
    ensure(profile.id == this.profile, WrongProfile)?;
    let (terms, begin) = (this.terms, clock.timestamp_ms);
    let end = begin + terms.term;
    for schedule in &mut this.witnesses {
        *schedule = profile::schedule_of(profile, schedule.witness)?;
    }
    ensure(this.witnesses.iter().all(|schedule| schedule.covers(begin, end + terms.sla)), ChainsTooShort)?;
    take(this, payment, terms.deposit)?;
    (this.addresses[0].since, this.begin, this.end, this.state) = (begin, begin, end, State::Active);
    ctx.emit(&Accepted { subscription: this.id, begin, end });
    Ok(())
}

fn propose_address(ctx: &mut Ctx, this: &mut Subscription, isd_as: u64, host: Vec<u8>, port: u16) -> Result<()> {
    ensure_active(this)?;
    ensure(ctx.sender() == this.recipient, NotRecipient)?;
    ensure(this.addresses.len() < Subscription::MAX_ADDRESSES, TooManyAddresses)?;
    let endpoint = endpoint(isd_as, &host, port)?;
    this.proposed = Some(endpoint);
    ctx.emit(&AddressProposed { subscription: this.id, endpoint });
    Ok(())
}

fn accept_address(
    ctx: &mut Ctx,
    this: &mut Subscription,
    isd_as: u64,
    host: Vec<u8>,
    port: u16,
    clock: &Clock,
) -> Result<()> {
    ensure_active(this)?;
    ensure(ctx.sender() == this.notifier, NotNotifier)?;
    let (endpoint, since) = (endpoint(isd_as, &host, port)?, clock.timestamp_ms);
    ensure(this.proposed.take() == Some(endpoint), NotProposed)?;
    this.addresses.push(Destination { endpoint, since });
    ctx.emit(&AddressAccepted { subscription: this.id, endpoint, since });
    Ok(())
}

fn challenge(ctx: &mut Ctx, this: &mut Subscription, event: &Event, payment: &mut Coin, clock: &Clock) -> Result<()> {
    ensure_active(this)?;
    ensure(ctx.sender() == this.recipient, NotRecipient)?;
    let (terms, now) = (this.terms, clock.timestamp_ms);
    ensure(this.topics.contains(&event.topic), NotSubscribed)?;
    ensure(this.covers(event), OutOfTerm)?;
    ensure(event.ts + terms.sla < now, SlaRunning)?;
    ensure(now <= event.ts + terms.window, WindowClosed)?;
    ensure(!ctx.contains(&this.challenges, &Id(event.id))?, AlreadyChallenged)?;
    take(this, payment, terms.bond)?;

    let deadline = this.deadline(event.ts, now);
    ctx.add(&mut this.challenges, &Id(event.id), Challenge { deadline, open: true })?;
    this.open += 1;
    ctx.emit(&Challenged { subscription: this.id, event: event.id, deadline });
    Ok(())
}

#[expect(clippy::too_many_arguments, reason = "the Move function's")]
fn dispute(
    ctx: &mut Ctx,
    this: &mut Subscription,
    event: &Event,
    witness: &Witness,
    root: &Root,
    ts: u64,
    siblings: Vec<Vec<u8>>,
    sides: u32,
    clock: &Clock,
) -> Result<()> {
    let deadline = deadline(ctx, this, event.id)?;
    ensure(clock.timestamp_ms <= deadline, DeadlinePassed)?;
    ensure(this.witnesses.iter().any(|schedule| schedule.witness == witness.id), WrongWitness)?;
    ensure(event.ts.saturating_sub(Subscription::SKEW) <= ts, StampTooEarly)?;
    ensure(ts <= event.ts + this.terms.sla, StampTooLate)?;
    let key = witness::stamp_key(ctx, witness, ts)?.ok_or(KeyUndisclosed)?;
    ensure(root.ts < witness::release(witness, ts), RootTooLate)?;
    let (destination, notification) = (this.destination(event.ts).ok_or(Fault::ARITHMETIC)?, event.notification());
    let message = Message::new(this.source.0, destination.0, &notification);
    ensure(proof::includes(root, message.leaf(ts, &key.tag(&message, ts)), &siblings, sides)?, BadProof)?;

    ctx.put(&this.challenges, &Id(event.id), Challenge { deadline, open: false })?;
    this.open -= 1;
    this.funds -= this.terms.bond;
    let bond = ctx.coin(this.terms.bond);
    ctx.transfer(bond, this.notifier);
    ctx.emit(&Disputed { subscription: this.id, event: event.id, witness: witness.id, ts });
    Ok(())
}

fn claim(ctx: &mut Ctx, this: &mut Subscription, Id(event): Id, clock: &Clock) -> Result<()> {
    ensure(clock.timestamp_ms > deadline(ctx, this, event)?, DeadlineRunning)?;
    let amount = finish(ctx, this, State::Claimed);
    ctx.emit(&Claimed { subscription: this.id, event, amount });
    Ok(())
}

fn close(ctx: &mut Ctx, this: &mut Subscription, clock: &Clock) -> Result<()> {
    ensure_active(this)?;
    ensure(clock.timestamp_ms > this.end + this.terms.window, WindowOpen)?;
    ensure(this.open == 0, ChallengesOpen)?;
    let amount = finish(ctx, this, State::Closed);
    ctx.emit(&Closed { subscription: this.id, amount });
    Ok(())
}

/// Of an open challenge in an active subscription.
fn deadline(ctx: &mut Ctx, this: &Subscription, event: Address) -> Result<u64> {
    ensure_active(this)?;
    Ok(ctx.get(&this.challenges, &Id(event))?.filter(|challenge| challenge.open).ok_or(NoChallenge)?.deadline)
}

fn take(this: &mut Subscription, payment: &mut Coin, amount: u64) -> Result<()> {
    ensure(payment.value >= amount, InsufficientPayment)?;
    this.funds = this.funds.checked_add(payment.take(amount)?).ok_or(Fault::ARITHMETIC)?;
    Ok(())
}

/// Pays out everything, and returns how much that was.
fn finish(ctx: &mut Ctx, this: &mut Subscription, state: State) -> u64 {
    let amount = std::mem::take(&mut this.funds);
    let coin = ctx.coin(amount);
    ctx.transfer(coin, if state == State::Closed { this.notifier } else { this.recipient });
    this.state = state;
    amount
}

fn ensure_pending(this: &Subscription) -> Result<()> {
    ensure(this.version == VERSION, WrongVersion)?;
    ensure(this.state == State::Pending, NotPending)
}

fn ensure_active(this: &Subscription) -> Result<()> {
    ensure(this.version == VERSION, WrongVersion)?;
    ensure(this.state == State::Active, NotActive)
}
