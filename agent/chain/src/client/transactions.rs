//! The node's calls about transactions. What to conclude from their answers is the wallet's business.

use std::time::Duration;

use sui_rpc::field::{FieldMask, FieldMaskUtil};
use sui_rpc::proto::sui::rpc::v2 as proto;
use sui_sdk_types::{Digest, SignedTransaction, Transaction};
use tokio::time::{sleep, timeout};
use tonic::Code;

use crate::mirror::encode;
use crate::outcome::{FIELDS, Outcome, outcome};
use crate::{Cause, Client, Error, Failure};

const CHECKPOINT_POLL: Duration = Duration::from_millis(100);

/// Which chain a node follows, and how much of its history it has.
pub(crate) struct Head {
    pub chain: String,
    pub checkpoint: u64,
    pub oldest_checkpoint: u64,
}

/// A transaction that ran.
pub(crate) struct Executed {
    pub outcome: Outcome,
    /// A node's reads reflect a transaction only once it is in a checkpoint.
    pub checkpointed: bool,
}

impl Executed {
    fn read(digest: Digest, executed: &proto::ExecutedTransaction) -> Result<Self, Error> {
        Ok(Self { outcome: outcome(digest, executed)?, checkpointed: executed.checkpoint.is_some() })
    }
}

fn in_bcs(transaction: &Transaction) -> proto::Transaction {
    proto::Transaction::default().with_bcs(encode(transaction))
}

fn mask() -> FieldMask {
    FieldMask::from_paths(FIELDS.into_iter().chain(["checkpoint"]))
}

impl Client {
    pub(crate) async fn head(&self) -> Result<Head, Error> {
        let ask = |mut rpc: sui_rpc::Client| async move {
            rpc.ledger_client().get_service_info(proto::GetServiceInfoRequest::default()).await
        };
        let info = self.call("reach the chain", ask).await?;
        Ok(Head {
            // It becomes the name of a folder.
            chain: info.chain_id().chars().filter(char::is_ascii_alphanumeric).take(64).collect(),
            checkpoint: info.checkpoint_height(),
            oldest_checkpoint: info.lowest_available_checkpoint(),
        })
    }

    /// The current epoch, and its price of a unit of gas.
    pub(crate) async fn epoch(&self) -> Result<(u64, u64), Error> {
        let fields = FieldMask::from_paths(["epoch", "reference_gas_price"]);
        let request = &proto::GetEpochRequest::latest().with_read_mask(fields);
        let ask = |mut rpc: sui_rpc::Client| async move { rpc.ledger_client().get_epoch(request.clone()).await };
        let answer = self.call("read the gas price", ask).await?;
        Ok((answer.epoch().epoch(), answer.epoch().reference_gas_price()))
    }

    /// Runs a transaction without effect. Returns its receipt, and its cost before the rebate.
    pub(crate) async fn dry_run(&self, transaction: &Transaction) -> Result<(crate::Receipt, u64), Error> {
        let fields = FieldMask::from_paths(FIELDS.map(|field| format!("transaction.{field}")));
        let request = &proto::SimulateTransactionRequest::new(in_bcs(transaction)).with_read_mask(fields);
        let ask = |mut rpc: sui_rpc::Client| async move {
            rpc.execution_client().simulate_transaction(request.clone()).await
        };
        let answer = match self.call("simulate a transaction", ask).await {
            Err(Error::Rpc { code: Code::InvalidArgument, reason, .. }) => {
                return Err(Failure::unexecuted(Cause::Refused(reason)).into());
            }
            other => other?,
        };
        let receipt = outcome(transaction.digest(), answer.transaction())?.map_err(|it| Failure { gas: 0, ..it })?;
        let used = answer.transaction().effects().gas_used();
        Ok((receipt, used.computation_cost().saturating_add(used.storage_cost())))
    }

    /// Hands a transaction to the network, which runs the same bytes only once however often they come. It is sent once:
    /// only the caller knows whether there is still time to repeat it.
    pub(crate) async fn execute(&self, signed: &SignedTransaction) -> Result<Executed, Error> {
        let request = proto::ExecuteTransactionRequest::new(in_bcs(&signed.transaction))
            .with_signatures(signed.signatures.iter().cloned().map(Into::into).collect())
            .with_read_mask(mask());
        let mut rpc = self.rpc.clone();
        let answer = self.answer_to("send a transaction", rpc.execution_client().execute_transaction(request)).await?;
        Executed::read(signed.transaction.digest(), answer.transaction())
    }

    /// A transaction, if the node knows that it ran.
    pub(crate) async fn lookup(&self, digest: Digest) -> Result<Option<Executed>, Error> {
        let request = &proto::GetTransactionRequest::new(&digest).with_read_mask(mask());
        let ask = |mut rpc: sui_rpc::Client| async move { rpc.ledger_client().get_transaction(request.clone()).await };
        match self.call("look up a transaction", ask).await {
            Err(Error::Rpc { code: Code::NotFound, .. }) => Ok(None),
            answer => Executed::read(digest, answer?.transaction()).map(Some),
        }
    }

    /// Waits until reads reflect a transaction. It is final already, so giving up only makes a read stale.
    pub(crate) async fn await_checkpoint(&self, digest: Digest) {
        // For any part of the effects, a node loads old versions of objects, which it may not keep.
        let request = &proto::GetTransactionRequest::new(&digest).with_read_mask(FieldMask::from_paths(["checkpoint"]));
        let ask = |mut rpc: sui_rpc::Client| async move { rpc.ledger_client().get_transaction(request.clone()).await };
        let wait = async {
            while !self.call("look up a transaction", ask).await.is_ok_and(|it| it.transaction().checkpoint.is_some()) {
                sleep(CHECKPOINT_POLL).await;
            }
        };
        if timeout(self.config.timeout, wait).await.is_err() {
            tracing::warn!(%digest, "the node does not show a transaction yet, so its answers may be out of date");
        }
    }
}
