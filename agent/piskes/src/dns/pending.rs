//! The queries that await an answer, under the IDs that the proxy gave them.

use std::collections::HashMap;
use std::net::SocketAddr;

use super::Reason;
use super::message::Layout;
use super::option::{Authenticator, Tag};

/// How long an answer is waited for, in milliseconds.
const PATIENCE: u64 = 5000;
/// How many IDs a query tries.
const TRIES: usize = 16;

/// What binds an answer to its query.
pub(super) struct Proof {
    pub key: Authenticator,
    pub tag: Tag,
    pub client_as: u32,
}

pub(super) struct Query {
    pub client: SocketAddr,
    pub layout: Layout,
    pub question: Option<u64>,
    pub millis: u64,
    pub proof: Option<Box<Proof>>,
}

impl Query {
    fn is_over(&self, now: u64) -> bool {
        now.abs_diff(self.millis) > PATIENCE
    }
}

#[derive(Default)]
pub(super) struct Pending {
    queries: HashMap<u16, Query>,
    /// The IDs given out in this millisecond: the same question under one of them would be taken for a replay.
    fresh: (u64, Vec<u16>),
}

impl Pending {
    /// A free ID. It is random, but for a sealed query, whose signature may cover its own.
    /// A signed query displaces an unsigned one, so that a flood cannot fill the table against it.
    pub fn free_id(&mut self, layout: &Layout, signed: bool, now: u64) -> Result<u16, Reason> {
        if self.fresh.0 != now {
            self.fresh.0 = now;
            self.fresh.1.clear();
        }
        let own = layout.is_sealed().then_some(layout.id);
        let mut unsigned = None;
        let free = own.into_iter().chain(std::iter::repeat_with(rand::random::<u16>)).take(TRIES).find(|id| {
            match self.queries.get(id).filter(|query| !query.is_over(now)) {
                Some(query) if signed && query.proof.is_none() => unsigned = Some(*id),
                Some(_) => {}
                None => return !self.fresh.1.contains(id),
            }
            false
        });
        free.or(unsigned).inspect(|&id| self.fresh.1.push(id)).ok_or(Reason::Busy)
    }

    pub fn insert(&mut self, id: u16, query: Query) {
        self.queries.insert(id, query);
    }

    /// The query that `answer` is for. It stays until it is removed, so that a forgery does not use it up.
    pub fn find(&self, answer: &[u8], now: u64) -> Result<(Layout, &Query), Reason> {
        let layout = Layout::of(answer).filter(|layout| layout.is_response).ok_or(Reason::Malformed)?;
        let query = self.queries.get(&layout.id).filter(|query| !query.is_over(now));
        let fits = |query: &&Query| layout.question(answer).is_none_or(|question| Some(question) == query.question);
        Ok((layout, query.filter(fits).ok_or(Reason::Unexpected)?))
    }

    pub fn remove(&mut self, id: u16) {
        self.queries.remove(&id);
    }
}
