//! Typed reads of the package's state.

use std::ops::Range;

use fulmar_wire::signet::ChainKey;
use serde::de::DeserializeOwned;

use super::{Chain, Challenge, Deployment, Event, Profile, Root, Subscription, Topic, Witness};
use crate::{Address, Client, Error, Id, Named, Table};

/// Reads a deployment's state. Two reads need not show the same moment, so a transaction may still find it changed.
///
/// Ids come from users and from packets, and anybody can publish a struct with the same fields. So each object's type
/// is checked.
#[derive(Clone, Copy)]
pub struct Reader<'a> {
    client: &'a Client,
    ids: Deployment,
}

impl<'a> Reader<'a> {
    /// A reader of `deployment` through `client`.
    pub fn new(client: &'a Client, deployment: Deployment) -> Self {
        Self { client, ids: deployment }
    }

    /// Objects of one type, in the order asked. An id of nothing, or of something else, gives `None`.
    pub async fn find<T: Named + DeserializeOwned>(&self, ids: &[Address]) -> Result<Vec<Option<T>>, Error> {
        self.client.typed(ids, &self.ids.tag::<T>()).await
    }

    /// A witness that must exist.
    pub async fn witness(&self, id: Address) -> Result<Witness, Error> {
        self.one(id).await
    }

    /// A topic that must exist.
    pub async fn topic(&self, id: Address) -> Result<Topic, Error> {
        self.one(id).await
    }

    /// An event that must exist. For an id from a packet, see [`find`](Self::find).
    pub async fn event(&self, id: Address) -> Result<Event, Error> {
        self.one(id).await
    }

    /// A root that must exist.
    pub async fn root(&self, id: Address) -> Result<Root, Error> {
        self.one(id).await
    }

    /// A profile that must exist.
    pub async fn profile(&self, id: Address) -> Result<Profile, Error> {
        self.one(id).await
    }

    /// A subscription that must exist.
    pub async fn subscription(&self, id: Address) -> Result<Subscription, Error> {
        self.one(id).await
    }

    /// The topics that `owner` can publish to.
    pub async fn topics(&self, owner: Address) -> Result<Vec<Topic>, Error> {
        let topics = self.client.owned(owner, &self.ids.tag::<Topic>()).await?;
        Ok(topics.into_iter().map(|object| object.value).collect())
    }

    /// A witness's chain, if it is registered.
    pub async fn chain(&self, witness: &Witness, chain: u64) -> Result<Option<Chain>, Error> {
        self.client.entry(&witness.chains, self.ids.package, &chain).await
    }

    /// The key behind a witness's stamps with time `ts`, if it is disclosed. `witness` may be an old copy.
    pub async fn key(&self, witness: &Witness, ts: u64) -> Result<Option<ChainKey>, Error> {
        let number = ts.checked_div(witness.interval).ok_or_else(|| Error::malformed("a witness has no interval"))?;
        let key = self.client.entry(&witness.keys, self.ids.package, &number).await?;
        let whole = |key: Vec<u8>| key.try_into().map_err(|_| Error::malformed("a key is not 32 bytes long"));
        Ok(key.map(whole).transpose()?.map(ChainKey::from_bytes))
    }

    /// A topic's events with these numbers, in order, as far as `topic` counts them.
    pub async fn events(&self, topic: &Topic, numbers: Range<u64>) -> Result<Vec<Event>, Error> {
        self.listed(&topic.events, numbers).await
    }

    /// The number of a topic's first event later than `ts`, or its count of events. It is a binary search.
    pub async fn first_event_after(&self, topic: &Topic, ts: u64) -> Result<u64, Error> {
        let (mut low, mut high) = (0, topic.events.size);
        while low < high {
            let middle = low.midpoint(high);
            if self.events(topic, middle..middle + 1).await?.iter().all(|event| event.ts > ts) {
                high = middle;
            } else {
                low = middle + 1;
            }
        }
        Ok(low)
    }

    /// A profile's subscriptions with these numbers, in order and in any state, as far as `profile` counts them.
    pub async fn subscriptions(&self, profile: &Profile, numbers: Range<u64>) -> Result<Vec<Subscription>, Error> {
        self.listed(&profile.subscriptions, numbers).await
    }

    /// The challenge of an event, if there has been one. `subscription` may be an old copy.
    pub async fn challenge(&self, subscription: &Subscription, event: Address) -> Result<Option<Challenge>, Error> {
        self.client.entry(&subscription.challenges, self.ids.package, &Id(event)).await
    }

    /// The challenges that no dispute has answered, each with its event's id, soonest deadline first.
    pub async fn open_challenges(&self, subscription: &Subscription) -> Result<Vec<(Address, Challenge)>, Error> {
        if subscription.open == 0 {
            return Ok(Vec::new());
        }
        let all = self.client.all_entries(&subscription.challenges).await?;
        let mut open: Vec<_> = all.into_iter().filter(|(_, it)| it.open).map(|(Id(event), it)| (event, it)).collect();
        open.sort_unstable_by_key(|&(event, challenge)| (challenge.deadline, event));
        Ok(open)
    }

    /// Nothing is passed over, so that a caller can advance a cursor by the length of the answer.
    async fn listed<T>(&self, table: &Table<u64, Id>, numbers: Range<u64>) -> Result<Vec<T>, Error>
    where
        T: Named + DeserializeOwned,
    {
        let gap = || Error::Malformed(format!("table {} lacks a {} that it counts", table.id, T::NAME));
        let numbers: Vec<_> = (numbers.start..numbers.end.min(table.size)).collect();
        let ids = self.client.entries(table, self.ids.package, &numbers).await?;
        let ids: Vec<_> = ids.into_iter().map(|id| Some(id?.0)).collect::<Option<_>>().ok_or_else(gap)?;
        self.find(&ids).await?.into_iter().collect::<Option<_>>().ok_or_else(gap)
    }

    async fn one<T: Named + DeserializeOwned>(&self, id: Address) -> Result<T, Error> {
        self.find(&[id]).await?.pop().flatten().ok_or(Error::NoSuch { kind: T::NAME, id })
    }
}
