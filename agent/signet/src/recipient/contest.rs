//! Challenging and claiming. The contract takes each only once, so doing one again after a crash costs nothing.

use fulmar_chain::signet::{Calls, State};
use fulmar_chain::{Address, Receipt, Tx, Wallet};

use super::rules::Promise;
use super::store::Contest;
use super::{Error, Recipient, reader};

impl Recipient {
    /// Claims what has been won and challenges what is due. Returns whether it sent anything.
    pub async fn contest(&self, wallet: &Wallet) -> Result<bool, Error> {
        let mut outcome = Ok(false);
        // One subscription's trouble must not let another's window close.
        for id in self.store.with(|tables| tables.subscriptions(false))? {
            let sent = self.contest_one(wallet, id).await;
            outcome = outcome.and_then(|before| Ok(before | sent?));
        }
        outcome
    }

    async fn contest_one(&self, wallet: &Wallet, id: Address) -> Result<bool, Error> {
        let standing = |contest| self.store.with(|tables| tables.contested(id, contest));
        let due = standing(Contest::Due)?;
        if due.is_empty() && standing(Contest::Open)?.is_empty() {
            return Ok(false);
        }
        if !due.is_empty() {
            // A challenge that is left in flight counts against the limit.
            wallet.settle().await?;
        }
        let (config, client) = (self.config(), wallet.client());
        let (now, subscription) = (client.now_ms().await?, reader(client).subscription(id).await?);
        if subscription.state != State::Active {
            return Ok(false);
        }
        let open = reader(client).open_challenges(&subscription).await?;
        if let Some(&(event, _)) = open.first().filter(|(_, challenge)| now > challenge.deadline) {
            return send(wallet, |calls| calls.claim(id, event)).await.map(|_| true);
        }

        let (terms, mut staked) = (subscription.terms, subscription.challenges.size);
        for (event, published) in due {
            let has_room = config.challenge && staked < config.max_challenges;
            let Some(allowed) = Promise::new(terms.sla, terms.window, &config).allows_challenge(published, now) else {
                break;
            };
            if reader(client).challenge(&subscription, event).await?.is_some() {
                continue;
            }
            if allowed && has_room {
                send(wallet, |calls| calls.challenge(id, event, terms.bond)).await?;
                staked += 1;
            } else {
                let cause = if allowed { "the configuration allows no more" } else { "its window has closed" };
                tracing::warn!(subscription = %id, %event, "a breach goes unchallenged: {cause}");
                self.store.with(|tables| tables.waive(id, event))?;
            }
        }
        Ok(staked > subscription.challenges.size)
    }
}

/// Sends calls whose outcome the chain's state tells.
pub async fn send(wallet: &Wallet, build: impl FnOnce(&mut Calls<'_>)) -> Result<Receipt, Error> {
    let mut tx = Tx::new();
    build(&mut wallet.client().config().signet.calls(&mut tx));
    wallet.send(&tx).await.map_err(|error| explain(wallet, error))
}

/// Puts an abort into words.
pub fn explain(wallet: &Wallet, error: fulmar_chain::Error) -> Error {
    wallet.client().config().signet.refusal(&error).map_or(Error::Chain(error), Error::Refused)
}
