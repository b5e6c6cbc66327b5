//! The structs of Sui's framework that our packages use. A `Balance<SUI>` is a plain `u64`.

use fulmar_chain::Id;
use serde::{Deserialize, Serialize};
use sui_sdk_types::{Address, Object, StructTag};

use super::{Abilities, Ctx, Fault, MoveType, Result, Type};
use crate::{by_value, move_types};

const E_NOT_ENOUGH: Fault = Fault::framework("balance", 2);

/// `sui::clock::Clock`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Clock {
    /// Always [`Clock::ID`].
    pub id: Address,
    /// Milliseconds of Unix time.
    pub timestamp_ms: u64,
}
move_types!(Address::TWO, "clock": Clock has key;);

impl Clock {
    /// The id of the one clock.
    pub const ID: Address = Address::from_static("0x6");

    /// Whole seconds of Unix time.
    pub fn seconds(&self) -> u64 {
        self.timestamp_ms / 1000
    }
}

impl MoveType for Id {
    fn move_type() -> Type {
        Type::plain(Type::named(Address::TWO, "object", "ID", Vec::new(), Abilities::default()).tag)
    }
}
by_value!(Id);

/// `sui::coin::Coin<SUI>`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Coin {
    /// The object's id.
    pub id: Address,
    /// Its worth in MIST.
    pub value: u64,
}

impl MoveType for Coin {
    fn move_type() -> Type {
        Type {
            tag: StructTag::gas_coin().into(),
            abilities: Abilities { key: true, store: true, ..Abilities::default() },
            pure: false,
        }
    }
}
by_value!(Coin);

impl Coin {
    /// The coin that an object is, if it is one.
    pub fn of(object: &Object) -> Option<Self> {
        let data = object.as_struct().filter(|data| *data.object_type() == StructTag::gas_coin())?;
        bcs::from_bytes(data.contents()).ok()
    }

    /// `coin.balance_mut().split(amount)`: takes a balance out, and makes no object.
    pub fn take(&mut self, amount: u64) -> Result<u64> {
        self.value = self.value.checked_sub(amount).ok_or(E_NOT_ENOUGH)?;
        Ok(amount)
    }
}

impl Ctx<'_> {
    /// `coin::from_balance`.
    pub fn coin(&mut self, balance: u64) -> Coin {
        Coin { id: self.new_id(), value: balance }
    }

    /// `coin::into_balance`.
    pub fn melt(&mut self, coin: Coin) -> u64 {
        self.delete(coin.id);
        coin.value
    }
}
