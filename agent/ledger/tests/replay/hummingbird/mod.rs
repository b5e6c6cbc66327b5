//! The replay of `contracts/hummingbird`.

mod certificates;
mod enrolment;
mod state;
mod trade;
mod turn;
mod x509;

use std::collections::BTreeMap;
use std::sync::LazyLock;

use fulmar_chain::hummingbird::{Code, Deployment};
use fulmar_ledger::model::hummingbird::package;
use fulmar_wire::{BandwidthCode, BandwidthEncoding};
use sui_sdk_types::{Address, Owner, TypeTag};

use crate::audit::{self, Lie, alter};
use crate::contract::Contract;
use crate::record::{Outcome, Quota, Recorder, Recording};
use crate::script::Script;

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
    let mut rng = audit::seeded();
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

fn missed(recordings: &[Recording]) -> Vec<String> {
    let codes = Code::ALL.iter().map(|code| (code.module(), code.number(), code.name()));
    audit::missed(&contract(), &["registry", "bandwidth", "asset", "redemption", "market"], codes, recordings)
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

#[test]
fn the_move_code_agrees_with_the_ledger_and_not_with_an_altered_recording() {
    audit::agree(&contract(), &RECORDINGS, &LIES);
}
