//! The orders in which objects and events are listed.

use sui_sdk_types::{Address, Object, Owner, StructTag};

use crate::runtime::Coin;

/// The objects whose places begin with these bytes.
pub(crate) struct Listing(pub Vec<u8>);

impl Listing {
    /// What an address owns. A type without parameters stands for all its instances.
    pub fn owned(owner: Address, type_: Option<&StructTag>) -> Self {
        let mut prefix = [b"a", owner.as_bytes()].concat();
        if let Some(tag) = type_ {
            prefix.extend(format!("{}::{}::{} ", tag.address(), tag.module(), tag.name()).bytes());
            if !tag.type_params().is_empty() {
                prefix.extend(format!("{tag};").bytes());
            }
        }
        Self(prefix)
    }

    /// An object's dynamic fields.
    pub fn fields(parent: Address) -> Self {
        Self([b"f", parent.as_bytes()].concat())
    }

    /// Where an object is listed: by type and then richest first, as a node does, or a field by id.
    pub fn place(object: &Object) -> Option<Vec<u8>> {
        let Self(mut place) = match *object.owner() {
            Owner::Address(owner) | Owner::ConsensusAddress { owner, .. } => {
                Self::owned(owner, Some(object.as_struct()?.object_type()))
            }
            Owner::Object(parent) => Self::fields(parent),
            _ => return None,
        };
        place.push(0);
        place.extend((!Coin::of(object).map_or(0, |coin| coin.value)).to_be_bytes());
        place.extend(object.object_id().as_bytes());
        Some(place)
    }
}

/// A point in the order of all events. A checkpoint's start and end are points with no event.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Position(pub u64);

impl Position {
    const SPAN: u64 = 4096;
    /// Past any real position, and far from overflowing SQLite's integers.
    pub const MAX: Self = Self(1 << 62);

    pub fn start(checkpoint: u64) -> Self {
        Self(checkpoint.saturating_mul(Self::SPAN)).min(Self::MAX)
    }

    pub fn event(checkpoint: u64, index: usize) -> Self {
        Self(Self::start(checkpoint).0 + 1 + index as u64)
    }

    pub fn end(checkpoint: u64) -> Self {
        Self(Self::start(checkpoint).0 + Self::SPAN - 1)
    }

    pub fn checkpoint(self) -> u64 {
        self.0 / Self::SPAN
    }

    pub fn event_index(self) -> u32 {
        (self.0 % Self::SPAN).saturating_sub(1) as u32
    }

    /// The last checkpoint that lies wholly at or before this point.
    pub fn covers_up_to(self) -> Option<u64> {
        ((self.0 + 1) / Self::SPAN).checked_sub(1)
    }

    /// The first checkpoint that lies wholly at or after this point.
    pub fn covers_from(self) -> u64 {
        self.0.div_ceil(Self::SPAN)
    }
}
