//! Runs a transaction as Sui does. Nothing here writes to the store.

mod checks;
mod commands;
mod effects;
mod values;

use sui_sdk_types::{
    Address, Command, Digest, ExecutionError, ExecutionStatus, GasCostSummary, Identifier, MoveLocation, Object, Owner,
    ProgrammableTransaction, Transaction,
};

use crate::runtime::{Changes, Coin, Ctx, Fault, Package, Type, Written, encode};
use crate::store::Store;
use crate::{Error, Executed, Refusal, gas};
pub(crate) use checks::signatures;
use checks::{Inputs, Loaded};
use effects::Draft;
pub(crate) use effects::object;
use values::Values;

/// Where in a chain's history a transaction runs.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Moment {
    pub chain: Digest,
    pub epoch: u64,
    pub checkpoint: u64,
    pub timestamp_ms: u64,
}

/// A transaction that ran, and what the store must do to record it.
pub(crate) struct Outcome {
    pub executed: Executed,
    pub written: Vec<Object>,
    pub removed: Vec<Address>,
}

/// What a transaction runs against.
pub(crate) struct Executor<'a> {
    pub store: &'a Store,
    pub packages: &'a [Package],
    pub now: Moment,
}

/// A fault, and the command that met it.
type Failure = Box<(Fault, Option<usize>)>;

impl Executor<'_> {
    /// Checks and runs a user's transaction. A simulation that names no gas coin is lent one.
    pub fn run(&self, transaction: Transaction, simulated: bool) -> Result<Outcome, Error> {
        let program = checks::shape(&transaction)?;
        checks::expiration(&transaction.expiration, self.now)?;
        for command in &program.commands {
            if let Command::MoveCall(call) = command
                && !self.packages.iter().any(|package| package.id == call.package)
            {
                return Err(Refusal::NoPackage(call.package).into());
            }
        }
        let payment = &transaction.gas_payment;
        let mut inputs = checks::inputs(self.store, program, transaction.sender)?;
        let mut coin = if simulated && payment.objects.is_empty() {
            lend_gas(payment.owner, &mut inputs)
        } else {
            checks::gas(self.store, &transaction, &mut inputs)?
        };
        checks::budget(&transaction, coin.value)?;

        // The commands cannot spend the budget. What is left of it comes back afterwards.
        coin.value -= payment.budget;
        let computation = gas::computation(payment.price, program.commands.len());
        let (mut draft, status) = match self.attempt(&transaction, program, &inputs, &coin, computation) {
            Ok(draft) => (draft, ExecutionStatus::Success),
            Err(failure) => (untouched(&transaction, &inputs, &coin), status(*failure, program)?),
        };
        let gas_used = draft.gas(computation.min(payment.budget));
        refund(&mut draft, coin.id, payment.budget, &gas_used)?;
        Ok(draft.finish(transaction, status, gas_used, self.now))
    }

    /// Runs the ledger's own work, which has no inputs and pays no gas.
    pub fn system(
        &self,
        transaction: Transaction,
        work: impl FnOnce(&mut Ctx<'_>) -> Result<(), Fault>,
    ) -> Result<Outcome, Fault> {
        let mut ctx = Ctx::new(self.store, transaction.sender, transaction.digest());
        work(&mut ctx)?;
        let (inputs, free) = (Inputs::new(), GasCostSummary::new(0, 0, 0, 0));
        Ok(Draft::new(&inputs, ctx.changes).finish(transaction, ExecutionStatus::Success, free, self.now))
    }

    fn attempt<'i>(
        &self,
        transaction: &Transaction,
        program: &ProgrammableTransaction,
        inputs: &'i Inputs,
        coin: &Coin,
        computation: u64,
    ) -> Result<Draft<'i>, Failure> {
        let payment = &transaction.gas_payment;
        let mut ctx = Ctx::new(self.store, transaction.sender, transaction.digest());
        ctx.changes.deleted.extend(merged_gas(transaction));
        let mut values = Values::new(&program.inputs, inputs, coin, Owner::Address(payment.owner));
        for (index, command) in program.commands.iter().enumerate() {
            commands::run(command, self.packages, &mut values, &mut ctx).map_err(|fault| (fault, Some(index)))?;
        }
        values.finish(&mut ctx).map_err(|fault| (fault, None))?;
        let mut draft = Draft::new(inputs, ctx.changes);
        draft.check().map_err(|fault| (fault, None))?;
        draft.price_storage();
        if computation > payment.budget || draft.gas(computation).net_gas_usage() > payment.budget.cast_signed() {
            return Err((ExecutionError::InsufficientGas.into(), None).into());
        }
        Ok(draft)
    }
}

/// The gas coins that are merged into the first, whatever becomes of the transaction.
fn merged_gas(transaction: &Transaction) -> impl Iterator<Item = Address> {
    transaction.gas_payment.objects.iter().skip(1).map(|coin| *coin.object_id())
}

fn lend_gas(owner: Address, inputs: &mut Inputs) -> Coin {
    let coin = Coin { id: Address::new([0xff; 32]), value: 1_000_000_000_000_000_000 };
    let written = Written::new(&coin, Owner::Address(owner));
    inputs.insert(coin.id, Loaded { object: object(&written, 1, written.owner, Digest::ZERO, 0), mutable: true });
    coin
}

/// What a failure leaves: the mutable inputs as they were, to be given new versions.
fn untouched<'i>(transaction: &Transaction, inputs: &'i Inputs, coin: &Coin) -> Draft<'i> {
    let mut changes = Changes { deleted: merged_gas(transaction).collect(), ..Changes::default() };
    for (id, Loaded { object, mutable }) in inputs {
        if let Some(data) = object.as_struct().filter(|_| *mutable && !changes.deleted.contains(id)) {
            let contents = if *id == coin.id { encode(coin) } else { data.contents().to_vec() };
            changes.written.insert(*id, Written { type_: Type::of_object(data), contents, owner: *object.owner() });
        }
    }
    Draft::new(inputs, changes)
}

/// Gives the gas coin what is left of the budget, whoever owns it now.
fn refund(draft: &mut Draft<'_>, id: Address, budget: u64, gas_used: &GasCostSummary) -> Result<(), Error> {
    let written = draft.changes.written.get_mut(&id).expect("no command can consume the gas coin");
    let mut coin: Coin = bcs::from_bytes(&written.contents)?;
    coin.value = coin.value.saturating_add(budget.saturating_sub_signed(gas_used.net_gas_usage()));
    written.contents = encode(&coin);
    Ok(())
}

fn status(
    (fault, command): (Fault, Option<usize>),
    program: &ProgrammableTransaction,
) -> Result<ExecutionStatus, Error> {
    let call = command.and_then(|index| match &program.commands[index] {
        Command::MoveCall(call) => Some(call),
        _ => None,
    });
    let error = match fault {
        Fault::Store(message) => return Err(Error::Store(message)),
        Fault::Sui(error) => error,
        Fault::Abort { package, module, code } => {
            let location = MoveLocation {
                package: package.or(call.map(|call| call.package)).unwrap_or(Address::TWO),
                module: Identifier::from_static(module),
                function: 0,
                instruction: 0,
                // A model does not say which of its functions aborted; in the called module, name the one called.
                function_name: call.filter(|call| call.module.as_str() == module).map(|call| call.function.clone()),
            };
            ExecutionError::MoveAbort { location, code }
        }
    };
    Ok(ExecutionStatus::Failure { error, command: command.map(|index| index as u64) })
}
