//! The notifier's transactions, the most urgent first. Each task goes by the chain's clock and state, and none fails
//! because another does.

mod audit;
mod commit;
mod dispute;
mod terms;

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::sync::Arc;

use fulmar_chain::signet::{Deployment, Reader};
use fulmar_chain::{Address, Wallet};
use tokio::sync::watch;
use tokio::time::timeout;

use super::scout::View;
use super::store::Store;
use super::{Blocking, Error, Notifier};

struct Clerk<'a> {
    role: &'a Notifier,
    wallet: &'a Wallet,
    ids: Deployment,
    reader: Reader<'a>,
    store: Blocking<Store>,
    /// Whether the journal may hold a commitment whose outcome is not in the store.
    in_doubt: bool,
    /// The proofs that the contract has turned down, by window and position.
    refuted: HashSet<(i64, usize)>,
    /// Subscriptions that this clerk has accepted, and that the view still shows as pending.
    accepted: HashSet<Address>,
    /// Subscriptions that are left alone until some time, after a transaction for them failed.
    resting: HashMap<Address, (u64, String)>,
}

pub(super) async fn run(
    role: &Notifier,
    wallet: &Wallet,
    store: Blocking<Store>,
    mut views: watch::Receiver<Option<Arc<View>>>,
) -> Infallible {
    let (ids, (refuted, accepted, resting)) = (wallet.client().config().signet, Default::default());
    let reader = Reader::new(wallet.client(), ids);
    let mut clerk = Clerk { role, wallet, ids, reader, store, in_doubt: true, refuted, accepted, resting };
    loop {
        let view = views.borrow_and_update().clone();
        let Some(view) = view else {
            drop(views.changed().await);
            continue;
        };
        role.report("reading the clock", clerk.round(&view).await.err());
        drop(timeout(2 * view.tick(), views.changed()).await);
    }
}

impl Clerk<'_> {
    async fn round(&mut self, view: &View) -> Result<(), Error> {
        let (role, now) = (self.role, self.wallet.client().now_ms().await?);
        role.report("committing", self.commit(view, now).await.err());
        role.report("auditing", self.audit(view, now).await.err());
        role.report("disputing", self.dispute(view, now).await.unwrap_or_else(|error| Some(error.to_string())));
        role.report("subscriptions", self.settle_terms(view, now).await);

        // No challenge can have a later deadline.
        let (terms, lag) = (view.profile.terms, view.profile.witnesses.iter().map(|it| it.lag()).max().unwrap_or(0));
        let useless = now.saturating_sub(2 * (terms.window + terms.sla + lag + terms.timeout));
        role.report("pruning", self.store.with(move |store| store.prune(useless)).await.err());
        Ok(())
    }

    /// An error, with the meaning of its abort code.
    fn explain(&self, error: &fulmar_chain::Error) -> String {
        self.ids.refusal(error).map_or_else(|| error.to_string(), |code| code.to_string())
    }
}
