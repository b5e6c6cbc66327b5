//! Typed reads of the package's state.

use fulmar_wire::IsdAs;
use futures_util::{StreamExt, TryStreamExt, stream};
use serde::de::DeserializeOwned;

use super::{
    AsCap, Asset, Delivery, Deployment, Desk, Link, Listing, Market, Member, Named, Registry, Request, RootCap, Seller,
};
use crate::{Address, Client, Error, Table};

/// How many shelves are read at once: enough for both directions of a 16-hop path in one round trip.
const SHELVES_AT_ONCE: usize = 64;

/// Reads a deployment's state. Two reads need not show the same moment, so a transaction may still find it changed.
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

    /// What is on sale on `link`, in order of listing number.
    pub async fn shelf(&self, link: Link) -> Result<Vec<(u64, Listing)>, Error> {
        Ok(self.shelves(&[link]).await?.pop().unwrap_or_default())
    }

    /// The shelf of each of `links`, in their order, read concurrently.
    pub async fn shelves(&self, links: &[Link]) -> Result<Vec<Vec<(u64, Listing)>>, Error> {
        let market: Market = self.shared(self.ids.market).await?;
        let shelves = self.client.entries(&market.shelves, self.ids.package, links).await?;
        let reads: Vec<_> = shelves.into_iter().map(|shelf| self.numbered(shelf)).collect();
        stream::iter(reads).buffered(SHELVES_AT_ONCE).try_collect().await
    }

    /// A seller's account, if it has registered.
    pub async fn seller(&self, address: Address) -> Result<Option<Seller>, Error> {
        let market: Market = self.shared(self.ids.market).await?;
        self.client.entry(&market.sellers, self.ids.package, &address).await
    }

    /// Everything that `address` has on sale, in order of link and listing number.
    pub async fn listings(&self, address: Address) -> Result<Vec<(u64, Listing)>, Error> {
        let Some(seller) = self.seller(address).await? else { return Ok(Vec::new()) };
        let mut links: Vec<_> =
            self.client.all_entries(&seller.links).await?.into_iter().map(|(link, _)| link).collect();
        links.sort_unstable();
        let shelves = self.shelves(&links).await?;
        Ok(shelves.into_iter().flatten().filter(|(_, listing)| listing.seller == address).collect())
    }

    /// The requests that wait for an AS, in order of number.
    pub async fn inbox(&self, isd_as: IsdAs) -> Result<Vec<(u64, Request)>, Error> {
        self.numbered(self.inbox_table(isd_as).await?).await
    }

    /// One request, if it still waits.
    pub async fn request(&self, isd_as: IsdAs, number: u64) -> Result<Option<Request>, Error> {
        let Some(inbox) = self.inbox_table(isd_as).await? else { return Ok(None) };
        self.client.entry(&inbox, self.ids.package, &number).await
    }

    /// An AS's registration, if it has one.
    pub async fn member(&self, isd_as: IsdAs) -> Result<Option<Member>, Error> {
        let registry: Registry = self.shared(self.ids.registry).await?;
        self.client.entry(&registry.ases, self.ids.package, &isd_as.0).await
    }

    /// Every ISD's root certificates in DER, in order of ISD.
    pub async fn roots(&self) -> Result<Vec<(u16, Vec<Vec<u8>>)>, Error> {
        let registry: Registry = self.shared(self.ids.registry).await?;
        let mut roots = self.client.all_entries(&registry.roots).await?;
        roots.sort_unstable();
        Ok(roots)
    }

    /// The assets that `owner` holds. Those on sale or in a request are not among them.
    pub async fn assets(&self, owner: Address) -> Result<Vec<Asset>, Error> {
        self.owned(owner).await
    }

    /// The deliveries that `owner` holds.
    pub async fn deliveries(&self, owner: Address) -> Result<Vec<Delivery>, Error> {
        self.owned(owner).await
    }

    /// The AS capabilities that `owner` holds, superseded ones included.
    pub async fn caps(&self, owner: Address) -> Result<Vec<AsCap>, Error> {
        self.owned(owner).await
    }

    /// The capability to set roots, if `owner` holds it.
    pub async fn root_cap(&self, owner: Address) -> Result<Option<RootCap>, Error> {
        Ok(self.owned(owner).await?.pop())
    }

    async fn inbox_table(&self, isd_as: IsdAs) -> Result<Option<Table<u64, Request>>, Error> {
        let desk: Desk = self.shared(self.ids.desk).await?;
        self.client.entry(&desk.inboxes, self.ids.package, &isd_as.0).await
    }

    async fn numbered<V: DeserializeOwned>(&self, table: Option<Table<u64, V>>) -> Result<Vec<(u64, V)>, Error> {
        let Some(table) = table.filter(|table| table.size > 0) else { return Ok(Vec::new()) };
        let mut entries = self.client.all_entries(&table).await?;
        entries.sort_unstable_by_key(|&(number, _)| number);
        Ok(entries)
    }

    async fn shared<T: DeserializeOwned>(&self, id: Address) -> Result<T, Error> {
        Ok(self.client.object(id).await?.value)
    }

    async fn owned<T: Named + DeserializeOwned>(&self, owner: Address) -> Result<Vec<T>, Error> {
        let objects = self.client.owned(owner, &self.ids.tag::<T>()).await?;
        Ok(objects.into_iter().map(|object| object.value).collect())
    }
}
