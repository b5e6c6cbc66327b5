//! Random moves by every party, on several subscriptions at once.

use std::collections::BTreeMap;

use fulmar_chain::signet::{Event, State, Subscription};
use rand::RngExt;
use rand::seq::IndexedRandom;
use sui_sdk_types::Address;

use super::market::{Market, Proof, agree, claim, close, propose, retract};
use super::world::{NOTIFIER, OPERATOR, PARTIES, RECIPIENT, World};
use crate::record::Quota;
use crate::script::Script;

const MOVES: usize = 400;
const SUBSCRIPTIONS: usize = 3;
const EVENTS: usize = 4;

pub fn walk(w: &mut World) {
    let m = Market::open(w);
    let mut proofs = Vec::new();
    // The stories meet every abort, and one late in a sequence is costly to replay, so only a sample is kept.
    let mut quota = Quota { each: 0, kept: BTreeMap::new() };
    for _ in 0..MOVES {
        let pause = w.rng.random_range(0..120);
        w.at(w.now() + pause);
        quota.each = usize::from(w.rng.random_ratio(1, 40));
        prepare(w, &m, &mut proofs);
        if let Some((proper, script)) = pick(w, &m, &proofs) {
            let sender = if w.rng.random_ratio(1, 5) { *PARTIES.choose(&mut w.rng).unwrap() } else { proper };
            w.attempt(sender, script, &mut quota);
        }
    }
}

/// Now and then adds a subscription, or an event with a stamp for each active one. Some stamps are late.
fn prepare(w: &mut World, m: &Market, proofs: &mut Vec<Proof>) {
    let subscriptions = w.all::<Subscription>();
    if subscriptions.len() < SUBSCRIPTIONS && w.rng.random_ratio(1, 10) {
        let witnesses = [0..1, 1..2, 0..2].choose(&mut w.rng).unwrap().clone();
        m.subscribe(w, RECIPIENT, &m.witnesses[witnesses]);
    }
    let active: Vec<_> = subscriptions.iter().filter(|it| it.state == State::Active).collect();
    if !active.is_empty() && w.all::<Event>().len() < EVENTS && w.rng.random_ratio(1, 20) {
        let event = m.publish(w);
        for subscription in active {
            let chosen = subscription.witnesses.choose(&mut w.rng).unwrap().witness;
            let witness = m.witnesses.iter().find(|witness| witness.id == chosen).unwrap();
            let (ts, depth) = (w.now() + w.rng.random_range(0..m.terms.sla * 9 / 8), w.rng.random_range(0..4));
            proofs.push(witness.prove(w, subscription.id, event, ts, depth));
        }
    }
}

/// A move, and whose it is.
fn pick(w: &mut World, m: &Market, proofs: &[Proof]) -> Option<(Address, Script)> {
    let this = w.all::<Subscription>().choose(&mut w.rng)?.clone();
    let (proof, address) = (proofs.choose(&mut w.rng), w.address());
    Some(match w.rng.random_range(0..60) {
        0 => (RECIPIENT, retract(w, this.id)),
        1 => (RECIPIENT, propose(w, this.id, address)),
        2..6 => (NOTIFIER, agree(w, this.id, this.proposed.map_or(address, |endpoint| endpoint.0))),
        6..16 => (NOTIFIER, m.accept(w, this.id, m.terms.deposit)),
        16..26 => (RECIPIENT, m.challenge(w, this.id, proof?.event)),
        26..38 => {
            let witness = m.witnesses.iter().find(|witness| Some(witness.id) == proof.map(|it| it.witness))?;
            (OPERATOR, witness.disclose(w, witness.timing.key_at(proof?.ts)))
        }
        38..56 => (NOTIFIER, proof?.dispute(w)),
        56..58 => (RECIPIENT, claim(w, this.id, proof?.event)),
        _ => (NOTIFIER, close(w, this.id)),
    })
}
