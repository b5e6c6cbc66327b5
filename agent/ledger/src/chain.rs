//! The ledger itself, with no network and no clock of its own: transactions and the time go in.

use std::collections::BTreeMap;
use std::path::Path;

use sui_sdk_types::hash::Hasher;
use sui_sdk_types::{
    Address, ChangedObject, Digest, GasPayment, IdOperation, Identifier, Input, MovePackage, Object, ObjectData,
    ObjectIn, ObjectOut, Owner, ProgrammableTransaction, Transaction, TransactionExpiration, TransactionKind,
    UserSignature,
};
use tokio::sync::watch;

use crate::execution::{self, Executor, Moment, Outcome};
use crate::runtime::{Clock, Coin, Ctx, Fault, MoveType, Package, Written, encode};
use crate::store::{Genesis, Store};
use crate::{Error, Executed, model};

const EPOCH_MS: u64 = 24 * 60 * 60 * 1000;

/// Which ids a package's `init` functions give to the objects that clients know in advance.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ids {
    /// Those that the model names.
    Fixed,
    /// Those that Sui would derive from the transaction.
    Derived,
}

/// A chain's objects, history and packages.
pub struct Chain {
    pub(crate) store: Store,
    packages: Vec<Package>,
    genesis: Genesis,
    clock: Object,
    now_ms: u64,
    /// How many transactions there are.
    checkpoints: watch::Sender<u64>,
    /// For tests: the MIST that addresses hold outside coins. It is reported, and neither stored nor spent.
    pub address_balances: BTreeMap<Address, u64>,
}

impl Chain {
    /// A chain at time zero that has only Sui's framework, and is forgotten when dropped.
    pub fn in_memory() -> Result<Self, Error> {
        Self::open(None, Address::ZERO, 0)
    }

    /// Opens the chain in a file, or starts one. The zero address stands for whichever admin it has.
    pub fn open(path: Option<&Path>, admin: Address, now_ms: u64) -> Result<Self, Error> {
        let store = Store::open(path, Genesis { timestamp_ms: now_ms, admin })?;
        let genesis = store.genesis()?;
        if admin != Address::ZERO && admin != genesis.admin {
            return Err(Error::OtherAdmin(genesis.admin));
        }
        let clock = store.object(Clock::ID)?.unwrap_or_else(|| clock(genesis.timestamp_ms, 1));
        let contents = clock.as_struct().map_or(&[][..], |clock| clock.contents());
        let stored: Clock = bcs::from_bytes(contents)?;
        let checkpoints = watch::Sender::new(store.checkpoints()?);
        let mut chain = Self {
            store,
            packages: Vec::new(),
            genesis,
            clock,
            now_ms: stored.timestamp_ms,
            checkpoints,
            address_balances: BTreeMap::new(),
        };
        chain.store.set_clock(&chain.clock)?;
        chain.install(model::framework())?;
        chain.advance(now_ms)?;
        Ok(chain)
    }

    /// The chain's identifier.
    pub fn id(&self) -> Digest {
        Hasher::digest([encode(&self.genesis.timestamp_ms), encode(&self.genesis.admin)].concat())
    }

    /// The sender of every package's `init`.
    pub fn admin(&self) -> Address {
        self.genesis.admin
    }

    /// What the `Clock` reads.
    pub fn now_ms(&self) -> u64 {
        self.now_ms
    }

    /// Whole days since the chain began.
    pub fn epoch(&self) -> u64 {
        (self.now_ms - self.genesis.timestamp_ms) / EPOCH_MS
    }

    pub(crate) fn epoch_start_ms(&self, epoch: u64) -> u64 {
        self.genesis.timestamp_ms + epoch * EPOCH_MS
    }

    /// The number of the latest checkpoint.
    pub fn height(&self) -> u64 {
        self.checkpoints.borrow().saturating_sub(1)
    }

    /// Changes with each transaction.
    pub(crate) fn watch(&self) -> watch::Receiver<u64> {
        self.checkpoints.subscribe()
    }

    /// Moves the `Clock` on. An earlier time leaves it where it is.
    pub fn advance(&mut self, now_ms: u64) -> Result<(), Error> {
        if now_ms > self.now_ms {
            let clock = clock(now_ms, self.clock.version() + 1);
            self.store.set_clock(&clock)?;
            (self.clock, self.now_ms) = (clock, now_ms);
        }
        Ok(())
    }

    /// Makes a package callable, and publishes it if the store has not seen it.
    pub fn install(&mut self, package: Package) -> Result<(), Error> {
        match self.store.object(package.id)? {
            Some(_) => self.packages.push(package),
            None => drop(self.publish(package, self.genesis.admin, Ids::Fixed)?),
        }
        Ok(())
    }

    /// Publishes a package, and runs its modules' `init` functions in one transaction from `sender`.
    pub fn publish(&mut self, package: Package, sender: Address, ids: Ids) -> Result<Executed, Error> {
        let init = |ctx: &mut Ctx<'_>| {
            ctx.derive_all_ids = ids == Ids::Derived;
            package.modules.iter().try_for_each(|module| {
                ctx.called = (package.id, Identifier::from_static(module.name));
                module.init.map_or(Ok(()), |init| init(ctx))
            })
        };
        let mut outcome = self.system(sender, package.id, init)?;
        let object = package_object(&package, outcome.executed.digest());
        outcome.executed.effects.changed_objects.push(ChangedObject {
            object_id: package.id,
            input_state: ObjectIn::NotExist,
            output_state: ObjectOut::PackageWrite { version: 1, digest: object.digest() },
            id_operation: IdOperation::Created,
        });
        outcome.written.push(object);
        let executed = self.commit(outcome)?;
        self.packages.push(package);
        Ok(executed)
    }

    /// Makes a coin from nothing.
    pub fn mint(&mut self, recipient: Address, mist: u64) -> Result<Executed, Error> {
        self.mint_coins(recipient, &[mist])
    }

    /// Makes a coin as `transfer::public_party_transfer` leaves one: it is listed as its owner's, and pays no gas.
    pub fn mint_party(&mut self, owner: Address, mist: u64) -> Result<Executed, Error> {
        let outcome = self.system(Address::ZERO, Address::TWO, |ctx| {
            let coin = ctx.coin(mist);
            ctx.write(Coin::move_type(), encode(&coin), Owner::ConsensusAddress { start_version: 1, owner });
            Ok(())
        })?;
        self.commit(outcome)
    }

    pub(crate) fn mint_coins(&mut self, recipient: Address, amounts: &[u64]) -> Result<Executed, Error> {
        let outcome = self.system(Address::ZERO, Address::TWO, |ctx| {
            for &mist in amounts {
                let coin = ctx.coin(mist);
                ctx.transfer(coin, recipient);
            }
            Ok(())
        })?;
        self.commit(outcome)
    }

    /// Runs and records a signed transaction. One that has run before gives its first result.
    pub fn execute(&mut self, transaction: Transaction, signatures: Vec<UserSignature>) -> Result<Executed, Error> {
        execution::signatures(&transaction, &signatures)?;
        self.execute_verified(transaction, signatures)
    }

    /// [`execute`](Self::execute), for tests whose senders have no keys.
    pub fn execute_unsigned(&mut self, transaction: Transaction) -> Result<Executed, Error> {
        self.execute_verified(transaction, Vec::new())
    }

    pub(crate) fn execute_verified(
        &mut self,
        transaction: Transaction,
        signatures: Vec<UserSignature>,
    ) -> Result<Executed, Error> {
        if let Some(executed) = self.store.transaction(transaction.digest())? {
            return Ok(executed);
        }
        let mut outcome = self.executor().run(transaction, false)?;
        outcome.executed.signatures = signatures;
        self.commit(outcome)
    }

    /// What a transaction would do now.
    pub fn simulate(&self, transaction: Transaction) -> Result<Executed, Error> {
        Ok(self.executor().run(transaction, true)?.executed)
    }

    /// A live object.
    pub fn object(&self, id: Address) -> Result<Option<Object>, Error> {
        self.store.object(id)
    }

    /// Every live object in order of id, packages and tables' entries included.
    pub fn objects(&self) -> Result<Vec<Object>, Error> {
        self.store.objects()
    }

    /// The transaction with this digest.
    pub fn transaction(&self, digest: Digest) -> Result<Option<Executed>, Error> {
        self.store.transaction(digest)
    }

    /// The transaction with this number.
    pub fn checkpoint(&self, number: u64) -> Result<Option<Executed>, Error> {
        self.store.checkpoint(number)
    }

    fn executor(&self) -> Executor<'_> {
        let checkpoint = *self.checkpoints.borrow();
        let now = Moment { chain: self.id(), epoch: self.epoch(), checkpoint, timestamp_ms: self.now_ms };
        Executor { store: &self.store, packages: &self.packages, now }
    }

    fn system(
        &self,
        sender: Address,
        package: Address,
        work: impl FnOnce(&mut Ctx<'_>) -> Result<(), Fault>,
    ) -> Result<Outcome, Error> {
        let executor = self.executor();
        // These inputs only make the digest, and so the new ids, unique.
        let inputs = vec![Input::Pure(self.id().into_inner().into()), Input::Pure(encode(&executor.now.checkpoint))];
        let transaction = Transaction {
            kind: TransactionKind::ProgrammableSystemTransaction(ProgrammableTransaction {
                inputs,
                commands: Vec::new(),
            }),
            sender,
            gas_payment: GasPayment { objects: Vec::new(), owner: sender, price: 0, budget: 0 },
            expiration: TransactionExpiration::None,
        };
        executor.system(transaction, work).map_err(|fault| Error::Init(package, format!("{fault:?}")))
    }

    fn commit(&mut self, outcome: Outcome) -> Result<Executed, Error> {
        self.store.commit(&outcome)?;
        self.checkpoints.send_modify(|count| *count += 1);
        Ok(outcome.executed)
    }
}

fn clock(timestamp_ms: u64, version: u64) -> Object {
    let written = Written::new(&Clock { id: Clock::ID, timestamp_ms }, Owner::Shared(1));
    execution::object(&written, version, written.owner, Digest::ZERO, 0)
}

/// A package's object, which has its modules' names and no bytecode.
fn package_object(package: &Package, transaction: Digest) -> Object {
    let data = MovePackage {
        id: package.id,
        version: 1,
        modules: package.modules.iter().map(|module| (Identifier::from_static(module.name), Vec::new())).collect(),
        type_origin_table: Vec::new(),
        linkage_table: Default::default(),
    };
    Object::new(ObjectData::Package(data), Owner::Immutable, transaction, 0)
}
