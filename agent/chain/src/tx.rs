//! What a transaction is to do, before it has a sender, gas or object versions.
//!
//! The SDK's builder wants versions as it goes and is used up by building. A [`Tx`] names objects by id, so that the
//! wallet can look the versions up while it holds the account's lock, when they cannot change any more.

use fulmar_wire::ClockOffset;
use serde::Serialize;
use sui_sdk_types::{
    Address, Argument, Command, Identifier, MakeMoveVector, MergeCoins, MoveCall, SplitCoins, TransferObjects, TypeTag,
};

use crate::CLOCK;
use crate::mirror::encode;

/// An input, as far as it is known without the chain.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Operand {
    Pure(Vec<u8>),
    Object { id: Address, mutable: bool },
    Sender,
}

/// Commands that all take effect, or none.
#[derive(Clone, Debug, Default)]
pub struct Tx {
    pub(crate) inputs: Vec<Operand>,
    pub(crate) commands: Vec<Command>,
    /// What is split off the gas coin.
    pub(crate) spends: u64,
    pub(crate) unsimulated: bool,
    pub(crate) send_before_ms: Option<u64>,
    pub(crate) clock_offset: ClockOffset,
}

/// A transaction too long for an index is refused before it is signed.
fn index(position: usize) -> u16 {
    position.try_into().unwrap_or(u16::MAX)
}

impl Tx {
    /// The most commands that Sui takes in one transaction.
    pub const MAX_COMMANDS: usize = 1023;

    /// A transaction without commands.
    pub fn new() -> Self {
        Self::default()
    }

    /// How many commands it has.
    pub fn len(&self) -> usize {
        self.commands.len()
    }

    /// Whether it has no commands.
    pub fn is_empty(&self) -> bool {
        self.commands.is_empty()
    }

    /// Sends it untried: a round trip sooner, but with the largest gas budget, and an abort costs gas.
    pub fn skip_simulation(&mut self) -> &mut Self {
        self.unsimulated = true;
        self
    }

    /// Keeps it from being sent, or sent again, once the chain's clock has reached this time, or this machine's with the
    /// offset: a node that lags shows an old time, yet passes transactions on. If the node does not know it by then, it
    /// is [abandoned](crate::Cause::Abandoned). This is for arguments that must not become public late, and not for
    /// payments. Leave room for a request that is under way.
    pub fn send_before(&mut self, unix_ms: u64, clock_offset: ClockOffset) -> &mut Self {
        (self.send_before_ms, self.clock_offset) = (Some(unix_ms), clock_offset);
        self
    }

    /// A number, address, or vector of them.
    pub fn pure<T: Serialize + ?Sized>(&mut self, value: &T) -> Argument {
        // Equal bytes are not shared: they may stand for values of different types.
        self.input(Operand::Pure(encode(value)))
    }

    /// An object to be changed or consumed.
    pub fn object(&mut self, id: Address) -> Argument {
        self.object_input(id, true)
    }

    /// An object only to be read. Transactions that only read a shared object need not wait for each other.
    pub fn read_only(&mut self, id: Address) -> Argument {
        self.object_input(id, false)
    }

    /// The chain's clock.
    pub fn clock(&mut self) -> Argument {
        self.read_only(CLOCK)
    }

    /// A coin of exactly this many MIST of the sender's.
    pub fn coin(&mut self, mist: u64) -> Argument {
        self.spends = self.spends.saturating_add(mist);
        let amounts = vec![self.pure(&mist)];
        Self::nth(self.command(Command::SplitCoins(SplitCoins { coin: Argument::Gas, amounts })), 0)
    }

    /// Returns a coin to the sender's funds.
    pub fn merge_into_gas(&mut self, coin: Argument) {
        self.command(Command::MergeCoins(MergeCoins { coin: Argument::Gas, coins_to_merge: vec![coin] }));
    }

    /// Calls a Move function.
    pub fn call(
        &mut self,
        package: Address,
        module: &'static str,
        function: &'static str,
        arguments: Vec<Argument>,
    ) -> Argument {
        self.call_generic(package, module, function, Vec::new(), arguments)
    }

    /// Calls a Move function that has type parameters.
    pub fn call_generic(
        &mut self,
        package: Address,
        module: &'static str,
        function: &'static str,
        type_arguments: Vec<TypeTag>,
        arguments: Vec<Argument>,
    ) -> Argument {
        let (module, function) = (Identifier::from_static(module), Identifier::from_static(function));
        self.command(Command::MoveCall(MoveCall { package, module, function, type_arguments, arguments }))
    }

    /// One of the values that a call returns, counted from 0. Any other argument is its own only value.
    pub fn nth(result: Argument, n: u16) -> Argument {
        result.nested(n).unwrap_or(result)
    }

    /// A vector. The type is needed unless the elements are objects.
    pub fn vector(&mut self, element: Option<TypeTag>, elements: Vec<Argument>) -> Argument {
        self.command(Command::MakeMoveVector(MakeMoveVector { type_: element, elements }))
    }

    /// Gives objects to an address.
    pub fn transfer(&mut self, objects: Vec<Argument>, to: Address) {
        let address = self.pure(&to);
        self.command(Command::TransferObjects(TransferObjects { objects, address }));
    }

    /// Gives objects to the sender.
    pub fn keep(&mut self, objects: Vec<Argument>) {
        let address = self.input(Operand::Sender);
        self.command(Command::TransferObjects(TransferObjects { objects, address }));
    }

    /// Sui wants each object listed once.
    fn object_input(&mut self, wanted: Address, change: bool) -> Argument {
        for (position, input) in self.inputs.iter_mut().enumerate() {
            if let Operand::Object { id, mutable } = input
                && *id == wanted
            {
                *mutable |= change;
                return Argument::Input(index(position));
            }
        }
        self.input(Operand::Object { id: wanted, mutable: change })
    }

    fn input(&mut self, input: Operand) -> Argument {
        self.inputs.push(input);
        Argument::Input(index(self.inputs.len() - 1))
    }

    fn command(&mut self, command: Command) -> Argument {
        self.commands.push(command);
        Argument::Result(index(self.commands.len() - 1))
    }
}
