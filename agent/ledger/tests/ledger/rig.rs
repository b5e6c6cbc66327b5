//! A ledger with the toy package, and transactions written by hand so that they can be wrong.

use fulmar_ledger::runtime::{Clock, Coin};
use fulmar_ledger::{Ledger, Options, Time, gas};
use serde::Serialize;
use serde::de::DeserializeOwned;
use sui_crypto::SuiSigner;
use sui_crypto::ed25519::Ed25519PrivateKey;
use sui_crypto::simple::SimpleKeypair;
use sui_rpc::Client;
use sui_rpc::field::{FieldMask, FieldMaskUtil};
use sui_rpc::proto::sui::rpc::v2 as proto;
use sui_sdk_types::*;
use tonic::{Code, Status};

use crate::toy;

pub const START: u64 = 1_800_000_000_000;
pub const SUI: u64 = 1_000_000_000;

pub fn options() -> Options {
    Options { time: Time::Manual(START), packages: vec![toy::package()], ..Options::default() }
}

pub fn mask(paths: &str) -> FieldMask {
    FieldMask::from_str(paths)
}

pub struct User {
    pub key: SimpleKeypair,
    pub address: Address,
    pub gas: Address,
}

pub struct Rig {
    pub ledger: Ledger,
    pub client: Client,
}

impl Rig {
    pub fn new() -> Self {
        Self::with(options())
    }

    pub fn with(options: Options) -> Self {
        let ledger = Ledger::spawn(options).unwrap();
        Self { client: Client::new(ledger.url()).unwrap(), ledger }
    }

    pub fn user(&self, seed: u8) -> User {
        self.user_with(Ed25519PrivateKey::new([seed; 32]).into())
    }

    pub fn user_with(&self, key: SimpleKeypair) -> User {
        let address = key.sign_personal_message(&PersonalMessage(b"".into())).unwrap().derive_address();
        User { key, address, gas: self.coin(address, 100 * SUI) }
    }

    pub fn coin(&self, owner: Address, mist: u64) -> Address {
        created(&self.ledger.fund(owner, mist).unwrap().effects)[0]
    }

    pub fn object(&self, id: Address) -> Option<Object> {
        self.ledger.chain().object(id).unwrap()
    }

    pub fn read<T: DeserializeOwned>(&self, id: Address) -> T {
        ::bcs::from_bytes(self.object(id).unwrap().as_struct().unwrap().contents()).unwrap()
    }

    pub fn worth(&self, coin: Address) -> u64 {
        self.read::<Coin>(coin).value
    }

    pub fn reference(&self, id: Address) -> ObjectReference {
        let object = self.object(id).unwrap();
        ObjectReference::new(id, object.version(), object.digest())
    }

    pub fn build<R>(&self, user: &User, write: impl FnOnce(&mut Program) -> R) -> Transaction {
        let mut program = Program { rig: self, sender: user.address, inputs: Vec::new(), commands: Vec::new() };
        write(&mut program);
        let Program { inputs, commands, .. } = program;
        let objects = vec![self.reference(user.gas)];
        Transaction {
            kind: TransactionKind::ProgrammableTransaction(ProgrammableTransaction { inputs, commands }),
            sender: user.address,
            gas_payment: GasPayment { objects, owner: user.address, price: gas::PRICE, budget: 10 * SUI },
            expiration: TransactionExpiration::None,
        }
    }

    pub async fn send(
        &self,
        transaction: &Transaction,
        signatures: Vec<UserSignature>,
    ) -> Result<TransactionEffectsV2, Status> {
        let response =
            self.client.clone().execution_client().execute_transaction(request(transaction, signatures)).await?;
        Ok(effects(response.get_ref().transaction()))
    }

    pub async fn submit(&self, user: &User, transaction: &Transaction) -> Result<TransactionEffectsV2, Status> {
        self.send(transaction, vec![user.key.sign_transaction(transaction).unwrap()]).await
    }

    pub async fn succeeds<R>(&self, user: &User, write: impl FnOnce(&mut Program) -> R) -> TransactionEffectsV2 {
        let effects = self.submit(user, &self.build(user, write)).await.unwrap();
        assert_eq!(effects.status, ExecutionStatus::Success);
        effects
    }

    pub async fn fails<R>(&self, user: &User, write: impl FnOnce(&mut Program) -> R) -> ExecutionError {
        match self.submit(user, &self.build(user, write)).await.unwrap().status {
            ExecutionStatus::Failure { error, .. } => error,
            ExecutionStatus::Success => panic!("the transaction succeeded"),
        }
    }

    /// The transaction is turned away with these words, and nothing at all changes.
    pub async fn refuses(&self, user: &User, transaction: &Transaction, words: &str) {
        let before = self.ledger.chain().objects().unwrap();
        refused(self.submit(user, transaction).await, words);
        assert_eq!(self.ledger.chain().objects().unwrap(), before);
        assert_eq!(self.ledger.chain().transaction(transaction.digest()).unwrap(), None);
    }

    pub async fn note(&self, user: &User, size: u64) -> Address {
        let effects = self.succeeds(user, |p| {
            let note = p.note(size);
            p.keep(note);
        });
        created(&effects.await)[0]
    }
}

pub fn request(transaction: &Transaction, signatures: Vec<UserSignature>) -> proto::ExecuteTransactionRequest {
    proto::ExecuteTransactionRequest::new(transaction.clone().into())
        .with_signatures(signatures.into_iter().map(Into::into).collect())
        .with_read_mask(mask("effects.bcs"))
}

pub fn effects(executed: &proto::ExecutedTransaction) -> TransactionEffectsV2 {
    match executed.effects().try_into().unwrap() {
        TransactionEffects::V2(effects) => *effects,
        TransactionEffects::V1(_) => panic!("old effects"),
    }
}

pub fn created(effects: &TransactionEffectsV2) -> Vec<Address> {
    let created = effects.changed_objects.iter().filter(|change| change.id_operation == IdOperation::Created);
    created.map(|change| change.object_id).collect()
}

#[track_caller]
pub fn refused<T: std::fmt::Debug>(result: Result<T, Status>, words: &str) {
    let status = result.unwrap_err();
    assert!(status.code() == Code::InvalidArgument && status.message().contains(words), "{status:?}");
}

pub struct Program<'a> {
    rig: &'a Rig,
    sender: Address,
    inputs: Vec<Input>,
    commands: Vec<Command>,
}

impl Program<'_> {
    pub fn input(&mut self, input: Input) -> Argument {
        let index = self.inputs.iter().position(|known| *known == input).unwrap_or_else(|| {
            self.inputs.push(input);
            self.inputs.len() - 1
        });
        Argument::Input(index as u16)
    }

    pub fn pure(&mut self, value: impl Serialize) -> Argument {
        self.input(Input::Pure(::bcs::to_bytes(&value).unwrap()))
    }

    pub fn owned(&mut self, id: Address) -> Argument {
        self.input(Input::ImmutableOrOwned(self.rig.reference(id)))
    }

    pub fn shared(&mut self, id: Address, mutable: bool) -> Argument {
        self.input(Input::Shared(SharedInput::new(id, 1, mutable)))
    }

    pub fn clock(&mut self) -> Argument {
        self.shared(Clock::ID, false)
    }

    pub fn command(&mut self, command: Command) -> Argument {
        self.commands.push(command);
        Argument::Result(self.commands.len() as u16 - 1)
    }

    pub fn call(&mut self, function: &str, arguments: &[Argument]) -> Argument {
        self.command(Command::MoveCall(MoveCall {
            package: toy::PACKAGE,
            module: Identifier::from_static("toy"),
            function: function.parse().unwrap(),
            type_arguments: Vec::new(),
            arguments: arguments.to_vec(),
        }))
    }

    /// Calls a function whose arguments are all pure and of one type.
    pub fn call_with<T: Serialize>(&mut self, function: &str, values: &[T]) -> Argument {
        let arguments: Vec<_> = values.iter().map(|value| self.pure(value)).collect();
        self.call(function, &arguments)
    }

    /// Calls a function that takes the board and a number first.
    pub fn on_board(&mut self, function: &str, number: u64, rest: &[Argument]) -> Argument {
        let first = [self.shared(toy::BOARD, true), self.pure(number)];
        self.call(function, &[&first, rest].concat())
    }

    pub fn note(&mut self, size: u64) -> Argument {
        self.call_with("note", &[size])
    }

    pub fn split(&mut self, amount: u64) -> Argument {
        let amounts = vec![self.pure(amount)];
        self.command(Command::SplitCoins(SplitCoins { coin: Argument::Gas, amounts }))
    }

    pub fn give(&mut self, object: Argument, to: Address) -> Argument {
        let address = self.pure(to);
        self.command(Command::TransferObjects(TransferObjects { objects: vec![object], address }))
    }

    pub fn keep(&mut self, object: Argument) -> Argument {
        self.give(object, self.sender)
    }

    /// Makes a value and keeps it.
    pub fn keep_new(&mut self, make: impl FnOnce(&mut Self) -> Argument) -> Argument {
        let value = make(self);
        self.keep(value)
    }
}
