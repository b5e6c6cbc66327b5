//! Runs transactions on the ledger, and keeps what each did.

use std::collections::BTreeMap;

use fulmar_ledger::runtime::Package;
use fulmar_ledger::{Chain, Executed, Ids, gas};
use serde::de::DeserializeOwned;
use sui_sdk_types::{
    Address, Command, Digest, Event, ExecutionError, ExecutionStatus, GasPayment, Object, Owner,
    ProgrammableTransaction, Transaction, TransactionExpiration, TransactionKind,
};

use crate::script::{CLOCK, Script, reference};

/// What each sender's gas coin holds at first.
pub const FUNDS: u64 = 1 << 60;

pub type Objects = BTreeMap<Address, Object>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Abort {
    /// What the transaction called, as `module::function`.
    pub called: String,
    pub package: Address,
    pub module: String,
    pub code: u64,
}

#[derive(Clone)]
pub enum Outcome {
    /// `written` are the objects with a new version, apart from the gas coin.
    Success {
        written: Vec<Object>,
        events: Vec<Event>,
    },
    Abort(Abort),
}

#[derive(Clone)]
pub struct Step {
    pub sender: Address,
    pub digest: Digest,
    pub time_ms: u64,
    /// None for the publication of the package.
    pub script: Option<ProgrammableTransaction>,
    pub outcome: Outcome,
}

/// A sequence of transactions from the package's publication on.
#[derive(Clone)]
pub struct Recording {
    pub steps: Vec<Step>,
    /// What is left in the end, apart from gas coins and the clock.
    pub objects: Vec<Object>,
}

/// Says which failures to replay. Move cannot catch an abort, so each costs a test that repeats the steps before it.
/// A failure changes nothing, so the ledger can meet thousands and a few of each kind be kept.
pub struct Quota {
    pub each: usize,
    pub kept: BTreeMap<Abort, usize>,
}

impl Quota {
    fn admits(&mut self, abort: Abort) -> bool {
        let kept = self.kept.entry(abort).or_default();
        let has_room = *kept < self.each;
        *kept += usize::from(has_room);
        has_room
    }
}

pub struct Recorder {
    chain: Chain,
    gas_coins: BTreeMap<Address, Address>,
    steps: Vec<Step>,
    pub objects: Objects,
    pub now_ms: u64,
    /// Gas paid so far, less rebates.
    pub fees: i64,
}

impl Recorder {
    /// Funds the senders, of whom the first publishes the package.
    pub fn new(package: Package, senders: &[Address], now_ms: u64) -> Self {
        let mut chain = Chain::in_memory().unwrap();
        chain.advance(now_ms).unwrap();
        for &sender in senders {
            chain.mint(sender, FUNDS).unwrap();
        }
        let objects = snapshot(&chain);
        let gas_coins = objects.iter().filter_map(|(&id, coin)| Some((owner(coin)?, id))).collect();

        let mut recorder = Self { chain, gas_coins, steps: Vec::new(), objects, now_ms, fees: 0 };
        let published = recorder.chain.publish(package, senders[0], Ids::Derived).unwrap();
        let outcome = Outcome::Success { written: recorder.refresh(), events: published.events.clone() };
        let digest = published.effects.transaction_digest;
        recorder.steps.push(Step { sender: senders[0], digest, time_ms: now_ms, script: None, outcome });
        recorder
    }

    /// Executes a transaction at `now_ms`, unless it fails in a way that has used up its quota. Returns whether it
    /// succeeded.
    pub fn run(&mut self, sender: Address, script: Script, quota: &mut Quota) -> bool {
        let (transaction, abort) = self.simulate(sender, &script.transaction);
        let succeeds = abort.is_none();
        if abort.is_none_or(|abort| quota.admits(abort)) {
            self.execute(transaction, script.transaction);
        }
        succeeds
    }

    /// As [`run`](Self::run), but leaves out a success: a search for rare failures that keeps the sequence short.
    pub fn probe(&mut self, sender: Address, script: Script, quota: &mut Quota) {
        let (transaction, abort) = self.simulate(sender, &script.transaction);
        if abort.is_some_and(|abort| quota.admits(abort)) {
            self.execute(transaction, script.transaction);
        }
    }

    fn simulate(&mut self, sender: Address, script: &ProgrammableTransaction) -> (Transaction, Option<Abort>) {
        self.chain.advance(self.now_ms).unwrap();
        let objects = vec![reference(&self.objects[&self.gas_coins[&sender]])];
        let transaction = Transaction {
            kind: TransactionKind::ProgrammableTransaction(script.clone()),
            sender,
            gas_payment: GasPayment { objects, owner: sender, price: gas::PRICE, budget: gas::MAX_BUDGET },
            expiration: TransactionExpiration::None,
        };
        let status = self.chain.simulate(transaction.clone()).unwrap().effects.status;
        (transaction, abort(status, script))
    }

    fn execute(&mut self, transaction: Transaction, script: ProgrammableTransaction) {
        let (sender, before) = (transaction.sender, self.contents());
        let Executed { effects, events, .. } = self.chain.execute_unsigned(transaction).unwrap();
        self.fees += effects.gas_used.net_gas_usage();
        let written = self.refresh();
        let outcome = match abort(effects.status, &script) {
            None => Outcome::Success { written, events },
            Some(abort) => {
                assert!(before == self.contents() && events.is_empty(), "a failure left a trace: {script:?}");
                Outcome::Abort(abort)
            }
        };
        let digest = effects.transaction_digest;
        self.steps.push(Step { sender, digest, time_ms: self.now_ms, script: Some(script), outcome });
    }

    /// The outcome of the last transaction that was kept.
    pub fn last(&self) -> &Outcome {
        &self.steps.last().unwrap().outcome
    }

    pub fn finish(self) -> Recording {
        Recording { objects: self.compared().cloned().collect(), steps: self.steps }
    }

    /// The objects of the struct with this name.
    pub fn all(&self, name: &str) -> impl Iterator<Item = &Object> {
        self.objects.values().filter(move |object| object.as_struct().unwrap().object_type().name().as_str() == name)
    }

    pub fn is_gas(&self, object: &Object) -> bool {
        self.gas_coins.values().any(|&id| id == object.object_id())
    }

    /// Move's test runner has no gas, and its clock is the test's own.
    fn compared(&self) -> impl Iterator<Item = &Object> {
        self.objects.values().filter(|object| !self.is_gas(object) && object.object_id() != CLOCK)
    }

    fn contents(&self) -> Vec<(Owner, Vec<u8>)> {
        self.compared().map(|object| (*object.owner(), object.as_struct().unwrap().contents().to_vec())).collect()
    }

    /// Reads the ledger again, and returns what has changed.
    fn refresh(&mut self) -> Vec<Object> {
        let before = std::mem::replace(&mut self.objects, snapshot(&self.chain));
        self.compared().filter(|object| before.get(&object.object_id()) != Some(object)).cloned().collect()
    }
}

fn abort(status: ExecutionStatus, script: &ProgrammableTransaction) -> Option<Abort> {
    let ExecutionStatus::Failure { error, command } = status else { return None };
    match (error, command.map(|index| &script.commands[index as usize])) {
        (ExecutionError::MoveAbort { location, code }, Some(Command::MoveCall(call))) => {
            let called = format!("{}::{}", call.module, call.function);
            Some(Abort { called, package: location.package, module: location.module.to_string(), code })
        }
        (error, _) => panic!("{error:?} is no Move abort, so the script is malformed: {script:?}"),
    }
}

fn snapshot(chain: &Chain) -> Objects {
    let objects = chain.objects().unwrap().into_iter().filter(|object| object.as_struct().is_some());
    objects.map(|object| (object.object_id(), object)).collect()
}

pub fn decode<T: DeserializeOwned>(object: &Object) -> T {
    bcs::from_bytes(object.as_struct().unwrap().contents()).unwrap()
}

pub fn owner(object: &Object) -> Option<Address> {
    match object.owner() {
        Owner::Address(address) => Some(*address),
        _ => None,
    }
}
