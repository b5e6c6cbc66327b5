//! Answering challenges.

use fulmar_chain::signet::{Code, Event, Evidence, SubscriptionCode};
use fulmar_chain::{Address, Error as ChainError, Tx};
use futures_util::{StreamExt, TryStreamExt, stream};

use super::Clerk;
use crate::notifier::scout::View;
use crate::notifier::store::{Held, Stage, Store};
use crate::notifier::{Error, Notice};

/// A recipient can open many challenges at once, so one transaction answers many.
const DISPUTES_AT_ONCE: usize = 32;
/// How many such transactions are sent before roots get their turn again.
const BATCHES: usize = 8;
const READS_AT_ONCE: usize = 16;

/// A challenge that can be answered: the subscription, the event and the proof.
type Case = (Address, Address, Held);

impl Clerk<'_> {
    /// Disputes the most urgent challenges, and names one that it has no proof for.
    pub(super) async fn dispute(&mut self, view: &View, now: u64) -> Result<Option<String>, Error> {
        let (mut cases, hopeless) = self.cases(view, now).await?;
        if cases.is_empty() {
            self.refuted.retain(|_| view.active().any(|it| it.open > 0));
            return Ok(hopeless);
        }
        for batch in cases.chunks_mut(DISPUTES_AT_ONCE).take(BATCHES) {
            if let Some(refutation) = self.answer(batch).await? {
                return Ok(Some(refutation));
            }
        }
        Ok(hopeless)
    }

    /// Sends one transaction, and names the proof that it failed over, if one was at fault.
    async fn answer(&mut self, cases: &mut [Case]) -> Result<Option<String>, Error> {
        cases.sort_by_key(|(.., held)| held.window.number);
        let proofs: Vec<_> = cases.iter().map(|&(.., held)| held).collect();
        let mut tx = Tx::new();
        for (&(subscription, event, _), evidence) in
            cases.iter().zip(self.store.with(move |it| gather(it, &proofs)).await?)
        {
            self.ids.calls(&mut tx).dispute(subscription, event, &evidence);
        }
        let Err(error) = self.wallet.send(&tx).await else {
            cases.iter().for_each(|(subscription, event, _)| tracing::info!(%subscription, %event, "won a dispute"));
            self.role.shared().status.disputes += cases.len() as u64;
            return Ok(None);
        };
        // Each dispute is one command. The next round goes on without this proof.
        if let ChainError::Failed(failure) = &error
            && self.ids.refusal(&error).is_some_and(refutes)
            && let Some((subscription, event, held)) = failure.command.and_then(|at| cases.get(at as usize))
        {
            self.refuted.insert((held.window.number, held.position));
            let reason = self.explain(&error);
            return Ok(Some(format!("a proof of event {event} for subscription {subscription} failed: {reason}")));
        }
        Err(error.into())
    }

    /// The open challenges with a proof whose key is out, by deadline.
    async fn cases(&self, view: &View, now: u64) -> Result<(Vec<Case>, Option<String>), Error> {
        let read = async |it| Ok::<_, Error>((it, self.reader.open_challenges(it).await?));
        let lists: Vec<_> = stream::iter(view.active()).map(read).buffered(READS_AT_ONCE).try_collect().await?;
        let all = lists.iter().flat_map(|(it, open)| open.iter().map(|(event, by)| (by.deadline, it.id, *event)));
        let mut open: Vec<_> = all.filter(|&(deadline, ..)| now <= deadline).collect();
        open.sort_unstable();
        let events = self.reader.find::<Event>(&Vec::from_iter(open.iter().map(|&(.., event)| event))).await?;

        let (mut cases, mut hopeless) = (Vec::new(), None);
        for ((_, subscription, id), event) in open.into_iter().zip(events) {
            let Some(notice) = event.map(|event| Notice::new(id, event.ts, &event.data)) else { continue };
            let mut held = self.store.with(move |store| store.held(subscription, &notice)).await?;
            held.retain(|it| {
                it.window.stage != Stage::Void && !self.refuted.contains(&(it.window.number, it.position))
            });
            // A faulty window can still have right stamps.
            match held.iter().filter(|it| it.window.stage >= Stage::Audited).min_by_key(|it| it.window.stage) {
                Some(&best) => cases.push((subscription, id, best)),
                None if held.is_empty() => {
                    hopeless.get_or_insert(format!("subscription {subscription} has no proof for event {id}"));
                }
                None => {}
            }
        }
        Ok((cases, hopeless))
    }
}

/// Whether an abort is about the proof itself. Others, such as a key that a node has not seen yet, may pass.
fn refutes(code: Code) -> bool {
    use SubscriptionCode::{BadProof, RootTooLate, StampTooEarly, StampTooLate, WrongWitness};
    matches!(code, Code::Subscription(BadProof | RootTooLate | StampTooEarly | StampTooLate | WrongWitness))
}

/// The evidence for each of `proofs`, which are in order of window so that each tree is built once.
fn gather(store: &Store, proofs: &[Held]) -> Result<Vec<Evidence>, Error> {
    let mut evidence = Vec::new();
    for run in proofs.chunk_by(|one, other| one.window.number == other.window.number) {
        let tree = store.seal(run[0].window.number)?;
        for &Held { window, position, ts } in run {
            let (root, branch) = window.root.zip(tree.branch(position)).ok_or(rusqlite::Error::QueryReturnedNoRows)?;
            let (siblings, sides) = (branch.siblings, branch.sides as u32);
            evidence.push(Evidence { witness: window.witness, root, ts, siblings, sides });
        }
    }
    Ok(evidence)
}
