//! Beginning and ending subscriptions, and accepting their new addresses.

use fulmar_chain::signet::{State, Subscription};
use fulmar_chain::{Mist, Tx};
use fulmar_wire::ScionSocketAddr;

use super::Clerk;
use crate::notifier::Standing;
use crate::notifier::scout::{PROBE_PAUSE, View};

/// How many transactions are sent before roots and disputes get their turn again.
const AT_ONCE: usize = 4;
/// How long a subscription is left alone after a failure, in milliseconds.
const REST: u64 = 2000;

impl Clerk<'_> {
    /// Does what is due, and says why a subscription has to wait, if one does.
    pub(super) async fn settle_terms(&mut self, view: &View, now: u64) -> Option<String> {
        self.accepted.retain(|id| view.subscriptions.iter().any(|it| it.id == *id && it.state == State::Pending));
        self.resting.retain(|id, _| view.subscriptions.iter().any(|it| it.id == *id));
        let over = view.active().filter(|it| it.open == 0 && now > it.end + it.terms.window).map(|it| (it, None));
        let probed = view.requests().filter(|&(it, to)| self.is_probed(it, to)).map(|(it, to)| (it, Some(to)));
        let rested = |it: &Subscription| self.resting.get(&it.id).map_or(0, |&(until, _)| until);
        let mut due: Vec<_> = over.chain(probed).filter(|(it, _)| rested(it) <= now).collect();
        // Those that keep failing must not crowd out the others.
        due.sort_by_key(|(it, _)| rested(it));
        let locked = view.active().count();
        for (subscription, to) in due.into_iter().take(AT_ONCE) {
            let id = subscription.id;
            match self.step(subscription, to, locked).await {
                Ok(()) => self.resting.remove(&id),
                Err(reason) => self.resting.insert(id, (now + REST, format!("{id} has to wait: {reason}"))),
            };
        }
        self.resting.iter().min_by_key(|(id, _)| **id).map(|(_, (_, reason))| reason.clone())
    }

    /// Whether enough trusted witnesses have lately stamped a probe to this address.
    fn is_probed(&self, subscription: &Subscription, to: ScionSocketAddr) -> bool {
        let (now, shared) = (self.role.now_ms(), self.role.shared());
        let Some(answered) = shared.answered.get(&(subscription.id, to)) else { return false };
        let trusted = shared.status.witnesses.iter().filter(|witness| witness.standing == Standing::Trusted);
        let fresh = trusted.filter(|witness| answered.get(&witness.id).is_some_and(|at| now <= at + 2 * PROBE_PAUSE));
        fresh.count() >= self.role.config.min_witnesses
    }

    /// Accepts the address `to`, or without one closes the subscription.
    async fn step(&mut self, seen: &Subscription, to: Option<ScionSocketAddr>, locked: usize) -> Result<(), String> {
        // The view can be older than this clerk's last transaction.
        if self.reader.subscription(seen.id).await.map_err(|error| error.to_string())? != *seen {
            return Ok(());
        }
        let (id, mut tx) = (seen.id, Tx::new());
        let mut calls = self.ids.calls(&mut tx);
        let done = match to {
            None => {
                calls.close(id);
                "is closed"
            }
            Some(to) if seen.state == State::Active => {
                calls.accept_address(id, to);
                "has a new address"
            }
            Some(_) => {
                self.check_stake(seen.terms.deposit, locked).await?;
                // The contract goes by the profile's copy of how far each witness's chains reach.
                seen.witnesses.iter().for_each(|it| calls.add_witness(seen.profile, it.witness));
                calls.accept(id, seen.profile, seen.terms.deposit);
                "is accepted"
            }
        };
        self.wallet.send(&tx).await.map_err(|error| self.explain(&error))?;
        tracing::info!("subscription {id} {done}");
        self.accepted.extend((seen.state == State::Pending).then_some(id));
        self.role.shared().status.closed += u64::from(to.is_none());
        Ok(())
    }

    async fn check_stake(&self, deposit: u64, locked: usize) -> Result<(), String> {
        let config = &self.role.config;
        if locked + self.accepted.len() >= config.max_subscriptions {
            return Err(format!("notifier.max_subscriptions is {}, and is reached", config.max_subscriptions));
        }
        let (account, needs) = (self.wallet.address(), deposit.saturating_add(config.gas_reserve.0));
        if self.wallet.client().balance(account).await.map_err(|error| error.to_string())? < needs {
            return Err(format!("account {account} needs {} for the deposit and notifier.gas_reserve", Mist(needs)));
        }
        Ok(())
    }
}
