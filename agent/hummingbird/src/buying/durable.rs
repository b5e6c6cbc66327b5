//! Sending a transaction so that its effect on the book survives a crash at any point.
//!
//! The account's journal holds the signed transaction together with the records as they will be if it succeeds, from
//! before it is sent until the book shows its outcome. Whoever opens the book first settles what the journal holds, so
//! entering an outcome twice changes nothing.

use std::os::unix::ffi::OsStrExt;

use fulmar_chain::hummingbird::{Requested, Sold};
use fulmar_chain::{Error, Failure, Journal, Settled, Tx};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::book::{Book, Record};
use super::{BuyError, Buyer, HopState};

/// What the journal keeps beside a transaction.
#[derive(Serialize, Deserialize)]
#[serde(tag = "version")]
enum Entry {
    #[serde(rename = "1")]
    Records { records: Vec<Record> },
}

impl Buyer {
    /// Locks the book, and brings it up to date with the journal.
    pub(super) async fn open(&self) -> Result<Book, BuyError> {
        let mut book = Book::open(&self.state_dir, &self.book_name()).await?;
        for settled in self.journal(&book).recover().await? {
            // A failure here was its sender's to hear of. It leaves the book as if nothing had been sent.
            let _ = self.enter(&mut book, settled)?;
        }
        Ok(book)
    }

    /// Sends `tx`, and on success puts `records` into the book. It must redeem those of their hops that wait without a
    /// request, in their order.
    pub(super) async fn commit(
        &self,
        book: &mut Book,
        tx: &Tx,
        records: Vec<Record>,
    ) -> Result<Result<(), Failure>, BuyError> {
        let mut new =
            Vec::from_iter(records.iter().filter(|record| book.find(&record.purchase.name).is_none()).cloned());
        let journal = self.journal(book);
        let pending = match journal.prepare(tx, Entry::Records { records }).await {
            Err(Error::Failed(failure)) => return Ok(Err(failure)),
            outcome => outcome?,
        };
        if !new.is_empty() {
            // This is for those who read the book while the chain cannot be reached.
            new.iter_mut().flat_map(|record| &mut record.purchase.hops).for_each(|hop| hop.state = HopState::InDoubt);
            book.records.append(&mut new);
            book.save().map_err(|error| BuyError::Unrecorded(error.into()))?;
        }
        let settled = pending.submit().await?;
        self.enter(book, settled)
    }

    fn enter(&self, book: &mut Book, settled: Settled<Entry>) -> Result<Result<(), Failure>, BuyError> {
        let Entry::Records { records } = &settled.record;
        match &settled.outcome {
            Ok(receipt) => {
                let mut requests = receipt.events::<Requested>(&self.deployment.tag::<Requested>()).into_iter();
                let sales = receipt.events::<Sold>(&self.deployment.tag::<Sold>());
                for mut record in records.iter().cloned() {
                    let purchase = &mut record.purchase;
                    purchase.digest = Some(settled.digest);
                    if !sales.is_empty() {
                        purchase.price = sales.iter().map(|sale| sale.cost).fold(0, u64::saturating_add);
                        purchase.gas = purchase.gas.saturating_add(receipt.gas);
                    }
                    for hop in &mut purchase.hops {
                        if hop.state == HopState::Waiting && hop.request.is_none() {
                            hop.request = requests.next().map(|requested| requested.request);
                        }
                    }
                    book.put(record);
                }
            }
            Err(_) => book.records.retain(|known| {
                known.purchase.count(HopState::InDoubt) == 0
                    || records.iter().all(|record| record.purchase.name != known.purchase.name)
            }),
        }
        book.save().map_err(|error| BuyError::Unrecorded(error.into()))?;
        let outcome = settled.outcome.as_ref().map(drop).map_err(Failure::clone);
        settled.acknowledge().map_err(|error| BuyError::Unrecorded(error.into()))?;
        Ok(outcome)
    }

    /// Each book has a journal of its own, as several may share an account.
    fn journal(&self, book: &Book) -> Journal<Entry> {
        let digest = Sha256::digest(book.file.as_os_str().as_bytes());
        self.wallet.journal(&format!("buyer{}", hex::encode(&digest[..8])))
    }

    /// Names the package's aborts.
    pub(super) fn explain(&self, error: Error) -> BuyError {
        let code = error.abort().and_then(|abort| self.deployment.code(abort));
        code.map_or(BuyError::Chain(error), BuyError::Aborted)
    }
}
