//! The Move type that a Rust type stands for.

use serde::Serialize;
use serde::de::DeserializeOwned;
use sui_sdk_types::{Address, Identifier, MoveStruct, StructTag, TypeTag};

/// What Move allows to be done with a value.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub struct Abilities {
    /// It may be used more than once.
    pub copy: bool,
    /// It may be left unused.
    pub drop: bool,
    /// It may lie inside an object, and if it is one, anybody may transfer it.
    pub store: bool,
    /// It is an object, and starts with its id.
    pub key: bool,
}

/// A Move type.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Type {
    /// Its full name.
    pub tag: TypeTag,
    /// Its abilities.
    pub abilities: Abilities,
    /// Whether a transaction may give it as plain bytes.
    pub pure: bool,
}

impl Type {
    /// A struct.
    pub fn named(
        package: Address,
        module: &'static str,
        name: &'static str,
        parameters: Vec<TypeTag>,
        abilities: Abilities,
    ) -> Self {
        let (module, name) = (Identifier::from_static(module), Identifier::from_static(name));
        Self { tag: StructTag::new(package, module, name, parameters).into(), abilities, pure: false }
    }

    /// A type that a transaction may give as plain bytes.
    pub(crate) fn plain(tag: TypeTag) -> Self {
        let abilities = Abilities { copy: true, drop: true, store: true, key: false };
        Self { tag, abilities, pure: true }
    }

    /// The type of a stored object.
    pub(crate) fn of_object(object: &MoveStruct) -> Self {
        let abilities = Abilities { key: true, store: object.has_public_transfer(), ..Abilities::default() };
        Self { tag: object.object_type().clone().into(), abilities, pure: false }
    }

    /// A vector of these.
    pub(crate) fn vector(mut self) -> Self {
        self.abilities.key = false;
        self.tag = TypeTag::Vector(Box::new(self.tag));
        self
    }

    /// The name of an object's or an event's type.
    ///
    /// # Panics
    /// If a model uses anything but a struct as one, which Move would not compile.
    pub(crate) fn struct_tag(&self) -> StructTag {
        match &self.tag {
            TypeTag::Struct(tag) => (**tag).clone(),
            other => panic!("a model uses {other} as an object or event"),
        }
    }
}

/// A Rust type with the BCS layout of a Move type. [`move_types!`](crate::move_types) implements it.
pub trait MoveType: Serialize + DeserializeOwned + 'static {
    /// The Move type.
    fn move_type() -> Type;
}

pub(crate) fn encode<T: MoveType>(value: &T) -> Vec<u8> {
    bcs::to_bytes(value).expect("a Move value has a BCS form")
}

/// Declares the Move structs that Rust structs of the same names stand for.
///
/// `move_types!(PACKAGE, "asset": Asset has key, store; Rules has copy, drop, store;)`. Where the
/// names differ, write `RustName as "MoveName" has ...`.
#[macro_export]
macro_rules! move_types {
    ($package:expr, $module:literal: $($name:ident $(as $alias:literal)? has $($ability:ident),+;)+) => {$(
        impl $crate::runtime::MoveType for $name {
            fn move_type() -> $crate::runtime::Type {
                let mut abilities = $crate::runtime::Abilities::default();
                $(abilities.$ability = true;)+
                let name = [$($alias,)? stringify!($name)][0];
                $crate::runtime::Type::named($package, $module, name, Vec::new(), abilities)
            }
        }
        $crate::by_value!($name);
    )+};
}

/// Lets a function take a [`MoveType`] by value. A blanket impl would clash with those for references.
#[doc(hidden)]
#[macro_export]
macro_rules! by_value {
    ($type:ty $(, $generic:ident)*) => {
        impl<$($generic: $crate::runtime::MoveType),*> $crate::runtime::Param for $type {
            const MODE: $crate::runtime::Mode = $crate::runtime::Mode::Value;
            type Value = Self;
            type Passed<'a> = Self;

            fn pass(slot: &mut Option<Self>) -> Option<Self> {
                slot.take()
            }
        }
    };
}

macro_rules! primitives {
    ($($type:ty => $tag:ident),+) => {$(
        impl MoveType for $type {
            fn move_type() -> Type {
                Type::plain(TypeTag::$tag)
            }
        }
        by_value!($type);
    )+};
}

primitives!(u8 => U8, u16 => U16, u32 => U32, u64 => U64, u128 => U128, bool => Bool, Address => Address);

const STD: Address = Address::from_static("0x1");

impl<T: MoveType> MoveType for Vec<T> {
    fn move_type() -> Type {
        T::move_type().vector()
    }
}
by_value!(Vec<T>, T);

impl<T: MoveType> MoveType for Option<T> {
    fn move_type() -> Type {
        let inner = T::move_type();
        let abilities = Abilities { key: false, ..inner.abilities };
        Type { pure: inner.pure, ..Type::named(STD, "option", "Option", vec![inner.tag], abilities) }
    }
}
by_value!(Option<T>, T);

impl MoveType for String {
    fn move_type() -> Type {
        Type::plain(Type::named(STD, "string", "String", Vec::new(), Abilities::default()).tag)
    }
}
by_value!(String);
