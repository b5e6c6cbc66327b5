//! An AS's allocation matrix.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;

use fulmar_keys::file::FileError;
use fulmar_wire::glwp::{Cell, HopValues, Page};
use fulmar_wire::{Bandwidth, InterfaceId};
use serde::{Deserialize, Serialize};

/// The most interfaces of a matrix, the local one included: as many as an announcement carries.
pub const MAX_INTERFACES: usize = Page::CELLS * Page::MOST as usize;

/// The internal address of the router that has each interface.
pub type Routers = BTreeMap<InterfaceId, SocketAddr>;

/// A matrix cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum MatrixError {
    /// Its file cannot be read.
    #[error(transparent)]
    File(#[from] FileError),
    /// One cell is at fault.
    #[error("{cell}: {problem}")]
    Cell {
        /// Where it is.
        cell: String,
        /// What is wrong with it.
        problem: String,
    },
    /// Nothing in the file looks like a matrix.
    #[error("no row names the egress interfaces; begin with one like `Mbit/s,0,1,2`, and then a row for each ingress")]
    NoHeader,
    /// It has more interfaces than the limit.
    #[error("it has {0} interfaces, and the limit is {MAX_INTERFACES}")]
    TooLarge(usize),
}

/// For each pair of interfaces, the most that all guarantees from the first to the second add up to.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Vec<Stored>", into = "Vec<Stored>")]
pub struct Matrix {
    /// In bit/s, and none of them zero.
    entries: BTreeMap<(InterfaceId, InterfaceId), u64>,
    /// Each interface's divergent and convergent.
    totals: BTreeMap<InterfaceId, [u64; 2]>,
}

type Stored = (InterfaceId, InterfaceId, u64);

impl From<Vec<Stored>> for Matrix {
    fn from(entries: Vec<Stored>) -> Self {
        entries.into_iter().map(|(from, to, bps)| (from, to, Bandwidth::from_bps(bps))).collect()
    }
}

impl From<Matrix> for Vec<Stored> {
    fn from(matrix: Matrix) -> Self {
        matrix.entries().map(|(from, to, rate)| (from, to, rate.bps())).collect()
    }
}

impl FromIterator<(InterfaceId, InterfaceId, Bandwidth)> for Matrix {
    fn from_iter<I: IntoIterator<Item = (InterfaceId, InterfaceId, Bandwidth)>>(all: I) -> Self {
        let mut entries = BTreeMap::from_iter(all.into_iter().map(|(from, to, rate)| ((from, to), rate.bps())));
        entries.retain(|_, bps| *bps != 0);
        let mut totals = BTreeMap::<_, [u64; 2]>::new();
        for (&(from, to), &bps) in &entries {
            for (side, interface) in [from, to].into_iter().enumerate() {
                let total = &mut totals.entry(interface).or_default()[side];
                *total = total.saturating_add(bps);
            }
        }
        Self { entries, totals }
    }
}

impl Matrix {
    /// The default for links that give GLWP these shares. Interface 0 has no limit unless it is among them.
    pub fn of_shares(shares: &BTreeMap<InterfaceId, Bandwidth>) -> Result<Self, MatrixError> {
        let mut all = BTreeMap::from([(InterfaceId::INTERNAL, Bandwidth::from_bps(u64::MAX))]);
        all.extend(shares);
        if all.len() > MAX_INTERFACES {
            return Err(MatrixError::TooLarge(all.len()));
        }
        let (all, external) = (&all, all.len() as u64 - 1);
        let pairs = all.iter().flat_map(|from| all.iter().map(move |to| (from, to))).filter(|(from, to)| from != to);
        Ok(pairs.map(|((&from, a), (&to, b))| (from, to, Bandwidth::from_bps(a.min(b).bps() / external))).collect())
    }

    /// Its entries that are not zero, each after its ingress and egress.
    pub fn entries(&self) -> impl Iterator<Item = (InterfaceId, InterfaceId, Bandwidth)> {
        self.entries.iter().map(|(&(from, to), &bps)| (from, to, Bandwidth::from_bps(bps)))
    }

    /// What a path that crosses the AS by these interfaces gets from it.
    pub fn values(&self, ingress: InterfaceId, egress: InterfaceId) -> HopValues {
        HopValues { div: self.totals(ingress)[0], m: self.entry(ingress, egress), con: self.totals(egress)[1] }
    }

    /// What it takes of a link, in the direction in which that is more. Transit between two routers crosses interface 0.
    pub fn share(&self, interface: InterfaceId, routers: &Routers) -> Bandwidth {
        let [div, con] = self.totals(interface);
        let crosses = |from, to| routers.get(from).zip(routers.get(to)).is_some_and(|(from, to)| from != to);
        let transit = self.entries.iter().filter(|((from, to), _)| interface.is_internal() && crosses(from, to));
        Bandwidth::from_bps(transit.fold(div.max(con), |sum, (_, &bps)| sum.saturating_add(bps)))
    }

    /// The row and the column of an interface, which is all that its neighbour is told.
    pub(crate) fn cells(&self, link: InterfaceId) -> Vec<Cell> {
        let cell = |&other| Cell { other, inward: self.entry(link, other), outward: self.entry(other, link) };
        self.totals.keys().map(cell).filter(|cell| (cell.inward, cell.outward) != (0, 0)).collect()
    }

    /// The larger of each pair of entries.
    pub(crate) fn upper(&self, other: &Self) -> Self {
        let pairs = BTreeSet::from_iter(self.entries.keys().chain(other.entries.keys()));
        let larger = |from, to| Bandwidth::from_bps(self.entry(from, to).max(other.entry(from, to)));
        pairs.into_iter().map(|&(from, to)| (from, to, larger(from, to))).collect()
    }

    fn entry(&self, ingress: InterfaceId, egress: InterfaceId) -> u64 {
        self.entries.get(&(ingress, egress)).copied().unwrap_or(0)
    }

    fn totals(&self, interface: InterfaceId) -> [u64; 2] {
        self.totals.get(&interface).copied().unwrap_or_default()
    }
}
