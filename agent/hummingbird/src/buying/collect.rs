//! After the purchase: fetching deliveries, and taking back what an AS leaves unanswered.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use fulmar_chain::hummingbird::{Code, Delivery, RedemptionCode};
use fulmar_chain::{Error, Tx};
use fulmar_endhost::{AsHop, Reservation};
use fulmar_keys::file::{FileError, Problem};
use fulmar_wire::UnixTime;
use futures_util::future::try_join_all;

use super::book::{Book, Record, make_folder};
use super::{BoughtHop, BuyError, Buyer, Fault, HopState, Mismatch};
use crate::sealed::DeliveryKey;

/// Ended deliveries are destroyed, for their storage deposit, once there are enough to be worth a transaction.
const DISCARD_AT: usize = 32;
const DISCARD_AT_ONCE: usize = 500;

/// What one look at the account found.
#[derive(Debug, Default)]
pub struct Collected {
    /// The reservations whose files it wrote.
    pub delivered: Vec<Reservation>,
    /// The deliveries that it found to be wrong. Each is reported once.
    pub mismatches: Vec<Mismatch>,
    /// How many requests have no answer yet, the overdue included.
    pub waiting: usize,
    /// How many of them can be withdrawn.
    pub overdue: usize,
}

impl Buyer {
    /// Settles what is in flight, writes a file for each delivery that matches its request, and removes the files of
    /// those that have ended. A file that has gone missing is written again.
    pub async fn collect(&self) -> Result<Collected, BuyError> {
        let mut book = self.open().await?;
        let reader = self.reader();
        let (deliveries, now) = tokio::try_join!(reader.deliveries(self.wallet.address()), self.now())?;
        book.prune(now)?;

        // Nothing may be waited for between finding a mismatch and returning it, or a cancelled call would lose it.
        let ended = Vec::from_iter(deliveries.iter().filter(|delivery| delivery.end <= now.as_secs()));
        if ended.len() >= DISCARD_AT {
            let mut tx = Tx::new();
            ended.iter().take(DISCARD_AT_ONCE).for_each(|delivery| self.deployment.calls(&mut tx).discard(delivery.id));
            if let Err(error) = self.wallet.send(&tx).await {
                tracing::warn!("cannot destroy the deliveries that have ended: {error}");
            }
        }
        let before = Vec::from_iter(book.records.iter().map(|record| record.purchase.clone()));
        let unanswered =
            book.hops().filter(|hop| deliveries.iter().all(|delivery| Some(delivery.request) != hop.request));
        try_join_all(Vec::from_iter(unanswered.map(|hop| self.watch_deadline(hop, now)))).await?;

        let mut collected = Collected::default();
        for Record { purchase, key, folder } in &mut book.records {
            let public_key = key.public_key();
            let ours = Vec::from_iter(deliveries.iter().filter(|delivery| delivery.public_key == public_key));
            for hop in purchase.hops.iter_mut().filter(|hop| now < hop.end && is_wanted(hop)) {
                if let Some(delivery) = ours.iter().find(|delivery| answers(delivery, hop)) {
                    receive(hop, delivery, key, folder, &mut collected)?;
                }
                collected.waiting += usize::from(matches!(hop.state, HopState::Waiting | HopState::Overdue));
                collected.overdue += usize::from(hop.state == HopState::Overdue);
            }
        }
        if !book.records.iter().map(|record| &record.purchase).eq(&before) {
            book.save()?;
        }
        Ok(collected)
    }

    async fn watch_deadline(&self, hop: &mut BoughtHop, now: UnixTime) -> Result<(), Error> {
        let (HopState::Waiting, Some(number)) = (hop.state, hop.request) else { return Ok(()) };
        if hop.deadline.is_none() {
            hop.deadline = self.reader().request(hop.hop.isd_as, number).await?.map(|request| request.deadline());
        }
        if hop.deadline.is_some_and(|deadline| deadline < now) {
            hop.state = HopState::Overdue;
        }
        Ok(())
    }

    /// Takes back the requests that are past their deadline, and returns their number. The account gets the assets.
    pub async fn withdraw(&self) -> Result<usize, BuyError> {
        let mut book = self.open().await?;
        let mut withdrawn = 0;
        // A transaction for each, so that one AS's late answer does not undo the others.
        for index in 0..book.records.len() {
            for position in 0..book.records[index].purchase.hops.len() {
                let mut record = book.records[index].clone();
                let hop = &mut record.purchase.hops[position];
                let (HopState::Waiting | HopState::Overdue, Some(number)) = (hop.state, hop.request) else { continue };
                let (isd_as, now) = (hop.hop.isd_as, self.now().await?);
                if self.reader().request(isd_as, number).await?.is_none_or(|request| now <= request.deadline()) {
                    continue;
                }
                (hop.state, hop.request, hop.deadline) = (HopState::Assets, None, None);

                let mut tx = Tx::new();
                let (ingress, egress) = self.deployment.calls(&mut tx).withdraw(isd_as, number);
                tx.keep(vec![ingress, egress]);
                match self.commit(&mut book, &tx, vec![record]).await?.map_err(|it| self.explain(Error::Failed(it))) {
                    Ok(()) => withdrawn += 1,
                    Err(BuyError::Aborted(Code::Redemption(RedemptionCode::NoRequest))) => {}
                    Err(error) => return Err(error),
                }
            }
        }
        Ok(withdrawn)
    }
}

fn is_wanted(hop: &BoughtHop) -> bool {
    match hop.state {
        HopState::InDoubt | HopState::Waiting | HopState::Overdue => true,
        HopState::Delivered => !hop.file.as_deref().is_some_and(Path::exists),
        HopState::Mismatched | HopState::Assets => false,
    }
}

/// Anyone can send the account a delivery under its key, so the request's number decides wherever it is known.
fn answers(delivery: &Delivery, hop: &BoughtHop) -> bool {
    let Delivery { isd_as, ingress, egress, .. } = *delivery;
    hop.request.is_none_or(|number| number == delivery.request)
        && (AsHop { isd_as, ingress, egress }, delivery.slice()) == (hop.hop, hop.slice())
}

fn receive(
    hop: &mut BoughtHop,
    delivery: &Delivery,
    key: &DeliveryKey,
    folder: &Path,
    collected: &mut Collected,
) -> Result<(), FileError> {
    let (AsHop { isd_as, ingress, egress }, request) = (hop.hop, delivery.request);
    let opened = key.open(&delivery.sealed, request).map_err(|_| Fault::Unreadable);
    match opened.and_then(|reservation| hop.check(&reservation).map(|()| reservation)) {
        Ok(reservation) => {
            let name = format!("{isd_as}-{ingress}-{egress}-{}-{request}.json", hop.start.as_secs()).replace(':', "_");
            let file = make_folder(folder)?.join(name);
            reservation.save(&file)?;
            (hop.state, hop.file) = (HopState::Delivered, Some(file));
            collected.delivered.push(reservation);
        }
        Err(fault) => {
            (hop.state, hop.fault) = (HopState::Mismatched, Some(fault));
            collected.mismatches.push(Mismatch { hop: hop.hop, request, fault });
        }
    }
    (hop.request, hop.deadline) = (Some(request), None);
    Ok(())
}

impl Book {
    fn hops(&mut self) -> impl Iterator<Item = &mut BoughtHop> {
        self.records.iter_mut().flat_map(|record| &mut record.purchase.hops)
    }

    /// Forgets the purchases whose every hop has ended, and removes their files.
    pub(super) fn prune(&mut self, now: UnixTime) -> Result<(), FileError> {
        let ended = self.records.extract_if(.., |record| record.purchase.hops.iter().all(|hop| hop.end <= now));
        let ended = Vec::from_iter(ended.flat_map(|record| record.purchase.hops));
        for path in ended.iter().filter_map(|hop| hop.file.clone()) {
            if let Some(error) = fs::remove_file(&path).err().filter(|error| error.kind() != ErrorKind::NotFound) {
                tracing::warn!("{}", FileError { path, problem: Problem::Write(error) });
            }
        }
        if ended.is_empty() { Ok(()) } else { self.save() }
    }
}
