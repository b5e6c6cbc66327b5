//! `TransactionExecutionService`.

use std::sync::atomic::Ordering::Relaxed;

use sui_rpc::proto::sui::rpc::v2::simulate_transaction_request::TransactionChecks;
use sui_rpc::proto::sui::rpc::v2::transaction_execution_service_server::TransactionExecutionService;
use sui_rpc::proto::sui::rpc::v2::*;
use tonic::{Request, Response, Status};

use super::request::{invalid, mask, missing};
use super::{Reply, render};
use crate::ledger::Node;
use crate::{Error, execution, gas};

fn transaction(message: Option<&Transaction>) -> Result<sui_sdk_types::Transaction, Status> {
    message.ok_or_else(|| missing("transaction"))?.try_into().map_err(|error| invalid("transaction", error))
}

#[tonic::async_trait]
impl TransactionExecutionService for Node {
    async fn execute_transaction(
        &self,
        request: Request<ExecuteTransactionRequest>,
    ) -> Reply<ExecuteTransactionResponse> {
        let request = request.into_inner();
        let mask = mask::<ExecutedTransaction>(request.read_mask, "effects.status,checkpoint")?;
        let transaction = transaction(request.transaction.as_ref())?;
        let signatures: Result<Vec<_>, _> = request.signatures.iter().map(TryInto::try_into).collect();
        let signatures = signatures.map_err(|error| invalid("signatures", error))?;
        execution::signatures(&transaction, &signatures).map_err(Error::from)?;

        // In a task of its own, as a transaction goes through whether or not its sender stays to hear.
        let node = self.clone();
        let task = tokio::spawn(async move {
            if !node.finality.is_zero() {
                tokio::time::sleep(node.finality).await;
            }
            node.chain_now()?.execute_verified(transaction, signatures)
        });
        let executed = task.await.map_err(|error| Status::internal(error.to_string()))??;
        tracing::debug!(digest = %executed.digest(), status = ?executed.effects.status, "executed");
        let mut message = render::transaction(&executed, &mask);
        message.checkpoint = message.checkpoint.filter(|_| !self.is_pruned.load(Relaxed));
        Ok(Response::new(ExecuteTransactionResponse::default().with_transaction(message)))
    }

    async fn simulate_transaction(
        &self,
        request: Request<SimulateTransactionRequest>,
    ) -> Reply<SimulateTransactionResponse> {
        let request = request.into_inner();
        if request.do_gas_selection() || request.checks() == TransactionChecks::Disabled {
            return Err(Status::unimplemented("the local ledger neither selects gas nor simulates without checks"));
        }
        let transaction = transaction(request.transaction.as_ref())?;
        let mask = mask::<SimulateTransactionResponse>(request.read_mask, "*")?;
        let executed = self.chain_now()?.simulate(transaction)?;
        let mut response = SimulateTransactionResponse::default();
        response.suggested_gas_price = mask.contains("suggested_gas_price").then_some(gas::PRICE);
        response.transaction = mask.subtree("transaction").map(|mask| {
            let mut message = render::transaction(&executed, &mask);
            (message.checkpoint, message.transaction_index, message.timestamp) = (None, None, None);
            message
        });
        Ok(Response::new(response))
    }
}
