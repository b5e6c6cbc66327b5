//! The thread that fetches keys, fetches ahead and stores them.

use std::path::PathBuf;
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};
use std::time::{Duration, Instant, SystemTime};

use fulmar_keys::drkey::{KeyId, KeyUnavailable};
use fulmar_wire::{ClockOffset, UnixTime};
use futures_util::StreamExt;
use tokio::sync::{Notify, mpsc};
use tokio_stream::wrappers::UnboundedReceiverStream;

use super::cache::Cache;
use super::servers::Servers;
use super::store::Stored;

/// How many fetches run at once.
const AT_ONCE: usize = 64;
const TICK: Duration = Duration::from_secs(1);
/// After storing the cache, it rests for this many times as long as that took.
const REST: u32 = 20;

/// What a client shares with its thread.
pub struct Fetcher {
    pub servers: Servers,
    /// Told of the end of every fetch.
    pub finished: Notify,
    cache: RwLock<Cache>,
    changed: Notify,
    offset: ClockOffset,
}

impl Fetcher {
    /// Starts the thread, which fetches what is sent to it and ends with the sender. The cache bounds the queue.
    pub fn start(
        servers: Servers,
        cache: Cache,
        file: Option<PathBuf>,
        offset: ClockOffset,
    ) -> std::io::Result<(Arc<Self>, mpsc::UnboundedSender<KeyId>)> {
        let (cache, finished, changed) = (RwLock::new(cache), Notify::new(), Notify::new());
        let fetcher = Arc::new(Self { servers, finished, cache, changed, offset });
        let (queue, wanted) = mpsc::unbounded_channel();
        let (this, ahead) = (Arc::clone(&fetcher), queue.downgrade());
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        std::thread::Builder::new().name("keys".into()).spawn(move || {
            runtime.block_on(async {
                tokio::select! {
                    () = UnboundedReceiverStream::new(wanted).for_each_concurrent(AT_ONCE, |id| this.fetch(id)) => {}
                    () = this.look_ahead(ahead) => {}
                    () = this.store(file) => {}
                }
            });
        })?;
        Ok((fetcher, queue))
    }

    pub fn now(&self) -> UnixTime {
        UnixTime::from(SystemTime::now()) + self.offset
    }

    pub fn cache(&self) -> RwLockReadGuard<'_, Cache> {
        self.cache.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn cache_mut(&self) -> RwLockWriteGuard<'_, Cache> {
        self.cache.write().unwrap_or_else(PoisonError::into_inner)
    }

    async fn fetch(&self, id: KeyId) {
        let outcome = self.servers.fetch(&id).await;
        match &outcome {
            Ok(_) => self.changed.notify_one(),
            Err(KeyUnavailable::Unreachable(_)) => {}
            Err(problem) => tracing::debug!("{id}: {problem}"),
        }
        self.cache_mut().finish(&id, outcome, self.now());
        self.finished.notify_waiters();
    }

    async fn look_ahead(&self, queue: mpsc::WeakUnboundedSender<KeyId>) {
        loop {
            tokio::time::sleep(TICK).await;
            let Some(queue) = queue.upgrade() else { return };
            let (mut cache, now) = (self.cache_mut(), self.now());
            cache.expire(now);
            if cache.begin_prefetches(now).into_iter().try_for_each(|id| queue.send(id)).is_err() {
                return;
            }
        }
    }

    async fn store(&self, file: Option<PathBuf>) {
        let Some(file) = file else { return std::future::pending().await };
        let mut failing = false;
        loop {
            self.changed.notified().await;
            let began = Instant::now();
            let (stored, file) = (Stored::of(&self.cache()), file.clone());
            let error = tokio::task::spawn_blocking(move || stored.save(&file).err()).await.ok().flatten();
            if let Some(error) = error.as_ref().filter(|_| !failing) {
                tracing::warn!("{error}; fetched keys will not outlast a restart");
            }
            failing = error.is_some();
            tokio::time::sleep(began.elapsed() * REST).await;
        }
    }
}
