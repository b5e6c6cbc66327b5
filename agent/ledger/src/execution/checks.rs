//! What a validator checks before it runs a transaction.

use std::collections::BTreeMap;

use sui_crypto::SuiVerifier;
use sui_crypto::simple::SimpleVerifier;
use sui_sdk_types::{
    Address, Command, Input, Mutability, Object, ObjectReference, Owner, ProgrammableTransaction, Transaction,
    TransactionExpiration, TransactionKind, UserSignature,
};

use super::Moment;
use crate::runtime::{Clock, Coin};
use crate::store::Store;
use crate::{Error, Refusal, gas, limits};

/// An object among a transaction's inputs.
pub(super) struct Loaded {
    pub object: Object,
    pub mutable: bool,
}

/// A transaction's input objects, gas coins included.
pub(super) type Inputs = BTreeMap<Address, Loaded>;

/// The sender and the owner of the gas have each signed, and nobody else.
pub(crate) fn signatures(transaction: &Transaction, signatures: &[UserSignature]) -> Result<(), Refusal> {
    let mut signers = vec![transaction.sender, transaction.gas_payment.owner];
    signers.dedup();
    if signatures.len() != signers.len() {
        return Err(Refusal::Signature(format!("expected {} signatures, got {}", signers.len(), signatures.len())));
    }
    for signer in signers {
        let signature = signatures.iter().find(|signature| signature.derive_address() == signer);
        let signature = signature.ok_or_else(|| Refusal::Signature(format!("the signature of {signer} is absent")))?;
        if !matches!(signature, UserSignature::Simple(_)) {
            return Err(Refusal::Unsupported("multisig, zkLogin or passkey signatures"));
        }
        SimpleVerifier
            .verify_transaction(transaction, signature)
            .map_err(|_| Refusal::Signature(format!("the signature of {signer} is not valid")))?;
    }
    Ok(())
}

fn at_most(count: usize, limit: usize, what: &'static str) -> Result<(), Refusal> {
    if count > limit { Err(Refusal::Limit { what, limit }) } else { Ok(()) }
}

/// The checks that need no state. Returns the transaction's commands and inputs.
pub(super) fn shape(transaction: &Transaction) -> Result<&ProgrammableTransaction, Refusal> {
    let TransactionKind::ProgrammableTransaction(program) = &transaction.kind else {
        return Err(Refusal::Unsupported("system transactions"));
    };
    let size = bcs::serialized_size(transaction).unwrap_or(usize::MAX);
    at_most(size, limits::TRANSACTION_SIZE, "the size of a transaction in bytes")?;
    at_most(program.commands.len(), limits::COMMANDS - 1, "the number of commands")?;
    at_most(transaction.gas_payment.objects.len(), limits::GAS_COINS, "the number of gas coins")?;
    let objects = program.inputs.iter().filter(|input| !matches!(input, Input::Pure(_)));
    at_most(objects.count(), limits::INPUT_OBJECTS, "the number of input objects")?;
    for input in &program.inputs {
        if let Input::Pure(bytes) = input {
            at_most(bytes.len(), limits::PURE_SIZE - 1, "the size of a pure argument in bytes")?;
        }
    }
    for command in &program.commands {
        let (arguments, may_be_empty) = match command {
            Command::MoveCall(call) => (&call.arguments, true),
            Command::TransferObjects(transfer) => (&transfer.objects, false),
            Command::SplitCoins(split) => (&split.amounts, false),
            Command::MergeCoins(merge) => (&merge.coins_to_merge, false),
            Command::MakeMoveVector(vector) => (&vector.elements, vector.type_.is_some()),
            _ => return Err(Refusal::Unsupported("publishing or upgrading packages")),
        };
        at_most(arguments.len(), limits::ARGUMENTS - 1, "the number of a command's arguments")?;
        if arguments.is_empty() && !may_be_empty {
            return Err(Refusal::EmptyCommand);
        }
    }
    Ok(program)
}

pub(super) fn expiration(expiration: &TransactionExpiration, now: Moment) -> Result<(), Refusal> {
    let (first, last) = match *expiration {
        TransactionExpiration::None => (None, None),
        TransactionExpiration::Epoch(last) => (None, Some(last)),
        TransactionExpiration::ValidDuring { chain, .. } if chain != now.chain => {
            return Err(Refusal::OtherChain(now.chain));
        }
        TransactionExpiration::ValidDuring {
            min_epoch, max_epoch, min_timestamp: None, max_timestamp: None, ..
        } => (min_epoch, max_epoch),
        _ => return Err(Refusal::Unsupported("expiration by anything but epochs")),
    };
    let valid = first.unwrap_or(0)..=last.unwrap_or(u64::MAX);
    if valid.contains(&now.epoch) { Ok(()) } else { Err(Refusal::Expired(now.epoch)) }
}

/// Loads the objects among the inputs, if the sender may use them as they are given.
pub(super) fn inputs(store: &Store, program: &ProgrammableTransaction, sender: Address) -> Result<Inputs, Error> {
    let mut inputs = Inputs::new();
    for input in &program.inputs {
        let loaded = match input {
            Input::Pure(_) => continue,
            Input::ImmutableOrOwned(reference) => owned(store, reference, sender)?,
            Input::Shared(shared) if shared.mutability() != Mutability::NonExclusiveWrite => {
                let (id, mutable) = (shared.object_id(), shared.mutability().is_mutable());
                let object = store.object(id)?.ok_or(Refusal::NoObject(id))?;
                if *object.owner() != Owner::Shared(shared.version()) {
                    return Err(Refusal::NotShared(id).into());
                }
                if id == Clock::ID && mutable {
                    return Err(Refusal::MutableClock.into());
                }
                Loaded { object, mutable }
            }
            _ => return Err(Refusal::Unsupported("receiving, withdrawals or non-exclusive writes").into()),
        };
        insert(&mut inputs, loaded)?;
    }
    Ok(inputs)
}

/// Adds the gas coins to the inputs, and returns the one coin that they merge into.
pub(super) fn gas(store: &Store, transaction: &Transaction, inputs: &mut Inputs) -> Result<Coin, Error> {
    let payment = &transaction.gas_payment;
    let id = *payment.objects.first().ok_or(Refusal::NoGas)?.object_id();
    let mut balance = 0u64;
    for reference in &payment.objects {
        let loaded = owned(store, reference, payment.owner)?;
        let coin = Coin::of(&loaded.object).filter(|_| loaded.mutable);
        balance =
            coin.and_then(|coin| balance.checked_add(coin.value)).ok_or(Refusal::NotGas(*reference.object_id()))?;
        insert(inputs, loaded)?;
    }
    Ok(Coin { id, value: balance })
}

pub(super) fn budget(transaction: &Transaction, balance: u64) -> Result<(), Refusal> {
    let (price, budget) = (transaction.gas_payment.price, transaction.gas_payment.budget);
    let least = gas::computation(price, 0);
    if price < gas::PRICE {
        Err(Refusal::GasPrice(price))
    } else if !(least..=gas::MAX_BUDGET).contains(&budget) {
        Err(Refusal::GasBudget { budget, least })
    } else if balance < budget {
        Err(Refusal::GasBalance { balance, budget })
    } else {
        Ok(())
    }
}

fn owned(store: &Store, reference: &ObjectReference, signer: Address) -> Result<Loaded, Error> {
    let id = *reference.object_id();
    let object = store.object(id)?.ok_or(Refusal::NoObject(id))?;
    let refusal = match *object.owner() {
        _ if object.as_struct().is_none() => Refusal::NotOwned(id),
        Owner::Shared(_) | Owner::Object(_) => Refusal::NotOwned(id),
        _ if object.version() != reference.version() => {
            Refusal::Version { id, given: reference.version(), current: object.version() }
        }
        _ if object.digest() != *reference.digest() => Refusal::ObjectDigest(id),
        Owner::Immutable => return Ok(Loaded { object, mutable: false }),
        Owner::Address(owner) if owner == signer => return Ok(Loaded { object, mutable: true }),
        _ => Refusal::NotOwner { id, signer },
    };
    Err(refusal.into())
}

fn insert(inputs: &mut Inputs, loaded: Loaded) -> Result<(), Refusal> {
    let id = loaded.object.object_id();
    inputs.insert(id, loaded).map_or(Ok(()), |_| Err(Refusal::Duplicate(id)))
}
