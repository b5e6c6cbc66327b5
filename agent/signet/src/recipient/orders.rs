//! What a recipient's operator asks for.

use std::collections::BTreeSet;

use fulmar_chain::signet::{State, Subscription, Terms};
use fulmar_chain::{Address, Client, Mist, Settled, Tx, Wallet};
use fulmar_wire::ScionSocketAddr;
use serde::Serialize;

use super::contest::{explain, send};
use super::{Config, Error, Recipient, reader};

const JOURNAL: &str = "signet recipient";
/// The least time between SLA and window in which a challenge can be expected to reach the chain.
const LEAST_CHANCE_MS: u64 = 2000;

/// A subscription to be made.
#[derive(Clone, Debug)]
pub struct Order {
    /// The notifier's profile.
    pub profile: Address,
    /// What to be told of.
    pub topics: BTreeSet<Address>,
    /// Those of the profile's witnesses that the recipient trusts.
    pub witnesses: BTreeSet<Address>,
    /// The most that it may cost.
    pub max_fee: Option<Mist>,
    /// Whether to pay even while an equal subscription runs.
    pub again: bool,
}

/// A subscription as it stands on chain. Times are Unix ms.
#[derive(Clone, Debug, Serialize)]
pub struct Summary {
    /// Its id.
    pub subscription: Address,
    /// Where it stands.
    pub state: State,
    /// The notifier's profile.
    pub profile: Address,
    /// The notifier's address.
    pub source: ScionSocketAddr,
    /// Where notifications go.
    pub address: Option<ScionSocketAddr>,
    /// Whether the configuration has that address.
    pub listening: bool,
    /// An address that waits for the notifier's consent.
    pub proposed: Option<ScionSocketAddr>,
    /// Its topics.
    pub topics: Vec<Address>,
    /// Its witnesses.
    pub witnesses: Vec<Address>,
    /// The profile's terms.
    pub terms: Terms,
    /// When it was accepted, or 0.
    pub begin_ms: u64,
    /// When its term ends, or 0.
    pub end_ms: u64,
    /// The challenges that no dispute has answered.
    pub open_challenges: u64,
    /// Those that one has.
    pub defeated_challenges: u64,
}

impl Summary {
    pub(super) fn of(subscription: &Subscription, config: &Config) -> Self {
        let Subscription { id, state, profile, terms, begin, end, open, .. } = *subscription;
        let address = subscription.addresses.last().map(|destination| destination.endpoint.0);
        Self {
            subscription: id,
            state,
            profile,
            source: subscription.source.0,
            address,
            listening: config.addresses().any(|ours| Some(ours) == address),
            proposed: subscription.proposed.map(|endpoint| endpoint.0),
            topics: subscription.topics.clone(),
            witnesses: subscription.witnesses.iter().map(|schedule| schedule.witness).collect(),
            terms,
            begin_ms: begin,
            end_ms: end,
            open_challenges: open,
            defeated_challenges: subscription.challenges.size.saturating_sub(open),
        }
    }

    fn fills(&self, order: &Order, now: u64) -> bool {
        let is_live = self.state == State::Pending || (self.state == State::Active && now < self.end_ms);
        let same = |ours: &[Address], asked| ours.iter().copied().collect::<BTreeSet<_>>().eq(asked);
        is_live
            && self.profile == order.profile
            && same(&self.topics, &order.topics)
            && same(&self.witnesses, &order.witnesses)
    }
}

impl Recipient {
    /// Pays the fee and follows the subscription. If an equal one is pending or in its term, that is returned instead.
    pub async fn subscribe(&self, wallet: &Wallet, order: &Order) -> Result<Address, Error> {
        let (client, profile) = (wallet.client(), reader(wallet.client()).profile(order.profile).await?);
        self.recover(wallet).await?;
        let (now, known) = (client.now_ms().await?, self.list(client).await?);
        if let Some(equal) = known.iter().rfind(|summary| !order.again && summary.fills(order, now)) {
            tracing::info!("an equal subscription exists, so nothing is paid; --again makes another");
            return Ok(equal.subscription);
        }

        let fee = Mist(profile.terms.fee);
        if let Some(most) = order.max_fee.filter(|&most| fee > most) {
            return Err(Error::Order(format!("the profile's fee is {fee}, and --max-fee allows {most}")));
        }
        let Terms { sla, window, bond, deposit, .. } = profile.terms;
        if window.saturating_sub(sla) < LEAST_CHANCE_MS {
            return Err(Error::Order(format!("the profile leaves under {LEAST_CHANCE_MS} ms in which to challenge")));
        }
        if bond > deposit {
            return Err(Error::Order(format!("the profile's bond of {} exceeds its deposit", Mist(bond))));
        }
        if let Some(unknown) = order.witnesses.iter().find(|&&witness| profile.schedule_of(witness).is_none()) {
            return Err(Error::Order(format!("the profile has no witness {unknown}; see `fulmar notifier show`")));
        }
        if !(1..=Subscription::MAX_TOPICS).contains(&order.topics.len()) {
            return Err(Error::Order(format!("a subscription has 1 to {} topics", Subscription::MAX_TOPICS)));
        }
        // The contract takes any id for a topic.
        for &topic in &order.topics {
            reader(client).topic(topic).await?;
        }
        let [topics, witnesses] = [&order.topics, &order.witnesses].map(|ids| Vec::from_iter(ids.iter().copied()));
        let (mut tx, address) = (Tx::new(), self.config().address);
        client.config().signet.calls(&mut tx).subscribe(order.profile, &topics, &witnesses, address, fee.0);
        let settled = wallet.journal(JOURNAL).send(&tx, ()).await.map_err(|error| explain(wallet, error))?;
        self.take_over(wallet, settled).await?.map_err(|error| explain(wallet, error))
    }

    /// Follows the subscriptions that were paid for by a command that did not live to see them.
    pub async fn recover(&self, wallet: &Wallet) -> Result<(), Error> {
        for settled in wallet.journal(JOURNAL).recover().await? {
            if let Err(error) = self.take_over(wallet, settled).await? {
                tracing::info!(%error, "an interrupted subscription was not made");
            }
        }
        Ok(())
    }

    async fn take_over(
        &self,
        wallet: &Wallet,
        settled: Settled<()>,
    ) -> Result<Result<Address, fulmar_chain::Error>, Error> {
        let outcome = match &settled.outcome {
            Ok(receipt) => Ok(wallet.client().config().signet.created::<Subscription>(receipt)?),
            Err(failure) => Err(failure.clone().into()),
        };
        if let Ok(id) = outcome {
            self.follow(wallet, id).await?;
        }
        settled.acknowledge()?;
        Ok(outcome)
    }

    /// Follows one of the account's subscriptions, such as after the store was lost.
    pub async fn follow(&self, wallet: &Wallet, id: Address) -> Result<(), Error> {
        let Subscription { recipient, source, .. } = reader(wallet.client()).subscription(id).await?;
        if recipient != wallet.address() {
            return Err(Error::NotOurs { subscription: id, recipient });
        }
        let now = wallet.client().now_ms().await?;
        self.store.with(|tables| tables.follow(id, source.0, now))?;
        self.store.sync()
    }

    /// Takes back the fee of a subscription that has not been accepted.
    pub async fn retract(&self, wallet: &Wallet, id: Address) -> Result<(), Error> {
        self.follow(wallet, id).await?;
        send(wallet, |calls| calls.retract(id)).await.map(drop)
    }

    /// Asks the notifier to send to the configured address, unless it does or has been asked.
    pub async fn move_here(&self, wallet: &Wallet, id: Address) -> Result<(), Error> {
        self.follow(wallet, id).await?;
        let (summary, address) = (self.summary(wallet.client(), id).await?, self.config().address);
        if summary.proposed.or(summary.address) != Some(address) {
            send(wallet, |calls| calls.propose_address(id, address)).await?;
        }
        Ok(())
    }

    /// Stakes the bond on an event, whatever has arrived.
    pub async fn challenge(&self, wallet: &Wallet, id: Address, event: Address) -> Result<(), Error> {
        self.follow(wallet, id).await?;
        let reader = reader(wallet.client());
        let (bond, event) = (reader.subscription(id).await?.terms.bond, reader.event(event).await?.id);
        send(wallet, |calls| calls.challenge(id, event, bond)).await.map(drop)
    }

    /// Takes the funds over a challenge that went unanswered.
    pub async fn claim(&self, wallet: &Wallet, id: Address, event: Address) -> Result<(), Error> {
        self.follow(wallet, id).await?;
        send(wallet, |calls| calls.claim(id, event)).await.map(drop)
    }

    /// One subscription.
    pub async fn summary(&self, client: &Client, id: Address) -> Result<Summary, Error> {
        Ok(Summary::of(&reader(client).subscription(id).await?, &self.config()))
    }

    /// All that it has followed on this chain, oldest first.
    pub async fn list(&self, client: &Client) -> Result<Vec<Summary>, Error> {
        let found = reader(client).find(&self.store.with(|tables| tables.subscriptions(true))?).await?;
        Ok(found.iter().flatten().map(|subscription| Summary::of(subscription, &self.config())).collect())
    }
}
