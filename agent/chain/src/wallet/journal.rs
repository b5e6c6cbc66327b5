//! Transactions that carry their sender's record through any crash.

use std::marker::PhantomData;

use fulmar_keys::file::{FileError, Problem};
use serde::Serialize;
use serde::de::DeserializeOwned;
use sui_sdk_types::Digest;

use super::Turn;
use super::store::{Claim, Concluded, InFlight, Note, unwritable};
use crate::{Error, Failure, Receipt, Tx, Wallet};

/// One caller's transactions, each with a record `R` of what it is for.
///
/// A record is written together with its signed transaction, so there is never one without the other. It comes back
/// with the outcome, from [`Pending::submit`] or from [`Journal::recover`], to one holder at a time, until it is
/// acknowledged. Records are JSON in files that only their owner can read.
#[derive(Debug)]
pub struct Journal<R> {
    wallet: Wallet,
    name: String,
    records: PhantomData<fn() -> R>,
}

impl<R> Clone for Journal<R> {
    fn clone(&self) -> Self {
        Self::new(self.wallet.clone(), &self.name)
    }
}

impl<R> Journal<R> {
    pub(super) fn new(wallet: Wallet, name: &str) -> Self {
        Self { wallet, name: name.into(), records: PhantomData }
    }
}

impl<R: Serialize + DeserializeOwned> Journal<R> {
    /// Simulates, signs and stores a transaction. From then on it will be sent, if need be by the account's next user.
    ///
    /// [`Error::InDoubt`] names the transaction that stands in the way. After any other error nothing was stored.
    pub async fn prepare(&self, tx: &Tx, record: R) -> Result<Pending<R>, Error> {
        let json = serde_json::to_value(&record).map_err(|error| unwritable(&self.wallet.folder)(error.into()))?;
        let turn = self.wallet.turn().await?;
        let entry = self.wallet.begin(&turn, tx, Some(Note { journal: self.name.clone(), record: json })).await?;
        Ok(Pending { wallet: self.wallet.clone(), turn, entry, record })
    }

    /// Prepares and submits.
    pub async fn send(&self, tx: &Tx, record: R) -> Result<Settled<R>, Error> {
        self.prepare(tx, record).await?.submit().await
    }

    /// Settles what is in flight, and returns the unacknowledged outcomes that nobody holds, oldest first.
    /// Call it at the start and after [`Error::InDoubt`], before deciding what to send.
    pub async fn recover(&self) -> Result<Vec<Settled<R>>, Error> {
        let turn = self.wallet.turn().await?;
        let read = |(entry, claim): (Concluded, Claim)| {
            let record = serde_json::from_value(entry.note.record).map_err(|_| FileError {
                path: claim.path.clone(),
                // The parser's own message could quote a secret.
                problem: Problem::Invalid { name: "journal entry", cause: "its record has an unknown form".into() },
            })?;
            Ok(Settled { digest: entry.digest, record, outcome: entry.outcome, claim: Some(claim) })
        };
        turn.store.unclaimed(&self.name)?.into_iter().map(read).collect()
    }
}

/// A transaction that is signed and stored. The account sends nothing else while this exists.
#[must_use = "a stored transaction is sent by the account's next user unless it is submitted"]
pub struct Pending<R> {
    wallet: Wallet,
    turn: Turn,
    entry: InFlight,
    record: R,
}

impl<R> Pending<R> {
    /// The transaction's name on the chain.
    pub fn digest(&self) -> Digest {
        self.entry.signed.transaction.digest()
    }

    /// Sends it until its fate is known. The only error is [`Error::InDoubt`], and dropping the future is as safe.
    pub async fn submit(self) -> Result<Settled<R>, Error> {
        let digest = self.digest();
        let (outcome, claim) = self.wallet.finish(&self.turn, self.entry).await?;
        Ok(Settled { digest, record: self.record, outcome, claim })
    }
}

/// A transaction whose fate is certain. Unless it is acknowledged, [`Journal::recover`] returns it again.
#[derive(Debug)]
#[must_use = "an outcome stays in the journal until it is acknowledged"]
pub struct Settled<R> {
    /// The transaction. It tells a caller that crashed just before acknowledging that it has seen this one.
    pub digest: Digest,
    /// What the sender attached.
    pub record: R,
    /// What happened.
    pub outcome: Result<Receipt, Failure>,
    claim: Option<Claim>,
}

impl<R> Settled<R> {
    /// Removes it from the journal. Call it once whatever follows from the outcome is stored or done.
    pub fn acknowledge(self) -> Result<(), Error> {
        Ok(self.claim.map_or(Ok(()), Claim::discharge)?)
    }
}
