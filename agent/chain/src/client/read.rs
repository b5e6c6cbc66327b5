//! Reading objects and tables. Several requests are not a snapshot: the chain moves on between them.

use std::collections::HashSet;

use futures_util::{StreamExt, TryStreamExt, stream};
use serde::Serialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use sui_rpc::field::{FieldMask, FieldMaskUtil};
use sui_rpc::proto::sui::rpc::v2 as proto;
use sui_sdk_types::{Address, Digest, ObjectReference, Owner, StructTag};
use tonic::Code;

use crate::{CLOCK, Client, Error, Field, MoveType, Table, Uid, field_id};

/// Objects asked for in one request, and such requests under way at once.
const BATCH: usize = 50;
const PARALLEL_BATCHES: usize = 8;
const PAGE: u32 = 1000;
/// A list that goes on beyond this many pages is refused.
const MAX_PAGES: usize = 1000;
const FIELDS: [&str; 5] = ["object_id", "version", "digest", "owner", "contents"];

/// An object as it was when read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Object<T> {
    /// Its id.
    pub id: Address,
    /// Its version, which rises with every change.
    pub version: u64,
    /// The hash of this version.
    pub digest: Digest,
    /// Who can use it.
    pub owner: Owner,
    /// Its fields.
    pub value: T,
}

impl<T> Object<T> {
    pub(crate) fn reference(&self) -> ObjectReference {
        ObjectReference::new(self.id, self.version, self.digest)
    }

    fn with(object: &proto::Object, value: T) -> Result<Self, Error> {
        Ok(Self {
            id: object.object_id().parse().map_err(Error::malformed)?,
            version: object.version(),
            digest: object.digest().parse().map_err(Error::malformed)?,
            owner: object.owner().try_into().map_err(Error::malformed)?,
            value,
        })
    }
}

fn decode<T: DeserializeOwned>(object: &proto::Object) -> Result<Object<T>, Error> {
    Object::with(object, contents(object.object_id(), object)?)
}

fn contents<T: DeserializeOwned>(id: &str, object: &proto::Object) -> Result<T, Error> {
    let wrong = |error| Error::Malformed(format!("object {id} is not a {} ({error})", std::any::type_name::<T>()));
    object.contents().deserialize().map_err(wrong)
}

fn endless() -> Error {
    Error::Malformed(format!("a list goes on beyond {MAX_PAGES} pages"))
}

impl Client {
    /// The chain's time, in Unix milliseconds.
    pub async fn now_ms(&self) -> Result<u64, Error> {
        Ok(self.object::<(Uid, u64)>(CLOCK).await?.value.1)
    }

    /// What an address owns of SUI in coins, in MIST. A wallet does not spend its address balance.
    pub async fn balance(&self, owner: Address) -> Result<u64, Error> {
        let request =
            &proto::GetBalanceRequest::default().with_owner(owner).with_coin_type(StructTag::sui().to_string());
        let ask = |mut rpc: sui_rpc::Client| async move { rpc.state_client().get_balance(request.clone()).await };
        let answer = self.call("read a balance", ask).await?;
        Ok(answer.balance().balance().saturating_sub(answer.balance().address_balance()))
    }

    /// An object that must exist.
    pub async fn object<T: DeserializeOwned>(&self, id: Address) -> Result<Object<T>, Error> {
        self.objects(&[id]).await?.pop().flatten().ok_or(Error::NoObject(id))
    }

    /// Any number of objects, in the order asked.
    pub async fn objects<T: DeserializeOwned>(&self, ids: &[Address]) -> Result<Vec<Option<Object<T>>>, Error> {
        self.fetch(ids, &FIELDS).await?.iter().map(|object| object.as_ref().map(decode).transpose()).collect()
    }

    /// The fields of any number of objects, in the order asked. One of another type counts as absent.
    pub async fn typed<T: DeserializeOwned>(&self, ids: &[Address], tag: &StructTag) -> Result<Vec<Option<T>>, Error> {
        let fits = |object: &proto::Object| object.object_type().parse().is_ok_and(|its: StructTag| its == *tag);
        let found = self.fetch(ids, &["object_id", "object_type", "contents"]).await?;
        found.into_iter().map(|it| it.filter(fits).map(|it| contents(it.object_id(), &it)).transpose()).collect()
    }

    /// The versions and owners of objects of any type.
    pub(crate) async fn heads(&self, ids: &[Address]) -> Result<Vec<Option<Object<IgnoredAny>>>, Error> {
        let found = self.fetch(ids, &FIELDS[..4]).await?;
        found.iter().map(|object| object.as_ref().map(|it| Object::with(it, IgnoredAny)).transpose()).collect()
    }

    /// All objects of one type that an address owns, except party objects, which a wallet cannot use.
    pub async fn owned<T: DeserializeOwned>(&self, owner: Address, tag: &StructTag) -> Result<Vec<Object<T>>, Error> {
        self.first_owned(owner, tag, usize::MAX).await
    }

    /// The same, but it reads no further page once it has `enough`. A node lists coins richest first.
    pub(crate) async fn first_owned<T: DeserializeOwned>(
        &self,
        owner: Address,
        tag: &StructTag,
        enough: usize,
    ) -> Result<Vec<Object<T>>, Error> {
        let mut request = proto::ListOwnedObjectsRequest::default()
            .with_owner(owner)
            .with_object_type(tag.to_string())
            .with_page_size(u32::try_from(enough).unwrap_or(PAGE).min(PAGE))
            .with_read_mask(FieldMask::from_paths(FIELDS));
        let (mut found, mut seen) = (Vec::new(), HashSet::new());
        for _ in 0..MAX_PAGES {
            let this = &request;
            let ask =
                |mut rpc: sui_rpc::Client| async move { rpc.state_client().list_owned_objects(this.clone()).await };
            let page = self.call("list owned objects", ask).await?;
            // Coins are listed by balance, so one that changes meanwhile can come twice.
            for object in page.objects.iter().filter(|object| seen.insert(object.object_id.clone())) {
                let object = decode::<T>(object)?;
                // Anybody can send an account a party coin, and a transaction with one among its gas is refused.
                if object.owner == Owner::Address(owner) {
                    found.push(object);
                }
            }
            request.page_token = page.next_page_token;
            if request.page_token.is_none() || found.len() >= enough {
                return Ok(found);
            }
        }
        Err(endless())
    }

    /// A table's value for a key. `package` is the one that defines the key's type.
    pub async fn entry<K, V>(&self, table: &Table<K, V>, package: Address, key: &K) -> Result<Option<V>, Error>
    where
        K: MoveType + Serialize + DeserializeOwned,
        V: DeserializeOwned,
    {
        Ok(self.entries(table, package, std::slice::from_ref(key)).await?.pop().flatten())
    }

    /// A table's values for any number of keys, in the order asked.
    pub async fn entries<K, V>(
        &self,
        table: &Table<K, V>,
        package: Address,
        keys: &[K],
    ) -> Result<Vec<Option<V>>, Error>
    where
        K: MoveType + Serialize + DeserializeOwned,
        V: DeserializeOwned,
    {
        let ids: Vec<_> = keys.iter().map(|key| field_id(table.id, package, key)).collect();
        let fields = self.objects::<Field<K, V>>(&ids).await?;
        Ok(fields.into_iter().map(|field| Some(field?.value.value)).collect())
    }

    /// All of a table's entries, in no particular order.
    pub async fn all_entries<K, V>(&self, table: &Table<K, V>) -> Result<Vec<(K, V)>, Error>
    where
        K: DeserializeOwned,
        V: DeserializeOwned,
    {
        let mut request = proto::ListDynamicFieldsRequest::default()
            .with_parent(table.id)
            .with_page_size(PAGE)
            .with_read_mask(FieldMask::from_paths(["field_id", "field_object.contents"]));
        let mut found = Vec::new();
        for _ in 0..MAX_PAGES {
            let this = &request;
            let ask =
                |mut rpc: sui_rpc::Client| async move { rpc.state_client().list_dynamic_fields(this.clone()).await };
            let page = self.call("list a table", ask).await?;
            // A node's index can still name an entry that has just been removed.
            for entry in page.dynamic_fields.iter().filter(|entry| entry.field_object.is_some()) {
                let field: Field<K, V> = contents(entry.field_id(), entry.field_object())?;
                found.push((field.name, field.value));
            }
            request.page_token = page.next_page_token;
            if request.page_token.is_none() {
                return Ok(found);
            }
        }
        Err(endless())
    }

    async fn fetch(&self, ids: &[Address], fields: &[&str]) -> Result<Vec<Option<proto::Object>>, Error> {
        let batches: Vec<_> = ids.chunks(BATCH).map(|batch| self.fetch_batch(batch, fields)).collect();
        stream::iter(batches).buffered(PARALLEL_BATCHES).try_concat().await
    }

    async fn fetch_batch(&self, ids: &[Address], fields: &[&str]) -> Result<Vec<Option<proto::Object>>, Error> {
        let request = &proto::BatchGetObjectsRequest::default()
            .with_requests(ids.iter().map(proto::GetObjectRequest::new).collect())
            .with_read_mask(FieldMask::from_paths(fields));
        let ask =
            |mut rpc: sui_rpc::Client| async move { rpc.ledger_client().batch_get_objects(request.clone()).await };
        let results = self.call("read objects", ask).await?.objects;
        if results.len() != ids.len() {
            return Err(Error::Malformed(format!("{} objects came in place of {}", results.len(), ids.len())));
        }
        let read = |result: proto::GetObjectResult| match result.to_result() {
            Ok(object) => Ok(Some(object)),
            Err(status) if Code::from(status.code) == Code::NotFound => Ok(None),
            Err(status) => Err(Error::Malformed(status.message)),
        };
        results.into_iter().map(read).collect()
    }
}
