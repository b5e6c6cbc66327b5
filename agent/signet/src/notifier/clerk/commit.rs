//! One root for each witness and window, on chain before the window's key is released.

use fulmar_chain::signet::Committed;
use fulmar_chain::{Address, Settled, Tx};

use super::Clerk;
use crate::notifier::Error;
use crate::notifier::scout::View;
use crate::notifier::store::Stage;

const ROOTS_AT_ONCE: usize = 64;

/// The witness and start of the window of each root in a transaction.
type Record = Vec<(Address, u64)>;

impl Clerk<'_> {
    /// A root's id cannot be looked up, so it goes through the journal.
    pub(super) async fn commit(&mut self, view: &View, now: u64) -> Result<(), Error> {
        let journal = self.wallet.journal::<Record>(&format!("signet roots v1 {}", view.profile.id));
        if self.in_doubt {
            for settled in journal.recover().await? {
                self.enter(settled).await?;
            }
            self.in_doubt = false;
        }

        let (open, sealed) = self.store.with(|store| (store.windows(Stage::Open), store.windows(Stage::Sealed))).await;
        let (mut tx, mut record) = (Tx::new(), Record::new());
        for window in sealed?.into_iter().chain(open?).filter(|window| window.seal_at <= now).take(ROOTS_AT_ONCE) {
            if now < window.release {
                let root = self.store.with(move |store| store.seal(window.number).map(|tree| tree.root())).await?;
                self.ids.calls(&mut tx).commit(&root);
                record.push((window.witness, window.start));
            } else {
                self.give_up(window.number, window.witness).await?;
            }
        }
        if record.is_empty() {
            return Ok(());
        }
        self.in_doubt = true;
        let settled = journal.send(&tx, record).await?;
        let failure = settled.outcome.as_ref().err().cloned();
        self.enter(settled).await?;
        self.in_doubt = false;
        failure.map_or(Ok(()), |failure| Err(Error::Chain(failure.into())))
    }

    /// Puts a transaction's roots in the store. After a failure the windows stay sealed, and are sent again.
    async fn enter(&self, settled: Settled<Record>) -> Result<(), Error> {
        let tag = self.ids.tag::<Committed>();
        let roots = settled.outcome.as_ref().map(|receipt| receipt.events::<Committed>(&tag)).unwrap_or_default();
        for window in self.store.with(|store| store.windows(Stage::Sealed)).await? {
            let place = settled.record.iter().position(|&name| name == (window.witness, window.start));
            let Some(&Committed { root, ts, .. }) = place.and_then(|place| roots.get(place)) else { continue };
            if ts < window.release {
                self.store.with(move |store| store.advance(window.number, Stage::Committed, Some(root))).await?;
                self.role.shared().status.roots += 1;
            } else {
                self.give_up(window.number, window.witness).await?;
            }
        }
        Ok(settled.acknowledge()?)
    }

    /// The window's stamps now prove nothing, so whatever is still within its SLA is sent again.
    async fn give_up(&self, window: i64, witness: Address) -> Result<(), Error> {
        self.store.with(move |store| store.advance(window, Stage::Void, None)).await?;
        tracing::error!(%witness, "a root did not reach the chain before its key's release, so its proofs are void");
        let mut shared = self.role.shared();
        shared.status.missed_roots += 1;
        shared.rescan = true;
        Ok(())
    }
}
