//! What became of a transaction.

use std::fmt;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sui_rpc::proto::sui::rpc::v2 as proto;
use sui_rpc::proto::sui::rpc::v2::changed_object::IdOperation;
use sui_rpc::proto::sui::rpc::v2::execution_error::ExecutionErrorKind;
use sui_sdk_types::{Address, Digest, Owner, StructTag};

use crate::Error;

/// The parts of an executed transaction that [`outcome`] reads.
pub(crate) const FIELDS: [&str; 4] = ["effects.status", "effects.gas_used", "effects.changed_objects", "events"];

/// A transaction succeeded.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Receipt {
    /// The transaction.
    pub digest: Digest,
    /// The gas paid, in MIST. It is negative when the rebate for deleted objects exceeds the cost.
    pub gas: i64,
    /// The new objects, in no particular order.
    pub created: Vec<Created>,
    /// The events, in the order emitted.
    pub events: Vec<Event>,
}

impl Receipt {
    /// The events of one type.
    pub fn events<T: DeserializeOwned>(&self, tag: &StructTag) -> Vec<T> {
        self.events.iter().filter_map(|event| event.decode(tag)).collect()
    }

    /// The ids of the new objects of one type.
    pub fn created(&self, tag: &StructTag) -> Vec<Address> {
        self.created.iter().filter(|object| object.tag == *tag).map(|object| object.id).collect()
    }
}

/// An object that a transaction made.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Created {
    /// Its id.
    pub id: Address,
    /// Its type.
    pub tag: StructTag,
    /// Who got it.
    pub owner: Owner,
}

impl Created {
    /// Packages, and objects that were wrapped at once, have no type or no owner and are passed over.
    fn read(change: &proto::ChangedObject) -> Option<Self> {
        (change.id_operation() == IdOperation::Created).then_some(())?;
        Some(Self {
            id: change.object_id().parse().ok()?,
            tag: change.object_type().parse().ok()?,
            owner: change.output_owner().try_into().ok()?,
        })
    }
}

/// A Move event.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Event {
    /// Its type.
    pub tag: StructTag,
    /// Its fields, in BCS.
    #[serde(with = "hex")]
    pub contents: Vec<u8>,
}

impl Event {
    /// Its fields, if it is of this type.
    pub fn decode<T: DeserializeOwned>(&self, tag: &StructTag) -> Option<T> {
        (self.tag == *tag).then(|| bcs::from_bytes(&self.contents).ok())?
    }

    pub(crate) fn read(event: &proto::Event) -> Result<Self, Error> {
        Ok(Self { tag: event.event_type().parse().map_err(Error::malformed)?, contents: event.contents().into() })
    }
}

/// A transaction has changed nothing, apart from its gas, and never will.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{cause}")]
pub struct Failure {
    /// Why.
    pub cause: Cause,
    /// The command that failed, counted from 0.
    pub command: Option<u64>,
    /// The gas paid, in MIST: none if it was refused, or failed in simulation.
    pub gas: i64,
}

/// Why a transaction failed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// Move code aborted.
    #[error("{0}")]
    Abort(Abort),
    /// It used up its budget.
    #[error("the transaction ran out of gas")]
    OutOfGas,
    /// It failed in another way while it ran.
    #[error("the transaction failed: {0}")]
    Execution(String),
    /// The network would not run it.
    #[error("the network refused the transaction: {0}")]
    Refused(String),
    /// Its [time to be sent](crate::Tx::send_before) is over, and the node does not know it. A copy held up in the
    /// network can still run, until the account's next transaction has used the same gas coins.
    #[error("the transaction could not be sent in time")]
    Abandoned,
}

/// Where Move code aborted, and with which code.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Abort {
    /// The package.
    pub package: Address,
    /// The module, which gives the code its meaning.
    pub module: String,
    /// The function, if the node names it.
    pub function: Option<String>,
    /// The abort code.
    pub code: u64,
}

impl fmt::Display for Abort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let function = self.function.as_ref().map(|name| format!("::{name}")).unwrap_or_default();
        write!(f, "{}{function} aborted with code {}", self.module, self.code)
    }
}

impl Failure {
    /// The Move abort, if that is the cause.
    pub fn abort(&self) -> Option<&Abort> {
        match &self.cause {
            Cause::Abort(abort) => Some(abort),
            _ => None,
        }
    }

    pub(crate) fn unexecuted(cause: Cause) -> Self {
        Self { cause, command: None, gas: 0 }
    }
}

pub(crate) type Outcome = Result<Receipt, Failure>;

/// Reads a node's report. An incomplete one is an error, and is not taken for a failure.
pub(crate) fn outcome(digest: Digest, executed: &proto::ExecutedTransaction) -> Result<Outcome, Error> {
    let effects = executed.effects();
    let used = effects.gas_used();
    let cost = used.computation_cost().saturating_add(used.storage_cost());
    let gas = cost.checked_signed_diff(used.storage_rebate()).ok_or_else(|| Error::malformed("impossible gas"))?;
    if effects.status().success.ok_or_else(|| Error::malformed("a transaction has no status"))? {
        let created = effects.changed_objects().iter().filter_map(Created::read).collect();
        let events = executed.events().events().iter().map(Event::read).collect::<Result<_, _>>()?;
        return Ok(Ok(Receipt { digest, gas, created, events }));
    }
    let error = effects.status().error();
    let cause = match error.kind() {
        ExecutionErrorKind::MoveAbort => {
            let location = error.abort().location();
            Cause::Abort(Abort {
                package: location.package().parse().map_err(Error::malformed)?,
                module: location.module().into(),
                function: location.function_name.clone(),
                code: error.abort().abort_code(),
            })
        }
        ExecutionErrorKind::InsufficientGas => Cause::OutOfGas,
        kind => Cause::Execution(error.description_opt().unwrap_or(kind.as_str_name()).into()),
    };
    Ok(Err(Failure { cause, command: error.command, gas }))
}
