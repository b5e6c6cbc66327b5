//! From a [`Tx`] to a transaction that a node accepts: object versions, gas coins, price and budget.

use std::cmp::Reverse;
use std::collections::HashMap;

use sui_sdk_types::{
    Address, GasPayment, Input, Owner, ProgrammableTransaction, SharedInput, StructTag, Transaction,
    TransactionExpiration, TransactionKind,
};

use crate::mirror::encode;
use crate::tx::Operand;
use crate::{Cause, Coin, Error, Failure, Receipt, Tx, Wallet};

// Sui's limits.
const MAX_GAS_COINS: usize = 255;
const MAX_BYTES: usize = 131_072;
const MAX_PURE_BYTES: usize = 16_383;
const MIN_GAS_UNITS: u64 = 1000;

fn within(what: &'static str, found: usize, limit: usize) -> Result<(), Error> {
    if found > limit { Err(Error::TooLarge { what, found, limit }) } else { Ok(()) }
}

fn object_ids(tx: &Tx) -> impl Iterator<Item = Address> {
    tx.inputs.iter().filter_map(|input| match input {
        Operand::Object { id, .. } => Some(*id),
        _ => None,
    })
}

impl Wallet {
    /// The transaction to sign.
    pub(super) async fn build(&self, tx: &Tx) -> Result<Transaction, Error> {
        let mut transaction = self.draft(tx).await?;
        if !tx.unsimulated {
            let (_, cost) = self.rehearse(tx, &transaction).await?;
            // Shared objects can change before it runs. Only what is used of a budget is charged.
            let gas = &mut transaction.gas_payment;
            let generous = cost.saturating_add(cost / 2).saturating_add(gas.price.saturating_mul(MIN_GAS_UNITS));
            gas.budget = gas.budget.min(generous);
        }
        Ok(transaction)
    }

    /// Simulates a draft, and says which limit is to blame if the gas runs out.
    pub(super) async fn rehearse(&self, tx: &Tx, draft: &Transaction) -> Result<(Receipt, u64), Error> {
        let max_gas = self.client.config().max_gas;
        match self.client.dry_run(draft).await {
            Err(Error::Failed(Failure { cause: Cause::OutOfGas, .. })) if draft.gas_payment.budget < max_gas.0 => {
                let has = draft.gas_payment.budget + tx.spends;
                Err(Error::Funds { address: self.address(), has, needs: has.saturating_add(1) })
            }
            Err(Error::Failed(Failure { cause: Cause::OutOfGas, .. })) => Err(Error::GasLimit(max_gas)),
            other => other,
        }
    }

    /// The transaction with the largest budget that the account and the configuration allow.
    pub(super) async fn draft(&self, tx: &Tx) -> Result<Transaction, Error> {
        within("commands", tx.len(), Tx::MAX_COMMANDS)?;
        let (sender, coin_type) = (self.address(), StructTag::gas_coin());
        // Anybody can send an account any number of tiny coins, so not all are read. An input may be a coin too.
        let richest = self.client.first_owned::<Coin>(sender, &coin_type, MAX_GAS_COINS + object_ids(tx).count());
        let (inputs, mut coins, (epoch, price)) = tokio::try_join!(self.resolve(tx), richest, self.client.epoch())?;

        // Paying with all coins merges them, which keeps the account in one piece and earns their storage rebate.
        coins.retain(|coin| object_ids(tx).all(|id| id != coin.id));
        coins.sort_by_key(|coin| Reverse(coin.value.balance));
        coins.truncate(MAX_GAS_COINS);
        let has = coins.iter().fold(0, |sum, coin| coin.value.balance.saturating_add(sum));
        let least_gas = price.saturating_mul(MIN_GAS_UNITS);
        let needs = tx.spends.saturating_add(least_gas);
        let max_gas = self.client.config().max_gas;
        if has < needs {
            return Err(Error::Funds { address: sender, has, needs });
        } else if max_gas.0 < least_gas {
            return Err(Error::GasLimit(max_gas));
        }

        let commands = tx.commands.clone();
        let transaction = Transaction {
            kind: TransactionKind::ProgrammableTransaction(ProgrammableTransaction { inputs, commands }),
            sender,
            gas_payment: GasPayment {
                objects: coins.iter().map(|coin| coin.reference()).collect(),
                owner: sender,
                price,
                budget: max_gas.0.min(has - tx.spends),
            },
            // So that doubt has an end. The present epoch may be in its last second.
            expiration: TransactionExpiration::Epoch(epoch.saturating_add(1)),
        };
        within("bytes", encode(&transaction).len(), MAX_BYTES)?;
        Ok(transaction)
    }

    async fn resolve(&self, tx: &Tx) -> Result<Vec<Input>, Error> {
        let sender = self.address();
        let unknown: Vec<_> = {
            let shared = self.shared_since();
            object_ids(tx).filter(|id| !shared.contains_key(id)).collect()
        };
        let heads = self.client.heads(&unknown).await?;

        let mut shared = self.shared_since();
        let mut owned = HashMap::new();
        for (id, head) in unknown.into_iter().zip(heads) {
            let head = head.ok_or(Error::NoObject(id))?;
            match head.owner {
                Owner::Shared(since) => drop(shared.insert(id, since)),
                Owner::Immutable => drop(owned.insert(id, head.reference())),
                Owner::Address(owner) if owner == sender => drop(owned.insert(id, head.reference())),
                _ => return Err(Error::NotOwned { id, sender }),
            }
        }
        let input = |operand: &Operand| match operand {
            Operand::Sender => Ok(Input::Pure(encode(&sender))),
            Operand::Pure(bytes) => {
                within("bytes in one argument", bytes.len(), MAX_PURE_BYTES).map(|()| Input::Pure(bytes.clone()))
            }
            Operand::Object { id, mutable } => match shared.get(id) {
                Some(since) => Ok(Input::Shared(SharedInput::new(*id, *since, *mutable))),
                None => owned.remove(id).map(Input::ImmutableOrOwned).ok_or(Error::NoObject(*id)),
            },
        };
        tx.inputs.iter().map(input).collect()
    }
}
