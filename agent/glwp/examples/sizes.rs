//! Prints, as JSON, how large the guarantees on the shortest paths of a network of 1,000 ASes are, by the path's length.
//!
//! Each new AS links to two others, chosen in proportion to their links. A link has 10 Gbit/s for each link of its
//! smaller end, up to 400 Gbit/s, and every AS has the default matrix.

use std::collections::{BTreeMap, VecDeque};

use fulmar_glwp::{Config, Matrix, gma};
use fulmar_wire::glwp::LEAST;
use fulmar_wire::{Bandwidth, InterfaceId};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::json;

const ASES: usize = 1000;

fn graph() -> Vec<Vec<usize>> {
    let (mut rng, mut graph, mut ends) = (StdRng::seed_from_u64(1), vec![vec![1], vec![0]], vec![0, 1]);
    for new in 2..ASES {
        graph.push(Vec::new());
        while graph[new].len() < 2 {
            let old = ends[rng.random_range(0..ends.len())];
            if old != new && !graph[new].contains(&old) {
                graph[new].push(old);
                graph[old].push(new);
                ends.extend([old, new]);
            }
        }
    }
    graph
}

fn interface(neighbour: Option<&usize>) -> InterfaceId {
    neighbour.map_or(InterfaceId::INTERNAL, |&neighbour| InterfaceId(neighbour as u16 + 1))
}

fn shortest_paths(graph: &[Vec<usize>], source: usize) -> impl Iterator<Item = Vec<usize>> {
    let (mut paths, mut queue) = (vec![Vec::new(); graph.len()], VecDeque::from([source]));
    paths[source].push(source);
    while let Some(last) = queue.pop_front() {
        for &next in &graph[last] {
            if paths[next].is_empty() {
                paths[next] = [&paths[last][..], &[next]].concat();
                queue.push_back(next);
            }
        }
    }
    paths.into_iter().filter(|path| path.len() > 1)
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let graph = graph();
    let rate = |a: usize, b: usize| Bandwidth::from_mbps(10_000 * graph[a].len().min(graph[b].len()).min(40) as u64);
    let share = |a, b: &usize| (interface(Some(b)), rate(a, *b).scaled(Config::default().share));
    let matrices = (0..ASES).map(|a| Matrix::of_shares(&graph[a].iter().map(|b| share(a, b)).collect()));
    let matrices = matrices.collect::<Result<Vec<_>, _>>()?;

    let mut sizes = BTreeMap::<usize, Vec<Bandwidth>>::new();
    for path in (0..ASES).flat_map(|source| shortest_paths(&graph, source)) {
        let values =
            |at: usize| matrices[path[at]].values(interface(path.get(at.wrapping_sub(1))), interface(path.get(at + 1)));
        sizes
            .entry(path.len())
            .or_default()
            .push(gma::allocation(&Vec::from_iter((0..path.len()).map(values)))?.bandwidth);
    }
    let rows = sizes.into_iter().map(|(ases, mut sizes)| {
        sizes.sort();
        let usable = sizes.iter().filter(|&&size| size >= LEAST).count() as f64 / sizes.len() as f64;
        let [p10_bps, median_bps, p90_bps] = [1, 5, 9].map(|tenths| sizes[sizes.len() * tenths / 10].bps());
        json!({"ases": ases, "paths": sizes.len(), "p10_bps": p10_bps, "median_bps": median_bps, "p90_bps": p90_bps, "usable": usable})
    });
    println!("{}", json!({"ases": ASES, "sizes": Vec::from_iter(rows)}));
    Ok(())
}
