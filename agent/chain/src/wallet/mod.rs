//! Sending transactions, each exactly once.
//!
//! Two different transactions in flight on one gas coin can lock it until the epoch ends, and a payment built anew
//! after a lost answer is made twice. So an account has one transaction in flight, across all its processes. That
//! transaction is on disk before it is sent, and whoever next takes the account's turn settles it first.

mod build;
mod fate;
mod journal;
mod store;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use sui_sdk_types::{Address, SignedTransaction};
use tokio::sync::OwnedMutexGuard;
use tokio::time::{Instant, timeout_at};

pub use self::journal::{Journal, Pending, Settled};
use self::store::{Claim, InFlight, Note, Store};
use crate::client::Head;
use crate::outcome::Outcome;
use crate::{Account, Client, Error, Receipt, Tx};

/// An account that can send.
#[derive(Clone, Debug)]
pub struct Wallet {
    client: Client,
    account: Arc<Account>,
    folder: PathBuf,
    /// Serves this process's senders in order, which the lock file would not.
    queue: Arc<tokio::sync::Mutex<()>>,
    /// The version at which each shared object became shared, which never changes.
    shared: Arc<Mutex<HashMap<Address, u64>>>,
}

/// The sole right to send for the account.
struct Turn {
    store: Store,
    head: Head,
    _place: OwnedMutexGuard<()>,
}

impl Wallet {
    /// A wallet that keeps its transactions under `journal`, which all users of the account must share.
    pub fn new(client: Client, account: Account, journal: &Path) -> Self {
        let folder = journal.join(account.address().to_string());
        Self { client, account: Arc::new(account), folder, queue: Arc::default(), shared: Arc::default() }
    }

    /// The account's address.
    pub fn address(&self) -> Address {
        self.account.address()
    }

    /// The connection that it uses.
    pub fn client(&self) -> &Client {
        &self.client
    }

    /// What a transaction would do now. Nothing is signed.
    pub async fn simulate(&self, tx: &Tx) -> Result<Receipt, Error> {
        Ok(self.rehearse(tx, &self.draft(tx).await?).await?.0)
    }

    /// Sends a transaction whose outcome nobody needs after a crash, because the chain's state tells it.
    /// Use a [`Journal`] for any other, such as a payment.
    pub async fn send(&self, tx: &Tx) -> Result<Receipt, Error> {
        let turn = self.turn().await?;
        let entry = self.begin(&turn, tx, None).await?;
        Ok(self.finish(&turn, entry).await?.0?)
    }

    /// Sends transactions with a record of what they are for. `name` is any text, and tells this caller's records
    /// from those of the account's other users.
    pub fn journal<R>(&self, name: &str) -> Journal<R> {
        Journal::new(self.clone(), name)
    }

    /// Settles the transaction that an earlier sender left in flight, if any. Reads then show its effects.
    pub async fn settle(&self) -> Result<(), Error> {
        self.turn().await.map(drop)
    }

    /// Waits until the account is free and has nothing in flight.
    async fn turn(&self) -> Result<Turn, Error> {
        let head = self.client.head().await?;
        let folder = self.folder.join(&head.chain);
        let deadline = Instant::now() + self.client.config().timeout * 2 * fate::PATIENCE;
        let place = timeout_at(deadline, self.queue.clone().lock_owned()).await;
        let _place = place.map_err(|_| Error::Busy(folder.join("lock")))?;
        let turn = Turn { store: Store::lock(folder, deadline).await?, head, _place };
        if let Some(entry) = turn.store.in_flight()? {
            let digest = entry.signed.transaction.digest();
            let (outcome, _) = self.finish(&turn, entry).await?;
            tracing::info!(%digest, succeeded = outcome.is_ok(), "settled a transaction that was left in flight");
        }
        Ok(turn)
    }

    async fn begin(&self, turn: &Turn, tx: &Tx, note: Option<Note>) -> Result<InFlight, Error> {
        let transaction = self.build(tx).await?;
        let signed = SignedTransaction { signatures: vec![self.account.sign(&transaction)], transaction };
        let Tx { send_before_ms, clock_offset, .. } = *tx;
        let entry = InFlight { signed, checkpoint: turn.head.checkpoint, send_before_ms, clock_offset, note };
        let (digest, file) = (entry.signed.transaction.digest(), turn.store.in_flight_path());
        match turn.store.begin(&entry) {
            Ok(()) => Ok(entry),
            // Only the last sync failed, so the account's next user will find it and send it.
            Err(error) if file.exists() => Err(Error::InDoubt { digest, reason: error.to_string(), file }),
            Err(error) => Err(error.into()),
        }
    }

    /// Every error here is doubt: the entry is still in the journal, and its outcome will be reported from there.
    async fn finish(&self, turn: &Turn, entry: InFlight) -> Result<(Outcome, Option<Claim>), Error> {
        let digest = entry.signed.transaction.digest();
        let doubt = |reason| Error::InDoubt { digest, reason, file: turn.store.in_flight_path() };
        let outcome = fate::settle(&self.client, &entry).await.map_err(doubt)?;
        let claim = turn.store.conclude(entry, &outcome).map_err(|error| doubt(error.to_string()))?;
        Ok((outcome, claim))
    }

    fn shared_since(&self) -> MutexGuard<'_, HashMap<Address, u64>> {
        self.shared.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
