//! Move's `TxContext`, and the natives of `object`, `transfer` and `event`.

use std::collections::{BTreeMap, BTreeSet};

use sui_sdk_types::{Address, Digest, Event, Identifier, Object, Owner};

use super::types::encode;
use super::{MoveType, Result, Type};

/// The objects as they were before a transaction.
pub(crate) trait Objects {
    fn load(&self, id: Address) -> Result<Option<Object>>;
}

/// An object as a transaction leaves it, before it has a version.
#[derive(Debug, Clone)]
pub(crate) struct Written {
    pub type_: Type,
    pub contents: Vec<u8>,
    /// For a shared object, the version in here is filled in later.
    pub owner: Owner,
}

impl Written {
    pub fn new<T: MoveType>(object: &T, owner: Owner) -> Self {
        Self { type_: T::move_type(), contents: encode(object), owner }
    }
}

/// What a transaction has done so far. Nothing reaches the store until all of it has run.
#[derive(Default)]
pub(crate) struct Changes {
    pub created: BTreeSet<Address>,
    pub deleted: BTreeSet<Address>,
    pub written: BTreeMap<Address, Written>,
    /// The dynamic fields that were looked for, as the store had them.
    pub fields: BTreeMap<Address, Option<Object>>,
    pub events: Vec<Event>,
}

/// The transaction that a model's function runs in.
pub struct Ctx<'a> {
    pub(crate) objects: &'a dyn Objects,
    pub(crate) changes: Changes,
    /// The package and module of the function that the transaction called. Events bear them.
    pub(crate) called: (Address, Identifier),
    pub(crate) derive_all_ids: bool,
    sender: Address,
    digest: Digest,
    ids: u64,
}

impl<'a> Ctx<'a> {
    pub(crate) fn new(objects: &'a dyn Objects, sender: Address, digest: Digest) -> Self {
        Self {
            objects,
            changes: Changes::default(),
            called: (Address::TWO, Identifier::from_static("tx_context")),
            derive_all_ids: false,
            sender,
            digest,
            ids: 0,
        }
    }

    /// `ctx.sender()`.
    pub fn sender(&self) -> Address {
        self.sender
    }

    /// `object::new(ctx)`, with Sui's derivation from the transaction's digest.
    pub fn new_id(&mut self) -> Address {
        self.fixed_id(Address::derive_id(self.digest, self.ids))
    }

    /// `object::new(ctx)` in an `init`, for an object that clients know without being told.
    pub fn fixed_id(&mut self, id: Address) -> Address {
        let id = if self.derive_all_ids { Address::derive_id(self.digest, self.ids) } else { id };
        self.ids += 1;
        self.changes.created.insert(id);
        id
    }

    /// `id.delete()`.
    pub fn delete(&mut self, id: impl Into<Address>) {
        let id = id.into();
        if !self.changes.created.remove(&id) {
            self.changes.deleted.insert(id);
        }
    }

    /// `transfer::transfer`.
    pub fn transfer<T: MoveType>(&mut self, object: T, recipient: Address) {
        self.write(T::move_type(), encode(&object), Owner::Address(recipient));
    }

    /// `transfer::share_object`.
    pub fn share<T: MoveType>(&mut self, object: T) {
        self.write(T::move_type(), encode(&object), Owner::Shared(0));
    }

    /// `transfer::freeze_object`.
    pub fn freeze<T: MoveType>(&mut self, object: T) {
        self.write(T::move_type(), encode(&object), Owner::Immutable);
    }

    /// `event::emit`.
    pub fn emit<T: MoveType>(&mut self, event: &T) {
        self.changes.events.push(Event {
            package_id: self.called.0,
            module: self.called.1.clone(),
            sender: self.sender,
            type_: T::move_type().struct_tag(),
            contents: encode(event),
        });
    }

    pub(crate) fn write(&mut self, type_: Type, contents: Vec<u8>, owner: Owner) {
        let id = contents.first_chunk().expect("an object starts with its id");
        let id = Address::new(*id);
        let written = Written { type_, contents, owner };
        self.changes.written.insert(id, written);
    }
}
