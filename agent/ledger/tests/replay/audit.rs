//! What is asked of any package's recordings: that they reach everything, and that the Move code agrees with them.

use std::collections::BTreeSet;

use rand::SeedableRng;
use rand::rngs::StdRng;
use sui_sdk_types::{Command, MoveStruct, Object, ObjectData, Owner};

use crate::contract::Contract;
use crate::record::{Outcome, Recording};
use crate::translate::translate;

pub fn seeded() -> StdRng {
    let seed = std::env::var("REPLAY_SEED").map_or(0, |seed| seed.parse().expect("REPLAY_SEED is a number"));
    StdRng::seed_from_u64(seed)
}

fn is_abort(outcome: &Outcome) -> bool {
    matches!(outcome, Outcome::Abort(_))
}

/// The abort codes that no step has met, and the public functions that never succeeded. A code is its module,
/// number and name.
pub fn missed(
    contract: &Contract,
    modules: &[&str],
    codes: impl Iterator<Item = (&'static str, u64, &'static str)>,
    recordings: &[Recording],
) -> Vec<String> {
    let (mut aborts, mut calls) = (BTreeSet::new(), BTreeSet::new());
    for step in recordings.iter().flat_map(|recording| &recording.steps) {
        match (&step.outcome, &step.script) {
            (Outcome::Abort(abort), _) => drop(aborts.insert((abort.module.as_str(), abort.code))),
            (_, script) => calls.extend(script.iter().flat_map(|script| &script.commands).filter_map(|command| {
                let Command::MoveCall(call) = command else { return None };
                Some((call.module.as_str(), call.function.as_str()))
            })),
        }
    }

    // Only an upgrade of the package could bring EWrongVersion about.
    let reachable = codes.filter(|&(.., name)| name != "EWrongVersion");
    let unmet = reachable.filter(|&(module, number, _)| !aborts.contains(&(module, number)));
    let mut missed: Vec<_> = unmet.map(|(module, _, name)| format!("{module}::{name}")).collect();

    for &module in modules {
        let source = contract.source(module);
        let functions = source.lines().filter_map(|line| Some(line.strip_prefix("public fun ")?.split_once('(')?.0));
        let uncalled = functions.filter(|name| !name.ends_with("_for_testing") && !calls.contains(&(module, name)));
        missed.extend(uncalled.map(|name| format!("{module}::{name}")));
    }
    missed
}

/// The same object, with another owner or with its last bit flipped.
fn altered(object: &Object, owner: Option<Owner>) -> Object {
    let value = object.as_struct().unwrap();
    let mut contents = value.contents().to_vec();
    *contents.last_mut().unwrap() ^= u8::from(owner.is_none());
    let value = MoveStruct::new(value.object_type().clone(), true, value.version(), contents).unwrap();
    Object::new(ObjectData::Struct(value), owner.unwrap_or(*object.owner()), object.previous_transaction(), 0)
}

/// Alters an outcome, or returns `None` if it has nothing of the kind.
pub type Lie = fn(&mut Outcome) -> Option<()>;

pub fn alter(outcome: &mut Outcome, kind: fn(&Owner) -> bool, owner: Option<Owner>) -> Option<()> {
    let Outcome::Success { written, .. } = outcome else { return None };
    written.iter_mut().find(|object| kind(object.owner())).map(|object| *object = altered(object, owner))
}

/// For each lie, the start of a recording up to the first step that it alters, and the test that must notice.
fn tell(contract: &Contract, truth: &Recording, lies: &[(&str, Lie)]) -> (Vec<String>, BTreeSet<String>) {
    let one = |&(name, lie): &(&str, Lie)| {
        let mut steps = truth.steps.clone();
        let last = steps.iter_mut().position(|step| lie(&mut step.outcome).is_some()).unwrap();
        steps.truncate(last + 1);
        let test = if is_abort(&steps[last].outcome) { format!("abort_{last}") } else { "whole".to_owned() };
        (translate(contract, name, &Recording { steps, objects: Vec::new() }), format!("{name}::{test}"))
    };
    lies.iter().map(one).unzip()
}

/// The Move code bears out the recordings, and catches each lie about the first. It is one run for both, because
/// starting the compiler takes seconds.
pub fn agree(contract: &Contract, recordings: &[Recording], lies: &[(&str, Lie)]) {
    let (mut modules, caught) = tell(contract, &recordings[0], lies);
    modules.extend(recordings.iter().enumerate().map(|(n, recording)| translate(contract, &n.to_string(), recording)));
    let folder = tempfile::tempdir().unwrap();
    let verdict = contract.test(&modules, folder.path());

    let steps = || recordings.iter().flat_map(|recording| &recording.steps);
    let aborts = steps().filter(|step| is_abort(&step.outcome)).count();
    println!("{} transactions in {} sequences, of which {aborts} abort", steps().count(), recordings.len());
    let agreed = verdict.passed.iter().filter(|test| test.starts_with(|c: char| c.is_ascii_digit())).count();
    let failed = BTreeSet::from_iter(verdict.failed);
    assert!(
        failed == caught && agreed == aborts + recordings.len(),
        "{}\nThe tests are in {}. Only these should fail: {caught:?}\nThese differ: {:?}",
        verdict.output,
        folder.keep().display(),
        failed.symmetric_difference(&caught),
    );
}
