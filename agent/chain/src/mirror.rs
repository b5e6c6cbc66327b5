//! Rust's view of the Sui framework's types, laid out as BCS lays out their Move originals.

use std::marker::PhantomData;

use serde::{Deserialize, Serialize};
use sui_sdk_types::{Address, Identifier, StructTag, TypeTag};

/// The shared object that holds the chain's time.
pub const CLOCK: Address = Address::from_static("0x6");

/// `sui::object::UID`, and `sui::object::ID`.
pub type Uid = Address;

/// `sui::object::ID`, where its type matters: in a table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Id(pub Address);

impl MoveType for Id {
    fn type_tag(_: Address) -> TypeTag {
        struct_tag(Address::TWO, "object", "ID").into()
    }
}

/// `sui::balance::Balance<SUI>`, in MIST.
pub type Balance = u64;

/// `sui::coin::Coin<SUI>`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Coin {
    /// The object's id.
    pub id: Uid,
    /// What it is worth.
    pub balance: Balance,
}

/// `sui::table::Table`: a handle. Each entry is an object of its own, a [`Field`].
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(bound = "")]
pub struct Table<K, V> {
    /// The parent of the entries.
    pub id: Uid,
    /// How many entries there were when the handle was read.
    pub size: u64,
    #[serde(skip)]
    entries: PhantomData<fn() -> (K, V)>,
}

impl<K, V> Table<K, V> {
    /// The handle of the table with this id.
    pub const fn new(id: Uid, size: u64) -> Self {
        Self { id, size, entries: PhantomData }
    }
}

// A derive would ask the same of `K` and `V`.
impl<K, V> Clone for Table<K, V> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<K, V> Copy for Table<K, V> {}

/// `sui::dynamic_field::Field`: an entry of a table.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Field<K, V> {
    /// The object's id: see [`field_id`].
    pub id: Uid,
    /// The key.
    pub name: K,
    /// The value.
    pub value: V,
}

/// A Rust type that stands for a Move type. Table keys need it, since an entry's id depends on the key's type.
pub trait MoveType {
    /// The Move type, if the package that defines it was first published at `package`.
    fn type_tag(package: Address) -> TypeTag;
}

macro_rules! primitives {
    ($($rust:ty => $tag:ident),*) => {$(
        impl MoveType for $rust {
            fn type_tag(_: Address) -> TypeTag {
                TypeTag::$tag
            }
        }
    )*};
}
primitives!(bool => Bool, u8 => U8, u16 => U16, u32 => U32, u64 => U64, u128 => U128, Address => Address);

impl<T: MoveType> MoveType for Vec<T> {
    fn type_tag(package: Address) -> TypeTag {
        TypeTag::Vector(Box::new(T::type_tag(package)))
    }
}

/// The type `package::module::name`.
pub fn struct_tag(package: Address, module: &'static str, name: &'static str) -> StructTag {
    StructTag::new(package, Identifier::from_static(module), Identifier::from_static(name), Vec::new())
}

/// The id of the object that holds, or would hold, a table's entry for `key`.
pub fn field_id<K: MoveType + Serialize>(table: Uid, package: Address, key: &K) -> Address {
    table.derive_dynamic_child_id(&K::type_tag(package), &encode(key))
}

pub(crate) fn encode<T: Serialize + ?Sized>(value: &T) -> Vec<u8> {
    bcs::to_bytes(value).expect("every Move value has a BCS form")
}
