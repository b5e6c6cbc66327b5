//! GMA, and its promise that no link is ever over-allocated.

use std::collections::BTreeMap;
use std::time::Duration;

use fulmar_glwp::gma::{self, GmaError};
use fulmar_glwp::{Matrix, Schedule};
use fulmar_wire::glwp::HopValues;
use fulmar_wire::{Bandwidth, InterfaceId, UnixTime};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::world::{START, route, towards};

fn allocation(hops: &[(u64, u64, u64)]) -> Result<(u64, usize), GmaError> {
    let hops = Vec::from_iter(hops.iter().map(|&(div, m, con)| HopValues { div, m, con }));
    gma::allocation(&hops).map(|allocation| (allocation.bandwidth.bps(), allocation.limited_by))
}

#[test]
fn the_examples_hold_and_nothing_is_rounded_twice() {
    assert_eq!(allocation(&[(100, 40, 80), (200, 50, 100), (60, 30, 90)]), Ok((5, 0)));
    assert_eq!(
        allocation(&[(1_000_000_000, 100_000_000, 300_000_000), (700_000_000, 200_000_000, 1_000_000_000)]),
        Ok((28_571_428, 0))
    );
    assert_eq!(allocation(&[(9, 9, 900), (10, 5, 5)]), Ok((0, 1)));
    // 5 * 3/4 * 4/5 is 3, and 2 if each step is rounded. The next two are past a float's precision.
    assert_eq!(allocation(&[(5, 5, 5), (8, 6, 6), (10, 8, 8)]), Ok((3, 0)));
    assert_eq!(allocation(&[(u64::MAX, u64::MAX, u64::MAX); 16]), Ok((u64::MAX, 0)));
    assert_eq!(
        allocation(&[(u64::MAX, u64::MAX - 1, u64::MAX), (u64::MAX, u64::MAX, u64::MAX)]),
        Ok((u64::MAX - 1, 0))
    );
    assert_eq!(allocation(&[(5, 5, 5), (0, 0, 0)]), Ok((0, 1)));
    assert_eq!(allocation(&[]), Err(GmaError::NoHops));
    assert_eq!(allocation(&[(0, 0, 0), (5, 6, 7)]), Err(GmaError::Exceeds(1)));
    assert_eq!(allocation(&[(7, 6, 5)]), Err(GmaError::Exceeds(0)));
}

const LIFETIME: Duration = Duration::from_secs(300);
const ROUND: Duration = Duration::from_secs(40);

/// Entries over four powers of ten, and some of them zero.
fn random_matrix(neighbours: &[usize], rng: &mut StdRng) -> Matrix {
    let all = Vec::from_iter(neighbours.iter().copied().map(towards).chain([InterfaceId::INTERNAL]));
    let scale = 10u64.pow(rng.random_range(5..9));
    let pairs = all.iter().flat_map(|&from| all.iter().map(move |&to| (from, to))).filter(|(from, to)| from != to);
    pairs.map(|(from, to)| (from, to, Bandwidth::from_bps(scale * rng.random_range(0..10)))).collect()
}

/// Every path that crosses no AS twice.
fn paths(graph: &[Vec<usize>], start: Vec<usize>, all: &mut Vec<Vec<usize>>) {
    for &next in graph[start[start.len() - 1]].iter().filter(|next| !start.contains(next)) {
        all.push([&start[..], &[next]].concat());
        paths(graph, [&start[..], &[next]].concat(), all);
    }
}

/// Matrices change at random while every source discovers every path again and again, and uses the largest guarantee that
/// it still has. Gives the worst load of a link, as a share of what its AS then sets aside.
fn worst_load(seed: u64, has_temporary_values: bool) -> f64 {
    let rng = &mut StdRng::seed_from_u64(seed);
    let mut graph = vec![Vec::new(); rng.random_range(2..6)];
    for (a, b) in (1..graph.len()).flat_map(|a| (0..a).map(move |b| (a, b))) {
        if b + 1 == a || rng.random_bool(0.4) {
            graph[a].push(b);
            graph[b].push(a);
        }
    }
    let mut all = Vec::new();
    (0..graph.len()).for_each(|source| paths(&graph, vec![source], &mut all));
    let mut wanted = Vec::from_iter(graph.iter().map(|neighbours| random_matrix(neighbours, rng)));
    let (mut schedules, mut held) = (vec![Schedule::default(); graph.len()], vec![Vec::new(); all.len()]);

    let mut worst = 0f64;
    for now in (0..24).map(|round| START + ROUND * round) {
        for (number, schedule) in schedules.iter_mut().enumerate() {
            if rng.random_bool(0.2) {
                wanted[number] = random_matrix(&graph[number], rng);
            }
            schedule.follow(&wanted[number], UnixTime::default(), now);
            if has_temporary_values {
                schedule.promise(now + LIFETIME, Duration::ZERO);
            }
        }
        let mut loads = BTreeMap::<_, u64>::new();
        for (path, held) in all.iter().zip(&mut held) {
            let hops = Vec::from_iter(path.iter().copied().zip(route(path)));
            let values =
                Vec::from_iter(hops.iter().map(|(number, hop)| schedules[*number].values(hop.ingress, hop.egress)));
            held.push((gma::allocation(&values).unwrap().bandwidth.bps(), now + LIFETIME));
            held.retain(|&(_, end)| now < end);
            let (largest, _) = *held.iter().max().unwrap();
            for (number, hop) in hops {
                *loads.entry((number, hop.ingress, "in")).or_default() += largest;
                *loads.entry((number, hop.egress, "out")).or_default() += largest;
            }
        }
        for ((number, interface, _), load) in loads.into_iter().filter(|&(_, load)| load > 0) {
            worst = worst.max(load as f64 / schedules[number].share(interface, &Default::default(), now).bps() as f64);
        }
    }
    worst
}

#[test]
fn links_do_get_full_and_without_temporary_values_a_change_overfills_them() {
    assert!((0..8).any(|seed| worst_load(seed, true) > 0.9));
    assert!((0..8).any(|seed| worst_load(seed, false) > 2.0));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn f7_with_every_path_in_full_use_no_link_is_over_its_share_even_during_changes(seed: u64) {
        prop_assert!(worst_load(seed, true) <= 1.0);
    }

    #[test]
    fn a_preliminary_guarantee_is_never_under_the_final_one(hops in prop::collection::vec(any::<[u64; 3]>(), 1..16)) {
        let hops = Vec::from_iter(hops.into_iter().map(|[div, m, con]| (div, m.min(div).min(con), con)));
        let each = Vec::from_iter((1..=hops.len()).map(|len| allocation(&hops[..len]).unwrap().0));
        prop_assert!(each[0] == hops[0].1 && each.is_sorted_by(|a, b| a >= b));
    }
}
