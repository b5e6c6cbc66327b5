//! A sequence of random trades, and what each must conserve.

use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;

use super::certificates::{Certificates, true_roots};
use super::enrolment::{enrol, occasion, set_roots};
use super::state::State;
use super::turn::Turn;
use super::{SENDERS, recorder, script};
use crate::record::{FUNDS, Quota, Recorder, Recording, owner};

const SUCCESSES: usize = 50;

pub fn sequence(rng: &mut StdRng, quota: &mut Quota) -> Recording {
    let mut recorder = recorder();
    assert!(set_roots(&mut recorder, quota, 1, true_roots(1)));
    // One sender acts for two ASes, one of whose certificates ends on the way. The other AS has a superseded cap.
    for (sender, n, lifetime) in [(1, 0, 100_000), (0, 0, 100_000), (0, 1, rng.random_range(50..150))] {
        let occasion = occasion(&recorder, SENDERS[sender], n);
        assert!(enrol(&mut recorder, quota, occasion, None, Certificates::default().good(occasion, lifetime)));
    }

    let mut successes = 0;
    while successes < SUCCESSES {
        successes += usize::from(step(rng, &mut recorder, quota));
    }
    recorder.finish()
}

fn step(rng: &mut StdRng, recorder: &mut Recorder, quota: &mut Quota) -> bool {
    let mut state = State::read(recorder);
    recorder.now_ms = next_time(rng, &state, recorder.now_ms);
    let before = state.areas();
    let sender = SENDERS[*[0, 0, 0, 1, 2].choose(rng).unwrap()];
    state.caps.retain(|(cap, _)| owner(cap) == Some(sender));
    state.assets.retain(|(asset, _)| owner(asset) == Some(sender));
    state.deliveries.retain(|delivery| owner(delivery) == Some(sender));
    state.coins.retain(|(coin, _)| owner(coin) == Some(sender) && !recorder.is_gas(coin));

    let (now, areas) = (recorder.now_ms / 1000, before.clone());
    let mut turn = Turn { rng, state, sender, now, script: script(), areas };
    for _ in 0..turn.rng.random_range(1..=3) {
        turn.act();
    }
    if turn.script.transaction.commands.is_empty() {
        return false;
    }
    if turn.rng.random_ratio(2, 3) {
        recorder.probe(sender, turn.script, quota);
        return false;
    }
    let succeeded = recorder.run(sender, turn.script, quota);

    let after = State::read(recorder);
    assert_eq!(after.areas(), if succeeded { turn.areas } else { before }, "bandwidth times time is not conserved");
    assert_eq!(after.money() + i128::from(recorder.fees), 3 * i128::from(FUNDS), "coins are not conserved");
    succeeded
}

/// A little later, and now and then within a millisecond of the next end or deadline.
fn next_time(rng: &mut StdRng, state: &State, now_ms: u64) -> u64 {
    let listed = state.listings.iter().map(|(_, listing)| listing.asset.end * 1000);
    let owned = state.assets.iter().map(|(_, asset)| asset.end * 1000);
    let redeemed = state.requests.iter().flat_map(|(_, request)| [request.deadline_ms, request.ingress.end * 1000]);
    match listed.chain(owned).chain(redeemed).filter(|&edge| edge >= now_ms).min() {
        Some(edge) if edge - now_ms < 1000 => now_ms.max(edge + rng.random_range(0..3) - 1),
        _ => now_ms + rng.random_range(0..600),
    }
}
