//! Answering requests: a ResID from the book, a key from the master key, and both sealed for the buyer.

use std::cell::LazyCell;
use std::collections::BTreeSet;

use fulmar_chain::hummingbird::Request;
use fulmar_chain::{Address, Error, Tx};
use fulmar_endhost::Reservation;
use fulmar_wire::{ResId, ReservationTerms};

use super::plan::BATCH;
use super::{SellError, Seller, Site};
use crate::sealed::{SealError, check_key, seal};
use crate::{Book, Direction, Grant, GrantError, Keyring, Ticket};

/// The least time that a delivery is given to reach the chain.
const LEAST_MARGIN_MS: u64 = 1000;

/// Why a request gets no answer. Its assets can be withdrawn after its deadline.
#[derive(Debug, thiserror::Error)]
enum Refusal {
    #[error("it is too close to its deadline")]
    Late,
    #[error("it is too close to its deadline by this machine's clock: the node lags, or the clock is ahead")]
    Lagging,
    #[error("the routers' bandwidth encoding or secret period no longer allows its terms")]
    Terms,
    #[error("the store has no record of issuing its assets")]
    NotIssued,
    #[error(transparent)]
    Book(GrantError),
    #[error(transparent)]
    Seal(SealError),
}

struct Answer {
    number: u64,
    sealed: Vec<u8>,
    cutoff_ms: u64,
}

/// When it is too late to answer.
///
/// After the deadline the requester can withdraw just ahead of the delivery. That aborts, but is public all the same,
/// so the requester would have both the key and the assets.
fn cutoff_ms(request: &Request) -> u64 {
    let answer_time = request.ingress.rules.answer_time.max(request.egress.rules.answer_time);
    request.deadline_ms.saturating_sub(LEAST_MARGIN_MS.max(answer_time.saturating_mul(1000) / 4))
}

/// Numbers start again on another deployment, and an asset can be withdrawn, cut and redeemed again. Both never repeat.
fn ticket(number: u64, request: &Request) -> Ticket {
    let mut bytes = [0; 16];
    bytes[..8].copy_from_slice(&number.to_be_bytes());
    bytes[8..].copy_from_slice(&request.ingress.id.as_bytes()[24..]);
    Ticket(bytes)
}

/// Exactly what was bought, if the routers would honour it.
fn wanted(Request { ingress, egress, .. }: &Request, site: &Site) -> Option<Grant> {
    let bandwidth = ingress.rate();
    let terms = ReservationTerms {
        ingress: ingress.interface,
        egress: egress.interface,
        res_id: ResId::default(),
        bandwidth_code: site
            .encoding
            .code_at_least(bandwidth)
            .filter(|&code| site.encoding.decode(code) == bandwidth)?,
        start: ingress.start.try_into().ok()?,
        duration: ingress.slice().seconds().try_into().ok()?,
    };
    (u64::from(terms.duration) <= site.schedule.max_duration().as_secs()).then_some(Grant { terms, bandwidth })
}

/// Assets outlive the account that issued them, which may have held a stolen key.
fn was_issued(book: &mut Book, request: &Request, site: &Site, now: u64) -> bool {
    [(&request.ingress, Direction::Ingress), (&request.egress, Direction::Egress)].into_iter().all(
        |(asset, direction)| {
            let last = asset.end.saturating_sub(1);
            let mut issued =
                |second| book.issued((asset.interface, direction), &(second..second + 1), &site.capacities);
            issued(asset.start.max(now).min(last)).min(issued(last)) >= asset.rate()
        },
    )
}

impl Seller {
    /// Answers the requests that wait, and removes those whose time is over.
    pub async fn answer(&mut self) -> Result<(), SellError> {
        let site = self.site();
        let mut inbox = self.reader().inbox(site.isd_as).await?;
        if !inbox.is_empty() && (self.unsure || self.cap.is_none()) {
            // A delivery that was left in flight may be for one of these.
            self.wallet.settle().await?;
            self.member(&site).await?;
            inbox = self.reader().inbox(site.isd_as).await?;
            self.unsure = false;
        }
        self.refused = inbox.iter().map(|&(number, _)| number).filter(|number| self.refused.contains(number)).collect();
        let Some(cap) = self.cap.filter(|_| !inbox.is_empty()) else { return Ok(()) };

        let now_ms = self.client().now_ms().await?;
        let (ended, mut open): (Vec<_>, Vec<_>) =
            inbox.into_iter().partition(|(_, request)| request.ingress.end <= now_ms / 1000);
        open.retain(|(number, _)| !self.refused.contains(number));
        open.sort_by_key(|(_, request)| cutoff_ms(request));
        self.unsure = true;
        let mut outcome = Ok(());
        // Anybody can abort a batch by sweeping a request that has ended. So those that end before their deadline go
        // apart, where an abort shows only keys whose assets cannot come back in time to be of use.
        let (lasting, brief): (Vec<_>, Vec<_>) =
            open.into_iter().partition(|(_, request)| request.ingress.end.saturating_mul(1000) > request.deadline_ms);
        for batch in lasting.chunks(BATCH).chain(brief.chunks(BATCH)) {
            outcome = outcome.and(self.answer_batch(&site, cap, batch).await?);
        }
        if !ended.is_empty() {
            let mut tx = Tx::new();
            ended.iter().take(BATCH).for_each(|&(number, _)| self.deployment.calls(&mut tx).sweep(site.isd_as, number));
            self.wallet.send(&tx).await?;
        }
        self.unsure = outcome.is_err();
        outcome
    }

    /// The inner error is one request's, and must not hold up the others.
    async fn answer_batch(
        &mut self,
        site: &Site,
        cap: Address,
        batch: &[(u64, Request)],
    ) -> Result<Result<(), SellError>, SellError> {
        let now_ms = self.client().now_ms().await?;
        let answers = self.prepare(site, batch, now_ms)?;
        match self.deliver(site, cap, &answers).await {
            Err(Error::Failed(_)) if answers.len() > 1 => {}
            Err(error @ Error::Failed(_)) => return Ok(Err(error.into())),
            outcome => return Ok(Ok(outcome?)),
        }
        let mut outcome = Ok(());
        for answer in answers.chunks(1) {
            match self.deliver(site, cap, answer).await {
                Err(error @ Error::Failed(_)) => outcome = Err(error.into()),
                other => other?,
            }
        }
        Ok(outcome)
    }

    fn prepare(&mut self, site: &Site, batch: &[(u64, Request)], now_ms: u64) -> Result<Vec<Answer>, SellError> {
        let grants: Vec<_> = self.store.update(site.book_time(now_ms / 1000), |book| {
            let assign = |(number, request): &(u64, Request)| {
                if now_ms >= cutoff_ms(request) {
                    return Err(Refusal::Late);
                }
                if site.now().as_millis() >= cutoff_ms(request) {
                    return Err(Refusal::Lagging);
                }
                // A refused request must take no ResID: its assets come back, and could take another and another.
                check_key(&request.public_key).map_err(Refusal::Seal)?;
                let wanted = wanted(request, site).ok_or(Refusal::Terms)?;
                if !was_issued(book, request, site, now_ms / 1000) {
                    return Err(Refusal::NotIssued);
                }
                book.assign(ticket(*number, request), wanted).map_err(Refusal::Book)
            };
            Ok::<_, SellError>(batch.iter().map(assign).collect())
        })?;

        let now = site.now();
        let (keys, record) = Keyring::new(&site.config_dir, &site.state_dir, site.isd_as).load(now)?;
        let [current, previous] =
            [&keys.master0, &keys.master1].map(|key| LazyCell::new(move || site.schedule.secrets(key)));
        let (mut answers, mut refused) = (Vec::new(), BTreeSet::new());
        for (&(number, ref request), grant) in batch.iter().zip(grants) {
            let sealed = grant.and_then(|Grant { terms, bandwidth }| {
                let secrets = if record.is_previous(terms.starts_at(), now) { &previous } else { &current };
                let reservation =
                    Reservation { isd_as: site.isd_as, terms, bandwidth, key: secrets.reservation_key(&terms) };
                seal(&reservation, &request.public_key, number).map_err(Refusal::Seal)
            });
            match sealed {
                Ok(sealed) => answers.push(Answer { number, sealed, cutoff_ms: cutoff_ms(request) }),
                Err(refusal) => {
                    tracing::warn!("request {number} from {} gets no answer: {refusal}", request.requester);
                    refused.insert(number);
                }
            }
        }
        self.report(|status| status.refused += refused.len() as u64);
        self.refused.append(&mut refused);
        Ok(answers)
    }

    async fn deliver(&self, site: &Site, cap: Address, answers: &[Answer]) -> Result<(), Error> {
        let Some(cutoff_ms) = answers.iter().map(|answer| answer.cutoff_ms).min() else { return Ok(()) };
        let mut tx = Tx::new();
        answers.iter().for_each(|answer| self.deployment.calls(&mut tx).deliver(cap, answer.number, &answer.sealed));
        tx.send_before(cutoff_ms, site.clock_offset);
        self.wallet.send(&tx).await?;
        self.report(|status| status.delivered += answers.len() as u64);
        tracing::info!(requests = answers.len(), "delivered");
        Ok(())
    }
}
