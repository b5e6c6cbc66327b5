//! Builds the commands of one transaction.

use serde::Serialize;
use sui_sdk_types::{
    Address, Argument, Command, Identifier, Input, MergeCoins, MoveCall, Object, ObjectReference, Owner,
    ProgrammableTransaction, SharedInput, SplitCoins, TransferObjects,
};

pub const CLOCK: Address = Address::from_static("0x6");

pub struct Script {
    package: Address,
    objects: Vec<(Address, Argument)>,
    pub transaction: ProgrammableTransaction,
}

/// `call!(script, "module::function", arguments...)`, where an argument is an [`Argument`], an [`Object`], or a
/// plain value.
macro_rules! call {
    ($script:expr, $function:expr $(, $argument:expr)*) => {{
        let arguments = vec![$($crate::script::Pass::pass($argument, &mut $script)),*];
        $script.call($function, arguments)
    }};
}
pub(crate) use call;

impl Script {
    pub fn new(package: Address) -> Self {
        Self { package, objects: Vec::new(), transaction: ProgrammableTransaction { inputs: vec![], commands: vec![] } }
    }

    pub fn call(&mut self, function: &'static str, arguments: Vec<Argument>) -> Argument {
        let (module, function) = function.split_once("::").unwrap();
        let [module, function] = [module, function].map(Identifier::from_static);
        let call = MoveCall { package: self.package, module, function, type_arguments: vec![], arguments };
        self.command(Command::MoveCall(call))
    }

    pub fn split(&mut self, coin: Argument, amount: u64) -> Argument {
        let amounts = vec![self.pure(&amount)];
        self.command(Command::SplitCoins(SplitCoins { coin, amounts }))
    }

    pub fn merge(&mut self, coin: Argument, other: Argument) {
        self.command(Command::MergeCoins(MergeCoins { coin, coins_to_merge: vec![other] }));
    }

    pub fn transfer(&mut self, object: Argument, recipient: Address) {
        let address = self.pure(&recipient);
        self.command(Command::TransferObjects(TransferObjects { objects: vec![object], address }));
    }

    pub fn object(&mut self, object: &Object) -> Argument {
        let id = object.object_id();
        if let Some(&(_, argument)) = self.objects.iter().find(|(known, _)| *known == id) {
            return argument;
        }
        let argument = self.input(match *object.owner() {
            Owner::Shared(version) => Input::Shared(SharedInput::new(id, version, id != CLOCK)),
            _ => Input::ImmutableOrOwned(reference(object)),
        });
        self.objects.push((id, argument));
        argument
    }

    fn pure(&mut self, value: &impl Serialize) -> Argument {
        self.input(Input::Pure(bcs::to_bytes(value).unwrap()))
    }

    fn input(&mut self, input: Input) -> Argument {
        self.transaction.inputs.push(input);
        Argument::Input(self.transaction.inputs.len() as u16 - 1)
    }

    fn command(&mut self, command: Command) -> Argument {
        self.transaction.commands.push(command);
        Argument::Result(self.transaction.commands.len() as u16 - 1)
    }
}

pub fn reference(object: &Object) -> ObjectReference {
    ObjectReference::new(object.object_id(), object.version(), object.digest())
}

/// What [`call!`] takes.
pub trait Pass {
    fn pass(self, script: &mut Script) -> Argument;
}

impl Pass for Argument {
    fn pass(self, _: &mut Script) -> Argument {
        self
    }
}

impl Pass for &Object {
    fn pass(self, script: &mut Script) -> Argument {
        script.object(self)
    }
}

macro_rules! plain {
    ($($type:ty),+) => {$(
        impl Pass for $type {
            fn pass(self, script: &mut Script) -> Argument {
                script.pure(&self)
            }
        }
    )+};
}

plain!(bool, u8, u16, u32, u64, Address, Vec<Address>, Vec<u8>, Vec<Vec<u8>>);
