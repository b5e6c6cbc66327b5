//! Random registrations and changes of roots, with certificates that are sound, wrong or damaged.

use fulmar_wire::IsdAs;
use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use sui_sdk_types::{Address, Object};

use super::certificates::{Certificates, Occasion, Shown, any_roots, damaged, true_roots};
use super::state::State;
use super::{SENDERS, recorder, script};
use crate::record::{Quota, Recorder, Recording, owner};
use crate::script::call;

const ROOT_CHANGES: usize = 30;
const DAMAGED: usize = 1200;
const ATTEMPTS: usize = 160;
/// Few, because the test of every later failure has to repeat them.
const GOOD_ONE_IN: usize = 40;

pub fn set_roots(recorder: &mut Recorder, quota: &mut Quota, isd: u16, roots: Vec<Vec<u8>>) -> bool {
    let (state, mut script) = (State::read(recorder), script());
    call!(script, "registry::set_roots", &state.registry, &state.root_cap, isd, roots);
    recorder.run(SENDERS[0], script, quota)
}

/// For `sender` to act for the `n`th AS of ISD 1, now.
pub fn occasion(recorder: &Recorder, sender: Address, n: u64) -> Occasion {
    let (state, isd_as) = (State::read(recorder), IsdAs(0x1_ff00_0000_0110 + n));
    let registrations = state.members.get(&isd_as.0).map_or(0, |member| member.registrations);
    Occasion { isd_as, registry: state.registry.object_id(), sender, registrations, now: recorder.now_ms / 1000 }
}

/// Renews `cap`, or without one registers.
pub fn enrol(
    recorder: &mut Recorder,
    quota: &mut Quota,
    occasion: Occasion,
    cap: Option<&Object>,
    shown: Shown,
) -> bool {
    let (Shown { as_cert, ca_cert, proof }, Occasion { isd_as, sender, .. }) = (shown, occasion);
    let (State { registry, clock, .. }, mut script) = (State::read(recorder), script());
    call!(script, "registry::proof_message", &registry, isd_as.0, sender);
    if let Some(cap) = cap {
        call!(script, "registry::renew", &registry, cap, as_cert, ca_cert, proof, &clock);
    } else {
        let cap = call!(script, "registry::register", &registry, as_cert, ca_cert, proof, &clock);
        script.transfer(cap, sender);
    }
    recorder.run(sender, script, quota)
}

pub fn sequence(rng: &mut StdRng, quota: &mut Quota) -> Recording {
    let (mut recorder, mut certificates) = (recorder(), Certificates::default());
    let first = occasion(&recorder, SENDERS[0], 0);
    let sound = certificates.good(first, 1000);
    assert!(!enrol(&mut recorder, quota, first, None, sound.clone()), "there are no roots yet");

    assert!(set_roots(&mut recorder, quota, 1, true_roots(1)));
    for _ in 0..DAMAGED {
        let mut shown = sound.clone();
        let certificate = if rng.random() { &mut shown.as_cert } else { &mut shown.ca_cert };
        // The first bytes hold the version and the outer lengths.
        let reach = if rng.random_ratio(1, 10) { 16 } else { certificate.len() };
        *certificate = [&damaged(rng, &certificate[..reach]), &certificate[reach..]].concat();
        enrol(&mut recorder, quota, first, None, shown);
    }

    for attempt in 0..ATTEMPTS {
        recorder.now_ms += rng.random_range(0..1500);
        let State { caps, members, .. } = State::read(&recorder);
        let is_good = attempt % GOOD_ONE_IN == 0;
        let renews = if is_good { attempt / GOOD_ONE_IN % 2 == 1 } else { rng.random() };
        let usable = caps.iter().filter(|(_, cap)| !is_good || members[&cap.isd_as.0].cap == cap.id);
        let cap = Vec::from_iter(usable).choose(rng).filter(|_| renews).map(|(cap, _)| cap);
        let occasion = occasion(&recorder, cap.and_then(owner).unwrap_or(*SENDERS.choose(rng).unwrap()), 0);
        let shown = if is_good { certificates.good(occasion, 1000) } else { certificates.bad(rng, occasion) };
        enrol(&mut recorder, quota, occasion, cap, shown);
    }

    for _ in 0..ROOT_CHANGES {
        let isd = rng.random_range(1..=2);
        set_roots(&mut recorder, quota, isd, any_roots(rng, isd));
    }
    recorder.finish()
}
