//! The replay of `contracts/hummingbird`.

mod certificates;
mod enrolment;
mod state;
mod trade;
mod turn;
mod x509;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use fulmar_chain::hummingbird::{Code, Deployment};
use fulmar_ledger::model::hummingbird::package;
use fulmar_wire::{BandwidthCode, BandwidthEncoding};
use rand::SeedableRng;
use rand::rngs::StdRng;
use sui_sdk_types::{Address, Command, MoveStruct, Object, ObjectData, Owner, TypeTag};

use crate::contract::Contract;
use crate::record::{Outcome, Quota, Recorder, Recording};
use crate::script::Script;
use crate::translate::translate;

/// The first is the admin.
const SENDERS: [Address; 3] = [Address::from_static("0xa"), Address::from_static("0xb"), Address::from_static("0xc")];
const GENESIS: u64 = 1_800_000_000;
const TRADING_SEQUENCES: usize = 3;
/// Further sequences are tried while something has not been reached, and kept if they reach it.
const MAX_TRADING_SEQUENCES: usize = 20;

fn contract() -> Contract {
    Contract {
        name: "hummingbird",
        model: package(),
        inits: &["registry", "redemption", "market"],
        keys: &[("Link", "hummingbird::market::link", &[TypeTag::U64, TypeTag::U16, TypeTag::Bool])],
    }
}

fn recorder() -> Recorder {
    Recorder::new(package(), &SENDERS, GENESIS * 1000)
}

fn script() -> Script {
    Script::new(Deployment::LOCAL.package)
}

/// Recording also checks, at every step, that bandwidth times time and coins are conserved.
static RECORDINGS: LazyLock<Vec<Recording>> = LazyLock::new(|| {
    let seed = std::env::var("REPLAY_SEED").map_or(0, |seed| seed.parse().expect("REPLAY_SEED is a number"));
    let mut rng = StdRng::seed_from_u64(seed);
    let mut recordings = vec![enrolment::sequence(&mut rng, &mut Quota { each: 2, kept: BTreeMap::new() })];
    // What an earlier sequence did not use is left for the later ones.
    let mut quota = Quota { each: 0, kept: BTreeMap::new() };
    for n in 1..=MAX_TRADING_SEQUENCES {
        let (is_extra, lacking) = (n > TRADING_SEQUENCES, missed(&recordings).len());
        if is_extra && lacking == 0 {
            break;
        }
        quota.each = n.min(TRADING_SEQUENCES);
        recordings.push(trade::sequence(&mut rng, &mut quota));
        if is_extra && missed(&recordings).len() == lacking {
            recordings.pop();
        }
    }
    recordings
});

fn is_abort(outcome: &Outcome) -> bool {
    matches!(outcome, Outcome::Abort(_))
}

/// The abort codes that no step has met, and the public functions that never succeeded.
fn missed(recordings: &[Recording]) -> Vec<String> {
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
    let reachable = Code::ALL.iter().filter(|code| code.name() != "EWrongVersion");
    let unmet = reachable.filter(|code| !aborts.contains(&(code.module(), code.number())));
    let mut missed: Vec<_> = unmet.map(|code| format!("{}::{}", code.module(), code.name())).collect();

    for module in ["registry", "bandwidth", "asset", "redemption", "market"] {
        let source = contract().source(module);
        let functions = source.lines().filter_map(|line| Some(line.strip_prefix("public fun ")?.split_once('(')?.0));
        let uncalled = functions.filter(|name| !name.ends_with("_for_testing") && !calls.contains(&(module, name)));
        missed.extend(uncalled.map(|name| format!("{module}::{name}")));
    }
    missed
}

#[test]
fn the_sequences_reach_every_abort_code_and_succeed_in_every_function() {
    assert_eq!(missed(&RECORDINGS), [""; 0]);
}

#[test]
fn the_move_table_of_the_log_encoding_is_what_routers_compute() {
    let source = contract().source("bandwidth");
    let (table, _) = source.split_once("= vector[").unwrap().1.split_once(']').unwrap();
    let steps = table.split(',').filter_map(|step| step.trim().parse().ok());
    let decoded = BandwidthCode::all().map(|code| BandwidthEncoding::Log.decode(code).bps() / 1000);
    assert_eq!(Vec::from_iter((10..70).chain(steps)), Vec::from_iter(decoded));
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
type Lie = fn(&mut Outcome) -> Option<()>;

fn alter(outcome: &mut Outcome, kind: fn(&Owner) -> bool, owner: Option<Owner>) -> Option<()> {
    let Outcome::Success { written, .. } = outcome else { return None };
    written.iter_mut().find(|object| kind(object.owner())).map(|object| *object = altered(object, owner))
}

const LIES: [(&str, Lie); 8] = [
    ("owned", |outcome| alter(outcome, |owner| matches!(owner, Owner::Address(_)), None)),
    ("owner", |outcome| alter(outcome, |owner| matches!(owner, Owner::Address(_)), Some(Owner::Address(Address::TWO)))),
    ("shared", |outcome| alter(outcome, |owner| matches!(owner, Owner::Shared(_)), None)),
    ("entry", |outcome| alter(outcome, |owner| matches!(owner, Owner::Object(_)), None)),
    ("event", |outcome| match outcome {
        Outcome::Success { events, .. } => events.first_mut().map(|event| event.contents[0] ^= 1),
        Outcome::Abort(_) => None,
    }),
    ("silence", |outcome| match outcome {
        Outcome::Success { events, .. } => events.pop().map(drop),
        Outcome::Abort(_) => None,
    }),
    ("code", |outcome| match outcome {
        Outcome::Abort(abort) => Some(&mut abort.code).map(|code| *code += 1),
        Outcome::Success { .. } => None,
    }),
    ("module", |outcome| match outcome {
        Outcome::Abort(abort) => Some(&mut abort.module).map(|module| *module = "bandwidth".to_owned()),
        Outcome::Success { .. } => None,
    }),
];

/// For each lie, the start of a recording up to the first step that it alters, and the test that must notice.
fn lies(contract: &Contract, truth: &Recording) -> (Vec<String>, BTreeSet<String>) {
    let tell = |(name, lie): (&str, Lie)| {
        let mut steps = truth.steps.clone();
        let last = steps.iter_mut().position(|step| lie(&mut step.outcome).is_some()).unwrap();
        steps.truncate(last + 1);
        let test = if is_abort(&steps[last].outcome) { format!("abort_{last}") } else { "whole".to_owned() };
        (translate(contract, name, &Recording { steps, objects: Vec::new() }), format!("{name}::{test}"))
    };
    LIES.into_iter().map(tell).unzip()
}

/// One run for truths and lies, because starting the compiler takes seconds.
#[test]
fn the_move_code_agrees_with_the_ledger_and_not_with_an_altered_recording() {
    let contract = contract();
    let (mut modules, caught) = lies(&contract, &RECORDINGS[0]);
    modules.extend(RECORDINGS.iter().enumerate().map(|(n, recording)| translate(&contract, &n.to_string(), recording)));
    let folder = tempfile::tempdir().unwrap();
    let verdict = contract.test(&modules, folder.path());

    let steps = || RECORDINGS.iter().flat_map(|recording| &recording.steps);
    let aborts = steps().filter(|step| is_abort(&step.outcome)).count();
    println!("{} transactions in {} sequences, of which {aborts} abort", steps().count(), RECORDINGS.len());
    let agreed = verdict.passed.iter().filter(|test| test.starts_with(|c: char| c.is_ascii_digit())).count();
    let failed = BTreeSet::from_iter(verdict.failed);
    assert!(
        failed == caught && agreed == aborts + RECORDINGS.len(),
        "{}\nThe tests are in {}. Only these should fail: {caught:?}\nThese differ: {:?}",
        verdict.output,
        folder.keep().display(),
        failed.symmetric_difference(&caught),
    );
}
