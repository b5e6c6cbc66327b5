//! The replay of `contracts/signet`.
//!
//! Chance seldom lands on both sides of a boundary, so [`limits`] and [`stories`] go there on purpose, with random
//! terms, keys and addresses. [`walk`] then mixes several subscriptions at random.

mod limits;
mod market;
mod stories;
mod walk;
mod world;

use std::sync::LazyLock;

use fulmar_chain::signet::Code;
use fulmar_ledger::model::signet::package;
use rand::SeedableRng;
use rand::rngs::StdRng;
use sui_sdk_types::{Owner, TypeTag};

use self::world::World;
use crate::audit::{self, Lie, alter};
use crate::contract::Contract;
use crate::record::Recording;

const SEQUENCES: [fn(&mut World); 10] = [
    limits::events_and_roots,
    limits::key_chains,
    limits::longest_disclosure,
    limits::profiles,
    stories::requests,
    stories::addresses,
    stories::false_challenges,
    stories::silence,
    walk::walk,
    walk::walk,
];

const LIES: [(&str, Lie); 2] = [
    ("frozen", |outcome| alter(outcome, |owner| *owner == Owner::Immutable, None)),
    ("thawed", |outcome| alter(outcome, |owner| *owner == Owner::Immutable, Some(Owner::Shared(0)))),
];

fn contract() -> Contract {
    let keys = &[("ID", "object::id_from_address", &[TypeTag::Address] as &[_])];
    Contract { name: "signet", model: package(), inits: &[], keys }
}

/// Recording also checks, at every step, that coins are conserved and that each subscription holds what it owes.
static RECORDINGS: LazyLock<Vec<Recording>> = LazyLock::new(|| {
    let mut rng = audit::seeded();
    let record = |sequence: fn(&mut World)| {
        let mut world = World::new(StdRng::from_rng(&mut rng));
        sequence(&mut world);
        world.recorder.finish()
    };
    SEQUENCES.map(record).into()
});

#[test]
fn the_sequences_reach_every_abort_code_and_succeed_in_every_function() {
    let codes = Code::ALL.iter().map(|code| (code.module(), code.number(), code.name()));
    let modules = ["endpoint", "witness", "topic", "proof", "profile", "subscription"];
    assert_eq!(audit::missed(&contract(), &modules, codes, &RECORDINGS), [""; 0]);
}

#[test]
fn the_move_code_agrees_with_the_ledger_and_not_with_an_altered_recording() {
    audit::agree(&contract(), &RECORDINGS, &LIES);
}
