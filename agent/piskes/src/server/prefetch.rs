//! Fetching level-1 keys before they are asked for.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use fulmar_keys::drkey::{Epoch, KeyUnavailable};
use futures_util::stream::{self, StreamExt};

use super::policy::Policy;
use super::store::Due;
use super::{Error, KeyServer};
use crate::client::fetch_offset;

/// An AS that is not listed is prefetched for this long after a host last asked for it.
const IN_USE: Duration = Duration::from_secs(7 * 86_400);
const TICK: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(600);
const BATCH: u32 = 256;
const AT_ONCE: usize = 32;

impl KeyServer {
    pub(super) async fn prefetch(&self) -> Infallible {
        loop {
            let more = self.prefetch_batch(&self.policy()).await.unwrap_or_else(|error| {
                tracing::error!("{error}");
                false
            });
            tokio::time::sleep(if more { TICK / 100 } else { TICK }).await;
        }
    }

    /// Says whether more is due.
    async fn prefetch_batch(&self, policy: &Arc<Policy>) -> Result<bool, Error> {
        self.exchange.sweep();
        self.exchange.store.erase_before(Epoch::at(policy.now()).previous())?;
        let due = self.exchange.store.due(policy.now(), BATCH)?;
        let more = due.len() == BATCH as usize;
        let outcomes = stream::iter(due).map(|due| self.refresh(policy, due)).buffer_unordered(AT_ONCE);
        outcomes.collect::<Vec<_>>().await.into_iter().collect::<Result<(), _>>().map(|()| more)
    }

    async fn refresh(&self, policy: &Arc<Policy>, Due { series, used, failures }: Due) -> Result<(), Error> {
        // A backlog of keys that are already stored never waits, and would hold up the hosts that share this thread.
        tokio::task::yield_now().await;
        let (store, now) = (&self.exchange.store, policy.now());
        let is_standing = policy.is_standing_want(series);
        if !is_standing && now.since(used) > IN_USE {
            return store.stop_fetching(series);
        }
        // Each pair of ASes has its own time of day, so that the world does not ask at midnight.
        let (today, offset) = (Epoch::at(now), fetch_offset(series.src, policy.local_as(), None));
        let last = if now < today.start() + offset { today } else { today.next() };
        let fetch = async {
            self.exchange.level1(policy, series, today).await?;
            self.exchange.level1(policy, series, last).await
        };
        match fetch.await {
            Ok(_) => store.put_off(series, last.start() + offset, 0),
            Err(KeyUnavailable::UnknownAs(_)) if !is_standing => store.stop_fetching(series),
            Err(_) => {
                let pause = LONGEST_RETRY.min(TICK * (2 << failures.min(16)));
                store.put_off(series, policy.now() + pause, failures.saturating_add(1))
            }
        }
    }
}
